"""What a step's preemptions cost their victims."""

from dataclasses import replace

from kueuebench.analysis.distribution import Distribution
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.timeline import JobTimes, Preemption


class PreemptionTotals(Reducer):
    """The times and the lost work behind the figures under `preemptionCost`."""

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.times_to_free = Distribution()
        self.times_to_stop = Distribution()
        self.times_to_readmit = Distribution()
        self.lost_cpu = 0
        """Millicores times microseconds."""
        self.victims_not_started = 0
        self.loops = 0

    @classmethod
    def made_for(cls, context: StepContext) -> "PreemptionTotals":
        return _ObservedTotals(context) if context.coverage else cls(context)

    def take_rows(self, jobs: list[JobTimes]) -> None:
        for job in jobs:
            if job.preempted:
                self.loops += job.preemptions > 1
                for preemption in job.preempted:
                    self._add(job, preemption)

    def _add(self, job: JobTimes, preemption: Preemption) -> None:
        if preemption.freed_at:
            self.times_to_free.extend([preemption.freed_at - preemption.at])
            if preemption.readmitted_at:
                self.times_to_readmit.extend([preemption.readmitted_at - preemption.freed_at])
        if self.context.step.has_pods:
            self._add_pods(job, preemption)
        else:
            self.lost_cpu += job.shape.demand.get("cpu", 0) * (preemption.at - preemption.held_since)

    def _add_pods(self, job: JobTimes, preemption: Preemption) -> None:
        at = preemption.at
        lifetimes = [pod.lifetime for pod in preemption.pods if pod.lifetime and pod.lifetime.started_at < at]
        ran = sum(min(at, lifetime.exited_at) - lifetime.started_at for lifetime in lifetimes)
        self.lost_cpu += job.shape.requests.get("cpu", 0) * ran
        self.victims_not_started += not lifetimes
        ends = [pod.finished_at for pod in preemption.pods if pod.scheduled_at]
        if ends and None not in ends:
            self.times_to_stop.extend([max(filter(None, ends)) - at])


class _ObservedTotals(PreemptionTotals):
    """Leaves out each time of which an end fell into a gap."""

    def _add(self, job: JobTimes, preemption: Preemption) -> None:
        coverage = self.context.coverage
        assert coverage
        if coverage.is_late(preemption.at):
            return
        freed_at, readmitted_at = (
            None if at is None or coverage.is_late(at) else at for at in (preemption.freed_at, preemption.readmitted_at)
        )
        super()._add(job, replace(preemption, freed_at=freed_at, readmitted_at=readmitted_at))
