"""The proofs that several scenario types share."""

from typing import TYPE_CHECKING

from kueuebench.api.answers import MAX_EVIDENCE, Answer, failed, passed
from kueuebench.api.log import Event
from kueuebench.api.plan import Step
from kueuebench.api.scenario_type import StepProof

if TYPE_CHECKING:
    from kueuebench.analysis.step import StepData


class ArmsProof(StepProof):
    """The Jobs of a Kueue arm got Workloads, and those of a direct arm did not."""

    events = frozenset({"workload_created"})

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._first_workloads: list[Event] = []
        self._captured: set[str | None] = set()

    def see(self, event: Event) -> None:
        if len(self._first_workloads) < MAX_EVIDENCE:
            self._first_workloads.append(event)
        if self.step.direct:
            self._captured.add(event.job)

    def answer(self, data: "StepData") -> Answer:
        if self._captured:
            return failed(
                f"Kueue captured {len(self._captured)} direct Jobs; a LocalQueue named default, "
                "or manageJobsWithoutQueueName, does that",
                *self._first_workloads,
            )
        if self.step.direct:
            return passed("no direct Job got a Workload")
        if not self._first_workloads:
            return failed("no Job got a Workload; check that Kueue manages this namespace")
        return passed("the Jobs went through Kueue")
