"""The share that each backlogged class is due: its own quota, and what weights give it of all that can be borrowed.

It fills an empty ledger in small portions, each to the class that Kueue's fair sharing would serve next.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from kueuebench.api.plan import Shape, Shares
from kueuebench.api.queues import Cohort, Queues, Quota
from kueuebench.api.quota import Ledger

BASIS = 10_000
PORTIONS = 2000
SCALE = 1000
"""Quotas are multiplied by this, so that a portion can be a small part of one GPU."""
LEAST_WEIGHT = 1e-12


@dataclass(eq=False)
class Claimant:
    """A backlogged class."""

    name: str
    cluster_queue: str
    shape: Shape
    local_weight: float = 1
    """Of its LocalQueue. It counts among the classes of one ClusterQueue."""
    held: Counter[str] = field(default_factory=Counter)
    weighted_usage: float = 0


class _Member(NamedTuple):
    """A queue or cohort, as a member of the cohort above it."""

    name: str
    is_cohort: bool
    weight: float | None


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
        owners = [queue.quotas for queue in queues.cluster_queues.values()]
        owners += [cohort.quotas for cohort in queues.cohorts.values()]
        asked = {resource for each in claimants for resource in each.shape.charge}
        self._pairs = sorted({(q.flavor, q.resource) for quotas in owners for q in quotas if q.resource in asked})
        self._most: Counter[str] = Counter()
        for quota in (quota for quotas in owners for quota in quotas):
            self._most[quota.resource] += quota.nominal
        self._lines = {each.cluster_queue: self._line_of(each.cluster_queue) for each in claimants}
        self._weighted_shares: dict[_Member, float] = {}

    def _line_of(self, name: str) -> list[_Member]:
        """The queue, and each cohort above it but the root."""
        line = [_Member(name, False, self._queues.cluster_queues[name].weight)]
        for cohort in self._queues.ancestors(name)[:-1]:
            line.append(_Member(cohort, True, self._queues.cohorts.get(cohort, Cohort()).weight))
        return line

    def _portion(self, claimant: Claimant, room: Callable[[str, str, str], int]) -> list[tuple[str, str, int]] | None:
        """From the first flavor of each group that has room for it."""
        size = max(1, self._slots[claimant.name] // PORTIONS)
        demand = {resource: amount * size for resource, amount in claimant.shape.charge.items()}
        portion = []
        for group in self._queues.cluster_queues[claimant.cluster_queue].groups:
            wanted = [resource for resource in group.resources if demand.get(resource)]
            usable = [flavor for flavor in group.flavors if flavor not in claimant.shape.unusable_flavors]
            fitting = [
                flavor
                for flavor in usable
                if all(room(claimant.cluster_queue, flavor, name) >= demand[name] for name in wanted)
            ]
            if wanted and not fitting:
                return None
            portion += [(fitting[0], resource, demand[resource]) for resource in wanted]
        return portion

    def _standing(self, claimant: Claimant) -> list[tuple[float, str]]:
        """The weighted shares of its cohorts from the top down, of its queue, and of itself. The least is next."""
        line = self._lines[claimant.cluster_queue]
        levels = [(self._weighted_shares.get(member, 0), member.name) for member in reversed(line)]
        return [*levels, (claimant.weighted_usage, claimant.name)]

    def _give(self, claimant: Claimant, portion: list[tuple[str, str, int]]) -> None:
        name = claimant.cluster_queue
        self._ledger.add(name, portion)
        claimant.held.update({resource: amount for _, resource, amount in portion})
        usage = max(claimant.held[resource] / max(1, self._most[resource]) for _, resource, _ in portion)
        claimant.weighted_usage = usage / max(claimant.local_weight, LEAST_WEIGHT)
        for member, share in zip(self._lines[name], self._ledger.borrowed_shares(name, self._pairs), strict=False):
            weight = 1 if member.weight is None else member.weight
            self._weighted_shares[member] = share / max(weight, LEAST_WEIGHT)

    def fill(self, *, may_borrow: bool) -> None:
        served = list(self._claimants)
        while served:
            claimant = min(served, key=self._standing)
            portion = self._portion(claimant, self._ledger.available if may_borrow else self._own_room)
            if portion:
                self._give(claimant, portion)
            else:
                served.remove(claimant)

    def _own_room(self, queue: str, flavor: str, resource: str) -> int:
        return min(self._ledger.unused(queue, flavor, resource), self._ledger.available(queue, flavor, resource))

    def fullest_resource(self) -> str:
        """The one of which the classes have left the least of what they could reach."""
        left: Counter[str] = Counter()
        offered: Counter[str] = Counter()
        for claimant in self._claimants:
            name = claimant.cluster_queue
            for quota in self._queues.cluster_queues[name].quotas:
                if quota.resource in claimant.shape.charge and quota.flavor not in claimant.shape.unusable_flavors:
                    left[quota.resource] += self._ledger.available(name, quota.flavor, quota.resource)
                    offered[quota.resource] += self._empty.available(name, quota.flavor, quota.resource)
        return min(offered, key=lambda resource: left[resource] / max(1, offered[resource]))


def due(queues: Queues, claimants: list[Claimant]) -> Shares:
    """Every other queue is taken to be idle."""
    filling = _Filling(queues, claimants)
    # Each gets its own quota first, as it could reclaim that.
    filling.fill(may_borrow=False)
    filling.fill(may_borrow=True)
    resource = filling.fullest_resource()
    total = sum(claimant.held[resource] for claimant in claimants)
    parts = {claimant.name: round(BASIS * claimant.held[resource] / total) for claimant in claimants}
    return Shares(resource=resource, due_basis_points=parts)
