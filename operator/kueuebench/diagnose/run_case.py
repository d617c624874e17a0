"""What a rule is given about one failed step of one of our own runs."""

import re
from dataclasses import dataclass

from kueuebench.api.evidence import Observation
from kueuebench.api.plan import Step
from kueuebench.api.record import RunRecord
from kueuebench.diagnose.logs.signatures import Signature
from kueuebench.diagnose.model import Citation

# A run that was cancelled counts as stuck only if nothing had run, or happened, for this long.
IDLE_SECONDS = 10


@dataclass(frozen=True)
class Fact:
    seen: Observation
    citation: Citation

    @property
    def words(self) -> str:
        return ": ".join(filter(None, (self.seen.reason, self.seen.message)))


def total(facts: list[Fact]) -> int:
    return sum(fact.seen.count for fact in facts)


@dataclass(frozen=True)
class RunCase:
    record: RunRecord
    step: Step
    facts: list[Fact]

    def of(self, kind: str, state: str | None = None, saying: Signature | None = None) -> list[Fact]:
        return [
            fact
            for fact in self.facts
            if fact.seen.kind == kind
            and (state is None or re.fullmatch(state, fact.seen.state or ""))
            and (saying is None or saying.pattern.search(fact.words))
        ]

    @property
    def ending(self) -> str | None:
        """Why the run ended in this step, if it did."""
        return next((fact.seen.reason for fact in self.of("Ending")), None)

    @property
    def idle_seconds(self) -> int:
        return total(self.of("Progress", "IdleSeconds"))

    @property
    def is_idle(self) -> bool:
        return not total(self.of("Progress", "Running"))

    @property
    def is_served(self) -> bool:
        """Whether Kueue was up and the queues were open."""
        return not (self.of("LocalQueue", "Inactive|Missing") or self.of("Webhook", "Failed"))

    @property
    def is_stuck(self) -> bool:
        """Whether what its Jobs were waiting for is why it ended. In a healthy run, Jobs wait too."""
        if self.ending == "Cancelled":
            return self.is_idle and self.idle_seconds >= IDLE_SECONDS
        return self.ending in ("Stalled", "TimedOut", "ImageUnavailable", "ContainerRefused")

    def stuck(self, kind: str, state: str | None = None, saying: Signature | None = None) -> list[Fact]:
        return self.of(kind, state, saying) if self.is_stuck else []
