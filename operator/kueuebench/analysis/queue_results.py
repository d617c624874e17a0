"""A result's utilisation, and its figures by ClusterQueue, flavor and resource."""

from collections import Counter

from kueuebench.analysis.distribution import Distribution
from kueuebench.analysis.parts import MAX_QUEUES
from kueuebench.analysis.quota_use import Key
from kueuebench.analysis.step import StepData
from kueuebench.api import units
from kueuebench.api.names import without_run
from kueuebench.api.results import Omission, QueueResult, ResourceUse, Result

BASIS = 10_000


def _mean(resource: str, value: float) -> str:
    """As a quantity, to a thousandth of a CPU or device, or to the MiB."""
    if resource in ("memory", "ephemeral-storage") and value >= 2**20:
        return units.format_quantity(resource, round(value / 2**20) * 2**20)
    return units.format_quantity("cpu", round(value if resource == "cpu" else value * 1000))


def _flavor(name: str) -> str:
    """The one flavor of temporary queues that list none has only the run's prefix for a name."""
    return without_run(f"{name}-").removesuffix("-") or "default"


def _use(key: Key, steps: list[StepData], *, is_alone: bool) -> ResourceUse:
    queue, flavor, resource = key
    accounts = [data.quota_use.accounts[key] for data in steps]
    span = sum(data.quota_use.span for data in steps)
    nominal = accounts[0].quota.nominal
    peak = max(account.peak for account in accounts)
    use = ResourceUse(
        flavor=_flavor(flavor),
        resource=resource,
        nominal=units.format_quantity(resource, nominal),
        used=_mean(resource, sum(account.used for account in accounts) / span),
        peak_used=units.format_quantity(resource, peak),
    )
    if is_alone and steps[0].queues.cluster_queues[queue].cohort:
        use.borrowed = _mean(resource, sum(account.borrowed for account in accounts) / span)
        use.peak_borrowed = units.format_quantity(resource, max(0, peak - nominal))
        use.lent = _mean(resource, sum(account.lent for account in accounts) / span)
    return use


def scarcest(steps: list[StepData]) -> str | None:
    """The resource of which they held the largest share of what their queues have or may borrow."""
    used: Counter[str] = Counter()
    reached: Counter[str] = Counter()
    for use in (data.quota_use for data in steps):
        for (_, _, resource), account in use.accounts.items():
            used[resource] += account.used
            reached[resource] += account.reach * use.span
    return max(+used, key=lambda resource: used[resource] / max(1, reached[resource]), default=None)


def _add_utilisation(result: Result, steps: list[StepData]) -> list[Omission]:
    resource = result.scarcest_resource = scarcest(steps)
    used = lost = offered = 0
    for use in (data.quota_use for data in steps):
        for account in (each for each in use.accounts.values() if each.quota.resource == resource):
            used += account.used
            lost += account.lost
            offered += account.quota.nominal * use.span
    if not offered:
        reason = f"the run's queues have no {resource} of their own" if resource else "the run held no quota"
        return [Omission(figures="quotaUtilisation", reason=reason)]
    result.quota_utilisation_basis_points = round(BASIS * used / offered)
    result.net_quota_utilisation_basis_points = round(BASIS * (used - lost) / offered)
    return []


def _add_shares(found: dict[str, QueueResult], steps: list[StepData], contended: str | None) -> None:
    """Weights divide only what is borrowed, and only among the members of one cohort."""
    policy = steps[0].queues.cluster_queues
    borrowed: Counter[str] = Counter()
    for data in steps:
        for (queue, _, resource), account in data.quota_use.accounts.items():
            borrowed[queue] += account.borrowed if resource == contended else 0
    weights = {name: 1 if (weight := policy[name].weight) is None else weight for name in found}
    for name, entry in found.items():
        siblings = [other for other in found if policy[name].cohort and policy[other].cohort == policy[name].cohort]
        all_borrowed = sum(borrowed[other] for other in siblings)
        all_weights = sum(weights[other] for other in siblings)
        if len(siblings) > 1 and all_borrowed and all_weights:
            entry.borrowed_share_basis_points = round(BASIS * borrowed[name] / all_borrowed)
            entry.weight_share_basis_points = round(BASIS * weights[name] / all_weights)


def _reclaims(steps: list[StepData], queue: str | None = None) -> Distribution:
    found = (item for data in steps for item in data.quota_use.times_to_reclaim.items())
    return Distribution.pooled(times for name, times in found if queue in (None, name))


def add_to(result: Result, steps: list[StepData]) -> list[Omission]:
    """For steps that went through Kueue. Gives what it left out."""
    result.time_to_reclaim = _reclaims(steps).percentiles()
    if (result.partial and not result.observed) or not all(data.quota_use.span for data in steps):
        return []
    return _add_utilisation(result, steps) + _add_queues(result, steps)


def _add_queues(result: Result, steps: list[StepData]) -> list[Omission]:
    names = steps[0].own_queues
    if len(names) > MAX_QUEUES:
        return [Omission(figures="queues", reason=f"the step has more than {MAX_QUEUES} ClusterQueues")]
    is_alone = not any(data.unseen_use for data in steps)
    found = {
        name: QueueResult(name=without_run(name), resources=[], time_to_reclaim=_reclaims(steps, name).percentiles())
        for name in names
    }
    for key in steps[0].quota_use.accounts:
        found[key[0]].resources.append(_use(key, steps, is_alone=is_alone))
    result.queues = list(found.values())
    if is_alone:
        _add_shares(found, steps, steps[0].step.shares.resource if steps[0].step.shares else result.scarcest_resource)
    elif any(queue.cohort for queue in names.values()):
        return [
            Omission(
                figures="queues: borrowed, lent and shares",
                reason=next(filter(None, (data.unseen_use for data in steps))),
            )
        ]
    return []
