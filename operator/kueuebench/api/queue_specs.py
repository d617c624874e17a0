"""Reads queue policy out of the specs of Kueue's objects, in any version of its API."""

from kueuebench.api import units
from kueuebench.api.names import Json
from kueuebench.api.queues import ClusterQueue, Cohort, Queues, Quota, ResourceGroup
from kueuebench.api.specs import Specs


def _quotas(spec: Json) -> list[Quota]:
    def limit(entry: Json, key: str) -> int | None:
        return units.stored_amount(entry["name"], entry[key]) if entry.get(key) is not None else None

    return [
        Quota(
            flavor=flavor["name"],
            resource=entry["name"],
            nominal=limit(entry, "nominalQuota") or 0,
            borrowing_limit=limit(entry, "borrowingLimit"),
            lending_limit=limit(entry, "lendingLimit"),
        )
        for group in spec.get("resourceGroups") or []
        for flavor in group["flavors"]
        for entry in flavor["resources"]
    ]


def read_weight(spec: Json) -> float | None:
    """None for the default, which the apiserver may or may not have written out."""
    text = (spec.get("fairSharing") or {}).get("weight", 1)
    weight = units.stored_amount("cpu", text) / 1000
    return None if weight == 1 else weight


def read_cluster_queue(spec: Json, topology_flavors: set[str]) -> ClusterQueue:
    preemption = spec.get("preemption") or {}
    borrowing = preemption.get("borrowWithinCohort") or {}
    groups = [
        ResourceGroup(resources=group["coveredResources"], flavors=[flavor["name"] for flavor in group["flavors"]])
        for group in spec.get("resourceGroups") or []
    ]
    return ClusterQueue(
        cohort=spec.get("cohortName") or spec.get("cohort") or None,
        quotas=_quotas(spec),
        groups=groups,
        strategy=spec.get("queueingStrategy", "BestEffortFIFO"),
        within_cluster_queue=preemption.get("withinClusterQueue", "Never"),
        reclaim_within_cohort=preemption.get("reclaimWithinCohort", "Never"),
        borrow_within_cohort=borrowing.get("policy", "Never"),
        max_priority_threshold=borrowing.get("maxPriorityThreshold"),
        stopped=spec.get("stopPolicy", "None") != "None",
        namespace_selector=spec.get("namespaceSelector"),
        admission_check_names=admission_checks(spec),
        admission_checks=bool(spec.get("admissionChecks") or spec.get("admissionChecksStrategy")),
        usage_based_order=(spec.get("admissionScope") or {}).get("admissionMode") == "UsageBasedAdmissionFairSharing",
        topology_aware=any(flavor in topology_flavors for group in groups for flavor in group.flavors),
        weight=read_weight(spec),
    )


def admission_checks(spec: Json) -> set[str]:
    """The names of a ClusterQueue's."""
    rules = (spec.get("admissionChecksStrategy") or {}).get("admissionChecks") or []
    return {*(spec.get("admissionChecks") or []), *(rule["name"] for rule in rules)}


def read_cohort(spec: Json) -> Cohort:
    parent = spec.get("parentName") or spec.get("parent") or None
    return Cohort(parent=parent, quotas=_quotas(spec), weight=read_weight(spec))


def read_queues(specs: Specs) -> Queues:
    topology = {name for name, spec in specs.resource_flavors.items() if spec.get("topologyName")}
    return Queues(
        local_queues={name: spec["clusterQueue"] for name, spec in specs.local_queues.items()},
        cluster_queues={name: read_cluster_queue(spec, topology) for name, spec in specs.cluster_queues.items()},
        cohorts={name: read_cohort(spec) for name, spec in specs.cohorts.items()},
    )
