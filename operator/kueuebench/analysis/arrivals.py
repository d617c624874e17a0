"""Whether the generator held the rate that it was asked for."""

from typing import TYPE_CHECKING

from kueuebench.analysis.stats import nearest_rank

if TYPE_CHECKING:
    from kueuebench.analysis.step import StepData

MIN_ALLOWANCE = 250_000
SHARE_OF_SPAN = 0.05


def lateness(data: "StepData") -> tuple[int, int] | None:
    """p95 of how late the paced Jobs left, and how late they may be, in microseconds. None if none was paced."""
    paced = {batch.job_class for batch in data.step.batches if batch.arrivals and not batch.closed_loop}
    jobs = [job for job in data.jobs.values() if job.job_class in paced]
    if not jobs:
        return None
    span = max(job.due_at for job in jobs) - min(job.due_at for job in jobs)
    return nearest_rank(sorted(job.submitted_at - job.due_at for job in jobs), 95), max(
        MIN_ALLOWANCE, round(span * SHARE_OF_SPAN)
    )


def fell_behind(data: "StepData") -> bool:
    late = lateness(data)
    return late is not None and late[0] > late[1]
