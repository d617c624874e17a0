"""Each count on the queue as it stands, and with `compareDirect` also without Kueue."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kueuebench.api.plan import Step
from kueuebench.api.scenario_fields import CompareDirect, Counts
from kueuebench.api.scenario_type import ScenarioType
from kueuebench.scenarios.proofs import ArmsProof

if TYPE_CHECKING:
    from kueuebench.scenarios.context import Context


class ControlFields(Counts, CompareDirect):
    """It has no field of its own."""


class Control(ScenarioType):
    """Measures what Kueue adds to a Job's time."""

    name = "control"
    fields = ControlFields
    step_proof = ArmsProof

    def steps(self, context: Context) -> list[Step]:
        shape = context.shape(context.local_queue())
        counts = ControlFields.of(context.scenario).counts or context.profile.counts
        arms = context.arms()
        return [context.uniform_step(count, shape, arm) for count in counts for arm in arms]
