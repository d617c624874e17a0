"""What the types with `classes` share: each class's queues, shape and stage."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from kueuebench.api import units
from kueuebench.api.job import JobSpec
from kueuebench.api.plan import Batch, Shape, Stage
from kueuebench.api.scenario_fields import Classes, JobClass
from kueuebench.api.variation import Durations, Variation
from kueuebench.scenarios.outline import Outline, Size

if TYPE_CHECKING:
    from kueuebench.scenarios.context import Context


class Resolved(NamedTuple):
    """A class, with its LocalQueues and its Job."""

    entry: JobClass
    queues: list[str]
    shape: Shape

    def batches(self, context: Context, count: int) -> list[Batch]:
        arrivals = self.entry.arrivals or context.scenario.arrivals
        return [Batch(job_class=self.entry.name, count=count, queue=queue, arrivals=arrivals) for queue in self.queues]


def entries(outline: Outline) -> list[JobClass]:
    return Classes.of(outline.scenario).classes or []


def least_size(outline: Outline) -> Size:
    """A class with no count sends at least one Job."""
    size = Size(steps=1)
    for entry in entries(outline):
        streams = len(entry.queues) if entry.queues else 1
        jobs = (entry.count or 1) * streams
        pods = outline.pods_of(jobs, entry.job.pods if entry.job else None)
        size += Size(classes=1, streams=streams, jobs=jobs, pods=pods)
    return size


def resolve(context: Context, entry: JobClass, duration_ms: int | None = None, *, spread: float = 0) -> Resolved:
    """`duration_ms` is the type's default for a class with no duration, and `spread` the share that it varies by."""
    queues = [context.local_queue(name, entry.namespace) for name in entry.queues or [entry.queue or ""]]
    job = entry.job or JobSpec()
    if duration_ms and not context.stated.overridden_by(job).has_duration:
        most_ms = units.milliseconds(context.site_of(queues[0]).limits.job_duration)
        least, most = (
            units.format_duration(min(round(duration_ms * (1 + side)), most_ms)) for side in (-spread, spread)
        )
        stated = context.stated.overridden_by(job).vary or Variation()
        varied = stated.model_copy(update={"duration": Durations(min=least, max=most)})
        job = job.model_copy(update={"vary": varied} if spread else {"duration": most})
    shape = context.shape(queues[0], job)
    if entry.priority is not None:
        if context.scenario.has_pods:
            raise context.refuse(
                "InvalidSpec",
                f"class {entry.name} has a numeric priority, which a Job cannot carry; use job.priorityClassName",
            )
        shape.priority_class_name = None
        shape.priority = entry.priority
    return Resolved(entry, queues, shape)


def stage_of(entry: JobClass) -> Stage:
    return Stage(
        wait_for=entry.wait_for,
        start_after_milliseconds=units.milliseconds(entry.start_after or "0s"),
        background=bool(entry.background),
    )


def check_order(context: Context, stages: dict[str, Stage]) -> None:
    """Refuses a waitFor that could never be met."""
    for name, stage in stages.items():
        if stage.wait_for and stage.wait_for not in stages:
            others = ", ".join(other for other in stages if other != name) or "(there is no other class)"
            raise context.refuse("InvalidSpec", f"class {name}: waitFor names no class; use one of: {others}")
    for name, stage in stages.items():
        chain = [name]
        awaited = stage.wait_for
        while awaited:
            if awaited in chain:
                circle = " -> ".join([*chain, awaited])
                raise context.refuse("InvalidSpec", f"waitFor forms a circle ({circle}); let one class go first")
            chain.append(awaited)
            awaited = stages[awaited].wait_for


def refuse_fields(context: Context, entry: JobClass, *fields: str) -> None:
    """For a type that decides these itself. They are named as in the spec."""
    for field in entry.wire().keys() & set(fields):
        kind = context.scenario.type
        raise context.refuse("InvalidSpec", f"class {entry.name}: {field} does not apply to type {kind}; remove it")
