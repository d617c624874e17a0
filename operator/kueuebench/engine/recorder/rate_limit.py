"""Holds a step to the platform's limit jobsPerSecond, in every second and not only on average."""

import asyncio
import math
from collections import deque

from kueuebench.api.log import SECOND
from kueuebench.kube.clock import Clock

# A timer this late, in microseconds, is made up for, so that a limited burst reaches its limit.
TIMER_SLACK = 5000


async def sleep_until(clock: Clock, at: int) -> None:
    while clock.now() < at:
        # uvloop's timers count whole milliseconds, and would spin on less.
        await asyncio.sleep(math.ceil((at - clock.now()) / 1000) / 1000)


class RateLimit:
    """Jobs with a rate of their own keep their times unless a second would hold too many. Bursts take what is left."""

    def __init__(self, clock: Clock, per_second: float | None) -> None:
        self._clock = clock
        self._spacing = math.ceil(SECOND / per_second) if per_second else 0
        self._next_spare = 0
        self._last_reserved: deque[int] = deque(maxlen=math.ceil(per_second or 0))
        self._last_sends: deque[int] = deque(maxlen=math.ceil(per_second or 0))

    def _allowed_after(self, times: deque[int]) -> int:
        """When the oldest of a full window has left it."""
        return times[0] + len(times) * self._spacing if times and len(times) == times.maxlen else 0

    def _take_slot(self, at: int) -> None:
        self._next_spare = max(at, self._next_spare) + self._spacing

    def reserve(self, due: int) -> int:
        """When a job that is due then may leave. Evening these times out would turn Poisson arrivals into others."""
        slot = max(due, self._allowed_after(self._last_reserved))
        self._last_reserved.append(slot)
        self._take_slot(slot)
        return slot

    async def spare_slot(self) -> None:
        """Waits for one of the evenly spaced slots that nobody has reserved, and takes it."""
        while self._clock.now() < self._next_spare:
            await sleep_until(self._clock, self._next_spare)
        self._take_slot(self._clock.now() - TIMER_SLACK)

    async def leave(self) -> int:
        """The time at which a job leaves. Jobs that missed their slots must not all catch up within one second."""
        while self._clock.now() < self._allowed_after(self._last_sends):
            await sleep_until(self._clock, self._allowed_after(self._last_sends))
        now = self._clock.now()
        self._last_sends.append(now)
        return now
