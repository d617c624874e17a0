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
    """Jobs are given evenly spaced slots. Those that have a rate of their own go first, and bursts take the rest."""

    def __init__(self, clock: Clock, per_second: float | None) -> None:
        self._clock = clock
        self._spacing = math.ceil(SECOND / per_second) if per_second else 0
        self._next_slot = 0
        self._last_sends: deque[int] = deque(maxlen=math.ceil(per_second or 0))

    def reserve(self, due: int) -> int:
        """The first free slot from that time on."""
        slot = max(due, self._next_slot)
        self._next_slot = slot + self._spacing
        return slot

    async def spare_slot(self) -> None:
        """Waits for a slot that nobody has reserved, and takes it."""
        while self._clock.now() < self._next_slot:
            await sleep_until(self._clock, self._next_slot)
        self.reserve(self._clock.now() - TIMER_SLACK)

    async def leave(self) -> int:
        """The time at which a job leaves. Jobs that missed their slots must not all catch up within one second."""
        sends = self._last_sends
        while sends and len(sends) == sends.maxlen:
            allowed_at = sends[0] + len(sends) * self._spacing
            if self._clock.now() >= allowed_at:
                break
            await sleep_until(self._clock, allowed_at)
        now = self._clock.now()
        sends.append(now)
        return now
