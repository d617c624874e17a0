"""The pod template of the Job that `job.from` names: what is copied of it, and where it may run."""

import hashlib

import orjson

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
