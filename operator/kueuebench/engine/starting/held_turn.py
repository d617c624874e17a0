"""What a run that is measuring has to do with the waiting line."""

from collections.abc import Callable

from kueuebench.engine.starting.line import Turn, WaitingLine
from kueuebench.engine.starting.waiting import Waiting


class HeldTurn:
    """It keeps the turn through a pause."""

    def __init__(self, line: WaitingLine, turn: Turn, waiting: Callable[[], Waiting]) -> None:
        self._line = line
        self._turn = turn
        self._waiting = waiting

    def begin_step(self) -> None:
        self._line.begin_step(self._turn)

    @property
    def overlapped(self) -> bool:
        """Whether another run has been measuring too, since `begin_step`."""
        return self._turn.overlapped

    def reserve_kueue_memory(self, needed: int, room: int | None) -> bool:
        """For further steps. False if Kueue's memory does not hold them beside the other runs."""
        if not self._line.fits_kueue(self._turn, needed, room):
            return False
        self._line.claim(self._turn, self._turn.pools or frozenset(), max(needed, self._turn.kueue_bytes))
        return True

    @property
    def is_paused(self) -> bool:
        return self._line.is_paused

    async def until_paused(self, at_most: float) -> None:
        await self._turn.changes.until(lambda: self._line.is_paused, at_most)

    async def until_unpaused(self) -> None:
        await self._waiting().until_first()
