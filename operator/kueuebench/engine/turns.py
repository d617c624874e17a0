"""Runs that share quota take turns, in order of creation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class Turn:
    namespace: str
    name: str
    created: str
    pools: frozenset[str] = frozenset()
    held: bool = False
    overlapped: bool = False
    """Set while another run holds a turn too."""


class Turns:
    def __init__(self) -> None:
        self._turns: list[Turn] = []
        self.reserved: dict[str, Turn] = {}
        """By run UID: the turns of runs that were measuring when the last operator stopped, until they resume."""

    @contextmanager
    def line(self, turn: Turn) -> Iterator[None]:
        self._turns.append(turn)
        try:
            yield
        finally:
            self._turns.remove(turn)

    def ahead_of(self, turn: Turn) -> Turn | None:
        line = sorted([*self.reserved.values(), *self._turns], key=lambda other: (not other.held, other.created))
        return next((other for other in line[: line.index(turn)] if other.pools & turn.pools), None)

    def holders(self) -> list[Turn]:
        return [turn for turn in self._turns if turn.held]

    def take(self, turn: Turn) -> None:
        turn.held = True
        if len(holders := self.holders()) > 1:
            for holder in holders:
                holder.overlapped = True

    def begin_step(self, turn: Turn) -> None:
        turn.overlapped = len(self.holders()) > 1
