"""What a step's log is good for, given how the watches delivered it."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.spans import merged
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import SECOND, Event

# A watch that delivers a write this long after the apiserver made it was stuck, although it never broke.
MAX_DELAY_SECONDS = 5
# The delay is calculated from whole-second timestamps on another clock, so it reads up to this much too low.
DELAY_PRECISION_SECONDS = 2
NEGLIGIBLE_SHARE = 0.1


class Need(IntEnum):
    """What a check or a figure needs of the log. Each includes those before it."""

    ORDER = 1
    """Every event is there, in order."""
    TIMES = 2
    """Any lateness is small beside the Jobs' waits."""
    SHORT_TIMES = 3
    """No watch was late, so even times such as a preemption's are true."""


class Flaw(NamedTuple):
    """What is wrong with a step's log."""

    reason: str
    fails: Need
    """The least need that the log does not meet."""
    worst_delay: int = 0
    """If the log is only late: no event is later than this."""


class Gaps(Reducer):
    """Keeps the events that tell of a broken watch."""

    kinds = ("watch_gap",)

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.events: list[Event] = []

    def take(self, event: Event, job: JobTimes | None) -> None:
        self.events.append(event)


def _waits(jobs: Iterable[JobTimes], since: int) -> Iterator[int]:
    """The admission latencies and overheads that ended after `since`, of failed Jobs too."""
    for job in jobs:
        if job.admitted_at and job.admitted_at >= since:
            yield job.admitted_at - job.submitted_at
        if job.finished_at and job.finished_at >= since:
            yield job.finished_at - job.submitted_at - job.shape.duration_milliseconds * 1000


def _late_periods(gaps: list[int], delays: list[tuple[int, float]]) -> list[tuple[int, int]]:
    """The times during which a watch may have been down or far behind, merged."""
    spans = [(at, at + DELAY_PRECISION_SECONDS * SECOND) for at in gaps]
    for at, delay in delays:
        start = at - round((delay + DELAY_PRECISION_SECONDS) * SECOND)
        if delay > MAX_DELAY_SECONDS or any(start <= gap <= at for gap in gaps):
            spans.append((start, at))
    return merged(spans)


def judge(
    gaps: list[Event], delays: list[tuple[int, float]], jobs: Iterable[JobTimes], *, may_be_late: bool
) -> Flaw | None:
    """`delays` holds, about once a second, the time and the longest delay or outage since the entry before."""
    most = max((delay for _, delay in delays), default=0)
    for gap in gaps:
        if gap.reason != "Disconnected":
            return Flaw(f"the watch on {gap.message} broke ({gap.reason})", Need.ORDER)
    if gaps:
        trouble = f"the watch on {gaps[0].message} broke (Disconnected)"
    elif most > MAX_DELAY_SECONDS:
        trouble = f"a watch delivered a change at least {most:.0f} s late"
    else:
        return None
    if not (may_be_late and delays):
        return Flaw(trouble, Need.ORDER)
    # An overloaded apiserver drops watchers that it cannot serve. Resumed, such a watch has every change, in order.
    # Workloads are finished only once their admission is seen, so the periods add up.
    periods = _late_periods([gap.observed_at for gap in gaps], delays)
    total = sum(end - start for start, end in periods)
    shortest = min(_waits(jobs, periods[0][0]), default=0)
    worst = round((most + DELAY_PRECISION_SECONDS) * SECOND)
    if total > NEGLIGIBLE_SHARE * shortest:
        return Flaw(trouble, Need.TIMES, worst)
    late = f"a watch was late for up to {total / SECOND:.0f} s, beside waits of {shortest / SECOND:.0f} s or more"
    return Flaw(late, Need.SHORT_TIMES, worst)
