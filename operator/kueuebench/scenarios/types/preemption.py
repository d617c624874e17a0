"""Fills the quota with the first class, waits until it is full, then sends each higher class."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from kueuebench.api import units
from kueuebench.api.answers import Answer, failed, passed
from kueuebench.api.base import LabelName
from kueuebench.api.job import JobSpec
from kueuebench.api.log import Event
from kueuebench.api.plan import Batch, Shape, Step
from kueuebench.api.scenario_fields import Counts
from kueuebench.api.scenario_type import ScenarioType, StepProof
from kueuebench.scenarios.outline import Outline, Size

if TYPE_CHECKING:
    from kueuebench.analysis.scenario import ScenarioData
    from kueuebench.analysis.step import StepData
    from kueuebench.scenarios.context import Context

DEFAULT_CLASSES = ["low", "medium", "high"]
# What manifests/tenant ships. They are below all real work, so they are preferred.
BENCH_CLASSES = [f"bench-{name}" for name in DEFAULT_CLASSES]
JOBS_TO_FILL = 8
SHORTEST_MS = 5000


class PreemptionFields(Counts):
    """The classes that evict each other."""

    priority_classes: Annotated[list[LabelName], Field(min_length=2, max_length=8)] | None = None
    """preemption: WorkloadPriorityClasses, lowest first. By default bench-low, bench-medium and bench-high where
    they exist, else low, medium and high."""
    refill: bool | None = None
    """preemption: let each class end and the first class fill the quota again before the next is sent."""


class EvictedProof(StepProof):
    """One of the step's Jobs evicted another."""

    events = frozenset({"preempted"})

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._victims: set[str | None] = set()

    def see(self, event: Event) -> None:
        if event.preemptor:
            self._victims.add(event.job)

    def answer(self, data: StepData) -> Answer:
        if not self._victims:
            return failed(
                "no Job was preempted; lengthen job.duration, "
                "so that the quota is still full when the next class arrives"
            )
        message = f"{len(self._victims)} Jobs were evicted by higher ones"
        idle = data.preemptions.victims_not_started
        if idle and not data.untimed:
            message += f", but {idle} preemptions took a Job that had not started to run"
        return passed(message)


def _cpu(context: Context, queue: str, jobs: int) -> str | None:
    """The size at which `jobs` fill the quota, within what a node and the platform allow. None if stated."""
    stated = context.stated
    is_stated = stated.cpu is not None or stated.from_ or (stated.vary and stated.vary.cpu)
    if is_stated or not context.cluster_queue(queue).covers("cpu"):
        return None
    pods = context.stated.pods or 1
    sizes = [context.most(context.queues.local_queues[queue], "cpu") // (jobs * pods)]
    if "cpu" in context.site.limits.job_resources:
        sizes.append(units.amount("cpu", context.site.limits.job_resources["cpu"]) // pods)
    if context.site.nodes and context.scenario.has_pods:
        sizes.append(context.site.node_index.most_allocatable("cpu") // 2)
    return units.format_quantity("cpu", max(1, min(sizes)))


def _shapes(context: Context, queue: str, classes: list[str], cpu: str | None) -> dict[str, Shape]:
    """Unless the spec gives a duration, each class outlasts those above it, so it is still there to be evicted."""
    ranked = list(dict.fromkeys(classes))
    shapes = {}
    for rank, name in enumerate(ranked):
        duration = None if context.stated.has_duration else units.format_duration(SHORTEST_MS * (len(ranked) - rank))
        shapes[name] = context.shape(queue, JobSpec(priority_class_name=name, cpu=cpu, duration=duration))
    return shapes


class Preemption(ScenarioType):
    """Measures how fast higher Jobs get the quota of lower ones, and what that costs."""

    name = "preemption"
    fields = PreemptionFields
    step_proof = EvictedProof
    preempts = True
    needs_one_size = True

    def fills_quota(self, scenario: ScenarioData) -> bool:
        return True

    def least_size(self, outline: Outline) -> Size:
        """One Job may be enough to fill the quota."""
        fields = PreemptionFields.of(outline.scenario)
        waves = len(fields.priority_classes or DEFAULT_CLASSES)
        classes = len(set(fields.priority_classes or DEFAULT_CLASSES))
        size = Size()
        for count in fields.counts or [1]:
            jobs = 1 + count * (waves - 1)
            size += Size(steps=1, classes=classes, streams=waves, jobs=jobs, pods=outline.pods_of(jobs))
        return size

    def steps(self, context: Context) -> list[Step]:
        fields = PreemptionFields.of(context.scenario)
        queue = context.local_queue()
        has_own = context.site.priority_classes.keys() >= set(BENCH_CLASSES)
        classes = fields.priority_classes or (BENCH_CLASSES if has_own else DEFAULT_CLASSES)
        if context.cluster_queue(queue).within_cluster_queue == "Never":
            raise context.refuse(
                "QueueCannotPreempt",
                f"ClusterQueue {context.queues.local_queues[queue]} cannot preempt, as its "
                "preemption.withinClusterQueue is Never; "
                "use a queue where it is LowerPriority, or remove the scenario",
            )
        planned = []
        for count in fields.counts or [0]:
            shapes = _shapes(context, queue, classes, _cpu(context, queue, count or JOBS_TO_FILL))
            first = shapes[classes[0]]
            if any(shapes[name].priority <= first.priority for name in classes[1:]):
                raise context.refuse(
                    "InvalidSpec",
                    f"every class after {classes[0]} must have a higher priority; list priorityClasses lowest first",
                )
            fill = context.bounded_slots(queue, first)
            batches = [
                Batch(
                    job_class=name,
                    count=(count or fill) if wave else fill,
                    queue=queue,
                    arrivals=context.scenario.arrivals,
                    wave=wave,
                )
                for wave, name in enumerate(classes)
            ]
            planned.append(context.step(count or fill, shapes, batches, refill=bool(fields.refill)))
        return planned
