"""How long preemptors waited for their victims to give up quota. More quota is not the cure for that."""

from bisect import bisect_right
from collections import Counter

from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.spans import covered, merged
from kueuebench.analysis.streams import REQUEUE_BATCH
from kueuebench.analysis.timeline import JobTimes
from kueuebench.analysis.waits import Wait
from kueuebench.api.log import Event

Spans = list[tuple[int, int]]


class VictimWait(Reducer):
    """A preemptor waits for its own victims, and for those of its class that went before it.

    Kueue names one preemptor for a victim. Another Job of that class counts only if that victim's leaving let it in.
    """

    kinds = ("preempted", "quota_released")
    observed_rows = "explained"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.by_class: Counter[str] = Counter()
        """Microseconds, which are a part of the Jobs' waits for quota or for topology."""
        self.across_queues = False
        self._preemptors: set[str] = set()
        self._leaving: dict[str | None, tuple[str, int]] = {}
        """For each victim that still holds quota: its preemptor's class, and since when."""
        self._stops: dict[str, Spans] = {}
        """From each preemption to its release, by the preemptor's class, in the order of the releases."""
        self._waits: dict[str, Spans] = {}
        """The same with the requeue batch after each, merged."""

    def take(self, event: Event, job: JobTimes | None) -> None:
        preemptor = self.context.job(event.preemptor) if event.preemptor else None
        if preemptor and preemptor.job_class not in self.context.step.unmeasured:
            self._preemptors.add(preemptor.name)
            self.across_queues |= preemptor.cluster_queue != event.cluster_queue
            self._leaving[event.job] = (preemptor.job_class, event.observed_at)
        elif event.event == "quota_released" and event.job in self._leaving:
            job_class, since = self._leaving.pop(event.job)
            self._stops.setdefault(job_class, []).append((since, event.observed_at))

    def finish(self) -> None:
        for job_class, since in self._leaving.values():
            self._stops.setdefault(job_class, []).append((since, self.context.end))
        for job_class, stops in self._stops.items():
            self._waits[job_class] = merged((since, until + REQUEUE_BATCH) for since, until in stops)

    def _wait_of(self, job: JobTimes) -> int:
        reserved_at = job.reserved_at or self.context.end
        if job.name in self._preemptors:
            return covered(self._waits[job.job_class], job.submitted_at, reserved_at)
        stops = self._stops[job.job_class]
        before = bisect_right(stops, reserved_at, key=lambda stop: stop[1])
        if before and reserved_at - stops[before - 1][1] <= 2 * REQUEUE_BATCH:
            return covered([stops[before - 1]], job.submitted_at, reserved_at)
        return 0

    def take_rows(self, jobs: list[JobTimes]) -> None:
        for job in jobs:
            if job.job_class in self._stops:
                waited = job.quota_wait + (job.waits or {}).get(Wait.TOPOLOGY, 0)
                self.by_class[job.job_class] += min(waited, self._wait_of(job))
