"""Whether the watches delivered a step whole and in time."""

from typing import NamedTuple

from kueuebench.analysis.spans import merged
from kueuebench.analysis.timeline import Timeline
from kueuebench.api.log import SECOND

# A watch that delivers a write this long after the apiserver made it was stuck, although it never broke.
MAX_DELAY_SECONDS = 5
# The delay is reckoned from whole-second timestamps on another clock, so it reads up to this much too low.
DELAY_PRECISION_SECONDS = 2
NEGLIGIBLE_SHARE = 0.1


class Delivery(NamedTuple):
    hole: str | None = None
    """Why the log may lack events, or have them at the wrong time."""
    late: str | None = None
    """Lateness that lost nothing, and is small beside the waits that it touched."""
    worst_delay: int | None = None
    """Set if a watch was late, and the log still has every event in order. No event is later than this."""


def _shortest_wait(timeline: Timeline, since: int) -> int:
    """The least admission latency or overhead among those that ended after `since`."""
    waits = []
    for job in timeline.jobs.values():
        if job.admitted_at and job.admitted_at >= since:
            waits.append(job.admitted_at - job.submitted_at)
        if job.finished_at and job.finished_at >= since:
            waits.append(job.finished_at - job.submitted_at - job.shape.duration_milliseconds * 1000)
    return min(waits, default=0)


def _spells(gaps: list[int], delays: list[tuple[int, float]]) -> list[tuple[int, int]]:
    """The times during which a watch may have been down or far behind, merged."""
    spans = [(at, at + DELAY_PRECISION_SECONDS * SECOND) for at in gaps]
    for at, delay in delays:
        start = at - round((delay + DELAY_PRECISION_SECONDS) * SECOND)
        if delay > MAX_DELAY_SECONDS or any(start <= gap <= at for gap in gaps):
            spans.append((start, at))
    return merged(spans)


def judge(timeline: Timeline, delays: list[tuple[int, float]], *, may_be_late: bool) -> Delivery:
    """`delays` holds, about once a second, the time and the longest delay or outage since the entry before."""
    most = max((delay for _, delay in delays), default=0)
    if lost := [gap for gap in timeline.gaps if gap.reason != "Disconnected"]:
        return Delivery(f"the watch on {lost[0].message} broke ({lost[0].reason})")
    if timeline.gaps:
        trouble = f"the watch on {timeline.gaps[0].message} broke (Disconnected)"
    elif most > MAX_DELAY_SECONDS:
        trouble = f"a watch delivered a change at least {most:.0f} s late"
    else:
        return Delivery()
    if not (may_be_late and delays):
        return Delivery(trouble)
    # An overloaded apiserver drops watchers that it cannot serve. Resumed, such a watch has every change, in order.
    # Workloads are finished only once their admission is seen, so the spells add up.
    spells = _spells([gap.observed_at for gap in timeline.gaps], delays)
    total, shortest = sum(end - start for start, end in spells), _shortest_wait(timeline, spells[0][0])
    worst = round((most + DELAY_PRECISION_SECONDS) * SECOND)
    if total <= NEGLIGIBLE_SHARE * shortest:
        late = f"a watch was late for up to {total / SECOND:.0f} s, beside waits of {shortest / SECOND:.0f} s or more"
        return Delivery(late=late, worst_delay=worst)
    return Delivery(trouble, worst_delay=worst)
