"""What a Workload asks for, and nothing else of its pods: templates also hold commands, secrets and images."""

import orjson

from kueuebench.api import pod_requests
from kueuebench.api.log import PodSet
from kueuebench.api.names import Json
from kueuebench.record.objects import ABSENT

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_DEFAULT_NAME = "main"


def _pod_spec(pod_set: Json) -> Json:
    return (pod_set.get("template") or ABSENT).get("spec") or ABSENT


def _pod_set(pod_set: Json) -> PodSet:
    spec = _pod_spec(pod_set)
    requests = pod_requests.requests(spec | {"containers": spec.get("containers") or []}, limit_ranges=[])
    return PodSet(pod_set.get("name") or _DEFAULT_NAME, pod_set.get("count", 1), tuple(sorted(requests.items())))


def pod_sets_of(workload: Json) -> tuple[PodSet, ...]:
    """Requests are sorted, and none is 0. They lack a LimitRange's defaults, which Kueue adds only in its memory."""
    return tuple(_pod_set(pod_set) for pod_set in workload["spec"]["podSets"])


def placement_of(pod_set: Json) -> str:
    """What decides the flavor and the nodes of an entry of `spec.podSets`, as JSON with sorted keys, or empty.

    `nodeSelector`, `affinity` and `tolerations` are as in a pod's spec, and `topologyRequest` as in a pod set.
    """
    spec = _pod_spec(pod_set)
    required = ((spec.get("affinity") or ABSENT).get("nodeAffinity") or ABSENT).get(_REQUIRED)
    parts = {
        "nodeSelector": spec.get("nodeSelector"),
        "affinity": {"nodeAffinity": {_REQUIRED: required}} if required else None,
        "tolerations": spec.get("tolerations"),
        "topologyRequest": pod_set.get("topologyRequest"),
    }
    present = {key: value for key, value in parts.items() if value}
    return orjson.dumps(present, option=orjson.OPT_SORT_KEYS).decode() if present else ""
