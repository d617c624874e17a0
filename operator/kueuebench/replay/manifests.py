"""The Workloads that a replay stores: the trace's jobs, and three that keep Kueue's scheduler in step."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import orjson

from kueuebench.api import units
from kueuebench.api.conditions import timestamp
from kueuebench.api.log import SECOND
from kueuebench.api.names import GROUP, KUEUE_GROUP, Json
from kueuebench.kube import kueue_versions
from kueuebench.replay.jobs import Job, Request
from kueuebench.traces.trace import TracePods

NAMESPACE = "kueuebench-replay"
"""Also the name of the gate's queues."""
GATE = "gate"
POD_SET = re.compile(r" to pod set s\d+-\d+")
"""In Kueue's messages. The name is ours, and means nothing to the user."""
_LOWEST_PRIORITY = -(2**31)
_FIRST_SECOND = datetime(2000, 1, 1, tzinfo=UTC)


def stamp(second: int) -> str:
    return timestamp(_FIRST_SECOND + timedelta(seconds=second))


def next_second(last: int, elapsed: int) -> int:
    """Kueue's timestamps have whole seconds. These follow the trace's time, but never tie."""
    return max(last + 1, elapsed // SECOND)


def condition(kind: str, second: int) -> Json:
    return {"type": kind, "status": "True", "reason": "Replay", "message": "", "lastTransitionTime": stamp(second)}


def finished(workload: Json) -> Json:
    """Kueue frees a finished Workload's quota in the order of its watch, and a deleted one's whenever it gets to it."""
    return workload | {"status": {"conditions": [condition("Finished", 0)]}}


def gate_queues() -> list[Json]:
    def obj(kind: str, metadata: Json, spec: Json) -> Json:
        api_version = f"{KUEUE_GROUP}/{kueue_versions.NEWEST}"
        return {"apiVersion": api_version, "kind": kind, "metadata": {"name": NAMESPACE} | metadata, "spec": spec}

    return [
        obj("ClusterQueue", {}, {"queueingStrategy": "StrictFIFO", "namespaceSelector": {}}),
        obj("LocalQueue", {"namespace": NAMESPACE}, {"clusterQueue": NAMESPACE}),
    ]


def _pod_set(name: str, pods: TracePods) -> Json:
    requests = {resource: units.format_quantity(resource, amount) for resource, amount in pods.requests}
    placement = orjson.loads(pods.placement or "{}")
    topology = placement.pop("topologyRequest", None)
    container = {"name": "main", "resources": {"requests": requests, "limits": requests}}
    pod_set = {"name": name, "count": pods.pods, "template": {"spec": placement | {"containers": [container]}}}
    return pod_set | ({"topologyRequest": topology} if topology else {})


class Manifests:
    """Each Workload is new to Kueue, so that nothing that it remembers of an earlier one bears on it."""

    def __init__(self, version: str, jobs: list[Job], begins_at: int) -> None:
        self._api_version = f"{KUEUE_GROUP}/{version}"
        self._serial = 0
        self._created: list[int] = []
        second = 0
        for job in jobs:
            second = next_second(second, job.source.submitted_at - begins_at)
            self._created.append(second)

    def _workload(self, name: str, queue: str, priority: int, pod_sets: Sequence[TracePods], index: int) -> Json:
        namespace, _, local_queue = queue.partition("/")
        self._serial += 1
        metadata = {
            "name": name,
            "namespace": namespace,
            "uid": f"{index:08x}-0000-4000-8000-{self._serial:012x}",
            "generation": 1,
            "creationTimestamp": stamp(self._created[index]),
        }
        # Kueue parks a Workload unseen if it has refused one like it. A pod set's name is part of that likeness.
        named = [_pod_set(f"s{self._serial}-{place}", pods) for place, pods in enumerate(pod_sets)]
        spec = {"active": True, "queueName": local_queue, "priority": priority, "podSets": named}
        return {"apiVersion": self._api_version, "kind": "Workload", "metadata": metadata, "spec": spec}

    def of_job(self, job: Job) -> Json:
        request = job.request
        name = f"job-{job.index}-{self._serial}"
        return self._workload(name, request.queue, request.priority, request.pod_sets, job.index)

    def filler(self, like: Request) -> Json:
        """It is the last of its queue and never fits. When Kueue gets to it, all before it are parked."""
        first = like.pod_sets[0]
        pod_set = first._replace(requests=(*first.requests, (f"{GROUP}/nothing", 1)), placement="")
        return self._workload(f"filler-{self._serial}", like.queue, _LOWEST_PRIORITY, [pod_set], len(self._created) - 1)

    def gate(self) -> Json:
        """It asks for more than its limit. Kueue refuses such a Workload as the last act of every cycle."""
        gate = self._workload(GATE, f"{NAMESPACE}/{NAMESPACE}", 0, [TracePods(1, (("cpu", 2000),))], 0)
        gate["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "1"}
        return gate

    def sentinel(self) -> Json:
        """Its queue does not exist. When Kueue writes that, it has read all that was stored before."""
        return self._workload(f"sentinel-{self._serial}", f"{NAMESPACE}/none", 0, [TracePods(1, ())], 0)
