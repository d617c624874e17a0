"""Runs that share quota take turns, in order of creation."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from kueuebench.api.log import SECOND
from kueuebench.engine.run_object import RunObject
from kueuebench.engine.tasks import Changes
from kueuebench.kube.clock import Clock

# How long later runs wait for the preflight of another namespace's run to say which quota it needs.
PREFLIGHT_MICROSECONDS = 10 * SECOND
# An idle Go program collects its garbage every two minutes, and then gives memory back bit by bit.
KUEUE_RECOVERY_MICROSECONDS = 600 * SECOND


class Position(NamedTuple):
    """What stands between a run and its turn."""

    ahead: "Turn | None" = None
    """The nearest earlier run on the same quota. Were it the first, each ending would change every run's status."""
    unsure_until: int = 0
    """Preflights take unequal time, and the quickest must not overtake. Until then, an earlier run may be ahead."""
    awaits_own_namespace: bool = False
    """An earlier run of its namespace is in preflight. Those take turns too, so this has no time limit."""


@dataclass(eq=False)
class Turn:
    """One run's place. Only the WaitingLine writes to it."""

    namespace: str
    name: str
    place: tuple[str, int]
    joined_at: int
    is_in_preflight: bool = False
    pools: frozenset[str] | None = None
    """None until its preflight has found them."""
    kueue_bytes: int = 0
    """What its largest step adds to Kueue's memory."""
    is_held: bool = False
    is_observing: bool = False
    """Whether it records without a turn."""
    overlapped: bool = False
    """Whether another run has held a turn too, since this one's step began."""
    position: Position = field(default_factory=Position)
    namespace_endings: int = 0
    """Counts up whenever a run of its namespace has ended, which may be its baseline."""
    changes: Changes = field(default_factory=Changes)


class WaitingLine:
    """It wakes a run only when something has changed for that run, so waiting costs nothing."""

    def __init__(self, clock: Clock) -> None:
        self.is_paused = False
        self._clock = clock
        self._turns: dict[str, Turn] = {}
        self._holders: list[Turn] = []
        self._sizes: Counter[str] = Counter()
        self._is_stale = False
        self._kueue_recovers_at = 0

    def join(self, run: RunObject) -> Turn:
        """The run's turn. It keeps the place that it got when it was first seen."""
        if run.uid not in self._turns:
            self._turns[run.uid] = Turn(run.namespace, run.name, run.place, self._clock.now())
            self._sizes[run.namespace] += 1
            self._changed()
        return self._turns[run.uid]

    def leave(self, uid: str) -> None:
        turn = self._turns.pop(uid, None)
        if turn is None:
            return
        self._sizes -= Counter([turn.namespace])
        if turn.is_held:
            self._holders.remove(turn)
            self._kueue_recovers_at = self._clock.now() + KUEUE_RECOVERY_MICROSECONDS
        self._changed()

    def note_ending(self, namespace: str) -> None:
        """A run of the namespace has its last status, or is gone."""
        for turn in self._turns.values():
            if turn.namespace == namespace:
                turn.namespace_endings += 1
                turn.changes.notify()

    def pause(self, is_paused: bool) -> None:
        if is_paused != self.is_paused:
            self.is_paused = is_paused
            for turn in self._turns.values():
                turn.changes.notify()

    def begin_preflight(self, turn: Turn) -> None:
        turn.is_in_preflight = True
        self._changed()

    def claim(self, turn: Turn, pools: frozenset[str], kueue_bytes: int) -> None:
        """Says which quota the run needs. With none, it stands aside and keeps its place."""
        turn.pools = pools
        turn.kueue_bytes = kueue_bytes
        self._changed()

    def take(self, turn: Turn) -> None:
        if not turn.is_held:
            turn.is_held = True
            self._holders.append(turn)
            self._changed()
        if len(self._holders) > 1:
            for holder in self._holders:
                holder.overlapped = True

    def observe(self, turn: Turn) -> None:
        """It holds up nobody, takes no slot, and overlaps no run."""
        turn.is_observing = True
        self.claim(turn, frozenset(), 0)

    def begin_step(self, turn: Turn) -> None:
        turn.overlapped = len(self._holders) > 1

    def position(self, turn: Turn) -> Position:
        self._update()
        return turn.position

    def earlier_in_namespace(self, turn: Turn, at_least: int) -> bool:
        """Whether that many unfinished runs of its namespace came before it."""
        if self._sizes[turn.namespace] <= at_least:
            return False
        own = (other for other in self._turns.values() if other.namespace == turn.namespace)
        return sum(other.is_held or other.place < turn.place for other in own) >= at_least

    @property
    def holders(self) -> list[Turn]:
        return list(self._holders)

    @property
    def is_recording(self) -> bool:
        """Whether any run is taking timestamps."""
        return bool(self._holders) or any(turn.is_observing for turn in self._turns.values())

    def weighs_on_kueue(self) -> bool:
        """Whether some of Kueue's memory may be that of runs, and so will come free."""
        return bool(self._holders) or self._clock.now() < self._kueue_recovers_at

    def fits_kueue(self, turn: Turn, needed: int, room: int | None) -> bool:
        """Beside what the other runs that are measuring may yet add to Kueue's memory, which no scrape shows."""
        reserved = sum(holder.kueue_bytes for holder in self._holders if holder is not turn)
        return room is None or needed + reserved <= room

    def _changed(self) -> None:
        """Many changes at once cost one pass."""
        if not self._is_stale:
            self._is_stale = True
            asyncio.get_running_loop().call_soon(self._update)

    def _update(self) -> None:
        if not self._is_stale:
            return
        self._is_stale = False
        line = sorted(self._turns.values(), key=lambda turn: (not turn.is_held, turn.place))
        last_in_pool: dict[str, int] = {}
        unsure_until = 0
        in_preflight: set[str] = set()
        for index, turn in enumerate(line):
            earlier = [last_in_pool[pool] for pool in turn.pools or () if pool in last_in_pool]
            position = Position(line[max(earlier)] if earlier else None, unsure_until, turn.namespace in in_preflight)
            if position != turn.position:
                turn.position = position
                turn.changes.notify()
            if turn.pools is None:
                unsure_until = max(unsure_until, turn.joined_at + PREFLIGHT_MICROSECONDS)
                if turn.is_in_preflight:
                    in_preflight.add(turn.namespace)
            else:
                last_in_pool |= dict.fromkeys(turn.pools, index)
