"""The Standard Workload Format 2.2 of the Parallel Workloads Archive: one line of 18 numbers for each job."""

import re
from collections.abc import Callable
from typing import TypeVar

from kueuebench.api.errors import UserError
from kueuebench.api.log import SECOND
from kueuebench.traces import draft, durations, numbers, sizes, times
from kueuebench.traces.column import Column
from kueuebench.traces.draft import Draft, Entry, Tally
from kueuebench.traces.numbers import Number

T = TypeVar("T")

FIELDS = (
    *("job", "submit", "wait", "run time", "processors", "CPU time", "memory used", "processors requested"),
    *("time requested", "memory requested", "status", "user", "group", "application", "queue", "partition"),
    *("preceding job", "think time"),
)
_LABELS = ("queue", "partition", "group", "user", "application")
_PIECES = (2, 3, 4)
"""The statuses of the pieces of a job that was swapped out or checkpointed."""
_START = re.compile(r"\W*UnixStartTime\s*:\s*([^\s,;\"]+)", re.IGNORECASE)
_KIBIBYTE = 1024
_MOST_MEMORY = 2**28
"""256 GiB for one processor, in KB. A log that has more counts in bytes."""
_SURELY_A_DATE = 10**8 * SECOND


def _fields(line: str) -> list[str]:
    """A spreadsheet may have put its own delimiter in the place of the spaces."""
    fields = line.split()
    return fields if len(fields) >= len(FIELDS) else re.findall(r"[^\s,;|]+", line)


def _is_comment(line: str) -> bool:
    return line.lstrip(' \t"\ufeff').startswith((";", "#"))


def is_job(line: str) -> bool:
    fields = _fields(line)[: len(FIELDS)]
    return len(fields) == len(FIELDS) and not _is_comment(line) and all(map(numbers.is_number, fields[:11]))


class _Log:
    """The lines of a log, as columns."""

    def __init__(self, lines: list[str], tally: Tally) -> None:
        self.start = 0
        self.count = 0
        self.has_extra_fields = False
        self.places: list[str] = []
        rows: list[list[str]] = []
        for number, line in enumerate(lines, start=1):
            if _is_comment(line):
                self._take_comment(line, number, is_late=bool(rows))
                continue
            fields = _fields(line)
            is_title = not rows and not any(map(numbers.is_number, fields[:1]))
            if not fields or is_title:
                continue
            self.count += 1
            if len(fields) < len(FIELDS):
                tally.drop(f"it has fewer than the {len(FIELDS)} fields of a job", f"line {number}")
                continue
            self.has_extra_fields |= len(fields) > len(FIELDS)
            self.places.append(f"line {number}")
            rows.append(fields[: len(FIELDS)])
        self.cells = {name: [row[index] for row in rows] for index, name in enumerate(FIELDS)}

    def _take_comment(self, line: str, number: int, *, is_late: bool) -> None:
        match = _START.match(line)
        if not match:
            return
        try:
            start = times.checked(max(numbers.number(match[1]), 0) * SECOND)
        except ValueError as error:
            raise UserError(f"line {number}: UnixStartTime {error}") from None
        if is_late and start != self.start:
            raise UserError(f"line {number}: another UnixStartTime follows the jobs; give one log at a time")
        self.start = start

    def read(self, name: str, convert: Callable[[Number], T]) -> list[T | None]:
        """None for a negative number, which is how the format says unknown."""

        def parse(text: str) -> T | None:
            if "," in text:
                raise ValueError("has a comma; SWF has a decimal point, and does not group digits")
            value = numbers.number(text)
            return None if value < 0 else convert(value)

        return Column(name, self.cells[name], self.places).read(parse)


def _arrivals(log: _Log, tally: Tally) -> list[int | None]:
    offsets = log.read("submit", lambda seconds: times.checked(seconds * SECOND))
    earliest = min((offset for offset in offsets if offset is not None), default=0)
    if log.start >= _SURELY_A_DATE and earliest >= log.start:
        tally.note("The submit times count from 1970 already, so UnixStartTime is not added to them.")
        return offsets
    return [None if offset is None else log.start + offset for offset in offsets]


def _memory(log: _Log, tally: Tally) -> list[int]:
    """Bytes for one processor."""
    sizes_in_kb = [size or 0 for size in log.read("memory requested", sizes.memory)]
    if any(sizes_in_kb) and (log.has_extra_fields or max(sizes_in_kb) > _MOST_MEMORY):
        tally.note("Memory is left out: this log departs from the format, and may not count in KB for each processor.")
        return [0] * len(sizes_in_kb)
    return [size * _KIBIBYTE for size in sizes_in_kb]


def _length(seconds: Number) -> int:
    return durations.checked(seconds * SECOND)


def read(lines: list[str]) -> Draft:
    tally = Tally()
    log = _Log(lines, tally)
    found = Draft("swf", log.count, tally, log.places, {name: log.cells[name] for name in _LABELS})
    found.queue_columns = found.priority_columns = _LABELS
    tally.note("Each processor of a job is one pod of 1 CPU, with the memory that was requested for it.")
    if any(log.read("preceding job", bool)):
        tally.note("Some jobs name a preceding job. They arrive at their submit time all the same.")
    ids, arrivals, memory = log.cells["job"], _arrivals(log, tally), _memory(log, tally)
    waits, run_times = log.read("wait", _length), log.read("run time", _length)
    allocated, requested = log.read("processors", sizes.pods), log.read("processors requested", sizes.pods)
    is_piece = log.read("status", lambda status: status in _PIECES)
    summarised = {ids[row] for row, piece in enumerate(is_piece) if not piece}
    for row, place in enumerate(log.places):
        arrival, run_time, processors = arrivals[row], run_times[row], allocated[row] or requested[row]
        if is_piece[row] and ids[row] in summarised:
            tally.drop("it is a piece of a job that also has a summary line", place)
        elif arrival is None:
            tally.drop(draft.NO_ARRIVAL, place)
        elif run_time is None:
            tally.drop(draft.NO_RUN_TIME, place)
        elif not processors:
            tally.drop("the number of processors is unknown", place)
        else:
            pod_sets = sizes.pod_sets(processors, (), (("cpu", 1000), ("memory", memory[row])))
            found.entries.append(Entry(row, ids[row], arrival, run_time, pod_sets, waits[row]))
    return found
