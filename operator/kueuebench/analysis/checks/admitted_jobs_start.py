"""Kueue lets go of what it has admitted. A Job that it forgets holds its quota for ever."""

from kueuebench.analysis import overdue
from kueuebench.analysis.checks.registry import Answer, not_checkable, passed, step_check
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes


def _owed(job: JobTimes) -> tuple[int, str] | None:
    """Since when, and what."""
    admitted_at = job.last_admitted_at
    if job.finished_at or not admitted_at or job.evictions >= job.admissions:
        return None
    live = list((job.live_pods or {}).values()) or job.pods
    if any(pod.scheduled_at or pod.was_unschedulable for pod in live):
        return None
    if job.resumed_at is None:
        return admitted_at, f"started {job.name}, which it had admitted"
    if job.domains and live and job.ungated_at is None:
        return max(admitted_at, live[0].created_at), f"lifted the topology gate of any pod of {job.name}"
    return None


@step_check("AdmittedJobsStart", "Correctness")
def check(data: StepData) -> Answer | None:
    if data.step.direct or not data.step.has_pods or not data.counts.admitted:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    unfinished = data.jobs.values() if data.counts.completed < data.counts.submitted else ()
    owed = min(((*found, job.name) for job in unfinished if (found := _owed(job))), default=None)
    if owed:
        since, what, name = owed
        admissions = [event for event in data.events() if event.job == name and event.event == "admitted"]
        if answer := overdue.judge(data, since, what, *admissions[-1:]):
            return answer
    return passed("Kueue left no admitted Job suspended or gated")
