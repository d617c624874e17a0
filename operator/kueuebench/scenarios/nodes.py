"""Where a shape's pods could run."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kueuebench.api.job import Toleration
from kueuebench.api.names import Json
from kueuebench.api.plan import Shape

HOST = "kubernetes.io/hostname"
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

    def takes(self, shape: Shape) -> bool:
        agrees = all(self.node_labels.get(key, value) == value for key, value in shape.node_selector.items())
        return agrees and _all_tolerated(self.taints, shape.tolerations + self.tolerations)


@dataclass(frozen=True)
class Node:
    """What the scheduler goes by. Amounts are Kueue's integers."""

    name: str
    labels: dict[str, str]
    allocatable: dict[str, int]
    taints: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class Fit:
    """Nodes of one size that take a shape's pods."""

    names: frozenset[str]
    allocatable: dict[str, int]
    pods_each: int
    """When empty."""


class NodeIndex:
    """The nodes by label, taints and size, so that a question about a shape need not visit each node."""

    def __init__(self, nodes: list[Node]) -> None:
        self.by_name = {node.name: node for node in nodes}
        self._by_label: dict[tuple[str, str], set[str]] = {}
        by_taints: dict[str, list[Node]] = {}
        by_size: dict[frozenset[tuple[str, int]], list[Node]] = {}
        for node in nodes:
            for label in node.labels.items():
                self._by_label.setdefault(label, set()).add(node.name)
            by_taints.setdefault(repr(node.taints), []).append(node)
            by_size.setdefault(frozenset(node.allocatable.items()), []).append(node)
        self._by_taints = [(alike[0].taints, _names(alike)) for alike in by_taints.values()]
        self._by_size = [(alike[0].allocatable, _names(alike)) for alike in by_size.values()]

    def most_allocatable(self, resource: str) -> int:
        return max((allocatable.get(resource, 0) for allocatable, _ in self._by_size), default=0)

    def _allowed(self, shape: Shape, flavor: Flavor) -> set[str]:
        tolerations = shape.tolerations + flavor.tolerations
        allowed: set[str] = set()
        for taints, names in self._by_taints:
            if _all_tolerated(taints, tolerations):
                allowed |= names
        for label in (flavor.node_labels | shape.node_selector).items():
            allowed &= self._by_label.get(label, set())
        return allowed

    def fits(self, shape: Shape, flavors: Iterable[Flavor]) -> list[Fit]:
        """The nodes that hold a pod of the shape under any of the flavors."""
        allowed: set[str] = set()
        for flavor in flavors:
            allowed |= self._allowed(shape, flavor)
        needs = (shape.requests | {"pods": 1}).items()
        found = []
        for allocatable, names in self._by_size:
            if names.isdisjoint(allowed):
                continue
            pods_each = min(allocatable.get(resource, 0) // amount for resource, amount in needs)
            if pods_each:
                found.append(Fit(names if names <= allowed else names & allowed, allocatable, pods_each))
        return found


def _names(nodes: list[Node]) -> frozenset[str]:
    return frozenset(node.name for node in nodes)
