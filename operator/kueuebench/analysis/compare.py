"""Two sets of repeats, compared. Jobs of one step share its luck, so the step is the sample, not the Job."""

import math
import statistics
from dataclasses import dataclass
from typing import Literal

from kueuebench.analysis.stats import t_critical
from kueuebench.api.figures import FIGURES
from kueuebench.api.plan import DIRECT
from kueuebench.api.record import Repeat

CONFIDENCE = 0.90
"""For all the gates together. One side raises an alarm, so the noise between repeats does in at most 5% of pairs."""
MIN_CHANGE = 0.10
"""The interval must clear this: runs differ by more than their repeats do."""
MIN_MILLISECONDS = 20

GATES = ["admissionLatency.p50", "admissionLatency.p95", "turnaround.p95", "completedPerHour"]
SHOWN = ["overhead.p50", "controlPlane.kueueCpu", "controlPlane.kueuePeakMemory", "controlPlane.apiserverP95"]
_HIGHER_IS_BETTER = ("completedPerHour",)

Judgement = Literal["Regression", "Improvement", "WithinNoise", "TooFewRepeats"]
_Key = tuple[str, str, int]


@dataclass(frozen=True)
class Difference:
    scenario: str
    variant: str
    count: int
    metric: str
    base: float
    """The geometric mean over the repeats, as is `new`."""
    new: float
    base_repeats: int
    new_repeats: int
    interval: tuple[float, float] | None
    """Of `change`."""
    judgement: Judgement
    gates: bool
    """Whether a regression here fails the comparison."""

    @property
    def change(self) -> float:
        return self.new / self.base - 1

    def __str__(self) -> str:
        show = FIGURES[self.metric].show
        interval = f", interval {self.interval[0]:+.0%} to {self.interval[1]:+.0%}" if self.interval else ""
        return (
            f"{self.metric} ({self.variant}, "
            f"count {self.count}) went from {show(self.base)} to {show(self.new)} ({self.change:+.0%}{interval})"
        )


def _logs(repeats: list[Repeat], metric: str) -> dict[_Key, list[float]]:
    found: dict[_Key, list[float]] = {}
    for repeat in repeats:
        if metric in repeat.figures:
            found.setdefault((repeat.scenario, repeat.variant, repeat.count), []).append(
                math.log(max(1, repeat.figures[metric]))
            )
    return found


def _difference(key: _Key, metric: str, base: list[float], new: list[float], confidence: float) -> Difference:
    before, after = statistics.fmean(base), statistics.fmean(new)
    degrees = len(base) + len(new) - 2
    interval = None
    judgement: Judgement = "TooFewRepeats"
    if degrees >= 2:
        variance = (sum((x - before) ** 2 for x in base) + sum((x - after) ** 2 for x in new)) / degrees
        # Pooling alone would let a long, quiet history hide the noise of a short run.
        apart = sum((statistics.variance(side) if len(side) > 1 else variance) / len(side) for side in (base, new))
        margin = t_critical(confidence, degrees) * math.sqrt(max(apart, variance * (1 / len(base) + 1 / len(new))))
        interval = (math.expm1(after - before - margin), math.expm1(min(20, after - before + margin)))
        noticeable = (
            FIGURES[metric].unit != "Milliseconds" or abs(math.exp(after) - math.exp(before)) >= MIN_MILLISECONDS
        )
        judgement = "WithinNoise"
        if noticeable and abs(after - before) - margin > math.log1p(MIN_CHANGE):
            judgement = "Regression" if (after > before) != (metric in _HIGHER_IS_BETTER) else "Improvement"
    return Difference(
        *key, metric, math.exp(before), math.exp(after), len(base), len(new), interval, judgement, _gates(key, metric)
    )


def _gates(key: _Key, metric: str) -> bool:
    return metric in GATES and key[1] != DIRECT


def compare(base: list[Repeat], new: list[Repeat]) -> list[Difference]:
    """Student's t on the logarithms, with the confidence shared out over the gates (Bonferroni)."""
    pairs = []
    for metric in GATES + SHOWN:
        before, after = _logs(base, metric), _logs(new, metric)
        pairs += [(key, metric, before[key], values) for key, values in after.items() if key in before]
    confidence = 1 - (1 - CONFIDENCE) / max(1, sum(_gates(key, metric) for key, metric, _, _ in pairs))
    position = {key: index for index, key in enumerate(dict.fromkeys((r.scenario, r.variant, r.count) for r in new))}
    return [_difference(*pair, confidence) for pair in sorted(pairs, key=lambda pair: position[pair[0]])]


def regressions(differences: list[Difference]) -> list[Difference]:
    return [difference for difference in differences if difference.gates and difference.judgement == "Regression"]


def can_tell(differences: list[Difference]) -> bool:
    gates = [difference for difference in differences if difference.gates]
    return bool(gates) and all(difference.judgement != "TooFewRepeats" for difference in gates)
