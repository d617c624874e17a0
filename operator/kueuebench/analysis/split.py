"""Splits a Job's turnaround into parts that add up to it."""

from collections import Counter
from collections.abc import Iterable

from kueuebench.analysis.stats import to_ms
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.results import TimeSplit


def parts(job: JobTimes, until: int, *, bare: bool) -> dict[str, int]:
    """Microseconds by part, up to `until`. The watches are independent, so each mark is kept after the one before it.

    For a Job that has not completed, the time since its last mark goes to the part that it was in.
    """
    queued, done = job.cluster_queue is not None, job.outcome == "completed"
    answered = min(filter(None, (job.accepted_at, job.workload_created_at, job.first_pod_at)), default=None)
    marks = [("submit", answered)]
    if queued and not bare:
        marks.append(("workload_creation", job.workload_created_at))
    if queued:
        marks.append(("admission", job.last_admitted_at if bare else job.resumed_at))
    if done and not bare:
        marks += [
            ("pod_creation", job.pods_created_at),
            ("scheduling", job.pods_scheduled_at),
            ("start", job.pods_running_at),
            ("run", job.pods_finished_at),
        ]
    marks.append(("finish" if done and not bare else "run", until))
    found: dict[str, int] = {}
    reached = job.submitted_at
    for name, mark in marks:
        at = min(until, max(reached, mark or (reached if done else until)))
        found[name], reached = at - reached, at
    if queued:
        for name, known in (("preempted", job.lost_hold), ("quota_wait", job.quota_wait)):
            found[name] = min(known, found["admission"])
            found["admission"] -= found[name]
    return found


def mean_split(jobs: Iterable[JobTimes], *, bare: bool) -> TimeSplit | None:
    totals: Counter[str] = Counter()
    completed = [job for job in jobs if job.outcome == "completed"]
    for job in completed:
        totals.update(parts(job, job.finished_at or 0, bare=bare))
    return (
        TimeSplit(**{f"{name}_milliseconds": to_ms(total / len(completed)) for name, total in totals.items()})
        if completed
        else None
    )
