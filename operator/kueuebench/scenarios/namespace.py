"""Each namespace's own rules, ResourceQuotas and LimitRanges, against the part of a step that goes there."""

from collections import Counter
from collections.abc import Iterator

from kueuebench.api import units
from kueuebench.api.plan import Step
from kueuebench.api.resources import PODS, WORKLOADS
from kueuebench.scenarios.context import Context
from kueuebench.scenarios.site import ClusterSnapshot, Problem

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_OF_COMPUTE = ("Container", "Pod")
"""The types of a LimitRange's limits that bound those."""


def _needs(context: Context, step: Step) -> Counter[str]:
    """The step's peak, in a ResourceQuota's keys. Jobs and finished pods stay until the step ends."""
    needs: Counter[str] = Counter()
    if not step.direct:
        needs[WORKLOADS.quota_key] = step.jobs
    for counted in (step.kind.resource, *step.kind.children):
        needs[counted.quota_key] = step.jobs
    if not step.has_pods:
        return needs
    needs[PODS.quota_key] = step.pods
    running: Counter[str] = Counter()
    most: dict[str, Counter[str]] = {}
    for batch in step.batches:
        shape = step.shapes[batch.job_class].smallest()
        # A plain pod counts against a ResourceQuota while it waits for Kueue, too.
        is_limited = batch.queue and step.kind.resource != PODS
        slots = min(batch.count, context.room(batch.queue or "", shape)) if is_limited else batch.count
        demand = Counter({resource: amount * slots for resource, amount in shape.demand.items()})
        if is_limited:
            # Batches of one queue compete for one quota, so the largest of them is what surely runs at once.
            most[batch.queue or ""] = most.get(batch.queue or "", Counter()) | demand
        else:
            running += demand
    for demand in most.values():
        running += demand
    for resource, amount in running.items():
        keys = [resource, f"requests.{resource}", f"limits.{resource}"]
        needs.update(dict.fromkeys(keys, amount))
    return needs


def _resource_quotas(context: Context, site: ClusterSnapshot, step: Step) -> Iterator[Problem]:
    needs = _needs(context, step)
    for quota in site.resource_quotas:
        spec = quota.get("spec", {})
        # Our pods have a request but no deadline or PriorityClass of their own; other scopes are left to the apiserver.
        if spec.get("scopeSelector") or set(spec.get("scopes", [])) - {"NotTerminating", "NotBestEffort"}:
            continue
        for key, text in spec.get("hard", {}).items():
            resource = key.removeprefix("requests.").removeprefix("limits.")
            hard = units.stored_amount(resource, text)
            used = units.stored_amount(resource, quota.get("status", {}).get("used", {}).get(key, 0))
            if needs[key] and needs[key] > hard - used:
                yield Problem(
                    "ResourceQuotaExceeded",
                    f"scenario {step.scenario} needs {units.format_quantity(resource, needs[key])} of {key}, and "
                    f"ResourceQuota {quota['metadata']['name']} leaves "
                    f"{units.format_quantity(resource, max(0, hard - used))} "
                    f"of {text}; send fewer or smaller Jobs, or raise the ResourceQuota",
                    transient=needs[key] <= hard,
                )
                return


def _limit_ranges(site: ClusterSnapshot, step: Step) -> Iterator[Problem]:
    for limit_range in site.limit_ranges:
        bounds = [
            (side, resource, text)
            for item in limit_range.get("spec", {}).get("limits") or []
            if item.get("type") in _OF_COMPUTE
            for side in ("min", "max")
            for resource, text in item.get(side, {}).items()
            if resource in _COMPUTE
        ]
        # A template's pod has several containers, which the apiserver holds against the bounds one by one.
        shapes = [shape for shape in step.shapes.values() if shape.template is None]
        for shape in (*shapes, *(shape.smallest() for shape in shapes if shape.vary)):
            for side, resource, text in bounds:
                asked, bound = shape.requests.get(resource), units.stored_amount(resource, text)
                if asked and (asked < bound if side == "min" else asked > bound):
                    yield Problem(
                        "LimitRangeViolated",
                        f"scenario {step.scenario} asks for {units.format_quantity(resource, asked)} {resource} "
                        "per pod, and "
                        f"LimitRange {limit_range['metadata']['name']} sets a {side} of {text}; change the Job's size",
                    )


def check(context: Context, step: Step) -> Iterator[Problem]:
    for namespace, part in step.by_namespace().items():
        site = context.site.of(namespace)
        if site.resource_quotas:
            yield from _resource_quotas(context, site, part)
        yield from _limit_ranges(site, part)
