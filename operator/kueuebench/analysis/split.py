"""Splits a Job's turnaround into parts that add up to it."""

from collections import Counter
from collections.abc import Iterable

from kueuebench.analysis.stats import to_ms
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.results import TimeSplit

ON_NODE = "on_node"
"""From the binding to the report of the exit. It stands for three parts where the containers' times are not known."""
_OF_CONTAINERS = ("start", "run", "exit_report")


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
        marks += [("pod_creation", job.pods_created_at), ("scheduling", job.pods_scheduled_at)]
        if job.pods_started_at:
            marks += zip(_OF_CONTAINERS, (job.pods_started_at, job.pods_exited_at, job.pods_finished_at), strict=True)
        else:
            marks.append((ON_NODE, job.pods_finished_at))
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
    if job.victim_wait and "scheduling" in found:
        found["victim_stop"] = min(job.victim_wait, found["scheduling"])
        found["scheduling"] -= found["victim_stop"]
    return found


def mean_split(jobs: Iterable[JobTimes], *, bare: bool) -> TimeSplit | None:
    totals: Counter[str] = Counter()
    completed = [job for job in jobs if job.outcome == "completed"]
    for job in completed:
        totals.update(parts(job, job.finished_at or 0, bare=bare))
    if not completed:
        return None
    unknown = (ON_NODE, *_OF_CONTAINERS) if ON_NODE in totals else ()
    means = {name: to_ms(total / len(completed)) for name, total in totals.items() if name not in unknown}
    return TimeSplit(**{f"{name}_milliseconds": mean for name, mean in means.items()})
