"""A scenario's temporary queues: their names, and the specs that they will have."""

import hashlib

from kueuebench.api import names, units
from kueuebench.api.names import Json
from kueuebench.api.scenario import Scenario
from kueuebench.api.scenario_fields import Classes
from kueuebench.api.specs import Specs
from kueuebench.api.temporary_queues import QueuePreemption, TemporaryCohort, TemporaryQueue

_AMOUNTS = ("nominalQuota", "borrowingLimit", "lendingLimit")


def _prefix(run_uid: str, scenario: Scenario) -> str:
    return f"{names.run_prefix(run_uid)}-{hashlib.sha256(scenario.name.encode()).hexdigest()[:6]}"


def object_name(run_uid: str, scenario: Scenario, name: str) -> str:
    """At most 63 characters, since a label names the LocalQueue."""
    return f"{_prefix(run_uid, scenario)}-{name}"


def users(scenario: Scenario, own: str) -> dict[str, list[str]]:
    """The namespaces that get a LocalQueue for each temporary queue: the run's own, and those of its classes."""
    found = {queue.name: {own: None} for queue in scenario.queues or []}
    for entry in Classes.of(scenario).classes or []:
        for name in entry.queues or [entry.queue or next(iter(found), "")]:
            if name in found:
                found[name][entry.namespace or own] = None
    return {name: list(namespaces) for name, namespaces in found.items()}


def _normalized(entry: Json) -> Json:
    """Whole amounts, as Kueue counts them."""
    resource = entry["name"]
    given = {key: units.amount(resource, entry[key]) for key in _AMOUNTS if entry.get(key) is not None}
    return {"name": resource} | {key: units.format_quantity(resource, amount) for key, amount in given.items()}


class _Writer:
    """Writes the specs, with the run's prefix before every name."""

    def __init__(self, run_uid: str, scenario: Scenario) -> None:
        self.prefix = _prefix(run_uid, scenario)
        self._first_flavor = self.name(scenario.flavors[0].name) if scenario.flavors else self.prefix

    def name(self, name: str) -> str:
        return f"{self.prefix}-{name}"

    def _groups(self, owner: TemporaryQueue | TemporaryCohort) -> list[Json]:
        groups = [group.wire() for group in owner.resource_groups or []]
        for flavor in (flavor for group in groups for flavor in group["flavors"]):
            flavor |= {"name": self.name(flavor["name"]), "resources": list(map(_normalized, flavor["resources"]))}
        return groups

    def _group_of_quota(self, queue: TemporaryQueue) -> Json:
        quota, borrowing, lending = queue.quota or {}, queue.borrowing_limit or {}, queue.lending_limit or {}
        resources = [
            {
                "name": name,
                "nominalQuota": text,
                "borrowingLimit": borrowing.get(name),
                "lendingLimit": lending.get(name),
            }
            for name, text in quota.items()
        ]
        flavor = {"name": self._first_flavor, "resources": list(map(_normalized, resources))}
        return {"coveredResources": list(quota), "flavors": [flavor]}

    def cluster_queue(self, queue: TemporaryQueue, namespaces: list[str]) -> Json:
        preemption = queue.preemption or QueuePreemption()
        only_theirs = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
        spec: Json = {
            "namespaceSelector": {"matchExpressions": [only_theirs]},
            "queueingStrategy": queue.strategy or queue.queueing_strategy or "BestEffortFIFO",
            "preemption": {
                "withinClusterQueue": preemption.within_cluster_queue or "Never",
                "reclaimWithinCohort": preemption.reclaim_within_cohort or "Never",
                "borrowWithinCohort": {"policy": preemption.borrow_within_cohort or "Never"},
            },
            "resourceGroups": self._groups(queue) or [self._group_of_quota(queue)],
        }
        if queue.parent:
            spec["cohortName"] = self.name(queue.parent)
        if queue.fair_sharing:
            spec["fairSharing"] = queue.fair_sharing.wire()
        if queue.flavor_fungibility:
            spec["flavorFungibility"] = queue.flavor_fungibility.wire()
        return spec

    def cohort(self, cohort: TemporaryCohort) -> Json:
        spec: Json = {"resourceGroups": self._groups(cohort)}
        if cohort.parent_name:
            spec["parentName"] = self.name(cohort.parent_name)
        if cohort.fair_sharing:
            spec["fairSharing"] = cohort.fair_sharing.wire()
        return spec


def specs(run_uid: str, scenario: Scenario, namespace: str) -> Specs:
    """Each queue is a ClusterQueue and LocalQueues of one name. `namespace` is the run's."""
    writer = _Writer(run_uid, scenario)
    found = Specs(cohorts={writer.name(cohort.name): writer.cohort(cohort) for cohort in scenario.cohorts or []})
    namespaces = users(scenario, namespace)
    for queue in scenario.queues or []:
        name = writer.name(queue.name)
        found.cluster_queues[name] = writer.cluster_queue(queue, namespaces[queue.name])
        for user in namespaces[queue.name]:
            found.local_queues[names.queue_key(None if user == namespace else user, name)] = {"clusterQueue": name}
    for spec in (*found.cluster_queues.values(), *found.cohorts.values()):
        for group in spec["resourceGroups"]:
            found.resource_flavors.update((flavor["name"], {}) for flavor in group["flavors"])
    for flavor in scenario.flavors or []:
        spec = {key: value for key, value in flavor.wire().items() if key != "name"}
        if flavor.topology_name:
            spec["topologyName"] = writer.name(flavor.topology_name)
        found.resource_flavors[writer.name(flavor.name)] = spec
    for topology in scenario.topologies or []:
        found.topologies[writer.name(topology.name)] = {"levels": [level.wire() for level in topology.levels]}
    return found
