"""No gated figure is worse than the baseline's by more than the noise."""

from collections.abc import Iterator

from kueuebench.analysis import compare
from kueuebench.analysis.checks.registry import Answer, not_checkable, scenario_check
from kueuebench.analysis.scenario import ScenarioData


@scenario_check("NoRegression", "Policy")
def check(scenario: ScenarioData) -> Iterator[Answer]:
    baseline, asked = scenario.record.baseline, scenario.record.spec.baseline
    if baseline is None or asked is None or scenario.type == "capacity":
        return
    differences = compare.compare(baseline.repeats, scenario.repeats())
    if worse := compare.regressions(differences):
        more = f", and {len(worse) - 1} more figures regressed" if len(worse) > 1 else ""
        yield Answer("Failed", f"against {baseline.description}, {worse[0]}{more}", needs_validity=True)
    elif compare.can_tell(differences):
        yield Answer("Passed", f"no regression beyond the noise against {baseline.description}", needs_validity=True)
    else:
        why = "there are too few repeats to tell" if differences else "it has no result for this scenario and count"
        # A history has to start somewhere, so its first runs pass without this check.
        yield not_checkable(f"against {baseline.description}, {why}", required=asked.run is not None)
