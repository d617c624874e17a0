"""Whose idle quota borrowers use. Kueue does not say, so each lender gives in proportion to what it offers."""

from dataclasses import dataclass

from kueuebench.api.queues import Queues, Quota


@dataclass(slots=True)
class Market:
    """One cohort, for one flavor and resource."""

    parent: "Market | None"
    lending_limit: int | None = None
    asked: int = 0
    """What its members borrow."""
    idle: int = 0
    """What they offer, with its own quota."""
    part_taken: float = 0
    """Of what is idle, by its members or by borrowers further up the tree."""
    taken_over_time: float = 0
    """`part_taken` times microseconds."""

    @property
    def borrows(self) -> int:
        return max(0, self.asked - self.idle)

    @property
    def offers(self) -> int:
        spare = max(0, self.idle - self.asked)
        return spare if self.lending_limit is None else min(spare, self.lending_limit)


def offered(quota: Quota, used: int) -> int:
    spare = max(0, quota.nominal - used)
    return spare if quota.lending_limit is None else min(spare, quota.lending_limit)


class Lending:
    """One flavor and resource in one tree of cohorts. A change costs the same however many queues there are."""

    def __init__(self, queues: Queues, members: list[str], flavor: str, resource: str) -> None:
        self.markets: dict[str, Market] = {}
        """Each after its parent."""
        self._at = 0

        def quota_in(quotas: list[Quota]) -> Quota | None:
            return next((each for each in quotas if (each.flavor, each.resource) == (flavor, resource)), None)

        for line in queues.lineages(members):
            market = None
            for cohort in reversed(line):
                if cohort not in self.markets:
                    own = quota_in(queues.cohorts[cohort].quotas) if cohort in queues.cohorts else None
                    self.markets[cohort] = Market(market, own.lending_limit if own else None)
                    self.change(self.markets[cohort], 0, own.nominal if own else 0)
                market = self.markets[cohort]
        for name in members:
            market = self.markets.get(queues.cluster_queues[name].cohort or "")
            quota = quota_in(queues.cluster_queues[name].quotas)
            if market and quota:
                self.change(market, 0, offered(quota, 0))

    def advance(self, at: int) -> None:
        for market in self.markets.values():
            market.taken_over_time += market.part_taken * (at - self._at)
        self._at = at

    def change(self, cohort: Market, asked: int, idle: int) -> None:
        """A member of that cohort borrows and offers so much more than before."""
        above: Market | None = cohort
        while above:
            borrowed_before, offered_before = above.borrows, above.offers
            above.asked += asked
            above.idle += idle
            asked, idle = above.borrows - borrowed_before, above.offers - offered_before
            above = above.parent
        for market in self.markets.values():
            from_above = market.offers * market.parent.part_taken if market.parent else 0
            market.part_taken = min(1, (market.asked + from_above) / market.idle) if market.idle else 0
