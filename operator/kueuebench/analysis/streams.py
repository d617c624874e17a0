"""Waiting Workloads, grouped so that one look at the quota serves all that are alike.

A stream keeps a clock for each thing that can hold its Workloads back. A Workload's waits are then the differences
between two readings, however many others wait beside it.
"""

from collections import Counter
from dataclasses import dataclass, field

from kueuebench.analysis.waits import Wait
from kueuebench.api.log import SECOND
from kueuebench.api.plan import Shape
from kueuebench.api.queues import ClusterQueue
from kueuebench.api.quota import Room, Shortage
from kueuebench.api.refusals import Refusal

# A Workload that did not fit is parked, and comes back up to this long after quota is freed.
REQUEUE_BATCH = SECOND

Rank = tuple[int, int]
"""The negated priority, and the second of queueing. Lower goes first."""


@dataclass(slots=True, eq=False)
class Backlog:
    """One class in one ClusterQueue, with what the advice for it needs. Times are summed over its Workloads."""

    job_class: str
    queue: str
    waiting: int = 0
    shortages: Counter[Shortage] = field(default_factory=Counter)
    heads: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The time behind a blocked head, by that head's class and ClusterQueue."""
    overtaken: int = 0
    """Reservations that went to a Workload of lower rank while it had no room."""


@dataclass(slots=True, eq=False)
class Stream:
    """Workloads of one class and size in one ClusterQueue."""

    line: "Line"
    backlog: Backlog
    shape: Shape
    room: Room
    charge: dict[str, int]
    is_size_known: bool = False
    """Whether Kueue has reserved for one of them. Until then `charge` is our own estimate."""
    is_size_in_doubt: bool = False
    lacking: frozenset[str] = frozenset()
    """The words of Kueue's last refusal for quota, among which are the flavors that it found no room in."""
    waiting: int = 0
    ranks: Counter[Rank] = field(default_factory=Counter)
    first_rank: Rank = (0, 0)
    refusals: Counter[Refusal] = field(default_factory=Counter)
    """Kueue's last word on those that wait. No count is 0."""
    full: bool = False
    shortage: Shortage | None = None
    obstacle: Wait | None = None
    head: "Stream | None" = None
    free_since: int | None = None
    """From when it has had room and no obstacle, without an admission."""
    full_time: int = 0
    blocked: dict[Wait, int] = field(default_factory=dict)
    """Replaced and never changed, so a reading is a reference."""
    _read_at: int = 0
    _batch_until: int = 0
    _stalled_until: int = 0
    _slots: int = 0
    _passed_up: float = 0
    """How many of them could have run to their end in the quota that blocked heads have left idle."""

    def clock(self, at: int) -> None:
        since = self._read_at
        if at <= since:
            return
        self._read_at = at
        if self.full or self._batch_until > since:
            until = at if self.full else min(at, self._batch_until)
            self.full_time += until - since
            if self.shortage:
                self.backlog.shortages[self.shortage] += (until - since) * self.waiting
            since = until
        if self.obstacle is None or at == since or not self.waiting:
            return
        time = at - since
        if self.head:
            for_head = round(time * self._share_of_head(time))
            self.backlog.heads[self.head.backlog.job_class, self.head.line.name] += for_head * self.waiting
            self.full_time += time - for_head
            time = for_head
        self._add(self.obstacle, time)

    def _add(self, wait: Wait, time: int) -> None:
        self.blocked = self.blocked | {wait: self.blocked.get(wait, 0) + time}

    def _share_of_head(self, time: int) -> float:
        """A blocked head is to blame only for those that would have run without it. The others lack quota anyway."""
        turnover = self._slots * time / max(self.shape.duration_milliseconds * 1000, REQUEUE_BATCH)
        first = (self._slots + self._passed_up) / self.backlog.waiting
        last = first + turnover / self.backlog.waiting
        self._passed_up += turnover
        if first >= 1 or last <= 1:
            return min(1, (first + last) / 2)
        rising = (1 - first) / (last - first)
        return rising * (first + 1) / 2 + 1 - rising

    def is_refused_everywhere(self) -> bool:
        """Whether Kueue has said that each flavor in which the ledger has room lacks quota."""
        return Refusal.QUOTA in self.refusals and self.room.fitting_flavors() <= self.lacking

    def read_shortage(self, at: int) -> None:
        """Before the quota in use changes. What limits a stream can change while it stays full."""
        if self.full:
            self.shortage = self.room.shortage() or self.shortage
            self.clock(at)

    def look(self, at: int) -> None:
        """After the quota in use has changed."""
        full = not self.room.fits_one() or (self.is_size_in_doubt and self.is_refused_everywhere())
        # Kueue has found it room among victims, and yet none is leaving. So it is for Kueue to move.
        if full and self.line.preemptor is self and not self.line.pool.leaving:
            full = False
        if full != self.full:
            self.clock(at)
            self.full = full
            self._batch_until = at + REQUEUE_BATCH
            self.free_since = None if full or self.obstacle else at
            if full:
                self.shortage = self.room.shortage()

    def block(self, obstacle: Wait | None, head: "Stream | None", at: int) -> None:
        self.clock(at)
        self.obstacle = obstacle
        self.head = head
        self._slots = self.room.slots() if head else 0
        self.free_since = None if self.full or obstacle else at

    def call_stalled(self, wait: Wait, since: int, at: int) -> None:
        """Only in hindsight is it known that Kueue was not merely behind."""
        if self.free_since is not None:
            self._add(wait, max(0, at - max(since, self.free_since, self._stalled_until)))
            self._stalled_until = at

    def join(self, rank: Rank, at: int) -> None:
        self.clock(at)
        if not self.waiting:
            self.line.streams[self] = None
            self.line.pool.streams[self] = None
            self.obstacle = self.head = None
            self._passed_up = 0
            self.look(at)
            self.free_since = None if self.full else at
        if not self.waiting or rank < self.first_rank:
            self.first_rank = rank
        self.waiting += 1
        self.backlog.waiting += 1
        self.ranks[rank] += 1

    def leave(self, rank: Rank, at: int) -> None:
        self.clock(at)
        self.waiting -= 1
        self.backlog.waiting -= 1
        self.ranks[rank] -= 1
        if not self.ranks[rank]:
            del self.ranks[rank]
            if rank == self.first_rank and self.ranks:
                self.first_rank = min(self.ranks)
        if not self.waiting:
            del self.line.streams[self]
            del self.line.pool.streams[self]

    def hear(self, before: Refusal | None, now: Refusal | None) -> None:
        """Kueue's last word on one of its Workloads has changed."""
        for refusals in (self.refusals, self.line.refusals):
            if now:
                refusals[now] += 1
            if before:
                refusals[before] -= 1
                if not refusals[before]:
                    del refusals[before]
        if Refusal.TOPOLOGY in (before, now):
            self.line.unplaced[self.likeness] += (now is Refusal.TOPOLOGY) - (before is Refusal.TOPOLOGY)

    @property
    def likeness(self) -> object:
        shape = self.shape
        levels = shape.topology.levels if shape.topology else ()
        return (shape.priority, shape.pods, *shape.requests.items(), *shape.node_selector.items(), *levels)

    @property
    def is_stuck(self) -> bool:
        return self.full or Refusal.TOPOLOGY in self.refusals


@dataclass(slots=True, eq=False)
class Line:
    """One ClusterQueue."""

    name: str
    pool: "Pool"
    policy: ClusterQueue
    streams: dict[Stream, None] = field(default_factory=dict)
    """Those in which a Workload waits."""
    refusals: Counter[Refusal] = field(default_factory=Counter)
    unplaced: Counter[object] = field(default_factory=Counter)
    """Those that were refused for topology, by their stream's likeness."""
    victims: int = 0
    """Those that its Workloads preempted, and that still hold quota. Kueue keeps a preemptor at the head meanwhile."""
    preemptor: Stream | None = None
    """Set while Kueue's last word in this queue is that one of that stream waits for its victims."""
    decided_at: int = 0

    def blocked_head(self) -> Stream | None:
        """The log shows no order within one second, nor one by past usage. There it takes Kueue's word."""
        if self.policy.strategy != "StrictFIFO" or not self.streams:
            return None
        first = min(stream.first_rank for stream in self.streams)
        tied = [stream for stream in self.streams if stream.first_rank == first or self.policy.usage_based_order]
        stuck = [stream for stream in tied if stream.is_stuck]
        refused = [stream for stream in stuck if stream.refusals]
        if refused:
            return refused[0]
        return stuck[0] if len(stuck) == len(tied) else None

    def block(self, obstacle: Wait | None, head: Stream | None, at: int) -> None:
        is_unplaced = Refusal.TOPOLOGY in self.refusals
        for stream in self.streams:
            is_behind = obstacle is Wait.HEAD and head is not None and head.first_rank < stream.first_rank
            if is_unplaced and not is_behind and self._lacks_topology(stream):
                stream.block(Wait.TOPOLOGY, None, at)
            elif obstacle or stream.obstacle:
                stream.block(obstacle, head, at)

    def _lacks_topology(self, stream: Stream) -> bool:
        """From 0.18, Kueue parks Workloads that are like a refused one without a word on each."""
        if Refusal.TOPOLOGY in stream.refusals:
            return True
        return not stream.refusals and self.unplaced[stream.likeness] > 0


def _keeps_nothing(head: Stream) -> tuple[bool, bool]:
    """Kueue keeps no quota for a head that can always reclaim it, and none beyond its borrowing limit."""
    is_at_limit = head.shortage is not None and head.shortage.bound == "borrowingLimit"
    return head.line.policy.reclaim_within_cohort == "Any", is_at_limit


@dataclass(slots=True, eq=False)
class Pool:
    """ClusterQueues that share quota."""

    lines: list[Line] = field(default_factory=list)
    streams: dict[Stream, None] = field(default_factory=dict)
    leaving: int = 0
    """Evicted Workloads that still hold quota."""
    changed_at: int = 0
    """When the quota in use last did."""
    may_block: bool = False
    """Set once anything but quota could hold a stream back. Most steps never need to look."""

    def find_obstacles(self, at: int, *, gate_is_closed: bool, has_every_refusal: bool) -> None:
        """A blocked head keeps its siblings from the quota that it waits for, and Kueue then says so on theirs."""
        lines = [line for line in self.lines if line.streams]
        heads = {line: head for line in lines if (head := line.blocked_head())}
        is_preempting = any(line.victims for line in lines)
        for line in lines:
            is_passed_over = Refusal.PASSED_OVER in line.refusals or not has_every_refusal
            obstacle = Wait.GATE if gate_is_closed else None
            head = None
            if line.victims or (is_passed_over and is_preempting):
                obstacle = Wait.VICTIMS
            elif line in heads:
                obstacle, head = Wait.HEAD, heads[line]
            elif is_passed_over and heads:
                obstacle, head = Wait.SIBLING_HEAD, min(heads.values(), key=_keeps_nothing)
            line.block(obstacle, head, at)

    def is_ready(self) -> bool:
        """Whether Kueue could admit from it now."""
        for stream in self.streams:  # noqa: SIM110 - it runs for each event, and any() takes twice as long
            if stream.free_since is not None:
                return True
        return False
