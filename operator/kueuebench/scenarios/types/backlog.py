"""More demand than quota."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from kueuebench.api.answers import Answer, failed, passed
from kueuebench.api.base import Rule
from kueuebench.api.plan import Step
from kueuebench.api.scenario_fields import Counts
from kueuebench.api.scenario_type import ScenarioType, StepProof
from kueuebench.scenarios.outline import Outline, Size

if TYPE_CHECKING:
    from kueuebench.analysis.scenario import ScenarioData
    from kueuebench.analysis.step import StepData
    from kueuebench.scenarios.context import Context

DEFAULT_PRESSURE = 2
FEWEST_TO_QUEUE = 2


class BacklogFields(Counts):
    """The size of the backlog, in Jobs or in quotas."""

    rules = (
        Rule(
            "!(has(self.counts) && has(self.pressure))",
            lambda s: s.counts is None or s.pressure is None,
            "set counts or pressure, not both",
        ),
    )

    pressure: Annotated[float, Field(gt=1, le=1000)] | None = None
    """backlog: demand as a multiple of the live quota; 2 by default."""


class WaitedProof(StepProof):
    """Some Workload waited, and for quota rather than for Kueue."""

    def answer(self, data: StepData) -> Answer:
        waited = data.counts.waited_for_quota
        if waited:
            return passed(f"{waited} Workloads waited for quota")
        return failed(
            "no Workload waited for quota, so there was no backlog; raise counts or pressure, or lengthen job.duration"
        )


class Backlog(ScenarioType):
    """Measures how Kueue works off a queue."""

    name = "backlog"
    fields = BacklogFields
    step_proof = WaitedProof

    def fills_quota(self, scenario: ScenarioData) -> bool:
        """Stated counts may be the user's real load. A pressure grows with the quota."""
        return not BacklogFields.of(scenario.record.spec.scenario(scenario.name)).counts

    def least_size(self, outline: Outline) -> Size:
        return outline.uniform_size(BacklogFields.of(outline.scenario).counts or [FEWEST_TO_QUEUE])

    def steps(self, context: Context) -> list[Step]:
        fields = BacklogFields.of(context.scenario)
        queue = context.local_queue()
        shape = context.shape(queue)
        slots = context.bounded_slots(queue, shape.typical())
        counts = fields.counts or [math.ceil(slots * Fraction(str(fields.pressure or DEFAULT_PRESSURE)))]
        if min(counts) <= slots:
            context.note(
                f"the quota holds {slots} such Jobs, so {min(counts)} will not queue and the run will be Inconclusive"
            )
        return [context.uniform_step(count, shape) for count in counts]
