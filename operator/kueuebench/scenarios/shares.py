"""The share that each backlogged class is due: its own quota, and what weights give it of all that can be borrowed.

It fills an empty ledger in small portions, each to the class that Kueue's fair sharing would serve next.
"""

from collections import Counter
from dataclasses import dataclass, field

from kueuebench.api.plan import Shape, Shares
from kueuebench.api.queues import Queues, Quota
from kueuebench.api.quota import Ledger

BASIS = 10_000
PORTIONS = 2000
SCALE = 1000
"""Quotas are multiplied by this, so that a portion can be a small part of one GPU."""
LEAST_WEIGHT = 1e-12


@dataclass
class Claimant:
    """A backlogged class."""

    name: str
    cluster_queue: str
    shape: Shape
    local_weight: float = 1
    """Of its LocalQueue. It counts among the classes of one ClusterQueue."""
    held: Counter[str] = field(default_factory=Counter)


def _scaled(queues: Queues) -> Queues:
    def scale(quota: Quota) -> Quota:
        amounts = {name: value * SCALE for name, value in quota if isinstance(value, int)}
        return quota.model_copy(update=amounts)

    scaled = queues.model_copy(deep=True)
    for queue in scaled.cluster_queues.values():
        queue.quotas = list(map(scale, queue.quotas))
    for cohort in scaled.cohorts.values():
        cohort.quotas = list(map(scale, cohort.quotas))
    return scaled


class _Filling:
    def __init__(self, queues: Queues, claimants: list[Claimant]) -> None:
        self._queues = _scaled(queues)
        self._ledger = Ledger(self._queues)
        self._claimants = claimants
        self._empty = Ledger(self._queues)
        self._slots = {each.name: self._empty.room(each.cluster_queue, each.shape).slots() for each in claimants}

    def _portion(self, claimant: Claimant) -> list[tuple[str, str, int]] | None:
        """From the first flavor of each group that has room for it."""
        size = max(1, self._slots[claimant.name] // PORTIONS)
        demand = {resource: amount * size for resource, amount in claimant.shape.demand.items()}
        portion = []
        for group in self._queues.cluster_queues[claimant.cluster_queue].groups:
            wanted = [resource for resource in group.resources if demand.get(resource)]
            usable = [flavor for flavor in group.flavors if flavor not in claimant.shape.unusable_flavors]
            fitting = [
                flavor
                for flavor in usable
                if all(self._ledger.available(claimant.cluster_queue, flavor, name) >= demand[name] for name in wanted)
            ]
            if wanted and not fitting:
                return None
            portion += [(fitting[0], resource, demand[resource]) for resource in wanted]
        return portion

    def _standing(self, claimant: Claimant) -> list[tuple[float, str]]:
        """The weighted shares of its cohorts from the top down, of its queue, and of itself. The least is next."""
        queue = self._queues.cluster_queues[claimant.cluster_queue]
        cohorts = self._queues.ancestors(claimant.cluster_queue)
        weights = [
            queue.weight,
            *(self._queues.cohorts[c].weight if c in self._queues.cohorts else None for c in cohorts),
        ]
        shares = self._ledger.borrowed_shares(claimant.cluster_queue)
        names = [claimant.cluster_queue, *cohorts]
        levels = [
            (share / max(1 if weight is None else weight, LEAST_WEIGHT), name)
            for share, weight, name in zip(shares, weights, names, strict=False)
        ]
        own = max(claimant.held[name] / max(1, queue.nominal(name)) for name in claimant.shape.demand)
        return [*reversed(levels), (own / max(claimant.local_weight, LEAST_WEIGHT), claimant.name)]

    def _borrows(self, claimant: Claimant, portion: list[tuple[str, str, int]]) -> bool:
        return any(self._ledger.unused(claimant.cluster_queue, *where) < amount for *where, amount in portion)

    def fill(self) -> None:
        """Whoever still fits in its own quota goes first, as it could reclaim that."""
        while True:
            portions = [(each, portion) for each in self._claimants if (portion := self._portion(each))]
            if not portions:
                return
            claimant, portion = min(portions, key=lambda pair: (self._borrows(*pair), self._standing(pair[0])))
            self._ledger.add(claimant.cluster_queue, portion)
            claimant.held.update({resource: amount for _, resource, amount in portion})

    def fullest_resource(self) -> str:
        """The one of which the classes have left the least of what they could reach."""
        left: Counter[str] = Counter()
        offered: Counter[str] = Counter()
        for claimant in self._claimants:
            name = claimant.cluster_queue
            for quota in self._queues.cluster_queues[name].quotas:
                if quota.resource in claimant.shape.demand and quota.flavor not in claimant.shape.unusable_flavors:
                    left[quota.resource] += self._ledger.available(name, quota.flavor, quota.resource)
                    offered[quota.resource] += self._empty.available(name, quota.flavor, quota.resource)
        return min(offered, key=lambda resource: left[resource] / max(1, offered[resource]))


def due(queues: Queues, claimants: list[Claimant]) -> Shares:
    """Every other queue is taken to be idle."""
    filling = _Filling(queues, claimants)
    filling.fill()
    resource = filling.fullest_resource()
    total = sum(claimant.held[resource] for claimant in claimants)
    parts = {claimant.name: round(BASIS * claimant.held[resource] / total) for claimant in claimants}
    return Shares(resource=resource, due_basis_points=parts)
