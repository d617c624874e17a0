"""Creates and removes a scenario's temporary queues."""

from collections.abc import Callable

from kueuebench.api.names import RUN_LABEL, Json, run_prefix
from kueuebench.api.queues import Queues
from kueuebench.api.record import RunRecord
from kueuebench.engine.cleanup.remover import Claim, Collection, Remover
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.tasks import Changes, for_each, unless
from kueuebench.kube.client import Client
from kueuebench.kube.clock import Clock
from kueuebench.kube.kueue import Kueue
from kueuebench.kube.watch import Reader, Watch
from kueuebench.record import objects
from kueuebench.scenarios.manifests import Owner

# A queue that is still in use keeps its finalizer, so once something is known to stay it is not waited for.
HOPELESS_SECONDS = 1


class _Inactive:
    """The LocalQueues that Kueue has yet to report active."""

    def __init__(self, names: set[str]) -> None:
        self.names = names
        self.changes = Changes()

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        if not gone and objects.is_true(objects.conditions(obj), "Active"):
            self.names.discard(obj["metadata"]["name"])
            self.changes.notify()

    def relisted(self, uids: set[str], began: int, at: int) -> None:
        pass


class TemporaryQueues:
    """A namespaced run cannot own a cluster object, so these are known by their label and name together."""

    def __init__(
        self, runner: Client, clock: Clock, record: RunRecord, idle_timeout: float, patience: Callable[[], float]
    ) -> None:
        self._runner = runner
        self._clock = clock
        self._kueue = Kueue(record.environment.kueue_api_version or "")
        self._namespace = record.namespace
        self._owner = Owner(record.name, record.uid)
        self._labelled = {"labelSelector": f"{RUN_LABEL}={record.uid}"}
        self._idle_timeout = idle_timeout
        self._patience = patience

    def _claim(self, metadata: Json) -> Claim | None:
        is_labelled = metadata.get("labels", {}).get(RUN_LABEL) == self._owner.uid
        is_owned = objects.owned_by_run({"metadata": metadata}, self._owner.uid)
        if (is_labelled or is_owned) and metadata["name"].startswith(f"{run_prefix(self._owner.uid)}-"):
            return Claim.OWNED
        return None

    def _url(self, plural: str) -> str:
        return self._kueue.path(plural, self._namespace if plural == "localqueues" else None)

    def _is_ours(self, obj: Json) -> bool:
        return self._claim(obj["metadata"]) is Claim.OWNED

    async def _create(self, plural: str, manifests: list[Json]) -> None:
        await for_each(manifests, lambda obj: self._runner.create(self._url(plural), obj, is_ours=self._is_ours))

    async def create(self, queues: Queues) -> None:
        """Not to be abandoned half-way: a request still in flight could land after clean-up has looked."""
        kueue = self._kueue
        metadata = self._owner.metadata
        flavor_names = {quota.flavor for queue in queues.cluster_queues.values() for quota in queue.quotas}
        flavors = [kueue.manifest("ResourceFlavor", metadata(name, namespaced=False), {}) for name in flavor_names]
        cluster_queues = [
            kueue.cluster_queue(metadata(name, namespaced=False), queue, self._namespace)
            for name, queue in queues.cluster_queues.items()
        ]
        local_queues = [
            kueue.manifest("LocalQueue", metadata(name), {"clusterQueue": name}) for name in queues.local_queues
        ]
        await self._create("resourceflavors", flavors)
        await self._create("clusterqueues", cluster_queues)
        await self._create("localqueues", local_queues)

    async def until_active(self, queues: Queues) -> None:
        inactive = _Inactive(set(queues.local_queues))
        url = self._url("localqueues")
        watch = Watch(Reader(self._runner), self._clock, url, self._labelled, inactive, idle_timeout=self._idle_timeout)
        timeout = self._patience() + len(queues.local_queues)
        try:
            await watch.start()
            await unless(inactive.changes.until(lambda: not inactive.names, timeout), watch.alarm())
        finally:
            await watch.stop()
        if inactive.names:
            raise RunEndedError(
                "LocalQueueInactive",
                f"Kueue did not activate the temporary queue {min(inactive.names)}; check that it is running",
            )

    async def remove(self, *, jobs_remain: bool = False) -> str | None:
        """Each kind holds a finalizer until the one before it is gone. All are asked to go, whatever stays."""
        remover = Remover(self._runner, self._clock, self._idle_timeout)
        left: list[str] = []
        for plural in ("localqueues", "clusterqueues", "resourceflavors"):
            # Tenants can take the label off a LocalQueue, but not off the others.
            collection = Collection(self._url(plural), self._claim, {} if plural == "localqueues" else self._labelled)
            patience = HOPELESS_SECONDS if left or jobs_remain else self._patience()
            remains = await remover.remove([collection], patience)
            if remains:
                left.append(remains)
        return "; ".join(left) or None
