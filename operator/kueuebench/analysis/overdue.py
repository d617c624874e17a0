"""Whether something that Kueue owed a Job for long was forgotten, or only queued behind other work."""

from collections.abc import Iterable
from itertools import pairwise

from kueuebench.analysis.stalls import MAX_STALL
from kueuebench.analysis.step import StepData
from kueuebench.api import units
from kueuebench.api.answers import Answer, failed, not_checkable
from kueuebench.api.log import Event

_WORK = ("quota_reserved", "admitted", "job_resumed", "pod_ungated", "evicted")


def _was_behind(data: StepData, since: int, until: int) -> bool:
    """It never rested for long, and got no Job going that was sent well after `since`."""
    worked_at = [since]
    for event in data.events():
        if event.event in _WORK and since < event.observed_at < until:
            worked_at.append(event.observed_at)
    if any(later - earlier > MAX_STALL for earlier, later in pairwise([*worked_at, until])):
        return False
    later = (job for job in data.jobs.values() if job.submitted_at > since + MAX_STALL)
    return not any((job.ungated_at or job.resumed_at or job.admitted_at or until) < until for job in later)


def judge(data: StepData, since: int, owed: str, evidence: Iterable[Event], until: int | None = None) -> Answer | None:
    """`owed` says what Kueue had not done, until the step's end by default. None if that was not long."""
    until = until or data.attempt.ended_at or 0
    if until - since <= MAX_STALL:
        return None
    seen = f"after {units.show_ms((until - since) / 1000)}, Kueue had not {owed}"
    if data.coverage and not data.coverage.is_clear(since, until):
        return not_checkable(f"{seen}, but the record lacks a part of that time")
    excuse = data.stall_excuse or ("it was busy with other Jobs" if _was_behind(data, since, until) else None)
    return not_checkable(f"{seen}, but {excuse}") if excuse else failed(seen, *evidence)
