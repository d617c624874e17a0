"""How late the recorder's loop runs, and so how late any timestamp can be."""

import asyncio

from kueuebench.api.log import SECOND
from kueuebench.kube.clock import Clock

PROBE_SECONDS = 0.05


class LagProbe:
    """A timer that does nothing but note how late it fires."""

    def __init__(self, clock: Clock, seconds: float = PROBE_SECONDS) -> None:
        self._seconds = seconds
        self._clock = clock
        self._worst = 0
        self._set()

    def _set(self) -> None:
        self._expected = self._clock.now() + round(self._seconds * SECOND)
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._fired)

    def _fired(self) -> None:
        self._worst = max(self._worst, self._clock.now() - self._expected)
        self._set()

    def take_worst(self) -> int:
        """In microseconds, since this was last asked. A timer that is overdue now counts."""
        worst = max(self._worst, self._clock.now() - self._expected)
        self._worst = 0
        self._timer.cancel()
        self._set()
        return worst

    def stop(self) -> None:
        self._timer.cancel()
