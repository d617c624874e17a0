"""Kueue's quota arithmetic over a tree of cohorts: what fits, and what would be too much."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from kueuebench.api.plan import Shape
from kueuebench.api.queues import Queues, Quota

UNLIMITED = 2**62


Bound = Literal["lent", "borrowingLimit", "lendingLimit", "cohort", "own"]
_EASIEST_FIRST: tuple[Bound, ...] = ("lent", "borrowingLimit", "lendingLimit", "cohort", "own")


class Shortage(NamedTuple):
    """Why a Job has no room."""

    bound: Bound
    """lent: others use the queue's own quota. cohort, own: all of the cohort's, or the lone queue's, is in use."""
    owner: str
    """The queue or cohort that has the limit."""
    flavor: str
    resource: str


@dataclass(slots=True, eq=False)
class _Account:
    """One flavor and resource of one queue or cohort."""

    owner: str
    flavor: str
    resource: str
    parent: "_Account | None"
    quota: int = 0
    """Its own nominal quota, plus all that its children lend."""
    borrowing_limit: int | None = None
    lending_limit: int | None = None
    usage: int = 0
    kept: int = 0
    """What it does not lend."""
    keepers: list["_Account"] = field(default_factory=list)
    """At a root: the accounts below it that have a lending limit."""

    def lineage(self) -> list["_Account"]:
        return [self, *self.parent.lineage()] if self.parent else [self]

    def shortage(self, amount: int) -> Shortage:
        """For an amount that is not available."""
        *below, root = self.lineage()
        bound: Bound = "cohort" if below else "own"
        owner = root
        idle = {each: each.kept - each.usage for each in root.keepers if each not in below and each.kept > each.usage}
        limited = [each for each in below if each.usage + amount > each.limit]
        if below and self.usage + amount <= self.quota:
            bound, owner = "lent", self
        elif limited and root.available() >= limited[0].usage + amount - limited[0].limit:
            bound, owner = "borrowingLimit", limited[0]
        elif idle and not limited and self.available() + sum(idle.values()) >= amount:
            bound, owner = "lendingLimit", max(idle, key=idle.__getitem__)
        return Shortage(bound, owner.owner, self.flavor, self.resource)

    def grant(self, amount: int) -> None:
        lent = self.quota - self.kept
        self.quota += amount
        if self.lending_limit is not None:
            self.kept = max(0, self.quota - self.lending_limit)
        if self.parent:
            self.parent.grant(self.quota - self.kept - lent)

    def use(self, amount: int) -> None:
        before = self.usage - self.kept
        self.usage += amount
        if self.parent:
            after = before + amount
            self.parent.use(amount if before >= 0 and after >= 0 else max(0, after) - max(0, before))

    def available(self) -> int:
        if not self.parent:
            return self.quota - self.usage
        room = self.parent.available()
        if self.kept > self.usage:
            room += self.kept - self.usage
        return room if self.borrowing_limit is None else min(room, self.quota + self.borrowing_limit - self.usage)

    def potential(self) -> int:
        """What would be available if nothing were in use."""
        return min(self.limit, self.kept + self.parent.potential()) if self.parent else self.quota

    @property
    def limit(self) -> int:
        if not self.parent:
            return self.quota
        return UNLIMITED if self.borrowing_limit is None else self.quota + self.borrowing_limit


@dataclass(frozen=True)
class Excess:
    owner: str
    flavor: str
    resource: str
    usage: int
    limit: int


@dataclass(frozen=True)
class Room:
    """A live view of a queue's room for Jobs of one size. A Job takes all resources of a group from one flavor."""

    groups: list[list[list[tuple[_Account, int]]]]

    def slots(self) -> int:
        """How many more fit."""
        fewest = UNLIMITED
        for flavors in self.groups:
            fitting = 0
            for needs in flavors:
                fitting += max(0, min([account.available() // amount for account, amount in needs]))
            fewest = min(fewest, fitting)
        return fewest

    def fits_one(self) -> bool:
        """Whether `slots` is above 0, without counting them."""
        for flavors in self.groups:
            for needs in flavors:
                if _has_room(needs):
                    break
            else:
                return False
        return True

    def fitting_flavors(self) -> set[str]:
        """Of the group that has the fewest."""
        by_group = [{needs[0][0].flavor for needs in flavors if _has_room(needs)} for flavors in self.groups]
        return min(by_group, key=len, default=set())

    def shortage(self) -> Shortage | None:
        """Of the first group with no room, in the flavor that is easiest to make room in."""
        for flavors in self.groups:
            if flavors and not any(map(_has_room, flavors)):
                return min(map(_worst_shortage, flavors), key=_difficulty)
        return None


def _difficulty(shortage: Shortage) -> int:
    return _EASIEST_FIRST.index(shortage.bound)


def _worst_shortage(needs: list[tuple[_Account, int]]) -> Shortage:
    lacking = (account.shortage(amount) for account, amount in needs if account.available() < amount)
    return max(lacking, key=_difficulty)


def _has_room(needs: list[tuple[_Account, int]]) -> bool:
    for account, amount in needs:  # noqa: SIM110 - it runs for each event, and all() takes twice as long
        if account.available() < amount:
            return False
    return True


class Ledger:
    """Usage against quota. It starts empty."""

    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._accounts: dict[tuple[str, str, str], _Account] = {}
        self._of = cache(self._of_queue)
        self._parents: dict[str, str | None] = {}
        owners: list[tuple[str, list[Quota]]] = []
        for name, queue in queues.cluster_queues.items():
            line = [f"ClusterQueue {name}", *(f"cohort {cohort}" for cohort in queues.ancestors(name))]
            for child, parent in zip(line, [*line[1:], None], strict=True):
                self._parents.setdefault(child, parent)
            owners.append((line[0], queue.quotas))
        for cohorts in queues.lineages(queues.cluster_queues):
            for child, parent in pairwise(cohorts):
                self._parents.setdefault(f"cohort {child}", f"cohort {parent}")
        owners += [(f"cohort {name}", cohort.quotas) for name, cohort in queues.cohorts.items()]
        quotas = [(self._account(owner, q.flavor, q.resource), q) for owner, listed in owners for q in listed]
        for account, quota in quotas:
            account.borrowing_limit, account.lending_limit = quota.borrowing_limit, quota.lending_limit
        for account, quota in quotas:
            account.grant(quota.nominal)
            if quota.lending_limit is not None:
                account.lineage()[-1].keepers.append(account)

    def _account(self, owner: str, flavor: str, resource: str) -> _Account:
        account = self._accounts.get((owner, flavor, resource))
        if account is None:
            parent = self._parents.get(owner)
            account = _Account(owner, flavor, resource, self._account(parent, flavor, resource) if parent else None)
            self._accounts[owner, flavor, resource] = account
        return account

    def _of_queue(self, queue: str, flavor: str, resource: str) -> _Account:
        return self._account(f"ClusterQueue {queue}", flavor, resource)

    def add(self, queue: str, usage: Iterable[tuple[str, str, int]], sign: int = 1) -> None:
        for flavor, resource, amount in usage:
            self._of(queue, flavor, resource).use(sign * amount)

    def available(self, queue: str, flavor: str, resource: str) -> int:
        return self._of(queue, flavor, resource).available()

    def unused(self, queue: str, flavor: str, resource: str) -> int:
        """Of its own quota. It is negative while the queue borrows."""
        account = self._of(queue, flavor, resource)
        return account.quota - account.usage

    def borrowers(self, queue: str, usage: Iterable[tuple[str, str, int]]) -> Iterator[tuple[str, str, str]]:
        """Which of the queue and the cohorts above it are beyond their own quota, with the flavor and the resource."""
        for flavor, resource, _ in usage:
            account = self._of(queue, flavor, resource)
            while account.parent:
                if account.usage > account.quota:
                    yield account.owner, flavor, resource
                account = account.parent

    def borrowed(self, queue: str, height: int, pairs: Iterable[tuple[str, str]]) -> dict[str, int]:
        """By resource, over these flavors and resources: of the queue, or of the cohort so many levels above it."""
        found: dict[str, int] = {}
        for flavor, resource in pairs:
            account = self._of(queue, flavor, resource).lineage()[height]
            found[resource] = found.get(resource, 0) + max(0, account.usage - account.quota)
        return found

    def borrowed_shares(self, queue: str, pairs: list[tuple[str, str]]) -> list[float]:
        """Kueue's dominant resource share, before weights: of the queue, then of each cohort above it but the root.

        `pairs` are the flavors and resources to go by.
        """
        accounts = [self._of(queue, *pair) for pair in pairs]
        shares = []
        while accounts and accounts[0].parent:
            borrowed: Counter[str] = Counter()
            lendable: Counter[str] = Counter()
            for (_, resource), account in zip(pairs, accounts, strict=True):
                borrowed[resource] += max(0, account.usage - account.quota)
                lendable[resource] += account.parent.potential() if account.parent else 0
            shares.append(max(borrowed[resource] / max(1, lendable[resource]) for resource in borrowed))
            accounts = [account.parent for account in accounts if account.parent]
        return shares

    def excesses(self, queue: str, usage: Iterable[tuple[str, str, int]], *, cohorts: bool) -> Iterator[Excess]:
        """The limits now broken for these flavors and resources: the queue's own, and with `cohorts` those above."""
        for flavor, resource, _ in usage:
            account: _Account | None = self._of(queue, flavor, resource)
            while account:
                if account.usage > account.limit:
                    yield Excess(account.owner, flavor, resource, account.usage, account.limit)
                account = account.parent if cohorts else None

    def excess_with(self, queue: str, flavor: str, resource: str, more: int) -> Excess | None:
        """The queue's own limit, if it is broken with this much more in use."""
        account = self._of(queue, flavor, resource)
        if account.usage + more <= account.limit:
            return None
        return Excess(account.owner, flavor, resource, account.usage + more, account.limit)

    def room(self, queue: str, shape: Shape) -> Room:
        return self.room_for(queue, shape.charge, shape.unusable_flavors)

    def room_for(self, queue: str, charge: dict[str, int], unusable_flavors: Collection[str]) -> Room:
        groups = []
        for group in self._queues.cluster_queues[queue].groups:
            if wanted := [resource for resource in group.resources if charge.get(resource)]:
                flavors = [flavor for flavor in group.flavors if flavor not in unusable_flavors]
                groups.append(
                    [[(self._of(queue, flavor, name), charge[name]) for name in wanted] for flavor in flavors]
                )
        return Room(groups)
