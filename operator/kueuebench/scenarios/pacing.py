"""Whether a plan's Jobs can be sent in time. How long they then wait and run does not count here."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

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


def _delay_seconds(step: Step, job_class: str | None) -> float:
    """Its startAfter, and those of the classes that it waits for."""
    delay = 0
    while job_class:
        stage = step.stage(job_class)
        delay += stage.start_after_milliseconds
        job_class = stage.wait_for
    return delay / 1000


def step_seconds(step: Step, rates: Mapping[str | None, float], *, drawn: bool) -> float:
    """The background is cut off when the rest has ended, so its length does not count."""
    if step.window_milliseconds:
        return (
            max(_delay_seconds(step, name) for name in step.shapes)
            + (step.lead_in_milliseconds + step.window_milliseconds) / 1000
        )
    waves: dict[int, dict[float, list[Batch]]] = {}
    sent: Counter[str | None] = Counter()
    for batch in step.batches:
        if not step.stage(batch.job_class).background:
            waves.setdefault(batch.wave, {}).setdefault(_delay_seconds(step, batch.job_class), []).append(batch)
            sent[batch.namespace] += batch.count
    paced = sum(
        max(delay + _wave_seconds(step, batches, drawn=drawn) for delay, batches in wave.items())
        for wave in waves.values()
    )
    return max(paced, *((jobs - 1) / rates[name] if rates[name] else 0 for name, jobs in sent.items()))


def check(steps: list[Step], timeout: str, rates: Mapping[str | None, float]) -> Iterator[Problem]:
    """`rates` has each namespace's limit jobsPerSecond, with None for the run's own."""
    drawn = sum(batch.count for step in steps for batch in step.batches if _is_random(batch)) <= MAX_DRAWN
    sending: Counter[str] = Counter()
    for step in steps:
        sending[step.scenario] += int(min(step_seconds(step, rates, drawn=drawn) * 1000, units.MAX_STORED))
    if sending.total() <= units.milliseconds(timeout):
        return
    slowest = max(sending, key=sending.__getitem__)
    jobs_per_second = min(filter(None, rates.values()), default=0)
    limit = f" (the limit jobsPerSecond is {jobs_per_second:g})" if jobs_per_second else ""
    is_staged = any(step.stages for step in steps if step.scenario == slowest)
    waits = "; startAfter and window count too" if is_staged else ""
    yield Problem(
        "InvalidSpec",
        f"sending the Jobs takes at least {units.show_ms(sending.total())}, longest in scenario {slowest}, and timeout "
        f"is {timeout}; send fewer Jobs, raise timeout, or raise arrivals.perSecond or search.minPerSecond"
        f"{limit}{waits}",
    )
