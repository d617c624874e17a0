"""One run's waits in the line. Each says why in the run's status, and all share the limit waitDuration."""

from collections.abc import Callable

from kueuebench.api import units
from kueuebench.api.log import SECOND
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.starting.line import Turn, WaitingLine
from kueuebench.kube.clock import Clock

Say = Callable[[str, str], None]
"""Takes a reason and a message."""


class Waiting:
    """Its limit runs from when it is made."""

    def __init__(self, line: WaitingLine, turn: Turn, clock: Clock, limit: str, say: Say) -> None:
        self._line = line
        self._turn = turn
        self._clock = clock
        self._limit = limit
        self._say = say
        self._give_up_at = clock.now() + units.milliseconds(limit) * 1000

    async def until(self, reason: str, message: str, done: Callable[[], bool], at_most: float | None = None) -> None:
        """`done` is asked whenever the turn changes. This also returns after `at_most` seconds."""
        left = (self._give_up_at - self._clock.now()) / SECOND
        if left <= 0:
            raise RunEndedError("WaitedTooLong", f"{message}, for longer than the limit waitDuration of {self._limit}")
        self._say(reason, message)
        await self._turn.changes.until(done, min(left + 0.001, at_most or left + 0.001))

    async def until_order_is_known(self) -> None:
        while True:
            position = self._line.position(self._turn)
            left = (position.unsure_until - self._clock.now()) / SECOND
            if left <= 0 and not position.awaits_own_namespace:
                return
            timeout = None if position.awaits_own_namespace else left + 0.001
            await self._turn.changes.until(lambda: self._turn.position != position, timeout)  # noqa: B023

    def _obstacle(self) -> tuple[str, str] | None:
        if self._line.is_paused:
            return "Paused", "The platform has paused all runs"
        ahead = self._line.position(self._turn).ahead
        if ahead is None or self._turn.is_held:
            return None
        # A run's name is its tenant's business.
        who = f"BenchmarkRun {ahead.name}" if ahead.namespace == self._turn.namespace else "a run of another namespace"
        return "WaitingForTurn", f"Waiting for {who}, which uses the same ClusterQueue or cohort"

    @property
    def is_first(self) -> bool:
        """Whether no run is ahead, and nothing is paused."""
        return self._obstacle() is None

    async def until_first(self) -> None:
        while True:
            obstacle = self._obstacle()
            if obstacle is None:
                return
            await self._until_other_than(obstacle)

    async def _until_other_than(self, obstacle: tuple[str, str]) -> None:
        await self.until(*obstacle, lambda: self._obstacle() != obstacle)
