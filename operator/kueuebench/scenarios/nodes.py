"""Where a shape's pods could run."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field

from kueuebench.api.job import Toleration
from kueuebench.api.names import HOSTNAME_LABEL, Json
from kueuebench.api.plan import Shape

HOST = HOSTNAME_LABEL
ZONE = "topology.kubernetes.io/zone"


def _tolerates(toleration: Toleration, taint: Json) -> bool:
    if toleration.effect and toleration.effect != taint.get("effect"):
        return False
    if toleration.operator == "Exists":
        return toleration.key in (None, "", taint.get("key"))
    return toleration.key == taint.get("key") and (toleration.value or "") == taint.get("value", "")


def _all_tolerated(taints: list[Json], tolerations: list[Toleration]) -> bool:
    hard = (taint for taint in taints if taint.get("effect") != "PreferNoSchedule")
    return all(any(_tolerates(toleration, taint) for toleration in tolerations) for taint in hard)


@dataclass(frozen=True)
class Flavor:
    """What a ResourceFlavor asks of a Job, and adds to its pods."""

    node_labels: dict[str, str] = field(default_factory=dict)
    taints: list[Json] = field(default_factory=list)
    tolerations: list[Toleration] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)
    """Of its Topology, widest first."""

    @classmethod
    def read(cls, spec: Json, topologies: dict[str, Json]) -> "Flavor":
        tolerations = [Toleration.model_construct(**entry) for entry in spec.get("tolerations") or []]
        levels = [level["nodeLabel"] for level in topologies.get(spec.get("topologyName", ""), {}).get("levels", [])]
        return cls(spec.get("nodeLabels") or {}, spec.get("nodeTaints") or [], tolerations, levels)

    def has_levels_for(self, shape: Shape) -> bool:
        return shape.topology is None or set(shape.topology.levels) <= set(self.levels)

    def takes(self, shape: Shape) -> bool:
        agrees = all(self.node_labels.get(key, value) == value for key, value in shape.node_selector.items())
        return (
            agrees and self.has_levels_for(shape) and _all_tolerated(self.taints, shape.tolerations + self.tolerations)
        )


@dataclass(frozen=True)
class Node:
    """What the scheduler goes by. Amounts are Kueue's integers."""

    name: str
    labels: dict[str, str]
    allocatable: dict[str, int]
    taints: list[Json] = field(default_factory=list)

    def slots(self, shape: Shape) -> int:
        """How many of the shape's pods it has room for when empty."""
        return min(self.allocatable.get(resource, 0) // amount for resource, amount in _needs(shape).items())


def _needs(shape: Shape) -> dict[str, int]:
    return shape.requests | {"pods": 1}


class NodeIndex:
    """The nodes by label, taints and size, so that finding those for a shape takes only a few operations on sets."""

    def __init__(self, nodes: list[Node]) -> None:
        self.by_name = {node.name: node for node in nodes}
        self._by_label: dict[tuple[str, str], set[str]] = {}
        self._by_taints: dict[str, tuple[list[Json], set[str]]] = {}
        for node in nodes:
            for label in node.labels.items():
                self._by_label.setdefault(label, set()).add(node.name)
            _, alike = self._by_taints.setdefault(repr(node.taints), (node.taints, set()))
            alike.add(node.name)
        self._smallest_first: dict[str, tuple[list[int], list[str]]] = {}
        for resource in {resource for node in nodes for resource in node.allocatable}:
            ranked = sorted((node.allocatable.get(resource, 0), node.name) for node in nodes)
            self._smallest_first[resource] = [amount for amount, _ in ranked], [name for _, name in ranked]

    def most_allocatable(self, resource: str) -> int:
        amounts, _ = self._smallest_first.get(resource, ([0], []))
        return amounts[-1]

    def _allowed(self, shape: Shape, flavor: Flavor) -> set[str]:
        tolerations = shape.tolerations + flavor.tolerations
        allowed: set[str] = set()
        for taints, names in self._by_taints.values():
            if _all_tolerated(taints, tolerations):
                allowed |= names
        for label in (flavor.node_labels | shape.node_selector).items():
            allowed &= self._by_label.get(label, set())
        return allowed

    def fitting(self, shape: Shape, flavors: Iterable[Flavor]) -> set[str]:
        """The names of the nodes that hold a pod of the shape under any of the flavors."""
        found: set[str] = set()
        for flavor in flavors:
            found |= self._allowed(shape, flavor)
        for resource, amount in _needs(shape).items():
            if resource not in self._smallest_first:
                return set()
            amounts, names = self._smallest_first[resource]
            found.difference_update(names[: bisect_left(amounts, amount)])
        return found
