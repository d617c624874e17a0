"""Whether the nodes of a topology-aware queue could ever hold a Job. Kueue admits it only if they do."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from kueuebench.api.plan import Shape
from kueuebench.scenarios.nodes import Flavor, NodeIndex

if TYPE_CHECKING:
    from kueuebench.scenarios.context import Context


def _most_pods(nodes: NodeIndex, flavor: Flavor, shape: Shape) -> int:
    """In one domain of the required level, or on all of the flavor's nodes if none is required."""
    required = shape.topology.required if shape.topology else None
    path = flavor.levels[: flavor.levels.index(required) + 1] if required else []
    room: Counter[tuple[str, ...]] = Counter()
    for node in map(nodes.by_name.__getitem__, nodes.fitting(shape, [flavor])):
        if all(level in node.labels for level in flavor.levels):
            room[tuple(node.labels[level] for level in path)] += node.slots(shape)
    return max(room.values(), default=0)


def why_never_placed(context: Context, local_queue: str, shape: Shape) -> str | None:
    queue = context.cluster_queue(local_queue)
    name = context.queues.local_queues[local_queue]
    flavors = {flavor: context.flavor(flavor) for group in queue.groups for flavor in group.flavors}
    if shape.topology and not any(flavor.has_levels_for(shape) for flavor in flavors.values()):
        known = sorted({level for flavor in flavors.values() for level in flavor.levels})
        fix = f"use one of: {', '.join(known)}" if known else "use a queue with a flavor that has a topologyName"
        asked = " and ".join(shape.topology.levels)
        return f"job.topology asks for {asked}, which is no level of a Topology of ClusterQueue {name}; {fix}"
    usable = [flavor for each, flavor in flavors.items() if each not in shape.unusable_flavors]
    # An admission check may stand for an autoscaler, which would add the nodes.
    if not usable or not all(flavor.levels for flavor in usable) or queue.admission_checks:
        return None
    most = max(_most_pods(context.site.node_index, flavor, shape) for flavor in usable)
    if most >= shape.pods:
        return None
    if not most:
        return (
            f"ClusterQueue {name} places Jobs by topology, and no node with its flavor's labels and every level's "
            "label holds one such pod; add such nodes, or ask for less"
        )
    where = f"one {shape.topology.required}" if shape.topology and shape.topology.required else "all of its nodes"
    return f"a Job has {shape.pods} pods, and ClusterQueue {name} has room for {most} in {where}; lower job.pods"
