"""Preflight for every run and caller of the operator."""

import uuid
from collections.abc import Awaitable, Callable

from kueuebench.api.names import Json
from kueuebench.api.policy import Baseline
from kueuebench.api.record import Reference
from kueuebench.api.run import RunSpec
from kueuebench.api.schedule import ScheduleRef
from kueuebench.api.settings import Settings
from kueuebench.artifacts.volume import Volume
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.preflight import inspection
from kueuebench.engine.preflight.baseline import BaselinePendingError, Baselines
from kueuebench.engine.preflight.inspection import Inspection
from kueuebench.engine.tasks import FairSlots
from kueuebench.engine.workers import Workers
from kueuebench.kube.client import Client
from kueuebench.scenarios import limits
from kueuebench.scenarios.kueue_memory import KueueMemory
from kueuebench.scenarios.manifests import Owner
from kueuebench.scenarios.site import Problem

AT_ONCE = 4


class Preflight:
    """Each lists the cluster's nodes and queues, so they take turns."""

    def __init__(
        self,
        client: Client,
        settings: Callable[[], Settings],
        volume: Volume,
        workers: Workers,
        kueue_memory: Callable[[], Awaitable[KueueMemory]],
    ) -> None:
        self._client = client
        self._settings = settings
        self._volume = volume
        self._workers = workers
        self._kueue_memory = kueue_memory
        self._baselines = Baselines(client, volume, workers)
        self._slots = FairSlots(AT_ONCE)
        self._callers = FairSlots(AT_ONCE)

    async def inspect(self, namespace: str, owner: Owner, spec: RunSpec) -> Inspection:
        problems = limits.before_planning(spec, self._settings().limits_for(namespace))
        if problems:
            return Inspection.refused(spec, problems)
        async with self._slots.take(namespace):
            stored = await self._workers.brief(lambda: self._volume.used(namespace))
            trouble = await self._workers.brief(lambda: self._volume.trouble(namespace))
            memory = await self._kueue_memory()
            found = await inspection.inspect(
                self._client, self._settings(), namespace, owner, spec, stored, memory, self._workers
            )
        if trouble:
            found.volume_trouble = (
                f"the artifact volume cannot be written ({trouble}), so the run will keep no files, and its results "
                "will be in status only; have the platform team free or repair the volume"
            )
            found.plan.notes.insert(0, found.volume_trouble)
        return found

    async def baseline(self, namespace: str, wanted: Baseline, schedule: ScheduleRef | None) -> Reference:
        async with self._slots.take(namespace):
            return await self._baselines.resolve(namespace, wanted, schedule)

    async def explain(self, namespace: str, spec: RunSpec) -> Json:
        """What would become of a run with this spec. Callers queue apart, so that no run waits behind them all."""
        async with self._callers.take(namespace):
            return await self._explain(namespace, spec)

    async def _explain(self, namespace: str, spec: RunSpec) -> Json:
        found = await self.inspect(namespace, Owner("preflight", str(uuid.uuid4())), spec)
        refusal = None
        try:
            if spec.baseline:
                await self.baseline(namespace, spec.baseline, None)
        except RunEndedError as error:
            refusal = error
        except BaselinePendingError as pending:
            refusal = pending.if_not_created
            if refusal is None:
                found.plan.notes.append(f"the run will wait for {pending}")
        if refusal:
            found.plan.problems.append(Problem(refusal.ending.reason, refusal.ending.message))
        return await self._workers.plan(found.wire)
