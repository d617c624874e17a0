"""The rows of `sacct -P`, which quotes nothing, although a job's name may hold the delimiter or a line break."""

import re
from collections.abc import Iterator

from kueuebench.api.errors import UserError
from kueuebench.traces.column import MISSING, plain
from kueuebench.traces.draft import Tally
from kueuebench.traces.header import Header
from kueuebench.traces.table import Row

_FREE_TEXT = {"jobname", "submitline", "constraints", "comment", "admincomment", "systemcomment", "workdir", "extra"}
_FREE_TEXT |= {"wckey", "container", "licenses", "stdin", "stdout", "stderr"}
_SHAPES = {
    name: re.compile(pattern)
    for names, pattern in {
        "jobid jobidraw elapsed elapsedraw nnodes ncpus alloccpus reqcpus reqmem": r"\d.*",
        "submit eligible start end": r".*\d:\d\d.*|\d{9,}",
        "state": r"[A-Za-z_]+( by \d+)?\+?",
        "reqtres alloctres": r"\S+=\S+",
    }.items()
    for name in names.split()
}
"""Enough of each column's form to tell whether a row's cells are in their places."""


class Splitter:
    def __init__(self, header: Header, tally: Tally) -> None:
        self.dropped = 0
        self._header, self._tally = header, tally
        names = [plain(name) for name in header.names]
        self._width = len(names)
        self._free = [index for index, name in enumerate(names) if name in _FREE_TEXT]
        self._shapes = [(index, _SHAPES[name]) for index, name in enumerate(names) if name in _SHAPES]

    def _cells(self, text: str) -> list[str]:
        cells = text.split(self._header.delimiter)
        while len(cells) > self._width and not cells[-1].strip() and not self._free:
            cells.pop()
        if '"' in text:
            # A spreadsheet quotes a cell that has a comma, whatever its delimiter.
            return [cell.strip().strip('"') for cell in cells]
        return cells

    def _is_in_place(self, cells: list[str]) -> bool:
        return all(
            cells[index].strip().lower() in MISSING or shape.fullmatch(cells[index].strip())
            for index, shape in self._shapes
        )

    def _repaired(self, cells: list[str]) -> list[str] | None:
        """The row if its surplus cells belong to one column of free text. None if they fit none, or several."""
        surplus = len(cells) - self._width
        readings = [[*cells[: index + 1], *cells[index + 1 + surplus :]] for index in self._free]
        if not "".join(cells[self._width :]).strip():
            readings.append(cells[: self._width])
        fitting = [reading for reading in readings if self._is_in_place(reading)]
        outcomes = {tuple(cell for index, cell in enumerate(row) if index not in self._free) for row in fitting}
        return fitting[0] if len(outcomes) == 1 else None

    def _is_whole(self, line: str) -> bool:
        cells = self._cells(line)
        return len(cells) >= self._width and self._repaired(cells) is not None

    def _drop(self, reason: str, number: int) -> None:
        self.dropped += 1
        self._tally.drop(reason, f"line {number}")

    def _continued(self, lines: list[str], index: int) -> tuple[list[str], int]:
        """The cells of a row whose free text may go on in the next lines, and the index of the line after it."""
        cells = self._cells(lines[index])
        index += 1
        while self._free and self._free[0] < len(cells) < self._width and index < len(lines):
            if self._is_whole(lines[index]):
                break
            cells += self._cells(lines[index])[1:]
            index += 1
        return cells, index

    def rows(self, lines: list[str]) -> Iterator[Row]:
        index = self._header.body
        while index < len(lines):
            number = index + 1
            if not lines[index].replace(self._header.delimiter, "").strip(" \t-"):
                index += 1
                continue
            cells, index = self._continued(lines, index)
            if len(cells) == self._width:
                yield number, cells
            elif len(cells) < self._width:
                is_rest_of_last_cell = self._width - 1 in self._free and not cells[0][:1].isdigit()
                if not is_rest_of_last_cell:
                    self._drop("it has fewer cells than the header", number)
            elif repaired := self._repaired(cells):
                yield number, repaired
            elif self._free:
                self._drop("its free text holds the delimiter, so its cells cannot be told apart", number)
            else:
                raise UserError(
                    f"line {number} has {len(cells)} cells, and the header has {self._width}; "
                    "run sacct again with a --delimiter that no field holds"
                )
