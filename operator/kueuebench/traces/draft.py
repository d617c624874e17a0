"""What a reader found in a file, before its jobs are sorted and given their queues and priorities."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kueuebench.traces.trace import Remark, TracePods

NEVER_STARTED = "it never started, so it has no run time"
NO_ARRIVAL = "its submission time is unknown"
NO_RUN_TIME = "the run time is unknown"
NEGATIVE_RUN_TIME = "it ends before it starts"
NO_SIZE = "it asks for no CPU, memory or GPU"
IS_A_STEP = "it is a step, whose resources are those of its job"
STILL_RUNNING = "it was still running, so its run time is only the time that it had run so far"
EARLY_START = "it starts before it is submitted, so its real wait is left out"


class UnusableRowError(Exception):
    """The row is dropped. The argument is the reason, as a Remark has it."""


class Entry(NamedTuple):
    """One job. Its fields mean what those of a TraceJob do."""

    row: int
    """An index into the draft's columns. Several jobs may come from one row."""
    id: str
    submitted_at: int
    run_time: int
    pod_sets: tuple[TracePods, ...]
    real_wait: int | None = None
    guesses: tuple[str, ...] = ()
    """They are counted last, so that the counts are of the jobs that are replayed."""
    is_run_time_guessed: bool = False
    priority: int = 0
    priority_class: str | None = None
    at_start: Literal["Running", "Waiting"] | None = None
    kueue_order: tuple[int, str] | None = None


class Tally:
    """The remarks and the notes on one file."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._remarks: dict[tuple[str, str], Remark] = {}

    def add(self, remark: Remark) -> None:
        key = (remark.action, remark.reason)
        known = self._remarks.get(key)
        self._remarks[key] = Remark(known.action, known.rows + remark.rows, *known[2:]) if known else remark

    def drop(self, reason: str, place: str) -> None:
        self.add(Remark("dropped", 1, reason, place))

    def guess(self, reason: str, place: str) -> None:
        self.add(Remark("guessed", 1, reason, place))

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    @property
    def remarks(self) -> list[Remark]:
        """What was dropped comes first, and the most frequent first."""
        return sorted(self._remarks.values(), key=lambda remark: (remark.action, -remark.rows))


@dataclass
class Draft:
    format: str
    rows: int
    tally: Tally
    places: Sequence[str]
    """Where each row is, such as `line 34`."""
    columns: dict[str, Sequence[str]]
    """The text of each row by the column's name: what `--queue-by` and `--priority-by` choose from."""
    entries: list[Entry] = field(default_factory=list)
    """In the file's order."""
    queue_columns: Sequence[str] = ()
    """The columns that may tell a job's queue, the likeliest first."""
    priority_columns: Sequence[str] = ()
    """Those in which the values of `--map-priority` are looked for, the likeliest first."""
    own_priority_column: str | None = None
    """The one that gives the priorities when no flag does."""
    begins_at: int | None = None
    is_from_kueue: bool = False
