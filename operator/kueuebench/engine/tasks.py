"""The few ways in which the engine does several things at once. Nothing here polls."""

import asyncio
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

IN_FLIGHT = 16


async def unless(work: Coroutine[Any, Any, T], *alarms: Coroutine[Any, Any, object]) -> T:
    """The work's result, unless an alarm raises first. Whatever is still running is then cancelled and awaited."""
    alarm_tasks = [asyncio.create_task(alarm) for alarm in alarms]
    work_task = asyncio.create_task(work)
    everything = [*alarm_tasks, work_task]
    try:
        running = set(everything)
        while not work_task.done():
            done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in alarm_tasks:
                if task in done:
                    task.result()
        return work_task.result()
    finally:
        for task in everything:
            task.cancel()
        await asyncio.gather(*everything, return_exceptions=True)


async def forever() -> NoReturn:
    while True:
        await asyncio.Event().wait()


async def for_each(items: Iterable[T], action: Callable[[T], Awaitable[object]]) -> None:
    """IN_FLIGHT at a time. Stops at the first error, and raises it."""
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await action(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(IN_FLIGHT):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


class Changes:
    """Lets tasks sleep until some state is as they need it. Whoever changes the state calls `notify`."""

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[None], Callable[[], object]] = {}

    def notify(self) -> None:
        """It asks the conditions itself: waking a task to ask would cost more, on every delivery of a watch."""
        for waiter, condition in self._waiters.items():
            if not waiter.done() and condition():
                waiter.set_result(None)

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """False if `timeout` seconds pass first."""
        try:
            async with asyncio.timeout(timeout):
                while not condition():
                    await self._wait(condition)
        except TimeoutError:
            return bool(condition())
        return True

    async def _wait(self, condition: Callable[[], object]) -> None:
        waiter = asyncio.get_running_loop().create_future()
        self._waiters[waiter] = condition
        try:
            await waiter
        finally:
            del self._waiters[waiter]


class FairSlots:
    """Lets a few things run at once, and only one of a namespace, so a tenant with hundreds holds up nobody else."""

    def __init__(self, count: int) -> None:
        self._slots = asyncio.Semaphore(count)
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    @asynccontextmanager
    async def take(self, namespace: str) -> AsyncIterator[None]:
        lock = self._locks.setdefault(namespace, asyncio.Lock())
        async with lock, self._slots:
            yield
