"""Protects other people's work on a queue or cohort that the run shares with them."""

import math
from collections import Counter
from collections.abc import Iterator

from kueuebench.api import units
from kueuebench.api.plan import Batch, Shape, Step
from kueuebench.api.quota import UNLIMITED
from kueuebench.scenarios.context import Context
from kueuebench.scenarios.site import ClusterSnapshot, Problem

OWN_QUEUE = "use a small queue of its own for benchmarks (manifests/tenant ships one)"
# How long a paced Job is expected to hold quota beyond its duration. Past that, sending waits.
SLACK_SECONDS = 5


def _shared(context: Context, step: Step) -> list[tuple[str, Batch]]:
    """The step's batches that go to a shared pool, with their ClusterQueue.

    Each is judged as a run of its own namespace would be, so the run's other namespaces count as other people.
    """
    found = []
    for batch in step.batches:
        site = context.site_of(batch.queue)
        target = site.queues.local_queues.get(batch.queue or "")
        if target and site.others_in_pool(target):
            found.append((target, batch))
    return found


def _share(context: Context, batch: Batch) -> str:
    return context.site_of(batch.queue).limits.shared_quota_share


def _allowance(context: Context, cluster_queue: str, resource: str, share: str) -> int:
    queue = context.queues.cluster_queues[cluster_queue]
    if not queue.covers(resource):
        return UNLIMITED
    # A queue with no quota of its own lives on what it borrows.
    quota = queue.nominal(resource) or context.most(cluster_queue, resource)
    return math.floor(quota * units.share(share))


def _restricted(context: Context, step: Step) -> list[tuple[str, Batch]]:
    return [(name, batch) for name, batch in _shared(context, step) if units.share(_share(context, batch)) < 1]


def _demand(context: Context, step: Step, batches: list[tuple[str, Batch]]) -> Counter[tuple[str, str]]:
    """By ClusterQueue and resource. Background that can never fit holds nothing."""
    demand = Counter[tuple[str, str]]()
    for name, batch in batches:
        shape = step.shapes[batch.job_class]
        if batch.job_class not in step.background or context.room(batch.queue or "", shape.smallest()):
            for resource, amount in shape.charge.items():
                demand[name, resource] += amount * _held(step, batch)
    return demand


def most_at_once(context: Context, step: Step) -> int | None:
    """How many of the step's Jobs stay within the share beside its background. None if nothing is shared."""
    restricted = _restricted(context, step)
    background = step.background
    taken = _demand(context, step, [(name, batch) for name, batch in restricted if batch.job_class in background])
    fitting = [
        (_allowance(context, queue, resource, _share(context, batch)) - taken[queue, resource]) // amount
        for queue, batch in restricted
        if batch.job_class not in background
        for resource, amount in step.shapes[batch.job_class].charge.items()
    ]
    return min(UNLIMITED, *fitting) if fitting else None


def _held(step: Step, batch: Batch) -> int:
    if batch.arrivals is None or step.stage(batch.job_class).background:
        return batch.count
    seconds = step.shapes[batch.job_class].duration_milliseconds / 1000 + SLACK_SECONDS
    return min(batch.count, math.ceil(batch.arrivals.per_second * seconds))


def of_direct_jobs(context: Context, step: Step) -> Iterator[Problem]:
    """No quota holds direct Jobs back. Beyond what the queue would admit, they get only a share of the nodes."""
    if not step.direct or units.share(context.limits.shared_quota_share) >= 1:
        return
    (batch,) = step.batches
    shape = step.shapes[batch.job_class]
    held = _held(step, batch)
    if held <= context.slots(context.local_queue(), shape):
        return
    share = context.limits.shared_quota_share
    nodes = [context.site.node_index.by_name[name] for name in context.fitting_nodes(None, shape)]
    for resource, amount in shape.requests.items():
        offered = sum(node.allocatable[resource] for node in nodes)
        wanted = amount * shape.pods * held
        if wanted > math.floor(offered * units.share(share)):
            yield Problem(
                "SharedQuota",
                f"scenario {step.scenario}: {held} direct Jobs would take {units.format_quantity(resource, wanted)} "
                f"{resource} outside any quota, over the limit sharedQuotaShare of {share} of the nodes; "
                "lower counts, or drop compareDirect",
            )
            return


def _eviction(site: ClusterSnapshot, cluster_queue: str, shape: Shape) -> tuple[str, str] | None:
    """What could evict other people's Workloads, and the fix. None if nothing could."""
    queue = site.queues.cluster_queues[cluster_queue]
    used = site.others_in_pool(cluster_queue)
    policies = []
    if cluster_queue in used:
        policies.append(queue.within_cluster_queue)
    if any(name != cluster_queue for name in used):
        policies.append(queue.reclaim_within_cohort)
    for policy in policies:
        if policy in ("Any", "LowerOrNewerEqualPriority"):
            return f"under the policy {policy}, any Job", OWN_QUEUE
    lowest = site.lowest_priority
    if "LowerPriority" not in policies or shape.priority <= lowest:
        return None
    what = f"priority {shape.priority_class_name or shape.priority}"
    if lowest in (site.default_priority, *site.priority_classes.values()):
        return what, f"leave the priority out, or {OWN_QUEUE}"
    return (
        what,
        f"a pod PriorityClass is as low as {lowest}, so ask for a WorkloadPriorityClass that low, or {OWN_QUEUE}",
    )


def _or_allow(step: Step, site: ClusterSnapshot, limit: str) -> str:
    """A run with stages is about the shared queues themselves, so a queue of its own is no cure."""
    return f", or have the platform team lift {limit} for namespace {site.namespace}" if step.stages else ""


def _of_priorities(context: Context, step: Step) -> Iterator[Problem]:
    for name, batch in _shared(context, step):
        site = context.site_of(batch.queue)
        eviction = None if site.limits.preempt_others else _eviction(site, name, step.shapes[batch.job_class])
        if eviction:
            what, fix = eviction
            yield Problem(
                "CouldPreemptOthers",
                f"scenario {step.scenario}: {what} could evict Workloads of other namespaces that share "
                f"ClusterQueue {name} or its cohort; {fix}{_or_allow(step, site, 'preemptOthers')}",
            )


def _of_share(context: Context, step: Step) -> Iterator[Problem]:
    restricted = _restricted(context, step)
    demand = _demand(context, step, restricted)
    for name, batch in restricted:
        share = _share(context, batch)
        for resource in step.shapes[batch.job_class].charge:
            allowed = _allowance(context, name, resource, share)
            if demand[name, resource] > allowed:
                yield Problem(
                    "SharedQuota",
                    f"scenario {step.scenario} would hold {units.format_quantity(resource, demand[name, resource])} "
                    f"{resource} of ClusterQueue {name}, which other namespaces share; the limit sharedQuotaShare of "
                    f"{share} allows {units.format_quantity(resource, allowed)}; "
                    f"send fewer or smaller Jobs, or {OWN_QUEUE}"
                    f"{_or_allow(step, context.site_of(batch.queue), 'that limit')}",
                )
                return


def check(context: Context, step: Step) -> Iterator[Problem]:
    yield from of_direct_jobs(context, step)
    yield from _of_priorities(context, step)
    yield from _of_share(context, step)
