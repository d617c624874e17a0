"""The run's inventory of nodes, looked up by the names that its events have."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from kueuebench.api.inventory import Inventory, NodeGroup
from kueuebench.api.names import HOSTNAME_LABEL
from kueuebench.api.plan import Shape, node_digest


@dataclass(eq=False)
class Leaf:
    """A domain of a Topology's lowest level. If that is the hostname, all flavors share it."""

    is_node: bool
    groups: list[NodeGroup] = field(default_factory=list)
    """One for each of its nodes."""
    allocatable: Counter[str] = field(default_factory=Counter)

    def has_flavor(self, flavor: str) -> bool:
        return any(flavor in group.flavors for group in self.groups)

    def path(self, levels: list[str], down_to: str) -> object:
        """Its domain at that level, or None if nodes of several domains share its hostname."""
        if down_to == HOSTNAME_LABEL:
            return self
        wanted = levels[: levels.index(down_to) + 1]
        paths = {tuple(group.domains.get(level) for level in wanted) for group in self.groups}
        return paths.pop() if len(paths) == 1 else None


class Layout:
    """A node that was added during the run is unknown, which proves nothing against Kueue."""

    def __init__(self, inventory: Inventory) -> None:
        self.levels = inventory.levels
        self._inventory = inventory
        self._digest = cache(lambda name: node_digest(inventory.salt, name))
        self._groups = {node: group for group in inventory.groups for node in group.nodes}
        self._leaves: dict[object, Leaf] = {}
        for node, group in self._groups.items():
            for key in {self._key(flavor, node) for flavor in group.flavors if flavor in self.levels}:
                leaf = self._leaves.setdefault(key, Leaf(is_node=isinstance(key, str)))
                leaf.groups.append(group)
                leaf.allocatable.update(group.allocatable)

    def _key(self, flavor: str, node: str) -> object:
        levels = self.levels[flavor]
        if levels[-1] == HOSTNAME_LABEL:
            return self._inventory.hostnames.get(node, node)
        return (flavor, *(self._groups[node].domains.get(level) for level in levels))

    def leaf_of_domain(self, flavor: str, domain: str) -> Leaf | None:
        if self.levels[flavor][-1] == HOSTNAME_LABEL:
            return self._leaves.get(self._digest(domain))
        return self._leaves.get((flavor, *map(self._digest, domain.split(","))))

    def leaf_of_node(self, flavor: str, node: str) -> Leaf | None:
        digest = self._digest(node)
        return self._leaves.get(self._key(flavor, digest)) if digest in self._groups else None

    def lacks_labels_of(self, flavor: str, node: str) -> bool:
        group = self._groups.get(self._digest(node))
        return group is not None and flavor in self._inventory.labelled and flavor not in group.flavors

    def surely_holds(self, flavor: str, shape: Shape) -> bool:
        """Whether the flavor's nodes have room for the Job while they are empty. Selectors and slices leave it open."""
        asked = shape.topology
        if shape.node_selector or shape.template or (asked and asked.slice_required):
            return False
        levels = self.levels[flavor]
        room: Counter[object] = Counter()
        for node, group in self._groups.items():
            if flavor in group.flavors and not group.is_tainted and {*group.domains, HOSTNAME_LABEL} >= set(levels):
                leaf = self._leaves[self._key(flavor, node)]
                needs = shape.requests | {"pods": 1}
                slots = min(group.allocatable.get(resource, 0) // amount for resource, amount in needs.items())
                room[
                    leaf.path(levels, asked.required) if asked and asked.required and asked.required in levels else ()
                ] += slots
        return any(slots >= shape.pods for domain, slots in room.items() if domain is not None)

    def topology_flavor(self, flavors: str | None) -> str | None:
        """Among those of a reservation, as a Job's row has them."""
        return next((name for name in (flavors or "").split(",") if name in self.levels), None)
