"""Several streams, each with its own size, priority, namespace, queue, count, arrivals and start."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kueuebench.api.answers import Answer, failed, passed
from kueuebench.api.base import Rule
from kueuebench.api.plan import Stage, Step
from kueuebench.api.scenario_fields import Classes
from kueuebench.api.scenario_type import ScenarioType
from kueuebench.scenarios import classes
from kueuebench.scenarios.outline import Outline, Size
from kueuebench.scenarios.proofs import ArmsProof

if TYPE_CHECKING:
    from kueuebench.analysis.step import StepData
    from kueuebench.scenarios.context import Context


class MixFields(Classes):
    """A mix is nothing without its classes."""

    rules = (
        Rule(
            "has(self.classes)",
            lambda s: s.classes is not None,
            "a mix needs classes; list at least one, with a name and a count",
        ),
        Rule(
            "!has(self.classes) || self.classes.all(c, has(c.count))",
            lambda s: all(entry.count for entry in s.classes or []),
            "classes: count is missing; give each class of a mix the number of its Jobs",
        ),
        Rule(
            "!has(self.classes) || self.classes.exists(c, !has(c.background) || !c.background)",
            lambda s: not s.classes or not all(entry.background for entry in s.classes),
            "every class is background, so nothing would be measured; remove background from one",
        ),
    )


class RateProof(ArmsProof):
    """The offered rate was held. Bursts and closed loops promise no rate, so they only have to reach Kueue."""

    def _unmet_background(self, data: StepData) -> str | None:
        unmet = self.step.background
        began = data.totals.sends.first or 0
        for job in data.jobs.values() if unmet else ():
            if job.workload_created_at and (job.finished_at is None or job.finished_at > began):
                unmet.discard(job.job_class)
        return min(unmet, default=None)

    def answer(self, data: StepData) -> Answer:
        unmet = self._unmet_background(data)
        if unmet:
            return failed(
                f"the background class {unmet} had no Workload while the other classes ran; "
                f"give them waitFor: {unmet}, or lengthen its job.duration"
            )
        if not data.paced:
            return super().answer(data)
        if data.fell_behind:
            return failed("the offered rate was not held")
        return passed("the offered rate was held")


class Mix(ScenarioType):
    """Measures each class of a traffic that the spec describes."""

    name = "mix"
    fields = MixFields
    step_proof = RateProof
    reports_classes = True

    def least_size(self, outline: Outline) -> Size:
        return classes.least_size(outline)

    def steps(self, context: Context) -> list[Step]:
        resolved = [classes.resolve(context, entry) for entry in classes.entries(context)]
        shapes = {each.entry.name: each.shape for each in resolved}
        batches = [batch for each in resolved for batch in each.batches(context, each.entry.count or 1)]
        stages = {each.entry.name: classes.stage_of(each.entry) for each in resolved}
        classes.check_order(context, stages)
        staged = {name: stage for name, stage in stages.items() if stage != Stage()}
        return [context.step(sum(batch.count for batch in batches), shapes, batches, stages=staged or None)]
