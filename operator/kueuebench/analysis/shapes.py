"""A Job's size and duration: those on its first event, else those of its class."""

from collections import Counter
from typing import Any

from kueuebench.api import units
from kueuebench.api.log import Event, PodSet
from kueuebench.api.plan import Shape, Step

MAX_REMEMBERED = 1024
_MOST_PODS = 2**31 - 1
_NOTHING = Shape(requests={}, duration_milliseconds=0, image="")


class _Requested(Shape):
    """The shape of a Job that told its own size. If its pod sets differ, `requests` are those of its mean pod."""

    totals: dict[str, int]

    @property
    def demand(self) -> dict[str, int]:
        return self.totals | {"pods": self.pods}


class _Observed(_Requested):
    """Nobody knows how long somebody else's job was meant to run."""

    @property
    def known_duration(self) -> None:
        return None


def _resized(planned: Shape, pod_sets: tuple[PodSet, ...], kind: type[_Requested] = _Requested) -> _Requested:
    pods = 0
    totals: Counter[str] = Counter()
    for _, count, requests in pod_sets:
        pods += count
        totals.update({resource: amount * count for resource, amount in requests})
    mean = {resource: total // max(1, pods) for resource, total in totals.items()}
    fields: dict[str, Any] = dict(planned) | {"pods": pods, "requests": mean, "totals": dict(totals)}
    return kind.model_construct(**fields)


class Shapes:
    """Gives Jobs that asked for the same thing one Shape between them."""

    def __init__(self, step: Step) -> None:
        self.unknown_class: str | None = None
        """A class that is not in the plan, and whose Jobs did not tell their size and duration."""
        self._planned = step.shapes
        self._remembered: dict[object, Shape] = {}

    def of(self, submitted: Event) -> Shape:
        request = (submitted.job_class, submitted.pod_sets, submitted.duration_milliseconds)
        shape = self._remembered.get(request)
        if shape is None:
            if len(self._remembered) >= MAX_REMEMBERED:
                self._remembered.clear()
            shape = self._remembered[request] = self._make(submitted)
        return shape

    def _make(self, submitted: Event) -> Shape:
        job_class = submitted.job_class or ""
        duration = submitted.duration_milliseconds
        if job_class not in self._planned and (submitted.pod_sets is None or duration is None):
            self.unknown_class = job_class
        shape = self._planned.get(job_class, _NOTHING)
        if duration is not None:
            shape = shape.model_copy(update={"duration_milliseconds": duration})
        return shape if submitted.pod_sets is None else _resized(shape, submitted.pod_sets)


class ObservedShapes(Shapes):
    """For other people's Workloads, which may ask for more than the tables' integers hold."""

    def _make(self, submitted: Event) -> Shape:
        shape = _resized(_NOTHING, submitted.pod_sets or (), _Observed)
        shape.pods = min(shape.pods, _MOST_PODS)
        shape.totals = {resource: min(total, units.MAX_STORED) for resource, total in shape.totals.items()}
        return shape
