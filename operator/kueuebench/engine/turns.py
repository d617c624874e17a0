"""Runs that share quota take turns, in order of creation."""

import time
from dataclasses import dataclass, field

from kueuebench.api.names import Json

# How long later runs wait for an earlier one's preflight to say which quota it needs.
PREFLIGHT_SECONDS = 10
# An idle Go program collects its garbage every two minutes, and then gives memory back bit by bit.
KUEUE_RECOVERY_SECONDS = 600


@dataclass(eq=False)
class Turn:
    namespace: str
    name: str
    place: tuple[str, int]
    """Creation times are whole seconds. Within one, the resourceVersion at first sight gives the order."""
    pools: frozenset[str] | None = None
    """None until its preflight has found them."""
    held: bool = False
    overlapped: bool = False
    """Set while another run holds a turn too."""
    kueue_bytes: int = 0
    """What its largest step adds to Kueue's memory."""
    joined_at: float = field(default_factory=time.monotonic)


class Turns:
    def __init__(self) -> None:
        self._line: dict[str, Turn] = {}
        self._kueue_recovers_at = 0.0

    def join(self, metadata: Json) -> Turn:
        """The run's turn. It keeps the place that it got when it was first seen."""
        place = (metadata["creationTimestamp"], int(metadata["resourceVersion"]))
        return self._line.setdefault(metadata["uid"], Turn(metadata["namespace"], metadata["name"], place))

    def leave(self, uid: str) -> None:
        turn = self._line.pop(uid, None)
        if turn and turn.held:
            self._kueue_recovers_at = time.monotonic() + KUEUE_RECOVERY_SECONDS

    def _before(self, turn: Turn) -> list[Turn]:
        line = sorted(self._line.values(), key=lambda other: (not other.held, other.place))
        return line[: line.index(turn)]

    def knows_all_ahead_of(self, turn: Turn) -> bool:
        """Preflights take unequal time, and the quickest must not overtake."""
        recently = time.monotonic() - PREFLIGHT_SECONDS
        return not any(other.pools is None and other.joined_at > recently for other in self._before(turn))

    def ahead_of(self, turn: Turn) -> Turn | None:
        pools = turn.pools or frozenset()
        return next((other for other in self._before(turn) if not pools.isdisjoint(other.pools or ())), None)

    def holders(self) -> list[Turn]:
        return [turn for turn in self._line.values() if turn.held]

    def weigh_on_kueue(self) -> bool:
        """Whether some of Kueue's memory may be that of runs, and so will come free."""
        return bool(self.holders()) or time.monotonic() < self._kueue_recovers_at

    def kueue_bytes_beside(self, turn: Turn) -> int:
        """What the other runs that are measuring may yet add to Kueue's memory, which no scrape shows."""
        return sum(holder.kueue_bytes for holder in self.holders() if holder is not turn)

    def take(self, turn: Turn) -> None:
        turn.held = True
        if len(holders := self.holders()) > 1:
            for holder in holders:
                holder.overlapped = True

    def begin_step(self, turn: Turn) -> None:
        turn.overlapped = len(self.holders()) > 1
