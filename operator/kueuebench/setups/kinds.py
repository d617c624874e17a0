"""The kinds of object that a set-up holds, and what of each object belongs to it."""

from dataclasses import dataclass
from typing import Any

from kueuebench.api import names
from kueuebench.api.names import KUEUE_GROUP, Json

_NOT_THE_USERS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubernetes.io/metadata.name",
    names.SANDBOX_NODE_LABEL,
)


@dataclass(frozen=True)
class Kind:
    name: str
    group: str
    plural: str
    namespaced: bool = False


KINDS = {
    kind.name: kind
    for kind in (
        Kind("Namespace", "", "namespaces"),
        Kind("LimitRange", "", "limitranges", namespaced=True),
        Kind("ResourceQuota", "", "resourcequotas", namespaced=True),
        Kind("PriorityClass", "scheduling.k8s.io", "priorityclasses"),
        Kind("WorkloadPriorityClass", KUEUE_GROUP, "workloadpriorityclasses"),
        Kind("Topology", KUEUE_GROUP, "topologies"),
        Kind("ResourceFlavor", KUEUE_GROUP, "resourceflavors"),
        Kind("AdmissionCheck", KUEUE_GROUP, "admissionchecks"),
        Kind("Cohort", KUEUE_GROUP, "cohorts"),
        Kind("ClusterQueue", KUEUE_GROUP, "clusterqueues"),
        Kind("LocalQueue", KUEUE_GROUP, "localqueues", namespaced=True),
        Kind("Node", "", "nodes"),
    )
}
"""In an order in which they can be created."""


def is_built_in(obj: Json) -> bool:
    """Every cluster has these, and refuses to make them."""
    return obj["kind"] == "PriorityClass" and str(obj["metadata"].get("name")).startswith("system-")


def may_be_inactive(obj: Json) -> bool:
    """Whether it may have been out of use in the cluster that it is from. A flavor or a Cohort never says."""
    if obj["kind"] in ("ResourceFlavor", "Cohort") and "uid" in obj["metadata"]:
        return True
    status = obj.get("status")
    conditions = status.get("conditions") if isinstance(status, dict) else None
    return isinstance(conditions, list) and any(
        isinstance(each, dict) and (each.get("type"), each.get("status")) == ("Active", "False") for each in conditions
    )


def _without_nulls(value: Any) -> Any:
    """A key with no value counts as absent, as it does for the apiserver."""
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_without_nulls(inner) for inner in value]
    return value


def _only(mapping: Any, *keys: str) -> Any:
    return {key: mapping[key] for key in keys if key in mapping} if isinstance(mapping, dict) else mapping


def portable(obj: Json) -> Json:
    """Without what ties it to one cluster. An owner that is missing, for one, would have it collected as garbage."""
    kind = KINDS[obj["kind"]]
    kept: Json = _without_nulls({key: value for key, value in obj.items() if key != "status"})
    metadata = _only(kept["metadata"], "name", *["namespace"] * kind.namespaced, "labels", "annotations")
    if kind.name == "Node":
        # A node's annotations are its kubelet's and its cloud's.
        metadata.pop("annotations", None)
        kept["spec"] = _only(kept.get("spec", {}), "taints", "unschedulable")
        kept["status"] = _only(_without_nulls(obj.get("status") or {}), "capacity", "allocatable")
    elif kind.name == "Namespace":
        kept.pop("spec", None)
    for part in ("labels", "annotations"):
        if isinstance(metadata.get(part), dict):
            metadata[part] = {key: value for key, value in metadata[part].items() if key not in _NOT_THE_USERS}
            if not metadata[part]:
                del metadata[part]
    return kept | {"metadata": metadata}
