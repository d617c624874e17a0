"""Protects other people's work on a queue or cohort that the run shares with them."""

import math
from collections import Counter
from collections.abc import Iterator

from kueuebench.api import units
from kueuebench.api.plan import Batch, Shape, Step
from kueuebench.api.quota import UNLIMITED
from kueuebench.scenarios.context import Context
from kueuebench.scenarios.site import Problem

MEND = "use a small queue of its own for benchmarks (manifests/tenant ships one)"
# How long a paced Job is expected to hold quota beyond its duration. Past that, sending waits.
SLACK_SECONDS = 5


def _shared(context: Context, step: Step) -> list[tuple[str, Batch]]:
    """The step's batches that go to a shared pool, with their ClusterQueue."""
    targets = context.site.queues.local_queues
    shared = {name for name in step.local_queues if name in targets and context.site.others_in_pool(targets[name])}
    return [(targets[batch.queue], batch) for batch in step.batches if batch.queue and batch.queue in shared]


def _allowance(context: Context, cluster_queue: str, resource: str) -> int:
    queue = context.queues.cluster_queues[cluster_queue]
    if not queue.covers(resource):
        return UNLIMITED
    # A queue with no quota of its own lives on what it borrows.
    quota = queue.nominal(resource) or context.most(cluster_queue, resource)
    return math.floor(quota * units.share(context.limits.shared_quota_share))


def _restricted(context: Context) -> bool:
    return units.share(context.site.limits.shared_quota_share) < 1


def most_at_once(context: Context, step: Step) -> int | None:
    """How many of the step's Jobs stay within the share, whichever they are. None if nothing is shared."""
    if not _restricted(context):
        return None
    fitting = [
        _allowance(context, queue, resource) // amount
        for queue, batch in _shared(context, step)
        for resource, amount in step.shapes[batch.job_class].demand.items()
    ]
    return min(UNLIMITED, *fitting) if fitting else None


def _held(step: Step, batch: Batch) -> int:
    if batch.arrivals is None:
        return batch.count
    seconds = step.shapes[batch.job_class].duration_milliseconds / 1000 + SLACK_SECONDS
    return min(batch.count, math.ceil(batch.arrivals.per_second * seconds))


def of_direct_jobs(context: Context, step: Step) -> Iterator[Problem]:
    """No quota holds direct Jobs back. Beyond what the queue would admit, they get only a share of the nodes."""
    if not step.direct or not _restricted(context):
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
                f"scenario {step.scenario}: {held} direct Jobs would take {units.spell_amount(resource, wanted)} "
                f"{resource} outside any quota, over the limit sharedQuotaShare of {share} of the nodes; "
                "lower counts, or drop compareDirect",
            )
            return


def _eviction(context: Context, cluster_queue: str, shape: Shape) -> tuple[str, str] | None:
    """What could evict other people's Workloads, and the fix. None if nothing could."""
    queue = context.queues.cluster_queues[cluster_queue]
    used = context.site.others_in_pool(cluster_queue)
    policies = []
    if cluster_queue in used:
        policies.append(queue.within_cluster_queue)
    if any(name != cluster_queue for name in used):
        policies.append(queue.reclaim_within_cohort)
    for policy in policies:
        if policy in ("Any", "LowerOrNewerEqualPriority"):
            return f"under the policy {policy}, any Job", MEND
    lowest = context.site.lowest_priority
    if "LowerPriority" not in policies or shape.priority <= lowest:
        return None
    what = f"priority {shape.priority_class_name or shape.priority}"
    if lowest in (context.site.default_priority, *context.site.priority_classes.values()):
        return what, f"leave the priority out, or {MEND}"
    return what, f"a pod PriorityClass is as low as {lowest}, so ask for a WorkloadPriorityClass that low, or {MEND}"


def _of_priorities(context: Context, step: Step) -> Iterator[Problem]:
    if context.limits.preempt_others:
        return
    for name, batch in _shared(context, step):
        eviction = _eviction(context, name, step.shapes[batch.job_class])
        if eviction:
            what, fix = eviction
            yield Problem(
                "CouldPreemptOthers",
                f"scenario {step.scenario}: {what} could evict Workloads of other namespaces that share "
                f"ClusterQueue {name} or its cohort; {fix}",
            )


def _of_share(context: Context, step: Step) -> Iterator[Problem]:
    if not _restricted(context):
        return
    demand = Counter[tuple[str, str]]()
    for name, batch in _shared(context, step):
        for resource, amount in step.shapes[batch.job_class].demand.items():
            demand[name, resource] += amount * _held(step, batch)
    for (name, resource), amount in demand.items():
        allowed = _allowance(context, name, resource)
        if amount > allowed:
            yield Problem(
                "SharedQuota",
                f"scenario {step.scenario} would hold {units.spell_amount(resource, amount)} {resource} of "
                f"ClusterQueue {name}, which other namespaces share; the limit sharedQuotaShare of "
                f"{context.limits.shared_quota_share} allows {units.spell_amount(resource, allowed)}; "
                f"send fewer or smaller Jobs, or {MEND}",
            )
            return


def check(context: Context, step: Step) -> Iterator[Problem]:
    yield from of_direct_jobs(context, step)
    yield from _of_priorities(context, step)
    yield from _of_share(context, step)
