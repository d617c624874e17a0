"""What breaks into a run's measuring from outside: its user, its timeout and the platform's pause."""

from typing import NoReturn

from kueuebench.engine.endings import RunEndedError, StopSignal
from kueuebench.engine.running.state import RunState
from kueuebench.engine.starting.held_turn import HeldTurn
from kueuebench.engine.tasks import unless


class PausedError(Exception):
    """The platform paused all runs. The step is removed, and repeated later."""


class Interruptions:
    """Ask it between steps, and listen to it during one."""

    def __init__(self, stop: StopSignal, state: RunState, turn: HeldTurn) -> None:
        self._stop = stop
        self._state = state
        self._turn = turn

    def check(self) -> None:
        self._stop.check()
        if self._state.seconds_left() <= 0:
            timeout = self._state.record.spec.timeout
            message = f"The run did not finish within its timeout of {timeout}; raise spec.timeout, or run less"
            raise RunEndedError("TimedOut", message)
        if self._turn.is_paused:
            raise PausedError

    async def alarm(self) -> NoReturn:
        while True:
            self.check()
            await unless(self._turn.until_paused(at_most=self._state.seconds_left()), self._stop.alarm())

    async def wait_out_pause(self) -> None:
        await unless(self._turn.until_unpaused(), self._stop.alarm())
