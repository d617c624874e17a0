"""What schedules do to runs: find, create, cancel and delete them."""

import asyncio
from collections.abc import Callable

from kueuebench.api import schedule
from kueuebench.api.names import API_VERSION, REPLACED_ANNOTATION, RUNS, SCHEDULE_LABEL, Json
from kueuebench.api.schedule import ScheduleRef
from kueuebench.api.settings import Settings
from kueuebench.controller.schedules.run_index import RunEntry, RunIndex, ScheduleKey
from kueuebench.kube.client import MERGE_PATCH, Client, path
from kueuebench.kube.errors import ApiError


class NoRoomError(Exception):
    """The namespace has as many unfinished runs as its limit allows."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self.limit = limit


class NamespaceRuns:
    """The runs of one namespace, as its schedules share them, so that together they stay within unfinishedRuns."""

    def __init__(self, namespace: str, client: Client, settings: Callable[[], Settings], index: RunIndex) -> None:
        self.namespace = namespace
        self._client = client
        self._settings = settings
        self._index = index
        self._creating = asyncio.Lock()

    def of(self, owner: ScheduleRef) -> list[RunEntry]:
        """Oldest first."""
        return self._index.of_schedule(ScheduleKey(self.namespace, owner.uid))

    async def wait_until_current(self) -> None:
        """Acting on runs that are not listed yet, or no longer watched, could start one too many."""
        await self._index.watch.wait_until_open()

    def _limit(self) -> int:
        return self._settings().limits_for(self.namespace).unfinished_runs

    def has_room(self) -> bool:
        return self._index.unfinished(self.namespace) < self._limit()

    def _url(self, name: str | None = None) -> str:
        return path(API_VERSION, RUNS, self.namespace, name)

    async def read(self, run: RunEntry) -> Json | None:
        """The whole run, if it still exists."""
        live = await self._client.get(self._url(run.name))
        return live if live and live["metadata"]["uid"] == run.uid else None

    async def create(self, owner: ScheduleRef, name: str, spec: Json) -> None:
        # None of the schedule's labels or annotations: Argo CD and Flux would take the run for their own, and prune it.
        reference = {"apiVersion": API_VERSION, "kind": schedule.KIND, "controller": True, **owner._asdict()}
        manifest = {
            "apiVersion": API_VERSION,
            "kind": "BenchmarkRun",
            "metadata": {"name": name, "labels": {SCHEDULE_LABEL: owner.name}, "ownerReferences": [reference]},
            "spec": spec,
        }
        async with self._creating:
            if not self.has_room():
                raise NoRoomError(self._limit())
            created = await self._client.create(
                self._url(), manifest, is_ours=lambda existing: schedule.maker(existing["metadata"]) == owner
            )
            self._index.watch.created(created)

    async def cancel(self, run: RunEntry) -> None:
        """Deleting it, as a CronJob would, would lose what it has measured."""
        patch = {"metadata": {"uid": run.uid, "annotations": {REPLACED_ANNOTATION: "true"}}}
        try:
            await self._client.raw("PATCH", self._url(run.name), patch, content_type=MERGE_PATCH)
        except ApiError:
            if await self.read(run):
                raise

    async def delete(self, run: RunEntry) -> None:
        await self._client.delete(self._url(run.name), run.uid)
