"""Fills the quota with the first class, waits until it is full, then sends each higher class."""

from kueuebench.api import units
from kueuebench.api.job import JobSpec
from kueuebench.api.plan import Batch, Shape, Step
from kueuebench.scenarios.context import Context

DEFAULT_CLASSES = ["low", "medium", "high"]
# What manifests/tenant ships. They are below all real work, so they are preferred.
BENCH_CLASSES = [f"bench-{name}" for name in DEFAULT_CLASSES]
JOBS_TO_FILL = 8
SHORTEST_MS = 5000


def _cpu(context: Context, queue: str, jobs: int) -> str | None:
    """The size at which `jobs` fill the quota, within what a node and the platform allow. None if stated."""
    if context.stated.cpu is not None or not context.cluster_queue(queue).covers("cpu"):
        return None
    pods = context.stated.pods or 1
    sizes = [context.most(context.queues.local_queues[queue], "cpu") // (jobs * pods)]
    if "cpu" in context.site.limits.job_resources:
        sizes.append(units.amount("cpu", context.site.limits.job_resources["cpu"]) // pods)
    if context.site.nodes and not context.scenario.bare:
        sizes.append(max(node.allocatable.get("cpu", 0) for node in context.site.nodes) // 2)
    return units.spell_amount("cpu", max(1, min(sizes)))


def _shapes(context: Context, queue: str, classes: list[str], cpu: str | None) -> dict[str, Shape]:
    """Unless the spec gives a duration, each class outlasts those above it, so it is still there to be evicted."""
    distinct = list(dict.fromkeys(classes))
    shapes = {}
    for rank, name in enumerate(distinct):
        duration = context.stated.duration or units.spell_duration(SHORTEST_MS * (len(distinct) - rank))
        shapes[name] = context.shape(queue, JobSpec(priority_class_name=name, cpu=cpu, duration=duration))
    return shapes


def steps(context: Context) -> list[Step]:
    scenario, queue = context.scenario, context.local_queue()
    has_own = context.site.priority_classes.keys() >= set(BENCH_CLASSES)
    classes = scenario.priority_classes or (BENCH_CLASSES if has_own else DEFAULT_CLASSES)
    if context.cluster_queue(queue).within_cluster_queue == "Never":
        raise context.refuse(
            "QueueCannotPreempt",
            f"ClusterQueue {context.queues.local_queues[queue]} cannot preempt, as its preemption.withinClusterQueue "
            "is Never; use a queue where it is LowerPriority, or remove the scenario",
        )
    planned = []
    for count in scenario.counts or [0]:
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
                arrivals=scenario.arrivals,
                wave=wave,
            )
            for wave, name in enumerate(classes)
        ]
        planned.append(context.step(count or fill, shapes, batches, refill=bool(scenario.refill)))
    return planned
