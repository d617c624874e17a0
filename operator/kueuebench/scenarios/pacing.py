"""Whether a plan's Jobs can be sent in time. How long they then wait and run does not count here."""

import math
from collections import Counter
from collections.abc import Iterator

from kueuebench.api import units
from kueuebench.api.plan import Batch, Step
from kueuebench.scenarios.arrivals import schedule
from kueuebench.scenarios.site import Problem

MAX_DRAWN = 5000
"""Up to this many Poisson arrivals, their seeded times are drawn. For more, a lower bound has to do."""
DEVIATIONS = 6


def _is_random(batch: Batch) -> bool:
    return batch.arrivals is not None and batch.arrivals.pattern == "Poisson"


def _least_seconds(batch: Batch) -> float:
    if batch.arrivals is None:
        return 0
    pauses: float = batch.count if batch.closed_loop else batch.count - 1
    if _is_random(batch):
        pauses = max(0, pauses - DEVIATIONS * math.sqrt(pauses))
    return pauses / batch.arrivals.per_second


def _wave_seconds(step: Step, batches: list[Batch], *, drawn: bool) -> float:
    least = max(map(_least_seconds, batches))
    random = list(filter(_is_random, batches))
    if drawn and random:
        return max(least, *(at for at, _ in schedule(step, random)))
    return least


def _milliseconds_by_scenario(steps: list[Step], jobs_per_second: float) -> Counter[str]:
    drawn = sum(batch.count for step in steps for batch in step.batches if _is_random(batch)) <= MAX_DRAWN
    found: Counter[str] = Counter()
    for step in steps:
        waves: dict[int, list[Batch]] = {}
        for batch in step.batches:
            waves.setdefault(batch.wave, []).append(batch)
        paced = sum(_wave_seconds(step, batches, drawn=drawn) for batches in waves.values())
        limited = (step.jobs - 1) / jobs_per_second if jobs_per_second else 0
        found[step.scenario] += int(min(max(paced, limited) * 1000, units.MAX_STORED))
    return found


def check(steps: list[Step], timeout: str, jobs_per_second: float) -> Iterator[Problem]:
    sending = _milliseconds_by_scenario(steps, jobs_per_second)
    if sending.total() <= units.milliseconds(timeout):
        return
    slowest = max(sending, key=sending.__getitem__)
    limit = f" (the limit jobsPerSecond is {jobs_per_second:g})" if jobs_per_second else ""
    yield Problem(
        "InvalidSpec",
        f"sending the Jobs takes at least {units.show_ms(sending.total())}, longest in scenario {slowest}, and timeout "
        f"is {timeout}; send fewer Jobs, raise timeout, or raise arrivals.perSecond or search.minPerSecond{limit}",
    )
