"""How a class's Jobs differ from each other: seeded distributions of their duration, size and pod count."""

import math
import random
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from statistics import NormalDist
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import Field, model_validator

from kueuebench.api import units
from kueuebench.api.base import Duration, Input, Quantity
from kueuebench.api.metadata import ResourceName

Value = TypeVar("Value")
Read = Callable[[Any], int]
"""Turns a value as the user wrote it into our integer."""
PodCount = Annotated[int, Field(ge=1, le=10_000)]

_NORMAL = NormalDist()
_FORMS = ({"values"}, {"values", "weights"}, {"min", "max"}, {"median", "p95", "max"}, {"min", "median", "p95", "max"})
_POINTS = 200


class Distribution(Input, Generic[Value]):
    """One of three forms: values; min and max (uniform); or median, p95 and max (log-normal)."""

    values: Annotated[list[Value], Field(min_length=1, max_length=32)] | None = None
    """The values to choose from."""
    weights: Annotated[list[Annotated[int, Field(ge=1)]], Field(max_length=32)] | None = None
    """One weight for each value; equal by default."""
    min: Value | None = None
    """The minimum."""
    median: Value | None = None
    """The median."""
    p95: Value | None = None
    """The 95th percentile."""
    max: Value | None = None
    """The maximum."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if {name for name, value in self if value is not None} not in _FORMS:
            raise ValueError("set values, or min and max, or median, p95 and max")
        if self.weights is not None and len(self.weights) != len(self.values or []):
            raise ValueError("weights must have one number for each of values")
        return self

    def mistake(self, read: Read) -> str | None:
        stated = [read(value) for value in (self.min, self.median, self.p95, self.max) if value is not None]
        if stated != sorted(stated):
            return "min, median, p95 and max must not fall from one to the next; put them in order"
        if self.median is not None and not read(self.median):
            return "median must be above 0"
        return None

    def at(self, rank: float, read: Read, *, digits: int | None = None) -> int:
        """The value that a share `rank` of all draws is below. One from a range can be rounded to `digits`."""
        if self.values:
            ordered = sorted(zip(map(read, self.values), self.weights or [1] * len(self.values), strict=True))
            ends = list(accumulate(weight for _, weight in ordered))
            return ordered[min(bisect_right(ends, rank * ends[-1]), len(ends) - 1)][0]
        most = read(self.max)
        if rank >= 1:
            return most
        least = 1 if self.min is None else read(self.min)
        if self.median is None:
            value = least + math.floor(rank * (most - least + 1))
        else:
            sigma = math.log(read(self.p95) / read(self.median)) / _NORMAL.inv_cdf(0.95)
            value = round(read(self.median) * math.exp(sigma * _NORMAL.inv_cdf(max(rank, 1e-9))))
        if digits:
            value = round(value, digits - len(str(value)))
        return max(least, min(most, value))

    def mean(self, read: Read) -> float:
        return sum(self.at((point + 0.5) / _POINTS, read) for point in range(_POINTS)) / _POINTS


# A plan is pickled for the recorder, and pickle finds a class only by a plain name.
class Durations(Distribution[Duration]):
    """Durations, in one of three forms: values; min and max (uniform); or median, p95 and max (log-normal)."""


class Quantities(Distribution[Quantity]):
    """Quantities: values; min and max (uniform); or median, p95 and max (log-normal)."""


class PodCounts(Distribution[PodCount]):
    """Pod counts: values; min and max (uniform); or median, p95 and max (log-normal)."""


def _reader(resource: str) -> Read:
    return lambda text: units.amount(resource, text)


class Variation(Input):
    """Draws these for each Job. Its resources rise and fall together; its duration and pods are drawn apart."""

    seed: int | None = None
    """The same seed gives the same Jobs; 0 by default."""
    duration: Durations | None = None
    """How long each pod runs."""
    cpu: Quantities | None = None
    """CPU per pod."""
    memory: Quantities | None = None
    """Memory per pod."""
    extended_resources: Annotated[dict[ResourceName, Quantities], Field(max_length=8)] | None = None
    """Other resources per pod."""
    pods: PodCounts | None = None
    """Pods per Job."""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        for name, distribution, read in self._distributions():
            mistake = distribution.mistake(read)
            if mistake:
                raise ValueError(f"{name}: {mistake}")
        return self

    def _distributions(self) -> Iterator[tuple[str, Distribution[Any], Read]]:
        if self.duration:
            yield "duration", self.duration, units.milliseconds
        if self.pods:
            yield "pods", self.pods, int
        for resource, distribution in self.resources.items():
            yield resource, distribution, _reader(resource)

    @property
    def resources(self) -> dict[str, Distribution[Any]]:
        named = {"cpu": self.cpu, "memory": self.memory, **(self.extended_resources or {})}
        return {name: each for name, each in named.items() if each}

    @property
    def changes_size(self) -> bool:
        return bool(self.resources or self.pods)

    def requests_at(self, rank: float) -> dict[str, int]:
        """Two digits keep the sizes few, and the analysis follows each size's room in the quota."""
        return {name: each.at(rank, _reader(name), digits=2) for name, each in self.resources.items()}

    def mean_requests(self) -> dict[str, float]:
        return {name: each.mean(_reader(name)) for name, each in self.resources.items()}

    def dice(self, stream: str) -> random.Random:
        return random.Random(f"{self.seed or 0}/{stream}")
