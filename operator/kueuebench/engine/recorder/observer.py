"""Watches the objects of a step, and has the tracker turn each delivery into events."""

import asyncio
from collections.abc import Callable, Mapping
from itertools import product
from typing import NoReturn

from kueuebench.api.log import Event
from kueuebench.api.names import RUN_LABEL, Json
from kueuebench.api.resources import WORKLOADS
from kueuebench.engine.recorder.messages import Order
from kueuebench.engine.tasks import forever, unless
from kueuebench.kube.clock import Clock
from kueuebench.kube.watch import Reader, Watch
from kueuebench.record.state import Change
from kueuebench.record.tracker import Tracker

OnChange = Callable[[str, Change | None], None]
"""Takes the resource's plural and the change, which is None where a whole list has been read."""


class _Listener:
    """Takes one resource's deliveries to the tracker."""

    def __init__(self, plural: str, namespace: str, tracker: Tracker, on_change: OnChange) -> None:
        self._namespace = namespace
        self._plural = plural
        self._tracker = tracker
        self._on_change = on_change

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        change = self._tracker.observe(self._plural, obj, gone, at)
        if change:
            self._on_change(self._plural, change)

    def relisted(self, uids: set[str], began: int, at: int) -> None:
        self._tracker.relisted(self._plural, uids, began, at, self._namespace)
        self._on_change(self._plural, None)


class Observer:
    """It is given only Readers, so whatever it is made to watch, it can change and delete nothing."""

    def __init__(
        self,
        readers: Mapping[str, Reader],
        clock: Clock,
        order: Order,
        tracker: Tracker,
        *,
        on_change: OnChange,
        on_gap: Callable[[Event], None],
    ) -> None:
        self._on_gap = on_gap
        self._watches = []
        kind = order.step.kind
        for namespace, resource in product(readers, (kind.resource, *kind.dependents)):
            # A job's labels do not reach its Workload, so those are watched in the whole namespace.
            is_labelled = resource == kind.resource or resource != WORKLOADS
            watch = Watch(
                readers[namespace],
                clock,
                resource.path(namespace, order.kueue_api_version),
                {"labelSelector": f"{RUN_LABEL}={order.owner.uid}"} if is_labelled else {},
                _Listener(resource.plural, namespace, tracker, on_change),
                idle_timeout=order.watch_idle_seconds,
                on_gap=self._gap_reporter(resource.plural),
            )
            self._watches.append(watch)

    def _gap_reporter(self, plural: str) -> Callable[[str, int], None]:
        return lambda reason, at: self._on_gap(Event("watch_gap", at, reason=reason, message=plural))

    async def open(self) -> None:
        """Returns once nothing created afterwards can be missed."""
        opening = (watch.start_from_now() for watch in self._watches)
        for result in await asyncio.gather(*opening, return_exceptions=True):
            if result:
                raise result

    async def until_open(self) -> None:
        while not all(watch.is_open for watch in self._watches):
            for watch in self._watches:
                await watch.until_open()

    async def alarm(self) -> NoReturn:
        """Raises what ends a watch for good."""
        await unless(forever(), *(watch.alarm() for watch in self._watches))

    def note_outages(self, now: int) -> int:
        """Reports the gaps that are still open. Gives how long a watch has been down, in microseconds."""
        for watch in self._watches:
            watch.report_open_gap()
        return max(watch.down_for(now) for watch in self._watches)

    async def close(self) -> None:
        await asyncio.gather(*(watch.stop() for watch in self._watches))
