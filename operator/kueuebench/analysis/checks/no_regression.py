"""No gated figure is worse than the baseline's by more than the noise."""

from collections.abc import Iterator

from kueuebench.analysis import compare
from kueuebench.analysis.checks.registry import Answer, not_checkable, scenario_check
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.api.plan import DIRECT
from kueuebench.api.record import Repeat

MIN_REPEATS = 4
"""Of both sides together, for `compare` to know their noise."""
MAX_NAMED = 8


def _left_out(base: list[Repeat], scenario: ScenarioData) -> str:
    """So that "no regression" is not taken for a word on results that had nothing to be compared with."""
    covered = {(repeat.scenario, repeat.variant, repeat.count) for repeat in base}
    missing = [
        group.title
        for group in scenario.groups
        if group.repeats and group.result.variant != DIRECT and group.result.key not in covered
    ]
    if not missing:
        return ""
    named = missing[:MAX_NAMED]
    if len(missing) > MAX_NAMED:
        named.append(f"and {len(missing) - MAX_NAMED} more")
    return f"; the baseline lacks these results, so they were not compared: {'; '.join(named)}"


@scenario_check("NoRegression", "Policy")
def check(scenario: ScenarioData) -> Iterator[Answer]:
    baseline, asked = scenario.record.baseline, scenario.record.spec.baseline
    if baseline is None or asked is None or not scenario.scenario_type.comparable:
        return
    measured = scenario.repeats()
    differences = compare.compare(baseline.repeats, measured)
    left_out = _left_out(baseline.repeats, scenario)
    against = f"against {baseline.description}"
    if worse := compare.regressions(differences):
        more = f", and {len(worse) - 1} more figures regressed" if len(worse) > 1 else ""
        yield Answer("Failed", f"{against}, {worse[0]}{more}{left_out}", needs_validity=True)
    elif compare.can_tell(differences):
        yield Answer("Passed", f"no regression beyond the noise {against}{left_out}", needs_validity=True)
    else:
        # A schedule's own history has to start somewhere, so its first runs pass without this check. But a gate that
        # could never tell, even with all the runs that it asks for, must not pass for ever.
        repeats = max((len(group.steps) for group in scenario.groups), default=0)
        is_own = asked.last_passed is not None and asked.schedule in (None, scenario.record.schedule)
        will_tell = is_own and ((asked.last_passed or 0) + 1) * repeats >= MIN_REPEATS
        if will_tell:
            why = "too few runs have passed so far to tell"
        elif differences or is_own:
            knobs = "repeats" if asked.run else "repeats or baseline.lastPassed"
            why = f"there are too few repeats to tell; raise {knobs}, so that both sides have {MIN_REPEATS} together"
        else:
            why = "there is no valid result of this scenario and count on both sides; give both the same scenarios"
        yield not_checkable(f"{against}, {why}", required=not will_tell)
