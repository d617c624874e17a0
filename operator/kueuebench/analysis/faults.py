"""A reducer that looks for the first proof of a fault."""

from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.api.answers import Answer, failed
from kueuebench.api.log import Event


class FaultFinder(Reducer):
    """`applies` is false for a step that lacks the feature, and it then gets no events."""

    def __init__(self, context: StepContext, *, applies: bool) -> None:
        super().__init__(context)
        self.applies = applies and not context.step.direct
        self.fault: Answer | None = None
        if not self.applies:
            self.kinds = ()

    def found(self, message: str, *evidence: Event) -> None:
        """What an observation found at its start or after a gap is in no order, and proves nothing."""
        coverage = self.context.coverage
        if coverage is None or not any(coverage.is_late(event.observed_at) for event in evidence):
            self.fault = self.fault or failed(message, *evidence)
