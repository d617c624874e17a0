"""Whether the watches delivered a step whole and in time."""

from typing import NamedTuple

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


def _shortest_wait(timeline: Timeline, since: int) -> int:
    """The least admission latency or overhead among those that ended after `since`."""
    waits = []
    for job in timeline.jobs.values():
        if job.admitted_at and job.admitted_at >= since:
            waits.append(job.admitted_at - job.submitted_at)
        if job.finished_at and job.finished_at >= since:
            waits.append(job.finished_at - job.submitted_at - job.shape.duration_milliseconds * 1000)
    return min(waits, default=0)


def judge(timeline: Timeline, delays: list[tuple[int, float]], *, may_be_late: bool) -> Delivery:
    """`delays` holds, about once a second, the time and the longest delay since the entry before."""
    most = max((delay for _, delay in delays), default=0)
    if lost := [gap for gap in timeline.gaps if gap.reason != "Disconnected"]:
        return Delivery(f"the watch on {lost[0].message} broke ({lost[0].reason})")
    if timeline.gaps:
        trouble = f"the watch on {timeline.gaps[0].message} broke (Disconnected)"
    elif most > MAX_DELAY_SECONDS:
        trouble = f"a watch delivered a change at least {most:.0f} s late"
    else:
        return Delivery()
    # An overloaded apiserver drops watchers that it cannot serve. Resumed, such a watch has every change, in order.
    onsets = [gap.observed_at for gap in timeline.gaps] + [at for at, delay in delays if delay > MAX_DELAY_SECONDS]
    bound = most + DELAY_PRECISION_SECONDS
    shortest = _shortest_wait(timeline, min(onsets) - round(bound * SECOND)) / SECOND
    if may_be_late and delays and bound <= NEGLIGIBLE_SHARE * shortest:
        return Delivery(late=f"a watch was up to {bound:.0f} s late, beside waits of {shortest:.0f} s or more")
    return Delivery(trouble)
