"""Each count on the queue as it stands, and with `compareDirect` also without Kueue."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kueuebench.api.plan import Step
from kueuebench.api.scenario_fields import CompareDirect, Counts
from kueuebench.api.scenario_type import ScenarioType
from kueuebench.scenarios.outline import Outline, Size
from kueuebench.scenarios.proofs import ArmsProof

if TYPE_CHECKING:
    from kueuebench.scenarios.context import Context


class ControlFields(Counts, CompareDirect):
    """It has no field of its own."""


def _counts(outline: Outline) -> list[int]:
    return ControlFields.of(outline.scenario).counts or outline.profile.counts


class Control(ScenarioType):
    """Measures what Kueue adds to a Job's time."""

    name = "control"
    fields = ControlFields
    step_proof = ArmsProof

    def least_size(self, outline: Outline) -> Size:
        return outline.uniform_size(_counts(outline))

    def steps(self, context: Context) -> list[Step]:
        shape = context.shape(context.local_queue())
        arms = context.arms()
        return [context.uniform_step(count, shape, arm) for count in _counts(context) for arm in arms]
