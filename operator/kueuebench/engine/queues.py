"""Creates and removes a scenario's temporary queues."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kueuebench.api.names import RUN_LABEL, Json
from kueuebench.api.queues import Queues
from kueuebench.engine import holdings
from kueuebench.engine.halt import Halt, RunEndedError
from kueuebench.engine.holdings import Holdings
from kueuebench.engine.pool import for_each
from kueuebench.kube.client import Client
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue import Kueue
from kueuebench.record import objects
from kueuebench.scenarios.manifests import Owner


class TemporaryQueues:
    def __init__(
        self, runner: Client, kueue: Kueue, namespace: str, owner: Owner, idle_timeout: float, patience: float
    ) -> None:
        self._runner = runner
        self._kueue = kueue
        self._namespace = namespace
        self._owner = owner
        self._idle_timeout = idle_timeout
        self._patience = patience
        self._active: set[str] = set()

    def _is_ours(self, obj: Json) -> bool:
        """A namespaced run cannot own a cluster object, so those are known by their label."""
        if "namespace" in obj["metadata"]:
            return objects.owned_by_run(obj, self._owner.uid)
        return bool(obj["metadata"].get("labels", {}).get(RUN_LABEL) == self._owner.uid)

    def _url(self, plural: str) -> str:
        return self._kueue.path(plural, self._namespace if plural == "localqueues" else None)

    def _note_active(self, obj: Json, gone: bool, at: int) -> None:
        if not gone and objects.is_true(objects.conditions(obj), "Active"):
            self._active.add(obj["metadata"]["name"])

    @asynccontextmanager
    async def _watching(self, plural: str) -> AsyncIterator[Holdings]:
        params = {"labelSelector": f"{RUN_LABEL}={self._owner.uid}"}
        kind = Holdings(
            self._runner,
            self._url(plural),
            params,
            owns=self._is_ours,
            idle_timeout=self._idle_timeout,
            on_change=self._note_active,
        )
        await kind.watch.start()
        try:
            yield kind
        finally:
            await kind.watch.stop()

    async def _create(self, plural: str, manifests: list[Json]) -> None:
        await for_each(manifests, lambda obj: self._runner.create(self._url(plural), obj, is_ours=self._is_ours))

    async def create(self, queues: Queues, halt: Halt) -> None:
        """Returns once Kueue reports every queue active."""
        kueue, metadata = self._kueue, self._owner.metadata
        flavors = {quota.flavor for queue in queues.cluster_queues.values() for quota in queue.quotas}
        cluster_queues = [
            kueue.cluster_queue(metadata(name, namespaced=False), queue, self._namespace)
            for name, queue in queues.cluster_queues.items()
        ]
        local_queues = [
            kueue.manifest("LocalQueue", metadata(name), {"clusterQueue": name}) for name in queues.local_queues
        ]

        async def create_all() -> None:
            await self._create(
                "resourceflavors",
                [kueue.manifest("ResourceFlavor", metadata(name, namespaced=False), {}) for name in flavors],
            )
            await self._create("clusterqueues", cluster_queues)
            await self._create("localqueues", local_queues)

        # Not to be abandoned half-way: a create still in flight could land after clean-up has looked.
        await asyncio.shield(create_all())
        self._active.clear()
        async with self._watching("localqueues"):
            give_up = time.monotonic() + self._patience + len(local_queues)
            await halt.until(lambda: self._active >= queues.local_queues.keys() or time.monotonic() > give_up)
        if waiting := queues.local_queues.keys() - self._active:
            raise RunEndedError(
                "LocalQueueInactive",
                f"Kueue did not activate the temporary queue {min(waiting)}; check that it is running",
            )

    async def remove(self, halt: Halt) -> str | None:
        """Each kind holds a finalizer until the one before it is gone. All are asked to go, whatever stays."""
        left: list[str | None] = []
        for plural in ("localqueues", "clusterqueues", "resourceflavors"):
            try:
                async with self._watching(plural) as kind:
                    left.append(
                        await holdings.remove([kind], self._owner.uid, halt, 1 if any(left) else self._patience)
                    )
            except ApiError as error:
                left.append(f"its temporary {plural} could not be looked for: {error}")
        return "; ".join(filter(None, left)) or None
