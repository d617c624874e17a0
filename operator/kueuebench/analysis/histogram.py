"""Prometheus histograms: differences over a window, sums over windows, and quantiles."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from kueuebench.api.log import Labels


@dataclass(frozen=True)
class Histogram:
    buckets: dict[float, float] = field(default_factory=dict)
    """Cumulative counts by upper bound. The bounds are those of the scrape."""
    total: float = 0

    @classmethod
    def of(cls, name: str, series: Iterable[tuple[str, Labels, float]]) -> Self:
        buckets: dict[float, float] = {}
        total = 0.0
        for found, labels, value in series:
            if found == f"{name}_bucket":
                bound = float(dict(labels)["le"])
                buckets[bound] = buckets.get(bound, 0) + value
            elif found == f"{name}_sum":
                total += value
        return cls(buckets, total)

    def _at(self, bound: float) -> float:
        return max((count for upper, count in self.buckets.items() if upper <= bound), default=0)

    def __add__(self, other: "Histogram") -> "Histogram":
        bounds = self.buckets.keys() | other.buckets.keys()
        return Histogram({bound: self._at(bound) + other._at(bound) for bound in bounds}, self.total + other.total)

    def __sub__(self, earlier: "Histogram") -> "Histogram":
        """A series appears on first use, so one that was absent earlier started at 0."""
        return Histogram(
            {bound: count - earlier._at(bound) for bound, count in self.buckets.items()}, self.total - earlier.total
        )

    @property
    def count(self) -> int:
        return round(self.buckets.get(math.inf, 0))

    @property
    def went_backwards(self) -> bool:
        return any(count < 0 for count in self.buckets.values())

    def quantile(self, share: float) -> float | None:
        """Linear within the bucket, as Prometheus does it. Past the last finite bound it is that bound."""
        if self.count <= 0 or self.went_backwards:
            return None
        rank, lower, below = min(1.0, max(share, 1e-9)) * self.count, 0.0, 0.0
        for upper, count in sorted(self.buckets.items()):
            if count >= rank:
                return lower if math.isinf(upper) else lower + (upper - lower) * (rank - below) / (count - below)
            lower, below = upper, count
        return lower

    def quantile_ms(self, share: float) -> int | None:
        value = self.quantile(share)
        return None if value is None else round(value * 1000)
