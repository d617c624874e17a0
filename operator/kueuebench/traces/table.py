"""The rows below a header, as columns."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from kueuebench.api.errors import UserError
from kueuebench.traces.column import Column, plain
from kueuebench.traces.draft import Tally
from kueuebench.traces.header import SPACES, Header

Row = tuple[int, list[str]]
"""The number of its first line, and its cells."""

_TOTAL = re.compile(r"((grand |sub)?totals?|sum):?", re.IGNORECASE)
_RULE = "-=+: "


def delimited_rows(lines: list[str], header: Header) -> Iterator[Row]:
    """Rows in which a cell that holds the delimiter or a line break is quoted."""
    body = lines[header.body :]
    if len(header.delimiter) > 1:
        yield from enumerate((line.split(header.delimiter) for line in body), start=header.body + 1)
        return
    # Spaces that pad a quoted cell would be an error to the strict reader.
    padding = re.compile(rf'" +(?={re.escape(header.delimiter)}|$)')
    text = (padding.sub('"', line.rstrip(" ")) + "\n" for line in body)
    reader = csv.reader(text, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    number = header.body + 1
    try:
        for cells in reader:
            yield number, cells
            number = header.body + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"line {number}: {error}; see that each quote is closed, and doubled within a cell") from None


class Table:
    """Empty lines, rules and comments are no rows. Rows that are plainly no jobs are dropped here."""

    def __init__(self, header: Header, rows: Iterable[Row], tally: Tally) -> None:
        self.header = header
        self.count = 0
        self.places: list[str] = []
        self.numbers: list[int] = []
        """Of each row that is kept, among all rows."""
        self._plain_names = [plain(name) for name in header.names]
        kept = []
        for line, raw in rows:
            cells = [sys.intern(cell.strip()) for cell in raw]
            if not "".join(cells).strip(_RULE) or (cells[0].startswith("#") and len(cells) != len(header.names)):
                continue
            self.count += 1
            if reason := self._why_no_job(cells):
                tally.drop(reason, f"line {line}")
                continue
            kept.append(self._fitted(cells, line))
            self.places.append(f"line {line}")
            self.numbers.append(self.count)
        self._cells: list[Sequence[str]] = list(zip(*kept, strict=True)) or [()] * len(header.names)

    def _why_no_job(self, cells: list[str]) -> str | None:
        first = next(filter(None, cells))
        if len(cells) - cells.count("") == 1:
            return "it has only one cell"
        if _TOTAL.fullmatch(first) and "" in cells[cells.index(first) : len(self.header.names)]:
            return "it is a row of totals"
        if not first[0].isdigit() and all(map(self._is_name, cells, self._plain_names)):
            return "it repeats the header"
        return None

    @staticmethod
    def _is_name(cell: str, name: str) -> bool:
        return plain(cell) == name

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        """Some programs leave out the empty cells at the end of a row, and some add more."""
        width = len(self.header.names)
        if len(cells) == width:
            return cells
        problem = f"line {line} has {len(cells)} cells, and the header has {width}"
        if self.header.delimiter == SPACES:
            raise UserError(f"{problem}; separate the columns with commas, not with spaces")
        if any(cells[width:]):
            raise UserError(f"{problem}; put quotes around a cell that holds {self.header.delimiter!r}")
        return (cells + [""] * width)[:width]

    def at(self, index: int) -> Column:
        name, cells = self.header.names[index], self._cells[index]
        for other, other_cells in zip(self.header.names, self._cells, strict=True):
            if other.casefold() == name.casefold() and other_cells != cells:
                raise UserError(f"two columns are named {name}, and they differ; rename or remove one")
        return Column(name, cells, self.places)

    def cell(self, row: int, index: int) -> str:
        return self._cells[index][row]

    def column(self, name: str) -> Column | None:
        """Whatever its case and punctuation."""
        return self.at(self._plain_names.index(plain(name))) if plain(name) in self._plain_names else None

    def by_name(self) -> dict[str, Sequence[str]]:
        named: dict[str, Sequence[str]] = {}
        for name, cells in zip(self.header.names, self._cells, strict=True):
            named.setdefault(name, cells)
        return named

    def names_among(self, wanted: Iterable[str]) -> list[str]:
        """Those of the plain names that the table has, as it writes them, in the order given."""
        return [self.header.names[self._plain_names.index(name)] for name in wanted if name in self._plain_names]
