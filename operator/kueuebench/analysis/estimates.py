"""How far one figure moved between two sides, how sure that is, and whether it counts as a change."""

import math
import statistics
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from kueuebench.analysis.stats import t_critical, t_within
from kueuebench.api.figures import FIGURES

MIN_CHANGE = 0.10
"""The interval must clear this: runs differ by more than their repeats do."""
MIN_MILLISECONDS = 20
_HIGHER_IS_BETTER = ("completedPerHour",)

Judgement = Literal["Regression", "Improvement", "WithinNoise", "TooFewRepeats"]


class Subject(NamedTuple):
    """A figure of all of a step's Jobs, or of those of one class or one ClusterQueue."""

    scenario: str
    variant: str
    size: int
    metric: str
    job_class: str | None = None
    queue: str | None = None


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
    job_class: str | None = None
    queue: str | None = None

    @property
    def change(self) -> float:
        return self.new / self.base - 1

    @property
    def group(self) -> tuple[str, str, int]:
        return self.scenario, self.variant, self.count

    @property
    def part(self) -> str:
        """Whose figure it is; empty for all Jobs'."""
        if self.job_class:
            return f"class {self.job_class}"
        return f"queue {self.queue}" if self.queue else ""

    @property
    def has_changed(self) -> bool:
        return self.judgement in ("Regression", "Improvement")

    @property
    def is_worse(self) -> bool:
        """By its mean, however unsure that is."""
        return (self.new > self.base) != (self.metric in _HIGHER_IS_BETTER)

    @property
    def spread(self) -> float:
        """The factor between the change and either end of its interval."""
        return (self.interval[1] + 1) / (self.change + 1) if self.interval else math.inf

    @property
    def reach(self) -> float:
        """The largest factor of change, up or down, that its interval allows."""
        if self.interval is None or self.interval[0] <= -1:
            return math.inf
        return max(self.interval[1] + 1, 1 / (self.interval[0] + 1))

    def __str__(self) -> str:
        show = FIGURES[self.metric].show
        interval = f", interval {self.interval[0]:+.0%} to {self.interval[1]:+.0%}" if self.interval else ""
        return (
            f"{self.metric}{f' of {self.part}' if self.part else ''} ({self.variant}, "
            f"count {self.count}) went from {show(self.base)} to {show(self.new)} ({self.change:+.0%}{interval})"
        )


@dataclass(frozen=True)
class Estimate:
    """Of the figure's logarithm."""

    subject: Subject
    gates: bool
    base: list[float]
    new: list[float]
    error: float = 0
    """The standard error of the difference of the means."""
    degrees: int = 0
    """0 where there are too few values to know their noise."""

    @classmethod
    def unpaired(cls, subject: Subject, gates: bool, base: list[float], new: list[float]) -> Self:
        degrees = len(base) + len(new) - 2
        if degrees < 2:
            return cls(subject, gates, base, new)
        variance = sum(statistics.pvariance(side) * len(side) for side in (base, new)) / degrees
        # Pooling alone would let a long, quiet history hide the noise of a short run.
        apart = sum((statistics.variance(side) if len(side) > 1 else variance) / len(side) for side in (base, new))
        return cls(subject, gates, base, new, math.sqrt(max(apart, variance * (1 / len(base) + 1 / len(new)))), degrees)

    @classmethod
    def paired(cls, subject: Subject, gates: bool, base: list[float], new: list[float]) -> Self:
        """What the machine did to both values of a pair drops out."""
        if len(base) < 2:
            return cls(subject, gates, base, new)
        steps = [after - before for before, after in zip(base, new, strict=True)]
        return cls(subject, gates, base, new, statistics.stdev(steps) / math.sqrt(len(steps)), len(steps) - 1)

    @property
    def _shift(self) -> float:
        return statistics.fmean(self.new) - statistics.fmean(self.base)

    @property
    def _means(self) -> tuple[float, float]:
        return math.exp(statistics.fmean(self.base)), math.exp(statistics.fmean(self.new))

    @property
    def p_value(self) -> float:
        """How likely noise alone is to make so large a shift of a change that is too small to count."""
        before, after = self._means
        excess = abs(self._shift) - math.log1p(MIN_CHANGE)
        is_slight = FIGURES[self.subject.metric].unit == "Milliseconds" and abs(after - before) < MIN_MILLISECONDS
        if not self.degrees or excess <= 0 or is_slight:
            return 1
        return 1 - t_within(excess / self.error, self.degrees) if self.error else 0

    def difference(self, alpha: float) -> Difference:
        """With an interval of confidence 1 - alpha."""
        scenario, variant, count, metric, job_class, queue = self.subject
        interval = None
        judgement: Judgement = "TooFewRepeats"
        if self.degrees:
            margin = t_critical(1 - alpha, self.degrees) * self.error
            interval = (math.expm1(self._shift - margin), math.expm1(min(20, self._shift + margin)))
            judgement = "WithinNoise"
            if self.p_value <= alpha:
                judgement = "Regression" if (self._shift > 0) != (metric in _HIGHER_IS_BETTER) else "Improvement"
        sizes = len(self.base), len(self.new)
        return Difference(
            scenario, variant, count, metric, *self._means, *sizes, interval, judgement, self.gates, job_class, queue
        )


def judged_together(estimates: list[Estimate], alpha: float) -> list[Difference]:
    """Benjamini and Hochberg's procedure. Where nothing changed, it calls anything a change with a chance of alpha.

    Bonferroni's does so too, but with a row for each class it would miss changes that all their figures agree on.
    """
    ordered = sorted(estimate.p_value for estimate in estimates)
    found = max((rank for rank, p in enumerate(ordered, start=1) if p <= alpha * rank / len(ordered)), default=1)
    return [estimate.difference(alpha * found / len(ordered)) for estimate in estimates]
