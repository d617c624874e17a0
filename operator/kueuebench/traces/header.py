"""Finds a table's header and its delimiter, below whatever title the file has."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from kueuebench.api.errors import UserError
from kueuebench.traces.column import plain

_DELIMITERS = (",", "|", ";", "\t")
SPACES = " "
_SEARCHED = 50
"""How many lines of a title there may be."""
_LONGEST = 20_000


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    body: int
    """The index of the first line below it."""
    is_quoted: bool = False


def _delimiters(line: str) -> list[str]:
    """`sacct --delimiter` takes any text, so the line's most frequent run of signs is tried too."""
    signs = Counter(re.findall(r"[^\w\s\"']+", line)).most_common(1)
    own = [text for text, count in signs if count > 1 and set(text) != {","} and text not in _DELIMITERS]
    return [*(text for text in _DELIMITERS if text in line), *own, SPACES]


def _cells(line: str, delimiter: str) -> list[str]:
    if len(delimiter) > 1:
        return [cell.strip() for cell in line.split(delimiter)]
    if delimiter == SPACES:
        line = line.strip()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _candidates(lines: list[str]) -> Iterator[Header]:
    filled = ((index, line) for index, line in enumerate(lines) if line.strip(",;| \t"))
    for index, line in islice(filled, _SEARCHED):
        for delimiter in _delimiters(line) if len(line) <= _LONGEST else ():
            yield Header(_cells(line, delimiter), delimiter, index + 1, is_quoted='"' in line)


def find(lines: list[str], is_known: Callable[[str], bool]) -> Header | None:
    """The line and the delimiter that give the most known names. None if no line has two."""

    best, best_merit = None, (False, 0, 0)
    for header in _candidates(lines):
        known = len({plain(name) for name in header.names if is_known(name)})
        # Spaces also split a title into known words. With | in the place of |#, as many names would be known.
        merit = (header.delimiter != SPACES, known, len(header.delimiter))
        if known >= 2 and merit > best_merit:
            best, best_merit = header, merit
    return best


def widest(lines: list[str]) -> Header | None:
    """The first line of the likeliest table: its header, if none of its names is known."""
    delimited = [header for header in _candidates(lines) if header.delimiter in _DELIMITERS]
    cells: Counter[tuple[str, int]] = Counter()
    for header in delimited:
        cells[header.delimiter, len(header.names)] += len(header.names) - 1
    return max(delimited, key=lambda header: cells[header.delimiter, len(header.names)], default=None)


def given(lines: list[str], names: tuple[str, ...]) -> Header:
    """For a file with no header. Its rows start at the first line that has a cell for each name."""
    fitting = [
        header for header in _candidates(lines) if len(header.names) == len(names) or header.names[len(names) :] == [""]
    ]
    if not fitting:
        found = widest(lines)
        has = f"the rows have {len(found.names)}" if found else "no row has as many"
        raise UserError(f"--header names {len(names)} columns, but {has}; name each column once, in order")
    first = min(fitting, key=lambda header: (header.delimiter == SPACES, header.body, -len(header.delimiter)))
    padded = [*names, ""][: len(first.names)]
    return Header(padded, first.delimiter, first.body - 1, is_quoted=lines[first.body - 1].startswith('"'))
