"""The same Jobs under each placement rule, beside plain ones."""

from collections import Counter
from typing import get_args

from kueuebench.api.plan import Shape, Spread, Step
from kueuebench.api.scenario import Placement
from kueuebench.scenarios.context import Context
from kueuebench.scenarios.nodes import room_by_node

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


def _spread(context: Context, rule: Placement, shape: Shape, pods: int) -> Spread:
    key = context.scenario.topology_key or (HOST if "AntiAffinity" in rule else ZONE)
    room = room_by_node(context, context.local_queue(), shape)
    domains = {node.name: node.labels[key] for node in context.site.nodes if room.get(node.name) and key in node.labels}
    slots: Counter[str] = Counter()
    for name, domain in domains.items():
        slots[domain] += room[name]
    if not slots:
        raise context.refuse(
            "PlacementImpossible",
            f"{rule} needs the label {key}, which no node that fits the pods has; set topologyKey",
        )
    most = {
        "podAffinity": max(slots.values()),
        "podAntiAffinity": len(slots),
        "topologySpread": sum(min(held, min(slots.values()) + 1) for held in slots.values()),
    }.get(rule, sum(room.values()))
    if pods > most:
        raise context.refuse(
            "PlacementImpossible",
            f"under {rule} on {key} the nodes hold at most {most} such pods, not {pods}; "
            "lower counts or drop the variant",
        )
    return Spread(rule=rule, topology_key=key, domains=domains)


def steps(context: Context) -> list[Step]:
    shape = context.shape(context.local_queue())
    rules: list[Placement] = [rule for rule in context.scenario.variants or get_args(Placement) if rule != "none"]
    planned = []
    for count in context.scenario.counts or [max(context.profile.counts)]:
        planned.append(context.uniform_step(count, shape, "none"))
        planned += [
            context.uniform_step(count, shape, rule, spread=_spread(context, rule, shape, count * shape.pods))
            for rule in rules
        ]
    return planned
