"""One column of a table. Values are read a column at a time, since its other rows tell what one value cannot."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from kueuebench.api.errors import UserError

T = TypeVar("T")

MISSING = frozenset(
    {"", "-", "--", "?", "\u2013", "\u2014", "unknown", "none", "null", "na", "n/a", "#n/a", "nat", "\\n"}
)
"""In lower case."""
_LISTED = 30


def plain(name: str) -> str:
    """What is left of a column's name when case, spaces and punctuation are set aside."""
    return re.sub(r"[\W_]+", "", name.casefold())


def quoted(text: str) -> str:
    """A value from the file, safe and short enough to print."""
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


def listed(names: Iterable[str]) -> str:
    shown = [quoted(name)[1:-1] for name in names if name]
    more = len(shown) - _LISTED
    return ", ".join(shown[:_LISTED]) + (f" and {more:,} more" if more > 0 else "")


@dataclass(frozen=True)
class Column:
    name: str
    cells: Sequence[str]
    places: Sequence[str]

    @cached_property
    def values(self) -> list[str]:
        """Each text that is not missing, once, in the file's order."""
        return [text for text in dict.fromkeys(self.cells) if text.lower() not in MISSING]

    def refusal(self, text: str, problem: str) -> UserError:
        return UserError(f"{self.places[self.cells.index(text)]}, column {self.name}: {quoted(text)} {problem}")

    def read(self, parse: Callable[[str], T]) -> list[T | None]:
        """None for a missing value. `parse` raises a ValueError whose message follows the value."""
        parsed = {}
        for text in self.values:
            try:
                parsed[text] = parse(text)
            except ValueError as error:
                raise self.refusal(text, str(error)) from None
        return [parsed.get(text) for text in self.cells]
