"""Other people's Workloads, through one cluster-wide watch for all runs. Runs learn only how many there are."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple, NoReturn

from kueuebench.api.names import RUN_LABEL, Json, run_prefix
from kueuebench.api.queues import Queues
from kueuebench.engine.preflight.snapshot import read_policy
from kueuebench.kube.client import Client
from kueuebench.kube.clock import Clock
from kueuebench.kube.kueue import Kueue
from kueuebench.kube.watch import Reader, Watch
from kueuebench.record import objects, workloads


class _Place(NamedTuple):
    """Where an unfinished Workload is."""

    namespace: str
    local_queue: str
    holding: str | None
    """The ClusterQueue whose quota it holds."""
    run: str | None


class NeighbourView:
    """What one run may know of them."""

    def __init__(
        self,
        run_uid: str,
        cluster_queues: set[str],
        local_queues: set[tuple[str, str]],
        places: Mapping[_Place, int],
        alarm: Callable[[], Awaitable[NoReturn]],
    ) -> None:
        """`local_queues` are the namespace and name of every LocalQueue that feeds those ClusterQueues."""
        self.run = run_prefix(run_uid)
        self._cluster_queues = cluster_queues
        self._local_queues = local_queues
        self._places = places
        self._alarm = alarm
        self._listener: Callable[[str], None] | None = None

    def count(self) -> tuple[int, int]:
        """How many others hold quota that the run could use, and how many wait for it."""
        holding = 0
        waiting = 0
        for place, number in self._places.items():
            if place.run == self.run:
                continue
            if place.holding in self._cluster_queues:
                holding += number
            elif not place.holding and (place.namespace, place.local_queue) in self._local_queues:
                waiting += number
        return holding, waiting

    def preempted_by(self, workload_uid: str) -> None:
        if self._listener:
            self._listener(workload_uid)

    async def follow(self, listener: Callable[[str], None]) -> NoReturn:
        """Gives the preemptor's UID, once for each victim that is not this run's. Raises if the watch ends."""
        self._listener = listener
        try:
            await self._alarm()
        finally:
            self._listener = None


class Neighbours:
    """The watch is open only while some run is measuring."""

    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._places: Counter[_Place] = Counter()
        self._place_of: dict[str, _Place] = {}
        self._preemptor_of: dict[str, str] = {}
        """By the UID of each Workload that is preempted now, as the watch shows one eviction many times."""
        self._views: list[NeighbourView] = []
        self._watch: Watch | None = None
        self._starting = asyncio.Lock()

    def _forget(self, uid: str) -> None:
        place = self._place_of.pop(uid, None)
        if place:
            self._places[place] -= 1
            if not self._places[place]:
                del self._places[place]

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        metadata = obj["metadata"]
        found = objects.conditions(obj)
        run = objects.workload_run(obj)
        self._forget(metadata["uid"])
        preemptor = workloads.preemptor_uid(found) if objects.is_true(found, "Evicted") else None
        known = self._preemptor_of.pop(metadata["uid"], None)
        if preemptor and not gone:
            self._preemptor_of[metadata["uid"]] = preemptor
        for view in self._views:
            if preemptor and preemptor != known and view.run != run:
                view.preempted_by(preemptor)
        spec = obj.get("spec", {})
        if not gone and not objects.is_true(found, "Finished") and spec.get("active", True):
            holding = (obj.get("status", {}).get("admission") or {}).get("clusterQueue")
            place = _Place(metadata["namespace"], spec.get("queueName", ""), holding, run)
            self._place_of[metadata["uid"]] = place
            self._places[place] += 1

    def relisted(self, uids: set[str], began: int, at: int) -> None:
        for uid in self._place_of.keys() - uids:
            self._forget(uid)
        self._preemptor_of = {uid: preemptor for uid, preemptor in self._preemptor_of.items() if uid in uids}

    async def _alarm(self) -> NoReturn:
        assert self._watch
        await self._watch.alarm()

    async def _view(self, kueue: Kueue, run_uid: str, queues: Queues) -> NeighbourView:
        # The run's record hides the names of its cohorts' other members, so they are looked up here.
        live = await read_policy(self._client, kueue)
        cluster_queues = queues.own | set(live.sharing_with(queues.own & live.cluster_queues.keys()))
        feeding = {
            (item["metadata"]["namespace"], item["metadata"]["name"])
            for item in await self._client.items(kueue.path("localqueues"))
            if item.get("spec", {}).get("clusterQueue") in cluster_queues
        }
        return NeighbourView(run_uid, cluster_queues, feeding, self._places, self._alarm)

    @asynccontextmanager
    async def watching(
        self, kueue: Kueue, run_uid: str, queues: Queues, idle_timeout: float
    ) -> AsyncIterator[NeighbourView]:
        view = await self._view(kueue, run_uid, queues)
        self._views.append(view)
        try:
            async with self._starting:
                if self._watch is None or self._watch.has_ended:
                    # The selector spares us our own bare Workloads, of which there may be tens of thousands.
                    params = {"labelSelector": f"!{RUN_LABEL}"}
                    url = kueue.path("workloads")
                    watch = Watch(Reader(self._client), self._clock, url, params, self, idle_timeout=idle_timeout)
                    await watch.start()
                    self._watch = watch
            yield view
        finally:
            self._views.remove(view)
            if not self._views and self._watch:
                watch = self._watch
                self._watch = None
                await watch.stop()
