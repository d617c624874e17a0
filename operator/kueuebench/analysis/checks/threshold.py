"""spec.thresholds: one check for each, with the worst result that it selects."""

from collections.abc import Iterator

from kueuebench.analysis import delays
from kueuebench.analysis.checks.registry import Answer, scenario_check, worst
from kueuebench.analysis.scenario import Group, ScenarioData
from kueuebench.analysis.thresholds import judge, margin
from kueuebench.api.figures import FIGURES
from kueuebench.api.policy import Threshold


def _answer(scenario: ScenarioData, threshold: Threshold, group: Group) -> Answer:
    outcome, message = judge(threshold, group.result)
    if outcome == "Failed" and FIGURES[threshold.metric].is_of_speed and delays.is_the_hosts(scenario, group):
        message += ", but the sandbox's host was out of CPU"
        return Answer("NotCheckable", message, required=True, metric=threshold.metric)
    return Answer(outcome, message, required=True, needs_validity=True, metric=threshold.metric)


@scenario_check("Threshold", "Policy")
def check(scenario: ScenarioData) -> Iterator[Answer | None]:
    if scenario.scenario_type.judges_thresholds:
        return
    for threshold in scenario.record.spec.thresholds or []:
        groups = [group for group in reversed(scenario.groups) if threshold.applies_to(group.steps[0].step)]
        groups.sort(key=lambda group: margin(threshold, group.result))
        yield worst(_answer(scenario, threshold, group) for group in groups)
