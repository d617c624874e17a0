"""Whether a preemption in another queue can have obeyed the rules on what its two sides borrow.

The log lacks the snapshot that Kueue decided on. So the victim's side is given the most that it borrowed at any time
at which Kueue can have decided, and the preemptor's side the least. If even those break the rule, it was broken.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from kueuebench.analysis.borrowing import SLACK
from kueuebench.analysis.stalls import MAX_STALL
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event, Usage
from kueuebench.api.queues import Cohort, Queues
from kueuebench.api.quota import UNLIMITED, Ledger

FINAL = "LessThanOrEqualToFinalShare"
INITIAL = "LessThanInitialShare"
MOST_JUDGED = 200
"""For each step, since each takes a pass over the recent reservations."""

_Borrowed = dict[str, int]
"""By resource."""


@dataclass(slots=True)
class _Hold:
    queue: str
    priority: int
    usage: Usage
    since: int
    until: int = UNLIMITED
    evicted_at: int = UNLIMITED


@dataclass(frozen=True)
class Suspect:
    """A preemption, with what was known of its two Workloads then."""

    event: Event
    victim_usage: Usage
    queue: str
    priority: int
    charge: dict[str, int]
    """These three are the preemptor's."""
    since: int
    """Kueue decided on it no sooner than this."""


class Bounds:
    """Takes the events of quota in the log's order. A suspect is judged once SLACK has passed."""

    def __init__(self, queues: Queues, strategies: list[str]) -> None:
        self.unjudged = 0
        self._judged = 0
        self._queues = queues
        self._strategies = strategies or [FINAL, INITIAL]
        self._ledger = Ledger(queues)
        self._pairs = {
            (quota.flavor, quota.resource) for own in queues.own for quota in queues.cluster_queues[own].quotas
        }
        self._held: dict[str | None, _Hold] = {}
        self._ended: deque[_Hold] = deque()

    def take(self, event: Event) -> None:
        at = event.observed_at
        while self._ended and self._ended[0].until < at - 2 * MAX_STALL:
            self._ended.popleft()
        before = self._held.pop(event.job, None)
        if before:
            before.until = at
            self._ended.append(before)
        if event.event != "quota_released" and event.usage and event.cluster_queue in self._queues.cluster_queues:
            self._held[event.job] = _Hold(event.cluster_queue or "", event.priority or 0, event.usage, at)

    def suspect(self, event: Event, preemptor: JobTimes, since: int) -> Suspect | None:
        hold = self._held.get(event.job)
        if hold:
            hold.evicted_at = event.observed_at
        if hold is None or self._judged >= MOST_JUDGED:
            self.unjudged += 1
            return None
        self._judged += 1
        since = max(since, event.observed_at - MAX_STALL)
        queue = preemptor.cluster_queue or ""
        return Suspect(event, hold.usage, queue, preemptor.priority or 0, preemptor.shape.charge, since)

    def _extreme(
        self,
        spans: list[tuple[int, int, _Hold]],
        suspect: Suspect,
        read: Callable[[], _Borrowed],
        pick: Callable[[int, int], int],
    ) -> _Borrowed:
        """The most or the least that `read` gives while Kueue can have decided. It leaves the ledger as it was."""
        first, last = suspect.since, suspect.event.observed_at
        changes = []
        for start, end, hold in spans:
            if start < end and start <= last and end > first:
                changes += [(max(start, first), 1, hold), (min(end, last + 1), -1, hold)]
        changes.sort(key=lambda change: change[0])
        found = read() if not changes or changes[0][0] > first else None
        for place, (at, sign, hold) in enumerate(changes):
            self._ledger.add(hold.queue, hold.usage, sign)
            if at <= last and (place + 1 == len(changes) or changes[place + 1][0] > at):
                now = read()
                found = now if found is None else {name: pick(amount, now[name]) for name, amount in found.items()}
        return found or {}

    def _side(self, queue: str, other: str) -> tuple[int, set[str], float]:
        """Shares are those of the two children of the nearest common cohort: its height, its queues and its weight."""
        shared = self._queues.ancestors(other)
        cohorts = [name for name in self._queues.ancestors(queue) if name not in shared]
        if not cohorts:
            members, weight = {queue}, self._queues.cluster_queues[queue].weight
        else:
            members = {name for name in self._queues.own if cohorts[-1] in self._queues.ancestors(name)}
            weight = self._queues.cohorts.get(cohorts[-1], Cohort()).weight
        return len(cohorts), members, 1 if weight is None else weight

    def _reader(
        self, queue: str, height: int, more: Usage, sign: int, flavor: str | None = None
    ) -> Callable[[], _Borrowed]:
        """What that side borrows with so much more or less in use, in one flavor or in all."""
        pairs = [pair for pair in self._pairs if flavor in (None, pair[0])]

        def read() -> _Borrowed:
            self._ledger.add(queue, more, sign)
            borrowed = self._ledger.borrowed(queue, height, pairs)
            self._ledger.add(queue, more, -sign)
            return borrowed

        return read

    def _least_of_preemptor(self, suspect: Suspect, height: int, flavor: str, *, only: bool = False) -> _Borrowed:
        """Kueue first takes away whatever else it might preempt on that side, and may then give it back.

        The preemptor takes `flavor`. With `only`, what its side borrows of other flavors is left out.
        """
        queue = self._queues.cluster_queues[suspect.queue]
        lowest_safe = {"Never": -UNLIMITED, "LowerPriority": suspect.priority}.get(
            queue.within_cluster_queue, suspect.priority + 1
        )
        spans = [
            (hold.since + SLACK, min(hold.until, hold.evicted_at) - SLACK, hold)
            for hold in (*self._held.values(), *self._ended)
            if hold.queue == suspect.queue and hold.priority >= lowest_safe
        ]
        offered = [quota.resource for quota in queue.quotas if quota.flavor == flavor]
        asked = tuple((flavor, name, suspect.charge[name]) for name in offered if name in suspect.charge)
        return self._extreme(
            spans, suspect, self._reader(suspect.queue, height, asked, +1, flavor if only else None), min
        )

    def against_reclaiming(self, suspect: Suspect) -> str | None:
        """To reclaim, the preemptor's queue or a cohort on its side must stay within its own quota."""
        top, _, _ = self._side(suspect.queue, suspect.event.cluster_queue or "")
        for flavor, resource, _ in suspect.victim_usage:
            for height in range(top + 1):
                if not self._least_of_preemptor(suspect, height, flavor, only=True).get(resource):
                    return None
        return "the preemptor would then borrow too, so it had nothing to reclaim"

    def against_strategies(self, suspect: Suspect) -> str | None:
        """Both shares have the same divisor for a resource, so they can be compared resource by resource."""
        victim_queue = suspect.event.cluster_queue or ""
        height, members, weight = self._side(victim_queue, suspect.queue)
        own_height, _, own_weight = self._side(suspect.queue, victim_queue)
        flavors = {flavor for flavor, _, _ in suspect.victim_usage}
        leasts = [self._least_of_preemptor(suspect, own_height, flavor) for flavor in flavors]
        if not (weight and all(any(least.values()) for least in leasts)):
            return None
        holds = (hold for hold in (*self._held.values(), *self._ended) if hold.queue in members)
        spans = [(hold.since - SLACK, hold.until + SLACK, hold) for hold in holds]
        for strategy in self._strategies:
            taken = suspect.victim_usage if strategy == FINAL else ()
            most = self._extreme(spans, suspect, self._reader(victim_queue, height, taken, -1), max)
            # Kueue divides by the weights in floating point, so a tie is certain only where they are the same.
            tie_is_wrong = strategy == INITIAL and weight == own_weight
            for least in leasts:
                margins = [least[name] * weight - amount * own_weight for name, amount in most.items() if amount]
                if not all(margin > 0 or (tie_is_wrong and margin == 0) for margin in margins):
                    return None
        return f"the preemptor's side would then borrow more for its weight than {' or '.join(self._strategies)} allows"
