"""Which rates of a capacity search kept the thresholds."""

from kueuebench.analysis.arrivals import fell_behind
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.analysis.thresholds import judge
from kueuebench.api.results import Capacity


def probes(scenario: ScenarioData) -> dict[float, bool | None]:
    """By rate, in the order tried. None where the rate was not really offered, or its figures are missing."""
    thresholds = [t for t in scenario.record.spec.thresholds or [] if t.scenario in (None, scenario.name)]
    kept: dict[float, bool | None] = {}
    for group in sorted(scenario.groups, key=lambda group: group.steps[0].step.index):
        outcomes = {
            judge(threshold, group.result)[0] for threshold in thresholds if threshold.selects(*group.result.key)
        }
        arrivals = group.steps[0].step.batches[0].arrivals
        unknown = any(map(fell_behind, group.steps)) or ("NotCheckable" in outcomes and "Failed" not in outcomes)
        kept[arrivals.per_second if arrivals else 0] = None if unknown else "Failed" not in outcomes
    return kept


def bracket(scenario: ScenarioData) -> Capacity:
    kept = probes(scenario)
    return Capacity(
        scenario=scenario.name,
        passed_per_minute=max((round(rate * 60) for rate, good in kept.items() if good), default=None),
        failed_per_minute=min((round(rate * 60) for rate, good in kept.items() if good is False), default=None),
    )
