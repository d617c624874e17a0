"""Searches for the highest arrival rate that keeps the scenario's thresholds: doubling first, then halving the gap."""

import math

from kueuebench.api import units
from kueuebench.api.plan import Step
from kueuebench.api.scenario import Arrivals, Scenario, Search
from kueuebench.scenarios.context import Context


def _range(scenario: Scenario, limit: float | None) -> tuple[float, float]:
    search = scenario.search or Search()
    highest = search.max_per_second or limit or 1000
    return search.min_per_second or min(1, highest / 2), highest


def probe(like: Step, scenario: Scenario, rate: float) -> Step:
    """The step that offers this rate for the search's window."""
    count = max(2, math.ceil(rate * units.seconds((scenario.search or Search()).window or "30s")))
    batch = like.batches[0].model_copy(update={"count": count, "arrivals": Arrivals(per_second=rate)})
    return like.model_copy(update={"variant": f"rate-{rate:g}", "count": count, "batches": [batch], "warm_up": None})


def next_rate(scenario: Scenario, limit: float | None, kept: dict[float, bool]) -> float | None:
    """What to try after these rates, given whether each kept the thresholds. None ends the search."""
    passed = max((rate for rate, good in kept.items() if good), default=None)
    failed = [rate for rate, good in kept.items() if not good]
    if passed is None:
        return None
    if not failed:
        highest = _range(scenario, limit)[1]
        return min(passed * 2, highest) if passed < highest else None
    refinements = (scenario.search or Search()).refinements
    done = len(kept) - 1 - list(kept).index(failed[0])
    middle = round((passed + min(failed)) / 2, 3)
    return middle if done < (2 if refinements is None else refinements) and middle not in kept else None


def steps(context: Context) -> list[Step]:
    limit = context.site.limits.jobs_per_second
    lowest, highest = _range(context.scenario, limit)
    if limit and highest > limit:
        raise context.refuse(
            "LimitExceeded", f"search.maxPerSecond is {highest:g}, over the limit jobsPerSecond of {limit:g}; lower it"
        )
    return [probe(context.uniform_step(1, context.shape(context.local_queue())), context.scenario, lowest)]
