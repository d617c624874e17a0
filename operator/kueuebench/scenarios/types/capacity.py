"""Searches for the highest arrival rate that keeps the scenario's thresholds: doubling first, then halving the gap."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from kueuebench.analysis.thresholds import judge
from kueuebench.api import units
from kueuebench.api.answers import Answer, failed, passed
from kueuebench.api.arrivals import MAX_RATE, Arrivals, Rate
from kueuebench.api.base import Input, PositiveDuration, Rule
from kueuebench.api.captions import RATE
from kueuebench.api.plan import Step
from kueuebench.api.results import Capacity
from kueuebench.api.scenario_fields import Fields
from kueuebench.api.scenario_type import RunRule, ScenarioType
from kueuebench.scenarios.outline import Outline, Size

if TYPE_CHECKING:
    from kueuebench.analysis.scenario import ScenarioData
    from kueuebench.api.policy import Threshold
    from kueuebench.api.record import Conclusion
    from kueuebench.api.scenario import Scenario
    from kueuebench.scenarios.context import Context

DEFAULT_WINDOW = "30s"
DEFAULT_REFINEMENTS = 2
DEFAULT_HIGHEST = 1000


class Search(Input):
    """The range of a capacity search."""

    rules = (
        Rule(
            "!has(self.minPerSecond) || !has(self.maxPerSecond) || self.minPerSecond < self.maxPerSecond",
            lambda s: None in (s.min_per_second, s.max_per_second) or s.min_per_second < s.max_per_second,
            "minPerSecond must be less than maxPerSecond",
        ),
    )

    min_per_second: Rate | None = None
    """The first rate tried; 1 by default. It doubles until a threshold breaks."""
    max_per_second: Rate | None = None
    """The highest rate tried; by default the namespace's limit, else 1,000."""
    window: PositiveDuration | None = None
    """How long each rate is offered; 30s by default."""
    refinements: Annotated[int, Field(ge=0, le=8)] | None = None
    """How many times the range between the passing and the failing rate is then halved; 2 by default."""


class CapacityFields(Fields):
    """The search takes the place of arrivals."""

    rules = (
        Rule(
            "!has(self.arrivals)",
            lambda s: s.arrivals is None,
            "a capacity search chooses its own rates; replace arrivals with search",
        ),
    )

    search: Search | None = None
    """capacity: the rates to try. The thresholds that name this scenario decide whether a rate passes."""


def _search(scenario: Scenario) -> Search:
    return CapacityFields.of(scenario).search or Search()


def _range(scenario: Scenario, limit: float | None) -> tuple[float, float]:
    search = _search(scenario)
    highest = search.max_per_second or min(limit or DEFAULT_HIGHEST, MAX_RATE)
    return search.min_per_second or min(1, highest / 2), highest


def _count(scenario: Scenario, rate: float) -> int:
    return max(2, math.ceil(rate * units.seconds(_search(scenario).window or DEFAULT_WINDOW)))


def probe(like: Step, scenario: Scenario, rate: float) -> Step:
    """The step that offers this rate for the search's window."""
    count = _count(scenario, rate)
    batch = like.batches[0].model_copy(update={"count": count, "arrivals": Arrivals(per_second=rate)})
    return like.model_copy(update={"variant": f"{RATE}{rate:g}", "count": count, "batches": [batch], "warm_up": None})


def next_rate(scenario: Scenario, limit: float | None, kept: dict[float, bool]) -> float | None:
    """What to try after these rates, given whether each kept the thresholds. None ends the search."""
    best = max((rate for rate, good in kept.items() if good), default=None)
    broken = [rate for rate, good in kept.items() if not good]
    if best is None:
        return None
    if not broken:
        _, highest = _range(scenario, limit)
        return min(best * 2, highest) if best < highest else None
    refinements = _search(scenario).refinements
    if refinements is None:
        refinements = DEFAULT_REFINEMENTS
    refined = len(kept) - 1 - list(kept).index(broken[0])
    middle = round((best + min(broken)) / 2, 3)
    return middle if refined < refinements and middle not in kept else None


def _probes(scenario: ScenarioData) -> dict[float, bool | None]:
    """Whether each rate kept the thresholds, in the order tried. None if it was not held, or not judged."""
    thresholds = scenario.record.spec.thresholds or []
    kept: dict[float, bool | None] = {}
    for group in sorted(scenario.groups, key=lambda group: group.steps[0].step.index):
        step = group.steps[0].step
        outcomes = {judge(threshold, group.result)[0] for threshold in thresholds if threshold.applies_to(step)}
        arrivals = step.batches[0].arrivals
        rate = arrivals.per_second if arrivals else 0
        if any(data.fell_behind for data in group.steps):
            kept[rate] = None
        elif "Failed" in outcomes:
            kept[rate] = False
        else:
            kept[rate] = True if outcomes == {"Passed"} else None
    return kept


def _bracket(scenario: ScenarioData) -> Capacity:
    kept = _probes(scenario)
    return Capacity(
        scenario=scenario.name,
        passed_per_minute=max((round(rate * 60) for rate, good in kept.items() if good), default=None),
        failed_per_minute=min((round(rate * 60) for rate, good in kept.items() if good is False), default=None),
    )


def _show_rate(per_minute: int | None) -> str | None:
    return f"{per_minute / 60:g} Jobs/s" if per_minute else None


class CapacitySearch(ScenarioType):
    """It overloads Kueue on purpose, at rates that it picks as it goes, so no two runs need have the same results."""

    name = "capacity"
    fields = CapacityFields
    run_rules = (
        RunRule(
            "has(self.thresholds) && self.thresholds.exists(t, has(t.scenario) && t.scenario == s.name)",
            lambda run, s: any(t.scenario == s.name for t in run.thresholds or []),
            "a capacity scenario needs a threshold to keep; add one that names it under thresholds",
        ),
    )
    judges_thresholds = True
    comparable = False

    def least_size(self, outline: Outline) -> Size:
        lowest, _ = _range(outline.scenario, outline.limits.jobs_per_second)
        return outline.uniform_size([_count(outline.scenario, lowest)])

    def steps(self, context: Context) -> list[Step]:
        limit = context.site.limits.jobs_per_second
        lowest, highest = _range(context.scenario, limit)
        if limit and highest > limit:
            raise context.refuse(
                "LimitExceeded",
                f"search.maxPerSecond is {highest:g}, over the limit jobsPerSecond of {limit:g}; lower it",
            )
        return [probe(context.uniform_step(1, context.shape(context.local_queue())), context.scenario, lowest)]

    def may_select(self, threshold: Threshold, step: Step) -> bool:
        """The rates to come are not known, but none is lower than the first."""
        names_a_rate = threshold.variant is None or threshold.variant.startswith(RATE)
        is_in_reach = threshold.count is None or threshold.count >= step.count
        at_every_rate = threshold.model_copy(update={"variant": None, "count": None})
        return names_a_rate and is_in_reach and at_every_rate.applies_to(step)

    def next_steps(self, scenario: ScenarioData) -> list[Step]:
        probes = _probes(scenario)
        kept = {rate: good for rate, good in probes.items() if good is not None}
        if len(kept) < len(probes):
            return []
        spec = scenario.record.spec.scenario(scenario.name)
        rate = next_rate(spec, scenario.record.jobs_per_second, kept)
        return [probe(scenario.steps[0].step, spec, rate)] if rate else []

    def prove_scenario(self, scenario: ScenarioData) -> Answer:
        bracket = _bracket(scenario)
        good = _show_rate(bracket.passed_per_minute)
        bad = _show_rate(bracket.failed_per_minute)
        if good and bad:
            return passed(f"{good} kept the thresholds and {bad} did not")
        if bad:
            return failed(f"even {bad} broke a threshold; lower search.minPerSecond")
        fix = "raise search.maxPerSecond or the namespace's limits"
        if scenario.name in scenario.record.searches_short_of_memory:
            fix = "the next would not fit in Kueue's memory, so shorten search.window or have that limit raised"
        return failed(f"no rate that was held broke a threshold (the highest was {good or 'none'}); {fix}")

    def add_to_conclusion(self, conclusion: Conclusion, scenario: ScenarioData) -> None:
        conclusion.capacity.append(_bracket(scenario))
