"""A scenario's temporary queues: their names, and the policy that they will have."""

import hashlib
from collections.abc import Iterator

from kueuebench.api import units
from kueuebench.api.names import run_prefix
from kueuebench.api.queues import ClusterQueue, Queues, Quota, ResourceGroup
from kueuebench.api.scenario import QueuePreemption, Scenario, TemporaryQueue


def _prefix(run_uid: str, scenario: Scenario) -> str:
    return f"{run_prefix(run_uid)}-{hashlib.sha256(scenario.name.encode()).hexdigest()[:6]}"


def object_name(run_uid: str, scenario: Scenario, name: str) -> str:
    """At most 63 characters, since a label names the LocalQueue."""
    return f"{_prefix(run_uid, scenario)}-{name}"


def _cluster_queue(run_uid: str, scenario: Scenario, queue: TemporaryQueue) -> ClusterQueue:
    flavor = _prefix(run_uid, scenario)
    borrowing, lending = units.amounts(queue.borrowing_limit), units.amounts(queue.lending_limit)
    preemption = queue.preemption or QueuePreemption()
    return ClusterQueue(
        cohort=queue.cohort and object_name(run_uid, scenario, queue.cohort),
        quotas=[
            Quota(
                flavor=flavor,
                resource=name,
                nominal=nominal,
                borrowing_limit=borrowing.get(name),
                lending_limit=lending.get(name),
            )
            for name, nominal in units.amounts(queue.quota).items()
        ],
        groups=[ResourceGroup(resources=list(queue.quota), flavors=[flavor])],
        strategy=queue.strategy or "BestEffortFIFO",
        within_cluster_queue=preemption.within_cluster_queue or "Never",
        reclaim_within_cohort=preemption.reclaim_within_cohort or "Never",
        borrow_within_cohort=preemption.borrow_within_cohort or "Never",
    )


def queues(run_uid: str, scenario: Scenario) -> Queues:
    """Each queue is a ClusterQueue and a LocalQueue of one name. All share one flavor."""
    named = {object_name(run_uid, scenario, queue.name): queue for queue in scenario.queues or []}
    return Queues(
        local_queues={name: name for name in named},
        cluster_queues={name: _cluster_queue(run_uid, scenario, queue) for name, queue in named.items()},
    )


def _mistakes(queue: TemporaryQueue) -> Iterator[str]:
    quota = units.amounts(queue.quota)
    borrowing = units.amounts(queue.borrowing_limit)
    lending = units.amounts(queue.lending_limit)
    for field, amounts in (("quota", quota), ("borrowingLimit", borrowing), ("lendingLimit", lending)):
        for resource, amount in amounts.items():
            if resource not in quota:
                yield f"{field}.{resource} is not a resource of the queue's quota; use one of: {', '.join(quota)}"
            elif amount > units.MAX_STORED:
                yield f"{field}.{resource} is more than Kueue can count; lower it"
    for resource, amount in lending.items():
        if amount > quota.get(resource, amount):
            yield f"lendingLimit.{resource} is more than the queue's quota; lower it"
    preemption = queue.preemption or QueuePreemption()
    if preemption.borrow_within_cohort == "LowerPriority" and preemption.reclaim_within_cohort in (None, "Never"):
        yield "preemption.borrowWithinCohort needs reclaimWithinCohort, as Kueue refuses it alone; set both"


def first_mistake(scenario: Scenario) -> str | None:
    """What Kueue would refuse or ignore in the scenario's queues, with the field and its fix."""
    for position, queue in enumerate(scenario.queues or []):
        for mistake in _mistakes(queue):
            return f"queues[{position}].{mistake}"
    return None
