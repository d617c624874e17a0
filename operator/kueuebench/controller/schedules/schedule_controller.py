"""The schedules of all namespaces, fed by kopf's watches and living as long as kopf does."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import kopf

from kueuebench.api.names import Json
from kueuebench.api.schedule import ScheduleRef, zone_names
from kueuebench.api.settings import Settings
from kueuebench.artifacts.volume import Volume
from kueuebench.controller.events import Events
from kueuebench.controller.kopf_watches import KopfWatches
from kueuebench.controller.schedules.namespace_runs import NamespaceRuns
from kueuebench.controller.schedules.namespace_schedules import NamespaceSchedules, ScheduleEntry
from kueuebench.controller.schedules.reconciler import ScheduleReconciler, WallClock
from kueuebench.controller.schedules.run_index import RunIndex, ScheduleKey
from kueuebench.controller.schedules.schedule_history import HistoryFiles
from kueuebench.kube.client import Client


def _utc_now() -> datetime:
    return datetime.now(UTC)


class ScheduleController:
    """Hands each schedule to its namespace's own task, so that one tenant's schedules never queue before another's."""

    def __init__(
        self,
        client: Client,
        settings: Callable[[], Settings],
        volume: Volume,
        events: Events,
        watches: KopfWatches,
        now: WallClock = _utc_now,
    ) -> None:
        self.watches = watches
        self.runs = RunIndex(watches.runs, self._wake)
        self.namespaces: dict[str, NamespaceSchedules] = {}
        self._client = client
        self._settings = settings
        self._files = HistoryFiles(volume)
        self._events = events
        self._now = now
        self._namespace_of: dict[str, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        watches.schedules.subscribe(self)

    def register(self, registry: kopf.OperatorRegistry) -> None:
        kopf.on.startup(id="schedules", registry=registry)(self._start)
        kopf.on.cleanup(id="schedules", registry=registry)(self.stop)

    async def _start(self, **_: Any) -> None:
        """Reads the tz database, which would otherwise block the first pass and all else with it."""
        await asyncio.to_thread(zone_names)

    async def stop(self, **_: Any) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def changed(self, obj: Json) -> None:
        metadata = obj["metadata"]
        namespace = metadata["namespace"]
        if namespace not in self.namespaces:
            self._add_namespace(namespace)
        self._namespace_of[metadata["uid"]] = namespace
        self.namespaces[namespace].put(ScheduleEntry.of(metadata))

    def deleted(self, uid: str) -> None:
        self.namespaces[self._namespace_of.pop(uid)].remove(uid)

    def _wake(self, key: ScheduleKey) -> None:
        if key.namespace in self.namespaces:
            self.namespaces[key.namespace].wake(key.uid)

    def _add_namespace(self, namespace: str) -> None:
        runs = NamespaceRuns(namespace, self._client, self._settings, self.runs)

        def new_reconciler(ref: ScheduleRef) -> ScheduleReconciler:
            return ScheduleReconciler(ref, self._client, self._events, runs, self._files, self._now)

        self.namespaces[namespace] = NamespaceSchedules(runs, self._settings, self._files, new_reconciler, self._now)
        task = asyncio.create_task(self._serve(namespace), name=f"the schedules of {namespace}")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, namespace: str) -> None:
        # Which are the oldest is known only from the whole list.
        await self.watches.schedules.listed.wait()
        await self.namespaces[namespace].serve()
        del self.namespaces[namespace]
