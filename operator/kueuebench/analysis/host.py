"""When a sandbox's host was out of CPU."""

from dataclasses import dataclass, field

from kueuebench.analysis.spans import merged
from kueuebench.api import gauges
from kueuebench.api.log import SECOND, Sample

SATURATED = 0.9
"""Of all cores."""


@dataclass
class HostLoad:
    """Takes the host's gauges in their order. Each stands for the time since the one before."""

    saturated: list[tuple[int, int]] = field(default_factory=list)
    seconds: float = 0
    saturated_seconds: float = 0
    foreign_seconds: float = 0
    """Of the saturated ones, the share that went to programs outside the sandbox."""
    _last_at: int | None = None
    _last_if_saturated: float = 0

    def take(self, sample: Sample) -> None:
        if sample.name == gauges.HOST_FOREIGN:
            self.foreign_seconds += sample.value * self._last_if_saturated
            return
        since = self._last_at or sample.observed_at - SECOND
        self._last_at = sample.observed_at
        length = (sample.observed_at - since) / SECOND
        self.seconds += length
        self._last_if_saturated = length if sample.value >= SATURATED else 0
        if self._last_if_saturated:
            self.saturated_seconds += length
            self.saturated[-1:] = merged([*self.saturated[-1:], (since, sample.observed_at)])
