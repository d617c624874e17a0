"""spec.thresholds: one check for each, with the worst result that it selects."""

from collections.abc import Iterator

from kueuebench.analysis.checks.registry import Answer, scenario_check, worst
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.analysis.thresholds import judge


@scenario_check("Threshold", "Policy")
def check(scenario: ScenarioData) -> Iterator[Answer | None]:
    if scenario.scenario_type.judges_thresholds:
        return
    for threshold in scenario.record.spec.thresholds or []:
        yield worst(
            Answer(*judge(threshold, group.result), required=True, needs_validity=True)
            for group in reversed(scenario.groups)
            if threshold.applies_to(group.steps[0].step)
        )
