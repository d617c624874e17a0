"""The nodes of a set-up: its own Nodes and pools, or else nodes that hold each flavor's quota."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from kueuebench.api import units
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.api.queue_specs import read_cohort
from kueuebench.setups.setup import Setup
from kueuebench.setups.spec import MAX_NODES, NodePool

STOCK_SIZE = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "110"}
HOSTNAME = "kubernetes.io/hostname"
ZONES = ("zone-a", "zone-b", "zone-c")
# What a node that is made to fit offers where no quota says more.
_AMPLE = units.amounts({"cpu": 100_000, "memory": "1Pi", "ephemeral-storage": "1Pi", "pods": 100_000})
_AMPLE_OTHER = 1_000_000
# The scheduler multiplies a node's amounts by 100, in 64 bits.
_MOST = 2**55


def _node(name: str, index: int, labels: Json, taints: list[Json], allocatable: Json) -> Json:
    usual = {HOSTNAME: name, "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": ZONES[index % len(ZONES)]}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": usual | labels},
        "spec": {"taints": taints} if taints else {},
        "status": {"capacity": allocatable, "allocatable": allocatable},
    }


def stock(count: int) -> list[Json]:
    return [_node(f"node-{index}", index, {}, [], STOCK_SIZE) for index in range(count)]


def _of_pool(pool: NodePool) -> Iterator[Json]:
    """A domain's name is unique in the cluster, since Kueue merges those that share one."""
    taints = [taint.wire() for taint in pool.taints]
    allocatable = STOCK_SIZE | {resource: str(amount) for resource, amount in pool.allocatable.items()}
    for index in range(pool.count):
        labels = dict(pool.labels)
        domains = 1
        for level in pool.topology:
            domains *= level.count
            word = level.label.rpartition("/")[2][-16:].strip("-_.")
            labels[level.label] = f"{pool.name}-{word}-{index * domains // pool.count}"
        yield _node(f"{pool.name}-{index}", index, labels, taints, allocatable)


def _as_given(node: Json) -> Json:
    """A Node that was written by hand may have only one of capacity and allocatable, or no count of pods."""
    status = node["status"]
    allocatable = {"pods": STOCK_SIZE["pods"]} | (status.get("allocatable") or status.get("capacity") or STOCK_SIZE)
    return node | {"status": {"capacity": status.get("capacity") or allocatable, "allocatable": allocatable}}


def given(setup: Setup) -> list[Json]:
    """Those of its Nodes and pools."""
    pools = setup.sandbox.node_pools or []
    nodes = [_as_given(entry.obj) for entry in setup.of("Node")]
    total = len(nodes) + sum(pool.count for pool in pools)
    if total > MAX_NODES:
        raise UserError(f"the set-up's Nodes and nodePools are {total:,} nodes; the limit is {MAX_NODES:,}")
    nodes += [node for pool in pools for node in _of_pool(pool)]
    for name, count in Counter(node["metadata"]["name"] for node in nodes).items():
        if count > 1:
            raise UserError(f"a Node and one of nodePools both make a node called {name}; rename one")
    return nodes


def _combinations(setup: Setup) -> list[tuple[str, ...]]:
    """A pod gets a flavor from each resource group that it asks of, and needs a node that is of all of them."""
    found: set[tuple[str, ...]] = {(entry.name,) for entry in setup.of("ResourceFlavor")}
    for queue in setup.of("ClusterQueue"):
        groups = [[flavor["name"] for flavor in group["flavors"]] for group in queue.spec.get("resourceGroups", [])]
        if math.prod(len(group) + 1 for group in groups) > MAX_NODES:
            raise UserError(f"{queue.place}: its flavors combine in too many ways to make nodes for; add nodePools")
        for choice in itertools.product(*([*group, ""] for group in groups)):
            found.add(tuple(sorted(filter(None, choice))))
    return sorted(filter(None, found))


def _quotas(setup: Setup) -> dict[str, Counter[str]]:
    """By flavor, over all queues and cohorts."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for owner in [*setup.of("ClusterQueue"), *setup.of("Cohort")]:
        for quota in read_cohort(owner.spec).quotas:
            totals[quota.flavor][quota.resource] += quota.nominal
    return totals


def _transformed(setup: Setup) -> dict[str, int]:
    """Resources that pods ask for, and that quota counts under another name."""
    rules = (setup.configuration or {}).get("resources", {}).get("transformations") or []
    return {rule["input"]: _AMPLE_OTHER for rule in rules if isinstance(rule, dict) and "input" in rule}


def fitted(setup: Setup, served: Collection[str] = ()) -> list[Json]:
    """In each zone, a node that holds a flavor's whole quota. Sizes of our own choosing would decide the results.

    The flavors in `served` have their nodes already.
    """
    flavors = {entry.name: entry.spec for entry in setup.of("ResourceFlavor")}
    levels = {entry.name: [level["nodeLabel"] for level in entry.spec["levels"]] for entry in setup.of("Topology")}
    quotas = _quotas(setup)
    nodes = []
    for number, names in enumerate(_combinations(setup)):
        specs = [flavors[name] for name in names if name in flavors]
        pairs = {pair for spec in specs for pair in spec.get("nodeLabels", {}).items()}
        if set(names) <= set(served) or len(specs) < len(names) or len(dict(pairs)) < len(pairs):
            continue
        taints = {(t["key"], t["effect"]): t for spec in specs for t in spec.get("nodeTaints", [])}
        amounts = Counter(_transformed(setup) | _AMPLE) | sum((quotas[name] for name in names), Counter[str]())
        allocatable = {name: units.format_quantity(name, min(amount, _MOST)) for name, amount in amounts.items()}
        domain_labels = [label for spec in specs for label in levels.get(spec.get("topologyName", ""), [])]
        for index in range(len(ZONES)):
            name = f"{'-'.join(names)[:48].rstrip('-.')}-{number}-{index}"
            labels = dict.fromkeys(domain_labels, name) | dict(sorted(pairs))
            nodes.append(_node(name, index, labels, list(taints.values()), allocatable))
    if len(nodes) > MAX_NODES:
        raise UserError(f"the set-up's flavors would need more than {MAX_NODES:,} nodes; add nodePools")
    return nodes


def flavors_without_nodes(setup: Setup, nodes: list[Json]) -> list[str]:
    return [
        entry.name
        for entry in setup.of("ResourceFlavor")
        if not any(entry.spec.get("nodeLabels", {}).items() <= n["metadata"].get("labels", {}).items() for n in nodes)
    ]
