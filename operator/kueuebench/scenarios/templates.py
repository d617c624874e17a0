"""The pod template of the Job that `job.from` names: what is copied of it, and what Kueue will charge for it."""

import hashlib
from collections import Counter

import orjson

from kueuebench.api import units
from kueuebench.api.names import GROUP, KUEUE_GROUP, Json

# What ties pods to the Job that they were made for. Kueue's podset-* annotations are the user's own request.
_OF_THAT_JOB = ("controller-uid", "job-name", "batch.kubernetes.io/", f"{KUEUE_GROUP}/", f"{GROUP}/run-uid")
_ASKS_FOR_TOPOLOGY = f"{KUEUE_GROUP}/podset-"


def pod_template(job: Json) -> Json:
    template = job["spec"]["template"]
    metadata = {
        part: {
            key: value
            for key, value in (template.get("metadata", {}).get(part) or {}).items()
            if key.startswith(_ASKS_FOR_TOPOLOGY) or not key.startswith(_OF_THAT_JOB)
        }
        for part in ("labels", "annotations")
    }
    return {"metadata": metadata, "spec": template["spec"]}


def digest(template: Json) -> str:
    return hashlib.sha256(orjson.dumps(template, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def images(spec: Json) -> list[str]:
    containers = [*spec["containers"], *(spec.get("initContainers") or [])]
    mounted = [volume["image"].get("reference", "") for volume in spec.get("volumes") or [] if "image" in volume]
    return [container.get("image", "") for container in containers] + mounted


def _amounts(resources: Json | None) -> Counter[str]:
    return Counter({name: units.stored_amount(name, text) for name, text in (resources or {}).items()})


def _default_requests(limit_ranges: list[Json]) -> Json:
    defaults: Json = {}
    for limit_range in limit_ranges:
        for item in limit_range.get("spec", {}).get("limits") or []:
            if item.get("type") == "Container":
                defaults = (item.get("defaultRequest") or {}) | defaults
    return defaults


def requests(spec: Json, limit_ranges: list[Json]) -> dict[str, int]:
    """Of one pod, as the scheduler has them: init containers run one by one, and sidecars beside all that follow."""
    defaults = _default_requests(limit_ranges)

    def asked_by(container: Json) -> Counter[str]:
        resources = container.get("resources") or {}
        return _amounts(defaults | (resources.get("limits") or {}) | (resources.get("requests") or {}))

    sidecars: Counter[str] = Counter()
    while_starting: Counter[str] = Counter()
    for container in spec.get("initContainers") or []:
        while_starting |= sidecars + asked_by(container)
        if container.get("restartPolicy") == "Always":
            sidecars += asked_by(container)
    of_containers = sum(map(asked_by, spec["containers"]), sidecars) | while_starting
    of_pod = _amounts((spec.get("resources") or {}).get("requests"))
    return dict(Counter(dict(of_containers) | dict(of_pod)) + _amounts(spec.get("overhead")))


def _agrees(expression: Json, labels: dict[str, str]) -> bool:
    """Kueue looks only at the keys that the flavor has."""
    if expression["key"] not in labels:
        return True
    is_listed = labels[expression["key"]] in (expression.get("values") or [])
    return {"In": is_listed, "NotIn": not is_listed, "DoesNotExist": False}.get(expression["operator"], True)


def allows_nodes(spec: Json, labels: dict[str, str]) -> bool:
    """Whether its required node affinity leaves a flavor with these labels open."""
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    terms = (affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}).get("nodeSelectorTerms") or [{}]
    return any(all(_agrees(each, labels) for each in term.get("matchExpressions") or []) for term in terms)
