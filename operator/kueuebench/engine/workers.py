"""Where the controller's blocking work runs. It is bounded, so that many runs at once cost time and not memory."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from kueuebench.engine.tasks import FairSlots

T = TypeVar("T")

ANALYSES_AT_ONCE = 2


class Workers:
    """Threads of the controller's process, which takes no timestamps. A test in virtual time passes its own `run`."""

    def __init__(self, run: Callable[[Callable[[], Any]], Awaitable[Any]] = asyncio.to_thread) -> None:
        self._run = run
        self._planning = asyncio.Semaphore(1)
        self._analysing = FairSlots(ANALYSES_AT_ONCE)

    async def brief(self, work: Callable[[], T]) -> T:
        """A thread cannot be stopped, so a caller that is cancelled waits for it: two must not write one file."""
        task = asyncio.ensure_future(self._run(work))
        try:
            result: T = await asyncio.shield(task)
        except asyncio.CancelledError:
            await asyncio.gather(task, return_exceptions=True)
            raise
        return result

    async def plan(self, work: Callable[[], T]) -> T:
        async with self._planning:
            return await self.brief(work)

    async def analyse(self, namespace: str, work: Callable[[], T]) -> T:
        async with self._analysing.take(namespace):
            return await self.brief(work)
