"""Arithmetic on spans of time, each from its start up to its end."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass
class Extent:
    """The first and the last of the instants that it was shown."""

    first: int | None = None
    last: int | None = None

    def include(self, instants: list[int]) -> None:
        if self.first is not None and self.last is not None:
            instants = [*instants, self.first, self.last]
        self.first = min(instants, default=None)
        self.last = max(instants, default=None)

    @property
    def length(self) -> int:
        return (self.last or 0) - (self.first or 0)


def merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """In order, with those that touch made one."""
    found: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = (found[-1][0], max(end, found[-1][1]))
        else:
            found.append((start, end))
    return found


def covered(spans: list[tuple[int, int]], start: int, end: int) -> int:
    """How much of the time from `start` to `end` lies in these merged spans."""
    first = bisect_right(spans, start, key=lambda span: span[1])
    last = bisect_right(spans, end, key=lambda span: span[0])
    return sum(max(0, min(end, until) - max(start, since)) for since, until in spans[first:last])


def first_overlap(spans: Iterable[tuple[int, int]], wanted: int) -> int | None:
    """The first instant that lies in that many of the spans."""
    changes = sorted(change for start, end in spans if start < end for change in ((start, 1), (end, -1)))
    inside = 0
    for at, change in changes:
        inside += change
        if inside >= wanted:
            return at
    return None
