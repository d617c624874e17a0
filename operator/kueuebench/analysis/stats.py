"""The little statistics that the results need."""

import math
from collections.abc import Callable, Iterable, Sequence

from kueuebench.api.results import Percentiles


def rank(count: int, percent: int) -> int:
    """The nearest rank of a percentile among so many values, from 1."""
    return max(1, -(-count * percent // 100))


def nearest_rank(ordered: Sequence[int], percent: int) -> int:
    return ordered[rank(len(ordered), percent) - 1]


def to_ms(microseconds: float) -> int:
    return round(microseconds / 1000)


def from_ranks(percentile: Callable[[int], int]) -> Percentiles:
    """`percentile` gives the microseconds at a percent."""
    p50, p95, p99, most = (to_ms(percentile(percent)) for percent in (50, 95, 99, 100))
    return Percentiles(p50_milliseconds=p50, p95_milliseconds=p95, p99_milliseconds=p99, max_milliseconds=most)


def percentiles(microseconds: Iterable[int]) -> Percentiles | None:
    ordered = sorted(microseconds)
    return from_ranks(lambda percent: nearest_rank(ordered, percent)) if ordered else None


def t_within(t: float, degrees: int) -> float:
    """P(|T| < t), by the finite series that holds for whole degrees of freedom."""
    angle = math.atan(t / math.sqrt(degrees))
    odd = degrees % 2
    term, total = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total


def t_critical(confidence: float, degrees: int) -> float:
    """Student's two-sided critical value."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if t_within(math.tan(middle), degrees) < confidence else (low, middle)
    return math.tan(low)
