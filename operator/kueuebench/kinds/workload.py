"""The bare Workload: it has no job and no pods, so it measures Kueue alone."""

import asyncio
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import orjson

from kueuebench.api import names
from kueuebench.api.conditions import timestamp
from kueuebench.api.log import SECOND, moment
from kueuebench.api.names import KUEUE_GROUP, Json
from kueuebench.api.resources import WORKLOADS
from kueuebench.api.workload_kind import Driver, DriverTools, WorkloadKind

if TYPE_CHECKING:
    from kueuebench.api.request import JobRequest
    from kueuebench.record.state import Change
    from kueuebench.scenarios.manifests import Manifests

WRITES_IN_FLIGHT = 32
_TOPOLOGY_FIELDS = {"sliceRequired": "podSetSliceRequiredTopology", "sliceSize": "podSetSliceSize"}


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return timestamp(moment(second * SECOND))


class Workload(WorkloadKind):
    """No controller looks after it, so its driver does."""

    name = "Workload"
    resource = WORKLOADS
    has_pods = False
    role = names.PLATFORM_RUNNER_ROLE
    kueue_bytes = 25 * 2**10

    def build(self, request: "JobRequest", manifests: "Manifests") -> Json:
        shape = request.shape
        template = manifests.sized_template(request)
        pod_sets: list[Json] = [
            {"name": each.name, "count": each.pods, "template": template} for each in request.pod_sets
        ]
        if shape.topology:
            asked = shape.topology.wire()
            pod_sets[0]["topologyRequest"] = {_TOPOLOGY_FIELDS.get(name, name): value for name, value in asked.items()}
        spec: Json = {
            "queueName": request.local_queue or "",
            # Nothing fills in a bare Workload's priority, so the number is always given.
            "priority": shape.priority,
            "podSets": pod_sets,
        }
        priority_class = shape.priority_class_name
        if priority_class and manifests.kueue_version == "v1beta1":
            spec["priorityClassName"] = priority_class
            spec["priorityClassSource"] = f"{KUEUE_GROUP}/workloadpriorityclass"
        elif priority_class:
            spec["priorityClassRef"] = {"group": KUEUE_GROUP, "kind": "WorkloadPriorityClass", "name": priority_class}
        return {
            "apiVersion": self.resource.api_version(manifests.kueue_version),
            "kind": self.name,
            "metadata": manifests.metadata(request.name),
            "spec": spec,
        }

    def track(self, change: "Change") -> None:
        if not change.is_true("Finished") or change.job.ended:
            return
        finished = change.conditions["Finished"]
        if finished.get("reason") in names.WORKLOAD_FAILURES:
            change.emit("failed", finished, explain=True)
        else:
            change.emit("completed", finished)

    def rights(self) -> dict[str, list[str]]:
        return super().rights() | {"workloads/status": ["patch"]}

    def driver(self, tools: DriverTools) -> Driver:
        return _Driver(tools)


@dataclass(slots=True)
class _Holder:
    """A Workload that holds quota, as last seen."""

    namespace: str
    name: str
    version: str = ""
    conditions: bytes = b""
    """As JSON, which takes a quarter of the memory."""
    stops_at: int | None = None
    """Set while it is evicted."""
    ends_at: int | None = None
    needs_ready: bool = False
    timer: asyncio.TimerHandle | None = None
    is_queued: bool = False
    written_over: str = ""
    """The version that our last write was based on. The watch brings the next."""

    @property
    def leaves_at(self) -> int | None:
        """An evicted Workload does not finish."""
        return self.stops_at or self.ends_at

    def is_over(self, now: int) -> bool:
        return self.leaves_at is not None and self.leaves_at <= now


class _Driver:
    """Does what Kueue's job reconciler does for a Job: ends the Workload, and gives up its quota on eviction."""

    def __init__(self, tools: DriverTools) -> None:
        self._tools = tools
        self._holders: dict[str, _Holder] = {}
        self._to_write: asyncio.Queue[_Holder] = asyncio.Queue()

    def changed(self, change: "Change") -> None:
        metadata = change.obj["metadata"]
        name = change.job.name
        if change.gone or change.is_true("Finished") or not change.is_true("QuotaReserved"):
            released = self._holders.pop(name, None)
            if released and released.timer:
                released.timer.cancel()
            return
        holder = self._holders.get(name)
        if holder is None:
            holder = self._holders[name] = _Holder(metadata["namespace"], name)
        holder.version = metadata["resourceVersion"]
        # orjson's own buffer is several times the size of its contents.
        holder.conditions = bytes(memoryview(orjson.dumps(change.conditions)))
        if not change.is_true("Evicted"):
            holder.stops_at = None
        elif holder.stops_at is None:
            holder.stops_at = change.at + change.job.stop_delay_milliseconds * 1000
        if change.is_true("Admitted"):
            is_ready = change.is_true("PodsReady") or change.is_true("Evicted")
            holder.needs_ready = self._tools.waits_for_pods_ready and not is_ready
            if holder.ends_at is None:
                holder.ends_at = change.at + change.job.duration_milliseconds * 1000
        self._decide(holder)

    def _decide(self, holder: _Holder) -> None:
        """Queues a write if one is due, and otherwise waits for the Workload's end."""
        if holder.is_queued or holder.written_over == holder.version or self._holders.get(holder.name) is not holder:
            return
        if holder.timer:
            holder.timer.cancel()
            holder.timer = None
        now = self._tools.now()
        if holder.needs_ready or holder.is_over(now):
            holder.is_queued = True
            self._to_write.put_nowait(holder)
        elif holder.leaves_at:
            # uvloop's timers count whole milliseconds, and one that fires early has to be set again.
            wait = (holder.leaves_at - now) / SECOND + 0.001
            holder.timer = asyncio.get_running_loop().call_later(wait, self._decide, holder)

    async def run(self) -> None:
        writers = [asyncio.create_task(self._keep_writing()) for _ in range(WRITES_IN_FLIGHT)]
        try:
            await asyncio.gather(*writers)
        finally:
            for holder in self._holders.values():
                if holder.timer:
                    holder.timer.cancel()
            for writer in writers:
                writer.cancel()
            await asyncio.gather(*writers, return_exceptions=True)

    async def _keep_writing(self) -> None:
        while True:
            holder = await self._to_write.get()
            if self._holders.get(holder.name) is holder:
                await self._write(holder)
            holder.is_queued = False
            self._decide(holder)

    async def _write(self, holder: _Holder) -> None:
        now = self._tools.now()
        conditions = _Conditions(orjson.loads(holder.conditions), now)
        status: Json = {}
        due = None
        if holder.stops_at and holder.is_over(now):
            # All in one write: Kueue cannot take a reservation without an admission.
            conditions.acknowledge_eviction()
            status["admission"] = None
            due = holder.stops_at
        elif holder.is_over(now):
            conditions.put("Finished", "True", "Succeeded")
            due = holder.ends_at
        elif holder.needs_ready:
            conditions.put("PodsReady", "True", "Started")
        else:  # a late write of Kueue's took the eviction back while this waited
            return
        status["conditions"] = list(conditions.by_type.values())
        # With the version, a finish cannot land on a Workload that was just evicted.
        holder.written_over = holder.version
        patch = {"metadata": {"resourceVersion": holder.version}, "status": status}
        is_written = await self._tools.patch_status(holder.namespace, holder.name, patch)
        if is_written and due:
            self._tools.on_reaction(self._tools.now() - due)


@dataclass(slots=True)
class _Conditions:
    """A Workload's conditions, being edited."""

    by_type: dict[str, Json]
    now: int

    def put(self, kind: str, status: str, reason: str) -> None:
        self.by_type[kind] = {
            "type": kind,
            "status": status,
            "reason": reason,
            "message": "Set by kueuebench",
            "lastTransitionTime": _timestamp(self.now // SECOND),
        }

    def acknowledge_eviction(self) -> None:
        reason = self.by_type["Evicted"]["reason"]
        self.put("QuotaReserved", "False", "Pending")
        self.put("Admitted", "False", "NoReservation")
        self.put("Requeued", str(reason in ("Preempted", "NodeFailures")), reason)
        if "PodsReady" in self.by_type:
            self.put("PodsReady", "False", "WaitForStart")


KIND = Workload()
