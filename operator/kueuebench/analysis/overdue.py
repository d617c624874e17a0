"""Whether something that Kueue still owed a Job at the step's end was forgotten, or only queued behind other work."""

from kueuebench.analysis.stalls import MAX_STALL
from kueuebench.analysis.step import StepData
from kueuebench.api import units
from kueuebench.api.answers import Answer, failed, not_checkable
from kueuebench.api.log import Event


def _was_behind(data: StepData, since: int) -> bool:
    """It was at work until the end, and never got to a Job that was admitted well after `since`."""
    last_work = last_served = 0
    for job in data.jobs.values():
        started_at = job.ungated_at if job.domains and data.step.has_pods else job.resumed_at
        last_work = max(last_work, job.last_admitted_at or 0, job.resumed_at or 0, job.ungated_at or 0)
        if started_at or not data.step.has_pods:
            last_served = max(last_served, job.last_admitted_at or 0)
    return (data.attempt.ended_at or 0) - last_work < MAX_STALL and last_served - since < MAX_STALL


def judge(data: StepData, since: int, owed: str, *evidence: Event) -> Answer | None:
    """`owed` says what Kueue had not done. None if it is too early to tell."""
    waited = (data.attempt.ended_at or 0) - since
    if waited <= MAX_STALL:
        return None
    seen = f"after {units.show_ms(waited / 1000)}, Kueue had not {owed}"
    excuse = data.stall_excuse or ("it was still busy with other Jobs" if _was_behind(data, since) else None)
    return not_checkable(f"{seen}, but {excuse}") if excuse else failed(seen, *evidence)
