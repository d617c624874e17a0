"""Where the run and other people got in each other's way."""

from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event


class Interference(Reducer):
    """Either of these means that the step was not the load that the spec describes."""

    kinds = ("reprioritized", "preempted_other")

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.priority_change: Event | None = None
        """The first time that somebody changed the priority of one of the run's Workloads."""
        self.others_preempted = 0
        """How often a Job of the run preempted a Workload that is not the run's."""

    def take(self, event: Event, job: JobTimes | None) -> None:
        if event.event == "preempted_other":
            self.others_preempted += 1
        elif self.priority_change is None:
            self.priority_change = event
