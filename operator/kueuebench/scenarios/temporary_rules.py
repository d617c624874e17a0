"""What Kueue would refuse or ignore in a scenario's temporary queues, found before any of them is made."""

from collections import Counter
from collections.abc import Iterable, Iterator

from kueuebench.api import units
from kueuebench.api.scenario import Scenario
from kueuebench.api.temporary_queues import FlavorQuotas, QueuePreemption, TemporaryCohort, TemporaryQueue
from kueuebench.scenarios.nodes import HOST


def _twice(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _of_quota(queue: TemporaryQueue) -> Iterator[str]:
    quota = units.amounts(queue.quota)
    borrowing = units.amounts(queue.borrowing_limit)
    lending = units.amounts(queue.lending_limit)
    for field, amounts in (("quota", quota), ("borrowingLimit", borrowing), ("lendingLimit", lending)):
        for resource, amount in amounts.items():
            if queue.resource_groups:
                yield f"{field} goes with quota; put it on the resource in resourceGroups"
            elif resource not in quota:
                yield f"{field}.{resource} is not a resource of the queue's quota; use one of: {', '.join(quota)}"
            elif amount > units.MAX_STORED:
                yield f"{field}.{resource} is more than Kueue can count; lower it"
    for resource, amount in lending.items():
        if amount > quota.get(resource, amount):
            yield f"lendingLimit.{resource} is more than the queue's quota; lower it"


def _of_flavor_quotas(flavor: FlavorQuotas, covered: list[str], *, has_parent: bool, is_queue: bool) -> Iterator[str]:
    if [entry.name for entry in flavor.resources] != covered:
        yield f"resources must be those of coveredResources, in their order: {', '.join(covered)}"
    for position, entry in enumerate(flavor.resources):
        given = {name: units.amount(entry.name, text) for name, text in entry.wire().items() if name != "name"}
        for field, amount in given.items():
            if amount > units.MAX_STORED:
                yield f"resources[{position}].{field} is more than Kueue can count; lower it"
            elif field != "nominalQuota" and not has_parent:
                yield f"resources[{position}].{field} needs a cohort above it; add one or remove the limit"
        if is_queue and given.get("lendingLimit", 0) > given["nominalQuota"]:
            yield f"resources[{position}].lendingLimit is more than its nominalQuota; lower it"


def _of_groups(owner: TemporaryQueue | TemporaryCohort, parent: str | None, flavors: list[str]) -> Iterator[str]:
    groups = owner.resource_groups or []
    covered = [resource for group in groups for resource in group.covered_resources]
    for name in _twice(covered) + _twice(flavor.name for group in groups for flavor in group.flavors):
        yield f"resourceGroups has {name} twice; a resource or flavor may be in one group only, and once"
    for first, group in enumerate(groups):
        for second, flavor in enumerate(group.flavors):
            where = f"resourceGroups[{first}].flavors[{second}]"
            if flavors and flavor.name not in flavors:
                yield f"{where}.name: {flavor.name} is not among flavors; use one of: {', '.join(flavors)}"
            is_queue = isinstance(owner, TemporaryQueue)
            found = _of_flavor_quotas(flavor, group.covered_resources, has_parent=bool(parent), is_queue=is_queue)
            yield from (f"{where}.{mistake}" for mistake in found)


def _of_queue(queue: TemporaryQueue, flavors: list[str]) -> Iterator[str]:
    yield from _of_quota(queue)
    yield from _of_groups(queue, queue.parent, flavors)
    if queue.cohort and queue.cohort_name:
        yield "cohort and cohortName mean the same; remove one"
    if queue.strategy and queue.queueing_strategy:
        yield "strategy and queueingStrategy mean the same; remove one"
    preemption = queue.preemption or QueuePreemption()
    if preemption.borrow_within_cohort == "LowerPriority" and preemption.reclaim_within_cohort in (None, "Never"):
        yield "preemption.borrowWithinCohort needs reclaimWithinCohort, as Kueue refuses it alone; set both"


def _of_cohorts(scenario: Scenario, flavors: list[str]) -> Iterator[str]:
    cohorts = scenario.cohorts or []
    parents = {cohort.name: cohort.parent_name for cohort in cohorts}
    in_use = {queue.parent for queue in scenario.queues or []} | set(parents.values())
    for position, cohort in enumerate(cohorts):
        yield from (f"cohorts[{position}].{mistake}" for mistake in _of_groups(cohort, cohort.parent_name, flavors))
        above = cohort.parent_name
        for _ in cohorts:
            above = parents.get(above or "")
        if above:
            yield f"cohorts[{position}].parentName leads into a circle; leave it out of the topmost cohort"
        if cohort.name not in in_use and not cohort.parent_name:
            yield f"cohorts[{position}].name: no queue or cohort is in {cohort.name}; name it in a queue's cohortName"


def _of_topologies(scenario: Scenario) -> Iterator[str]:
    topologies = scenario.topologies or []
    for position, flavor in enumerate(scenario.flavors or []):
        if flavor.topology_name and all(flavor.topology_name != topology.name for topology in topologies):
            yield f"flavors[{position}].topologyName: {flavor.topology_name} is not one of topologies; add it there"
        if flavor.topology_name and not flavor.node_labels:
            yield f"flavors[{position}].nodeLabels is missing, and Kueue needs it with topologyName; add one label"
    for position, topology in enumerate(topologies):
        labels = [level.node_label for level in topology.levels]
        if _twice(labels) or HOST in labels[:-1]:
            yield f"topologies[{position}].levels must differ, and {HOST} may only be the last; reorder them"


def _mistakes(scenario: Scenario) -> Iterator[str]:
    lists = {"flavors": scenario.flavors, "cohorts": scenario.cohorts, "topologies": scenario.topologies}
    for field, entries in lists.items():
        for name in _twice(entry.name for entry in entries or []):
            yield f"{field} has the name {name} twice; rename one"
    flavors = [flavor.name for flavor in scenario.flavors or []]
    for position, queue in enumerate(scenario.queues or []):
        yield from (f"queues[{position}].{mistake}" for mistake in _of_queue(queue, flavors))
    yield from _of_cohorts(scenario, flavors)
    yield from _of_topologies(scenario)


def first_mistake(scenario: Scenario) -> str | None:
    """With the field and its fix."""
    return next(_mistakes(scenario), None)
