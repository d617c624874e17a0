"""Holds a step to the platform's limit jobsPerSecond, in every second and not only on average."""

import asyncio
import math
from bisect import insort
from collections import deque

from kueuebench.api.log import SECOND
from kueuebench.engine.tasks import Changes
from kueuebench.kube.clock import Clock

# A timer this late, in microseconds, is made up for, so that a limited burst reaches its limit.
TIMER_SLACK = 5000
# A burst may make a paced job this late, in microseconds. With none, each late timer would cost the burst a slot.
PACED_SLACK = 20_000


async def sleep_until(clock: Clock, at: int) -> None:
    while clock.now() < at:
        # uvloop's timers count whole milliseconds, and would spin on less.
        await asyncio.sleep(math.ceil((at - clock.now()) / 1000) / 1000)


class RateLimit:
    """Jobs with a rate of their own keep their times unless a second would hold too many. Bursts take what is left."""

    def __init__(self, clock: Clock, per_second: float | None) -> None:
        self._clock = clock
        self._spacing = math.ceil(SECOND / per_second) if per_second else 0
        self._most = math.ceil(per_second or 0)
        self.window = self._most * self._spacing
        """The microseconds in which at most `_most` jobs leave. Paced jobs must be reserved this far ahead."""
        self._next_spare = 0
        self._last_due = 0
        self._last_reserved: deque[int] = deque(maxlen=self._most)
        self._last_sends: deque[int] = deque(maxlen=self._most)
        self._unused: deque[int] = deque()
        self._uses = Changes()

    def _allowed_after(self, times: deque[int]) -> int:
        """When the oldest of a full window has left it."""
        return times[0] + self.window if times and len(times) == self._most else 0

    def _take_slot(self, at: int) -> None:
        self._next_spare = max(at, self._next_spare) + self._spacing

    def reserve(self, due: int) -> int:
        """When a job that is due then may leave. Evening these times out would turn Poisson arrivals into others."""
        slot = due
        # A later stage reserves among the slots that an earlier one has taken ahead of their time.
        is_in_order = not self._last_reserved or due >= self._last_due
        if is_in_order:
            slot = max(due, self._allowed_after(self._last_reserved))
            self._last_reserved.append(slot)
            self._last_due = due
        insort(self._unused, slot)
        return slot

    def use_reserved(self) -> None:
        """The time of the earliest reservation has come."""
        self._take_slot(self._unused.popleft())
        self._uses.notify()

    def _spares_reserved(self) -> bool:
        """Whether every paced job could still leave on time, if another job left now."""
        now = self._clock.now()
        for ahead, slot in enumerate(self._unused):
            window_start = slot + PACED_SLACK - self.window
            if window_start >= now:
                break
            # Its window would hold it, the paced jobs ahead of it and the other job. The rest is for those that left.
            room = self._most - ahead - 2
            if room < 0 or (len(self._last_sends) > room and self._last_sends[-room - 1] > window_start):
                return False
        return True

    async def spare_slot(self) -> None:
        """Waits for one of the evenly spaced slots that nobody has reserved, and takes it."""
        while True:
            if self._clock.now() < self._next_spare:
                await sleep_until(self._clock, self._next_spare)
            elif self._most and not self._spares_reserved():
                await self._uses.until(self._spares_reserved)
            else:
                break
        self._take_slot(self._clock.now() - TIMER_SLACK)

    async def leave(self) -> int:
        """The time at which a job leaves. Jobs that missed their slots must not all catch up within one second."""
        while self._clock.now() < self._allowed_after(self._last_sends):
            await sleep_until(self._clock, self._allowed_after(self._last_sends))
        now = self._clock.now()
        self._last_sends.append(now)
        return now
