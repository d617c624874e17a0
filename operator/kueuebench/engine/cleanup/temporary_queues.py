"""Creates and removes a scenario's temporary queues."""

from collections.abc import Callable

from kueuebench.api.names import RUN_LABEL, Json, queue_name, queue_namespace, run_prefix
from kueuebench.api.record import RunRecord
from kueuebench.api.specs import Specs
from kueuebench.engine.cleanup.remover import Claim, Collection, Remover
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.tasks import Changes, for_each, unless
from kueuebench.kube.client import Client
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue import Kueue
from kueuebench.kube.watch import Reader, Watch
from kueuebench.record import objects
from kueuebench.scenarios import temporary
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
        self,
        runner: Callable[[str], Client],
        clock: Clock,
        record: RunRecord,
        idle_timeout: float,
        patience: Callable[[], float],
    ) -> None:
        """`runner` takes a namespace."""
        self._runner = runner
        self._scenarios = record.spec.scenarios or []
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

    def _is_ours(self, obj: Json) -> bool:
        return self._claim(obj["metadata"]) is Claim.OWNED

    async def _serving(self, plural: str) -> Kueue:
        is_late = plural in ("cohorts", "topologies")
        return await self._kueue.serving(self._runner(self._namespace), plural) if is_late else self._kueue

    async def _create(self, kind: str, plural: str, specs: dict[str, Json]) -> None:
        kueue = await self._serving(plural) if specs else self._kueue
        is_namespaced = plural == "localqueues"

        async def create(key: str) -> None:
            namespace = queue_namespace(key) or self._namespace
            metadata = self._owner.metadata(queue_name(key), owned=is_namespaced and namespace == self._namespace)
            url = kueue.path(plural, namespace if is_namespaced else None)
            await self._runner(namespace).create(url, kueue.manifest(kind, metadata, specs[key]), is_ours=self._is_ours)

        await for_each(specs, create)

    async def create(self, specs: Specs) -> None:
        """Not to be abandoned half-way: a request still in flight could land after clean-up has looked."""
        await self._create("Topology", "topologies", specs.topologies)
        await self._create("ResourceFlavor", "resourceflavors", specs.resource_flavors)
        await self._create("Cohort", "cohorts", specs.cohorts)
        await self._create("ClusterQueue", "clusterqueues", specs.cluster_queues)
        await self._create("LocalQueue", "localqueues", specs.local_queues)

    async def until_active(self, specs: Specs) -> None:
        by_namespace: dict[str, set[str]] = {}
        for key in specs.local_queues:
            by_namespace.setdefault(queue_namespace(key) or self._namespace, set()).add(queue_name(key))
        for namespace, names in by_namespace.items():
            await self._until_active_in(namespace, _Inactive(names))

    async def _until_active_in(self, namespace: str, inactive: _Inactive) -> None:
        url = self._kueue.path("localqueues", namespace)
        reader = Reader(self._runner(namespace))
        watch = Watch(reader, self._clock, url, self._labelled, inactive, idle_timeout=self._idle_timeout)
        timeout = self._patience() + len(inactive.names)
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

    async def _collections(self) -> list[tuple[str, Collection]]:
        """Each with the namespace whose runner removes it. Tenants can take the label off a LocalQueue alone."""
        own, scenarios = self._namespace, self._scenarios
        users = {name for scenario in scenarios for names in temporary.users(scenario, own).values() for name in names}
        found = [(name, Collection(self._kueue.path("localqueues", name), self._claim)) for name in sorted(users)]
        is_made = {
            "clusterqueues": True,
            "cohorts": any(scenario.cohorts for scenario in scenarios),
            "resourceflavors": True,
            "topologies": any(scenario.topologies for scenario in scenarios),
        }
        for plural in filter(is_made.get, is_made):
            found.append((own, Collection((await self._serving(plural)).path(plural), self._claim, self._labelled)))
        return found

    async def remove(self, *, jobs_remain: bool = False) -> str | None:
        """Each kind holds a finalizer until the one before it is gone. All are asked to go, whatever stays."""
        try:
            collections = await self._collections()
        except ApiError as error:
            return f"its temporary queues could not be looked for: {error}"
        left: list[str] = []
        for namespace, collection in collections:
            patience = HOPELESS_SECONDS if left or jobs_remain else self._patience()
            remover = Remover(self._runner(namespace), self._clock, self._idle_timeout)
            remains = await remover.remove([collection], patience)
            if remains:
                left.append(remains)
        return "; ".join(left) or None
