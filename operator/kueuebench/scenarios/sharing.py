"""Protects other people's work on a queue or cohort that the run shares with them."""

import math
from collections import Counter
from collections.abc import Iterator

from kueuebench.api import units
from kueuebench.api.plan import Batch, Step
from kueuebench.api.quota import UNLIMITED
from kueuebench.scenarios.context import Context
from kueuebench.scenarios.site import Flavor, Problem

MEND = "use a small queue of its own for benchmarks (manifests/tenant ships one)"
# How long a paced Job is expected to hold quota beyond its duration. Past that, sending waits.
SLACK_SECONDS = 5


def _shared(context: Context, step: Step) -> list[tuple[str, Batch]]:
    """The step's batches that go to a shared pool, with their ClusterQueue."""
    queues = context.queues
    targets = {
        name: queues.local_queues[name] for name in step.local_queues if name in context.site.queues.local_queues
    }
    shared = {name for name, target in targets.items() if context.site.is_shared(queues, target)}
    return [(targets[batch.queue], batch) for batch in step.batches if batch.queue and batch.queue in shared]


def _allowance(context: Context, cluster_queue: str, resource: str) -> int:
    queue = context.queues.cluster_queues[cluster_queue]
    if not queue.covers(resource):
        return UNLIMITED
    # A queue with no quota of its own lives on what it borrows.
    quota = queue.nominal(resource) or context.most(cluster_queue, resource)
    return math.floor(quota * units.share(context.site.limits.shared_quota_share))


def _restricted(context: Context) -> bool:
    return units.share(context.site.limits.shared_quota_share) < 1


def most_at_once(context: Context, step: Step) -> int | None:
    """How many of the step's Jobs stay within the share, whichever they are. None if nothing is shared."""
    return min(
        (
            _allowance(context, queue, resource) // amount
            for queue, batch in (_shared(context, step) if _restricted(context) else [])
            for resource, amount in step.shapes[batch.job_class].demand.items()
        ),
        default=None,
    )


def _held(step: Step, batch: Batch) -> int:
    if batch.arrivals is None:
        return batch.count
    seconds = step.shapes[batch.job_class].duration_milliseconds / 1000 + SLACK_SECONDS
    return min(batch.count, math.ceil(batch.arrivals.per_second * seconds))


def _direct(context: Context, step: Step) -> Iterator[Problem]:
    """No quota holds direct Jobs back. Beyond what the queue would admit, they get only a share of the nodes."""
    (batch,) = step.batches
    shape, held, share = step.shapes[batch.job_class], _held(step, batch), context.site.limits.shared_quota_share
    if not _restricted(context) or held <= context.slots(context.local_queue(), shape):
        return
    nodes = [node for node in context.site.nodes if node.slots(shape, Flavor())]
    for resource, amount in shape.requests.items():
        allowed = math.floor(sum(node.allocatable[resource] for node in nodes) * units.share(share))
        if (wanted := amount * shape.pods * held) > allowed:
            yield Problem(
                "SharedQuota",
                f"scenario {step.scenario}: {held} direct Jobs would take {units.spell_amount(resource, wanted)} "
                f"{resource} outside any quota, over the limit sharedQuotaShare of {share} of the nodes; "
                "lower counts, or drop compareDirect",
            )
            return


def check(context: Context, step: Step) -> Iterator[Problem]:
    if step.direct:
        yield from _direct(context, step)
    limits, demand = context.site.limits, Counter[tuple[str, str]]()
    for name, batch in _shared(context, step):
        shape, queue = step.shapes[batch.job_class], context.queues.cluster_queues[name]
        for resource, amount in shape.demand.items():
            demand[name, resource] += amount * _held(step, batch)
        lowest = min([context.site.default_priority, *context.site.priority_classes.values()])
        peers_used = any(
            peer != name and peer in context.site.used_by_others for peer in context.queues.sharing_with({name})
        )
        policies = [queue.within_cluster_queue] if name in context.site.used_by_others else []
        policies += [queue.reclaim_within_cohort] if peers_used else []
        always = next((policy for policy in policies if policy in ("Any", "LowerOrNewerEqualPriority")), None)
        if not limits.preempt_others and (always or ("LowerPriority" in policies and shape.priority > lowest)):
            what = (
                f"under the policy {always}, any Job"
                if always
                else f"priority {shape.priority_class_name or shape.priority}"
            )
            yield Problem(
                "CouldPreemptOthers",
                f"scenario {step.scenario}: {what} could evict Workloads of other namespaces that share "
                f"ClusterQueue {name} or its cohort; {'' if always else 'leave the priority out, or '}{MEND}",
            )
    for (name, resource), amount in demand.items():
        if _restricted(context) and amount > (allowed := _allowance(context, name, resource)):
            yield Problem(
                "SharedQuota",
                f"scenario {step.scenario} would hold {units.spell_amount(resource, amount)} {resource} of "
                "ClusterQueue "
                f"{name}, which other namespaces share; the limit sharedQuotaShare of {limits.shared_quota_share} "
                f"allows {units.spell_amount(resource, allowed)}; send fewer or smaller Jobs, or {MEND}",
            )
            return
