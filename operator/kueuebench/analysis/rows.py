"""The rows of a step's settled Jobs, compressed in memory.

A row as an object takes about a kilobyte, and here a few dozen bytes. The pickles never leave the process.
"""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from dataclasses import fields
from itertools import chain, groupby, starmap
from operator import attrgetter

from kueuebench.analysis.timeline import JobTimes

PAGE_ROWS = 1024
_BUCKETS = 2048
_values_of = attrgetter(*(field.name for field in fields(JobTimes)))
_position_of = attrgetter("position")

Page = list[bytes]
"""The Jobs of PAGE_ROWS consecutive positions. They settle in any order, so a page is written in several pieces."""


def _pack(jobs: list[JobTimes]) -> bytes:
    """By column, as like values compress best side by side."""
    columns = list(zip(*map(_values_of, jobs), strict=True))
    return zlib.compress(pickle.dumps(columns, pickle.HIGHEST_PROTOCOL), 1)


def _unpack(page: Page) -> list[JobTimes]:
    """In order. If a Job was written more than once, its last row stands."""
    found: dict[int, JobTimes] = {}
    for piece in page:
        columns = pickle.loads(zlib.decompress(piece))
        found.update(zip(columns[0], starmap(JobTimes, zip(*columns, strict=True)), strict=True))
    return [found[position] for position in sorted(found)]


class _PageIndex:
    """The pages that may hold a name, in 8 bytes for each Job. A set of the names would take over 100."""

    def __init__(self) -> None:
        self._buckets: dict[int, bytearray] = defaultdict(bytearray)
        """Entries of 5 bytes of a name's hash, and 3 of its page's number."""

    def _place(self, name: str) -> tuple[bytearray, bytes]:
        rest, bucket = divmod(hash(name), _BUCKETS)
        return self._buckets[bucket], (rest % 2**40).to_bytes(5)

    def add(self, name: str, page: int) -> None:
        bucket, mark = self._place(name)
        bucket += mark + page.to_bytes(3)

    def pages(self, name: str) -> list[int]:
        bucket, mark = self._place(name)
        found = []
        at = bucket.find(mark)
        while at >= 0:
            if at % 8 == 0:
                found.append(int.from_bytes(bucket[at + 5 : at + 8]))
            at = bucket.find(mark, at + 1)
        return found


class RowWriter:
    """Takes each Job as it settles, and can give one back if a further event comes for it."""

    def __init__(self) -> None:
        self._pages: dict[int, Page] = defaultdict(list)
        self._unpacked: dict[str, JobTimes] = {}
        self._index = _PageIndex()
        self._last_read: tuple[int, dict[str, JobTimes]] | None = None

    def write(self, job: JobTimes) -> None:
        self._unpacked[job.name] = job
        if len(self._unpacked) >= PAGE_ROWS:
            self._flush()

    def _flush(self) -> None:
        ordered = sorted(self._unpacked.values(), key=_position_of)
        for number, group in groupby(ordered, lambda job: job.position // PAGE_ROWS):
            jobs = list(group)
            self._pages[number].append(_pack(jobs))
            for job in jobs:
                self._index.add(job.name, number)
        self._unpacked.clear()
        self._last_read = None

    def find(self, name: str) -> JobTimes | None:
        """Whoever changes the row must write it again."""
        if name in self._unpacked:
            return self._unpacked[name]
        for number in self._index.pages(name):
            if self._last_read is None or self._last_read[0] != number:
                self._last_read = (number, {job.name: job for job in _unpack(self._pages[number])})
            if name in self._last_read[1]:
                return self._last_read[1][name]
        return None

    def close(self) -> list[Page]:
        self._flush()
        self._index = _PageIndex()
        return [self._pages[number] for number in sorted(self._pages)]


class JobRows(Mapping[str, JobTimes]):
    """A step's Jobs by name, in the order in which they were sent.

    Going through them unpacks a page at a time. The first look-up by name unpacks them all, and keeps them.
    """

    def __init__(self, pages: list[Page], count: int, complete: Callable[[JobTimes], None]) -> None:
        """`complete` fills in the rest of the row of a Job that had pods."""
        self._pages = pages
        self._count = count
        self._complete = complete
        self._by_name: dict[str, JobTimes] | None = None

    def pages(self) -> Iterator[list[JobTimes]]:
        for page in self._pages:
            jobs = _unpack(page)
            for job in jobs:
                if job.all_pods:
                    self._complete(job)
            yield jobs

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return (job.name for job in self.values())

    def __getitem__(self, name: str) -> JobTimes:
        if self._by_name is None:
            self._by_name = dict(self.items())
        return self._by_name[name]

    def values(self) -> ValuesView[JobTimes]:
        return _Values(self)

    def items(self) -> ItemsView[str, JobTimes]:
        return _Items(self)


class _Values(ValuesView[JobTimes]):
    """Mapping's own view would look each Job up by its name."""

    _mapping: JobRows

    def __iter__(self) -> Iterator[JobTimes]:
        return chain.from_iterable(self._mapping.pages())


class _Items(ItemsView[str, JobTimes]):
    """As `_Values`."""

    _mapping: JobRows

    def __iter__(self) -> Iterator[tuple[str, JobTimes]]:
        return ((job.name, job) for job in self._mapping.values())
