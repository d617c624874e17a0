"""Which waiting jobs are worth a question to Kueue, by quota arithmetic alone.

It errs only one way. A job that it lets through may still be refused, for its flavor, its topology or its share.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from kueuebench.api.log import Usage
from kueuebench.api.quota import Ledger, Room
from kueuebench.replay.jobs import Request
from kueuebench.replay.policy import Policy

_Held = Counter[tuple[str, str]]
"""Amounts by flavor and resource."""
_Victims = list[tuple[str, Usage]]
"""ClusterQueues, and what each would give up."""


def _may_preempt(rule: str, priority: int, of_victim: int) -> bool:
    if rule == "LowerOrNewerEqualPriority":
        return of_victim <= priority
    return rule == "Any" or (rule == "LowerPriority" and of_victim < priority)


class Chances:
    """Its ledger holds what Kueue's admissions say."""

    def __init__(self, policy: Policy) -> None:
        self._queues = policy.queues
        self._has_fair_sharing = policy.has_fair_sharing
        self._ledger = Ledger(policy.queues)
        self._held: dict[str, dict[int, _Held]] = defaultdict(lambda: defaultdict(Counter))
        """By ClusterQueue and priority."""
        self._rooms: dict[Request, list[Room]] = {}
        self._peers: dict[str, list[str]] = {}

    def add(self, request: Request, usage: Usage, sign: int = 1) -> None:
        self._ledger.add(request.cluster_queue, usage, sign)
        held = self._held[request.cluster_queue][request.priority]
        for flavor, resource, amount in usage:
            held[flavor, resource] += sign * amount

    def might_start(self, request: Request) -> bool:
        """Whether it would fit if every job were gone that its queue's rules could let it preempt."""
        if self._fits(request):
            return True
        name = request.cluster_queue
        queue = self._queues.cluster_queues[name]
        if queue.within_cluster_queue == queue.reclaim_within_cohort == "Never":
            return False
        with self._without(self._victims(name, queue.within_cluster_queue, request.priority)):
            if self._fits(request):
                return True
            if not self._may_reclaim(request):
                return False
            borrowers = [peer for peer in self._peers_of(name) if self._is_borrowing(peer)]
            rule = queue.reclaim_within_cohort
            with self._without([each for peer in borrowers for each in self._victims(peer, rule, request.priority)]):
                return self._fits(request)

    def _fits(self, request: Request) -> bool:
        if request not in self._rooms:
            charges = request.charges
            groups = self._queues.cluster_queues[request.cluster_queue].groups
            # With a choice of flavors, each pod set may get another.
            if all(len(group.flavors) == 1 for group in groups):
                charges = [sum(map(Counter, charges), Counter())]
            self._rooms[request] = [self._ledger.room_for(request.cluster_queue, charge, ()) for charge in charges]
        return all(room.fits_one() for room in self._rooms[request])

    def _may_reclaim(self, request: Request) -> bool:
        """In a flat cohort with the classic rules, a queue takes from others only to stay within its own quota."""
        name = request.cluster_queue
        queue = self._queues.cluster_queues[name]
        if queue.reclaim_within_cohort == "Never":
            return False
        is_plain = len(self._queues.ancestors(name)) == 1 and len(request.charges) == 1
        if self._has_fair_sharing or queue.borrow_within_cohort != "Never" or not is_plain:
            return True
        charge = request.charges[0]

        def is_within_reach(flavor: str, resource: str) -> bool:
            own = self._ledger.unused(name, flavor, resource)
            return charge.get(resource, 0) <= max(0, own, self._ledger.available(name, flavor, resource))

        return all(
            any(all(is_within_reach(flavor, resource) for resource in group.resources) for flavor in group.flavors)
            for group in queue.groups
        )

    def _peers_of(self, name: str) -> list[str]:
        if name not in self._peers:
            self._peers[name] = [peer for peer in self._queues.sharing_with({name}) if peer != name]
        return self._peers[name]

    def _is_borrowing(self, name: str) -> bool:
        quotas = self._queues.cluster_queues[name].quotas
        return any(self._ledger.unused(name, quota.flavor, quota.resource) < 0 for quota in quotas)

    def _victims(self, name: str, rule: str, priority: int) -> _Victims:
        return [
            (name, tuple((flavor, resource, amount) for (flavor, resource), amount in held.items()))
            for of_victims, held in self._held[name].items()
            if _may_preempt(rule, priority, of_victims)
        ]

    @contextmanager
    def _without(self, victims: _Victims) -> Iterator[None]:
        for name, usage in victims:
            self._ledger.add(name, usage, -1)
        try:
            yield
        finally:
            for name, usage in victims:
                self._ledger.add(name, usage)
