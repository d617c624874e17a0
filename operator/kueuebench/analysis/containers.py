"""The parts of a Job's row that rest on its containers' times.

They depend on the whole step: any pod can show that a node's clock is off, and any victim can keep a pod off its node.
So what each Job shows is noted when it settles, and the rows are completed when they are read.
"""

from bisect import bisect_left, insort

from kueuebench.analysis import pods
from kueuebench.analysis.pods import PodTimes
from kueuebench.analysis.spans import covered, first_overlap, merged
from kueuebench.analysis.timeline import JobTimes


class Containers:
    """What a step's pods showed about its nodes."""

    def __init__(self, end: int, *, simulated: bool) -> None:
        self._end = end
        self._simulated = simulated
        self._skewed: set[str | None] = set()
        self._stopping: list[tuple[int, int]] = []
        """The times during which an evicted pod still took up room on a node."""

    def note(self, job: JobTimes) -> None:
        self._skewed |= pods.skewed_nodes(job.pods)
        for pod in job.pods:
            if pod.evicted_at and pod.scheduled_at:
                self._stopping.append((pod.evicted_at, pod.finished_at or self._end))

    def finish(self) -> None:
        """Called once every Job has been noted."""
        self._stopping = merged(self._stopping)

    def complete(self, job: JobTimes) -> None:
        job.untimed = pods.settle(job.pods, self._end, simulated=self._simulated, skewed=self._skewed)
        _note_running(job)
        job.started_at = _all_started_at(job)
        succeeded = [pod for pod in job.pods if pod.succeeded]
        if succeeded:
            _note_succeeded(job, succeeded, self._stopping)


def _note_running(job: JobTimes) -> None:
    lifetimes = [pod.lifetime for pod in job.pods if pod.lifetime]
    job.ever_ran = bool(lifetimes)
    surely = first_overlap(((each.start.latest, each.exit.earliest) for each in lifetimes), job.shape.pods)
    if surely:
        job.ran_together = True
        job.all_running_at = max(each.started_at for each in lifetimes if each.start.latest <= surely)
    elif first_overlap(((each.start.earliest, each.exit.latest) for each in lifetimes), job.shape.pods):
        job.ran_together = None


def _all_started_at(job: JobTimes) -> int | None:
    """A pod that was evicted before the last one started does not count towards them."""
    starts = sorted((pod.started_at, pod.evicted_at or 0) for pod in job.pods if pod.started_at)
    evictions: list[int] = []
    for started, (at, evicted_at) in enumerate(starts, start=1):
        if evicted_at:
            insort(evictions, evicted_at)
        if started - bisect_left(evictions, at) >= job.shape.pods:
            return at
    return None


def _note_succeeded(job: JobTimes, succeeded: list[PodTimes], stopping: list[tuple[int, int]]) -> None:
    last = max(succeeded, key=lambda pod: pod.scheduled_at or 0)
    job.pods_created_at = max(pod.created_at for pod in succeeded)
    job.pods_ungated_at = max(pod.ungated_at or 0 for pod in succeeded) or None
    job.pods_scheduled_at = last.scheduled_at
    job.pods_finished_at = max(pod.finished_at or 0 for pod in succeeded)
    lifetimes = [pod.lifetime for pod in succeeded if pod.lifetime and pod.is_timed]
    if len(lifetimes) == len(succeeded):
        job.pods_started_at = max(lifetime.started_at for lifetime in lifetimes)
        job.pods_exited_at = max(lifetime.exited_at for lifetime in lifetimes)
    if last.was_unschedulable and last.scheduled_at:
        job.victim_wait = covered(stopping, job.pods_created_at, last.scheduled_at)
