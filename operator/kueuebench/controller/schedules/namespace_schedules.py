"""Which schedules of a namespace are served: the oldest, up to the limit `schedules`."""

import asyncio
import heapq
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Self

from kueuebench.api.names import Json
from kueuebench.api.schedule import ScheduleRef
from kueuebench.api.settings import Settings
from kueuebench.controller.schedules.namespace_runs import NamespaceRuns
from kueuebench.controller.schedules.reconciler import RETRY, ScheduleReconciler, WallClock
from kueuebench.controller.schedules.schedule_history import HistoryFiles
from kueuebench.controller.schedules.worker import ScheduleWorker, log_failure

# However fast a tenant creates or edits schedules, its namespace gets no more rounds and refusals than this.
ROUND_SECONDS = 0.5
REFUSALS_PER_ROUND = 5
# Nothing announces a change of the settings.
LOOK_AT_LIMITS_SECONDS = 5


@dataclass(frozen=True)
class ScheduleEntry:
    """All that is kept of a schedule that is not served."""

    ref: ScheduleRef
    created_at: str
    generation: int

    @classmethod
    def of(cls, metadata: Json) -> Self:
        ref = ScheduleRef(metadata["name"], metadata["uid"])
        return cls(ref, metadata["creationTimestamp"], metadata["generation"])


class NamespaceSchedules:
    """Gives each served schedule a worker. One past the limit is told so once, and has no task, timer or file open."""

    def __init__(
        self,
        runs: NamespaceRuns,
        settings: Callable[[], Settings],
        files: HistoryFiles,
        new_reconciler: Callable[[ScheduleRef], ScheduleReconciler],
        now: WallClock,
    ) -> None:
        self._runs = runs
        self._settings = settings
        self._files = files
        self._new_reconciler = new_reconciler
        self._now = now
        self._entries: dict[str, ScheduleEntry] = {}
        self._workers: dict[str, ScheduleWorker] = {}
        self._deleted: list[str] = []
        self._to_refuse: dict[str, ScheduleEntry] = {}
        self._refused: dict[str, ScheduleEntry] = {}
        """As each was when it was told of the present limit."""
        self._limit = 0
        self._changed = asyncio.Event()

    def served(self) -> list[ScheduleReconciler]:
        return [worker.reconciler for uid, worker in self._workers.items() if uid in self._entries]

    def refused(self, most: int) -> list[ScheduleRef]:
        return [entry.ref for entry in islice(self._refused.values(), most)]

    def put(self, entry: ScheduleEntry) -> None:
        self.wake(entry.ref.uid)
        if self._entries.get(entry.ref.uid) != entry:
            self._entries[entry.ref.uid] = entry
            self._changed.set()

    def remove(self, uid: str) -> None:
        del self._entries[uid]
        self._refused.pop(uid, None)
        self._deleted.append(uid)
        self._changed.set()

    def wake(self, uid: str) -> None:
        if uid in self._workers:
            self._workers[uid].wake()

    async def serve(self) -> None:
        """Returns when the namespace has no schedule left."""
        try:
            while self._entries or self._deleted:
                await self._round()
                await asyncio.sleep(ROUND_SECONDS)
                if self._entries and not self._to_refuse:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(LOOK_AT_LIMITS_SECONDS):
                            await self._changed.wait()
        finally:
            tasks = [worker.task for worker in self._workers.values()]
            for task in tasks:
                task.cancel()
            if tasks:
                await asyncio.wait(tasks)

    async def _round(self) -> None:
        limit = self._settings().limits_for(self._runs.namespace).schedules
        if limit != self._limit:
            self._limit = limit
            self._refused.clear()
            self._changed.set()
        if self._changed.is_set():
            self._changed.clear()
            await self._forget_deleted()
            await self._choose()
        if self._runs.has_room():
            for worker in self._workers.values():
                if worker.reconciler.waits_for_room:
                    worker.wake()
        for entry in list(islice(self._to_refuse.values(), REFUSALS_PER_ROUND)):
            await self._refuse(entry)

    async def _stop_worker(self, uid: str) -> None:
        await self._workers[uid].stop()
        del self._workers[uid]

    async def _forget_deleted(self) -> None:
        while self._deleted:
            uid = self._deleted.pop()
            if uid in self._workers:
                await self._stop_worker(uid)
            await self._files.remove(self._runs.namespace, uid)

    async def _choose(self) -> None:
        oldest = heapq.nsmallest(self._limit, self._entries.values(), key=lambda entry: (entry.created_at, entry.ref))
        chosen = {entry.ref.uid: entry.ref for entry in oldest}
        for uid in self._workers.keys() - chosen.keys():
            await self._stop_worker(uid)
        for uid, ref in chosen.items():
            if uid not in self._workers:
                self._refused.pop(uid, None)
                self._workers[uid] = ScheduleWorker(self._new_reconciler(ref), self._runs, self._now)
        self._to_refuse = {
            uid: entry for uid, entry in self._entries.items() if uid not in chosen and self._refused.get(uid) != entry
        }

    async def _refuse(self, entry: ScheduleEntry) -> None:
        message = (
            f"The namespace has more schedules than the limit schedules of {self._limit}, and only the oldest are "
            "served; delete one, or ask the platform team to raise it"
        )
        uid = entry.ref.uid
        reconciler = self._new_reconciler(entry.ref)
        del self._to_refuse[uid]
        try:
            await reconciler.refuse(message)
        except Exception as error:  # one object must not stop the namespace's others
            log_failure(reconciler, error)
            self._to_refuse[uid] = entry
            await asyncio.sleep(RETRY.total_seconds() / REFUSALS_PER_ROUND)
        else:
            if uid in self._entries:
                self._refused[uid] = entry
