"""spec.thresholds: one check for each, with the worst result that it selects."""

from collections.abc import Iterator

from kueuebench.analysis import delays
from kueuebench.analysis.checks.registry import Answer, not_checkable, scenario_check, worst
from kueuebench.analysis.scenario import Group, ScenarioData
from kueuebench.analysis.thresholds import judge
from kueuebench.api.figures import FIGURES
from kueuebench.api.policy import Threshold


def _answer(scenario: ScenarioData, threshold: Threshold, group: Group) -> Answer:
    outcome, message = judge(threshold, group.result)
    if outcome == "Failed" and FIGURES[threshold.metric].is_of_speed and delays.is_the_hosts(scenario, group):
        return not_checkable(f"{message}, but the sandbox's host was out of CPU", required=True)
    return Answer(outcome, message, required=True, needs_validity=True)


@scenario_check("Threshold", "Policy")
def check(scenario: ScenarioData) -> Iterator[Answer | None]:
    if scenario.scenario_type.judges_thresholds:
        return
    for threshold in scenario.record.spec.thresholds or []:
        groups = [group for group in reversed(scenario.groups) if threshold.applies_to(group.steps[0].step)]
        yield worst(_answer(scenario, threshold, group) for group in groups)
