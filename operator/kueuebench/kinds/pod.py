"""The plain Pod. A job of several pods is one of Kueue's pod groups."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kueuebench.api import names
from kueuebench.api.names import KUEUE_GROUP, Json
from kueuebench.api.resources import PODS
from kueuebench.api.workload_kind import Driver, DriverTools, WorkloadKind

if TYPE_CHECKING:
    from kueuebench.api.request import JobRequest
    from kueuebench.record.state import Change, JobState
    from kueuebench.scenarios.manifests import Manifests

WRITES_IN_FLIGHT = 16
_GROUP_SIZE = f"{KUEUE_GROUP}/pod-group-total-count"
_GIVE_UP = {"metadata": {"annotations": {f"{KUEUE_GROUP}/retriable-in-group": "false"}}}


def _job_name(pod_name: str) -> str:
    return pod_name.rpartition("-")[0]


def _count_released(job: "JobState") -> int:
    """The pods that are past the gate, and not lost."""
    return sum(not pod.is_gated and pod.ending in (None, "Succeeded") for pod in (job.pods or {}).values())


class Pod(WorkloadKind):
    """Kueue holds it by a scheduling gate, and evicts it by deleting it. So its driver sends another in its place."""

    name = "Pod"
    resource = PODS
    role = names.RUNNER_ROLE
    kueue_bytes = 30 * 2**10
    integration = "pod"
    finalizer = names.MANAGED
    is_replaced = True

    def parts(self, request: "JobRequest") -> int:
        return request.shape.pods

    def build(self, request: "JobRequest", manifests: "Manifests") -> Json:
        shape = request.shape
        template = manifests.pod_template(request)
        labels = template["metadata"]["labels"] | manifests.queue_labels(request)
        annotations = template["metadata"]["annotations"]
        if shape.pods > 1 and request.local_queue:
            labels[names.POD_GROUP_LABEL] = request.name
            annotations[_GROUP_SIZE] = str(shape.pods)
        spec = template["spec"]
        if shape.template:
            spec["activeDeadlineSeconds"] = shape.longest_milliseconds // 1000 + 1
        metadata = manifests.metadata(f"{request.name}-{request.part}", labels) | {"annotations": annotations}
        return {"apiVersion": "v1", "kind": self.name, "metadata": metadata, "spec": spec}

    def is_held(self, reply: Json) -> bool:
        return any(gate["name"] == names.ADMISSION_GATE for gate in reply["spec"].get("schedulingGates") or ())

    def name_of_job(self, metadata: Json) -> str:
        return _job_name(metadata["name"])

    def job_of(self, metadata: Json) -> Json | None:
        owner = super().job_of(metadata)
        return {"name": _job_name(owner["name"])} if owner else None

    def rights(self) -> dict[str, list[str]]:
        return {PODS.plural: ["get", "list", "watch", "create", "delete", "patch"]}

    def track(self, change: "Change") -> None:
        job = change.job
        pods = job.pods or {}
        pod = pods[change.obj["metadata"]["name"]]
        if job.ended or job.request is None:
            return
        if "pod_ungated" in change.emitted and job.suspended and _count_released(job) >= job.request.shape.pods:
            job.suspended = False
            change.emit("job_resumed")
        if "pod_finished" not in change.emitted:
            return
        if pod.ending == "Evicted":
            if not job.suspended:
                job.suspended = True
                change.emit("job_suspended")
        elif pod.ending == "Deleted":
            change.emit("deleted", reason="DeletedByOthers")
        elif pod.ending != "Succeeded":
            change.emit("failed", reason=pod.ending)
        elif sum(each.ending == "Succeeded" for each in pods.values()) >= job.request.shape.pods:
            change.emit("completed")

    def driver(self, tools: DriverTools) -> Driver:
        return _Driver(tools)


@dataclass(slots=True)
class _Losses:
    """What a job has lost to evictions."""

    replaced: int = 0
    unreplaced: set[str] = field(default_factory=set)


class _Driver:
    """Does what a workflow engine does for its pods: replaces those that were evicted, and gives up on a failure."""

    def __init__(self, tools: DriverTools) -> None:
        self._tools = tools
        self._losses: dict[str, _Losses] = {}
        self._to_send: asyncio.Queue[tuple[JobRequest, int | str]] = asyncio.Queue()
        """A number is a new pod, and a name is a pod that has failed."""

    def changed(self, change: "Change") -> None:
        job = change.job
        name = change.obj["metadata"]["name"]
        if job.request is None:
            return
        if job.ended:
            self._losses.pop(job.name, None)
            # Kueue keeps a group's quota for a replacement, until it is told that none will come.
            if not job.completed and job.request.shape.pods > 1 and {"failed", "deleted"} & set(change.emitted):
                self._to_send.put_nowait((job.request, name))
            return
        if "pod_finished" in change.emitted and (job.pods or {})[name].ending == "Evicted":
            self._losses.setdefault(job.name, _Losses()).unreplaced.add(name)
        if job.name in self._losses and self._may_replace(job):
            losses = self._losses[job.name]
            for _ in losses.unreplaced:
                self._to_send.put_nowait((job.request, job.request.shape.pods + losses.replaced))
                losses.replaced += 1
            losses.unreplaced.clear()

    def _may_replace(self, job: "JobState") -> bool:
        """A group keeps its Workload. A single pod's goes with it, and a job must not have two at once."""
        is_group = job.request is not None and job.request.shape.pods > 1
        return is_group or job.workload is None or job.workload.over

    async def run(self) -> None:
        writers = [asyncio.create_task(self._keep_sending()) for _ in range(WRITES_IN_FLIGHT)]
        try:
            await asyncio.gather(*writers)
        finally:
            for writer in writers:
                writer.cancel()
            await asyncio.gather(*writers, return_exceptions=True)

    async def _keep_sending(self) -> None:
        while True:
            request, pod = await self._to_send.get()
            if isinstance(pod, int):
                await self._tools.send_part(request, pod)
            else:
                await self._tools.patch(request.namespace, pod, _GIVE_UP)


KIND = Pod()
