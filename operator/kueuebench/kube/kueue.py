"""Kueue's API. v1beta1 and v1beta2 differ only here and in kueue_versions.py."""

from dataclasses import dataclass
from typing import Self

from kueuebench.api import units
from kueuebench.api.names import KUEUE_GROUP, Json
from kueuebench.api.queues import ClusterQueue, Cohort, Quota, ResourceGroup
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError

VERSIONS = ("v1beta2", "v1beta1")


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
    )


def admission_checks(spec: Json) -> set[str]:
    """The names of a ClusterQueue's."""
    rules = (spec.get("admissionChecksStrategy") or {}).get("admissionChecks") or []
    return {*(spec.get("admissionChecks") or []), *(rule["name"] for rule in rules)}


def read_cohort(spec: Json) -> Cohort:
    return Cohort(parent=spec.get("parentName") or spec.get("parent") or None, quotas=_quotas(spec))


@dataclass(frozen=True)
class Kueue:
    version: str

    @classmethod
    async def discover(cls, client: Client) -> Self | None:
        """The newest version that is served; None if Kueue is not installed."""
        group = await client.get(f"/apis/{KUEUE_GROUP}")
        served = [entry["version"] for entry in group["versions"]] if group else []
        return next((cls(version) for version in VERSIONS if version in served), None)

    @property
    def api_version(self) -> str:
        return f"{KUEUE_GROUP}/{self.version}"

    def path(self, plural: str, namespace: str | None = None, name: str | None = None) -> str:
        return path(self.api_version, plural, namespace, name)

    async def cohorts(self, client: Client) -> list[Json]:
        """Before 0.13, Cohort is served only as v1alpha1."""
        for version in (self.version, "v1alpha1"):
            try:
                return await client.items(path(f"{KUEUE_GROUP}/{version}", "cohorts"))
            except ApiError as error:
                if error.status != 404:
                    raise
        return []

    def manifest(self, kind: str, metadata: Json, spec: Json) -> Json:
        return {"apiVersion": self.api_version, "kind": kind, "metadata": metadata, "spec": spec}

    def cluster_queue(self, metadata: Json, queue: ClusterQueue, namespace: str) -> Json:
        """A ClusterQueue with one flavor, which only `namespace` may use."""

        def entry(quota: Quota) -> Json:
            fields = {
                "nominalQuota": quota.nominal,
                "borrowingLimit": quota.borrowing_limit,
                "lendingLimit": quota.lending_limit,
            }
            return {"name": quota.resource} | {
                key: units.spell_amount(quota.resource, value) for key, value in fields.items() if value is not None
            }

        (group,) = queue.groups
        spec: Json = {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "queueingStrategy": queue.strategy,
            "preemption": {
                "withinClusterQueue": queue.within_cluster_queue,
                "reclaimWithinCohort": queue.reclaim_within_cohort,
                "borrowWithinCohort": {"policy": queue.borrow_within_cohort},
            },
            "resourceGroups": [
                {
                    "coveredResources": group.resources,
                    "flavors": [{"name": group.flavors[0], "resources": [*map(entry, queue.quotas)]}],
                }
            ],
        }
        if queue.cohort:
            spec["cohort" if self.version == "v1beta1" else "cohortName"] = queue.cohort
        return self.manifest("ClusterQueue", metadata, spec)
