"""Puts the deliveries of several namespaces' watches into the order in which the apiserver stored them."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from kueuebench.api.names import Json


class _Delivery(NamedTuple):
    version: int
    workload: Json
    gone: bool
    at: int


class Sequencer:
    """Without it, an admission in one namespace could be logged before the release in another that made room."""

    def __init__(self, sink: Callable[[Json, bool, int], None]) -> None:
        self._sink = sink
        self._held: list[_Delivery] = []

    def __len__(self) -> int:
        return len(self._held)

    def add(self, workload: Json, gone: bool, at: int) -> None:
        self._held.append(_Delivery(int(workload["metadata"]["resourceVersion"]), workload, gone, at))

    def release(self, until: int) -> None:
        """Passes on what had come by then, with all that was stored before it."""
        last = max((each.version for each in self._held if each.at <= until), default=-1)
        due = sorted((each for each in self._held if each.version <= last), key=attrgetter("version"))
        self._held = [each for each in self._held if each.version > last]
        # A change had happened by the time that any later one was seen.
        times = [each.at for each in due]
        for place in reversed(range(len(times) - 1)):
            times[place] = min(times[place], times[place + 1])
        for each, at in zip(due, times, strict=True):
            self._sink(each.workload, each.gone, at)
