"""A task for each BenchmarkSchedule, woken by its next slot or by a change. kopf's timers would add a finalizer."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import kopf

from kueuebench.api.names import API_VERSION, RUNS, SCHEDULES, Json
from kueuebench.api.schedule import zone_names
from kueuebench.controller.events import Events
from kueuebench.controller.schedules.reconciler import RETRY, Schedule
from kueuebench.controller.schedules.run_index import Key, RunIndex
from kueuebench.controller.status import MIN_INTERVAL_SECONDS
from kueuebench.controller.switch import Feed
from kueuebench.engine.services import Services
from kueuebench.kube.client import path
from kueuebench.kube.errors import ApiError

# Slots are on the wall clock, which may be set while we sleep.
LONGEST_SLEEP_SECONDS = 30
logger = logging.getLogger(__name__)


@dataclass
class _Worker:
    schedule: Schedule
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    is_gone: bool = False

    async def rest(self, until: datetime | None) -> None:
        while not self.wake.is_set():
            left = (until - datetime.now(UTC)).total_seconds() if until else LONGEST_SLEEP_SECONDS
            if left <= 0:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wake.wait(), min(left, LONGEST_SLEEP_SECONDS))


class Schedules:
    def __init__(self, services: Services, events: Events) -> None:
        self.census = RunIndex(self._wake)
        self.feeds = {
            RUNS: Feed(services.client, services.settings, path(API_VERSION, RUNS), self.census),
            SCHEDULES: Feed(services.client, services.settings, path(API_VERSION, SCHEDULES), self),
        }
        self._services = services
        self._events = events
        self._workers: dict[Key, _Worker] = {}
        self._tasks = asyncio.TaskGroup()
        self._running: asyncio.Task[None] | None = None

    def register(self, registry: kopf.OperatorRegistry) -> None:
        # Otherwise kopf, as it exits, would wait for our tasks as for hung ones of its own.
        kopf.on.cleanup(id="schedules", registry=registry)(self._stop)

    def all(self) -> list[Schedule]:
        return [worker.schedule for worker in self._workers.values()]

    async def keep(self) -> None:
        """Ends only by an error, or by being cancelled."""
        self._running = asyncio.create_task(self._run())
        try:
            await asyncio.wait([self._running])
            if not self._running.cancelled():
                self._running.result()
            await asyncio.Event().wait()
        finally:
            await self._stop()

    async def _stop(self, **_: Any) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    async def _run(self) -> None:
        await asyncio.to_thread(zone_names)
        async with self._tasks:
            for feed in self.feeds.values():
                self._tasks.create_task(feed.keep())

    def _wake(self, key: Key) -> None:
        if worker := self._workers.get(key):
            worker.wake.set()

    def _forget(self, key: Key) -> None:
        if worker := self._workers.pop(key, None):
            worker.is_gone = True
            worker.wake.set()

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        metadata = obj["metadata"]
        key = (metadata["namespace"], metadata["uid"])
        if gone:
            self._forget(key)
        elif key in self._workers:
            self._wake(key)
        else:
            worker = _Worker(Schedule(self._services, self._events, self.census, metadata))
            with suppress(RuntimeError):  # the operator is exiting
                self._tasks.create_task(self._work(worker))
                self._workers[key] = worker

    def relisted(self, uids: set[str], at: int) -> None:
        for key in [key for key in self._workers if key[1] not in uids]:
            self._forget(key)

    async def _work(self, worker: _Worker) -> None:
        schedule = worker.schedule
        while not worker.is_gone:
            if not self.feeds[RUNS].is_current:
                await asyncio.sleep(0.2)
                continue
            worker.wake.clear()
            try:
                due = await schedule.reconcile()
            except Exception as error:  # one tenant's object must not stop the others'
                trace = not isinstance(error, ApiError)
                logger.warning("Schedule %s/%s: %s", schedule.namespace, schedule.owner.name, error, exc_info=trace)
                due = datetime.now(UTC) + RETRY
            await asyncio.sleep(MIN_INTERVAL_SECONDS)
            await worker.rest(due)
        await asyncio.to_thread(self._services.volume.remove, schedule.namespace, schedule.owner.uid)
