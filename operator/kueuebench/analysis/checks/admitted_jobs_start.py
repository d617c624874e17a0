"""Kueue lets go of what it has admitted. A Job that it forgets holds its quota for nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from kueuebench.analysis import overdue
from kueuebench.analysis.checks.registry import Answer, not_checkable, passed, step_check
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes


class _Hold(NamedTuple):
    """A time in which only Kueue kept an admitted Job from going on."""

    since: int
    until: int
    job: str
    owed: str


class Starts(Reducer):
    """Leaves out a Job that was evicted, whose new pods may rightly wait for its old ones."""

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.longest: _Hold | None = None

    def _holds(self, job: JobTimes) -> Iterator[_Hold]:
        if job.admitted_at is None or job.evictions or job.was_moved:
            return
        end = job.finished_at or self.context.end
        if job.resumed_at or not job.first_pod_at:
            yield _Hold(job.admitted_at, job.resumed_at or end, job.name, "started")
        for pod in job.pods if job.domains else ():
            until = pod.ungated_at or pod.scheduled_at or pod.finished_at or end
            if pod.ungated_at or not pod.was_unschedulable:
                yield _Hold(
                    max(job.admitted_at, pod.created_at), until, job.name, "lifted the topology gate of a pod of"
                )

    def take_rows(self, jobs: list[JobTimes]) -> None:
        if not self.context.step.has_pods:
            return
        for hold in (hold for job in jobs for hold in self._holds(job)):
            if self.longest is None or hold.until - hold.since > self.longest.until - self.longest.since:
                self.longest = hold


@step_check("AdmittedJobsStart", "Correctness", reducer=Starts)
def check(data: StepData) -> Answer | None:
    hold = data.reduced(Starts).longest
    if data.step.direct or hold is None:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    admission = (event for event in data.events() if event.job == hold.job and event.event == "admitted")
    answer = overdue.judge(data, hold.since, f"{hold.owed} {hold.job}", admission, until=hold.until)
    return answer or passed("Kueue left no admitted Job suspended or gated for long")
