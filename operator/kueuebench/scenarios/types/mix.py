"""Several streams at once, each with its own size, priority, queue, count and arrivals."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kueuebench.api.answers import Answer, failed, passed
from kueuebench.api.base import Rule
from kueuebench.api.plan import Batch, Shape, Step
from kueuebench.api.scenario_fields import Classes
from kueuebench.api.scenario_type import ScenarioType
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
    )


class RateProof(ArmsProof):
    """The offered rate was held. Bursts and closed loops promise no rate, so they only have to reach Kueue."""

    def answer(self, data: StepData) -> Answer:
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
        size = Size(steps=1)
        for entry in MixFields.of(outline.scenario).classes or []:
            streams = len(entry.queues) if entry.queues else 1
            jobs = entry.count * streams
            pods = outline.pods_of(jobs, entry.job.pods if entry.job else None)
            size += Size(classes=1, streams=streams, jobs=jobs, pods=pods)
        return size

    def steps(self, context: Context) -> list[Step]:
        scenario = context.scenario
        shapes: dict[str, Shape] = {}
        batches: list[Batch] = []
        for entry in MixFields.of(scenario).classes or []:
            queues = [context.local_queue(name) for name in entry.queues or [entry.queue or ""]]
            shape = context.shape(queues[0], entry.job)
            if entry.priority is not None:
                if scenario.has_pods:
                    raise context.refuse(
                        "InvalidSpec",
                        f"class {entry.name} has a numeric priority, which a Job cannot carry; "
                        "use job.priorityClassName",
                    )
                shape.priority_class_name = None
                shape.priority = entry.priority
            shapes[entry.name] = shape
            arrivals = entry.arrivals or scenario.arrivals
            batches += [
                Batch(job_class=entry.name, count=entry.count, queue=queue, arrivals=arrivals) for queue in queues
            ]
        return [context.step(sum(batch.count for batch in batches), shapes, batches)]
