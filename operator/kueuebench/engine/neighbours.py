"""Other people's Workloads, through one cluster-wide watch for all runs. Runs learn only how many there are."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

from kueuebench.api.names import RUN_LABEL, Json
from kueuebench.api.queues import Queues
from kueuebench.engine.survey import read_policy
from kueuebench.kube.client import Client
from kueuebench.kube.kueue import Kueue
from kueuebench.kube.watch import Watch
from kueuebench.record import objects, workloads


class _Place(NamedTuple):
    namespace: str
    local_queue: str
    holding: str | None
    """The ClusterQueue whose quota it holds."""
    run: str | None


@dataclass(eq=False)
class Outlook:
    """One run's view."""

    neighbours: "Neighbours"
    run_uid: str
    cluster_queues: set[str]
    local_queues: set[tuple[str, str]]
    """Namespace and name of every LocalQueue that feeds those."""
    preemptors: set[str]
    """The UIDs of Workloads that have preempted one that is not this run's."""

    def count(self) -> tuple[int, int]:
        """How many others hold quota that the run could use, and how many wait for it."""
        holding = waiting = 0
        for place, number in self.neighbours.places.items():
            if place.run != self.run_uid:
                holding += number * (place.holding in self.cluster_queues)
                waiting += number * (not place.holding and (place.namespace, place.local_queue) in self.local_queues)
        return holding, waiting


class Neighbours:
    def __init__(self, client: Client) -> None:
        self.places: Counter[_Place] = Counter()
        self._client = client
        self._place_of: dict[str, _Place] = {}
        self._outlooks: list[Outlook] = []
        self._watch: Watch | None = None
        self._lock = asyncio.Lock()

    def _forget(self, uid: str) -> None:
        if place := self._place_of.pop(uid, None):
            self.places[place] -= 1
            if not self.places[place]:
                del self.places[place]

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        metadata, found, run = obj["metadata"], objects.conditions(obj), objects.workload_run(obj)
        self._forget(metadata["uid"])
        if objects.is_true(found, "Evicted") and (preemptor := workloads.preemptor_uid(found)):
            for outlook in self._outlooks:
                if outlook.run_uid != run:
                    outlook.preemptors.add(preemptor)
        spec = obj.get("spec", {})
        if not gone and not objects.is_true(found, "Finished") and spec.get("active", True):
            holding = (obj.get("status", {}).get("admission") or {}).get("clusterQueue")
            place = _Place(metadata["namespace"], spec.get("queueName", ""), holding, run)
            self._place_of[metadata["uid"]] = place
            self.places[place] += 1

    def relisted(self, uids: set[str], at: int) -> None:
        for uid in self._place_of.keys() - uids:
            self._forget(uid)

    def check(self) -> None:
        if self._watch:
            self._watch.check()

    @asynccontextmanager
    async def watching(self, kueue: Kueue, run_uid: str, queues: Queues, idle_timeout: float) -> AsyncIterator[Outlook]:
        # The run's record hides the names of its cohorts' other members, so they are looked up here.
        live, _ = await read_policy(self._client, kueue)
        cluster_queues = queues.own | set(live.sharing_with(queues.own & live.cluster_queues.keys()))
        feeding = {
            (item["metadata"]["namespace"], item["metadata"]["name"])
            for item in await self._client.items(kueue.path("localqueues"))
            if item.get("spec", {}).get("clusterQueue") in cluster_queues
        }
        outlook = Outlook(self, run_uid, cluster_queues, feeding, set())
        self._outlooks.append(outlook)
        try:
            async with self._lock:
                if self._watch is None:
                    # The selector spares us our own bare Workloads, of which there may be tens of thousands.
                    watch = Watch(
                        self._client,
                        kueue.path("workloads"),
                        {"labelSelector": f"!{RUN_LABEL}"},
                        self,
                        idle_timeout=idle_timeout,
                    )
                    await watch.start()
                    self._watch = watch
            yield outlook
        finally:
            self._outlooks.remove(outlook)
            if not self._outlooks and self._watch:
                watch, self._watch = self._watch, None
                await watch.stop()
