"""The recorder's side of a step that observes: list, watch until the window ends, and mark every gap."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from kueuebench.api import gauges
from kueuebench.api.log import AT_START, SECOND, UNWATCHED, Event
from kueuebench.api.names import Json, runner_user
from kueuebench.api.record import Ending
from kueuebench.api.resources import WORKLOADS
from kueuebench.engine.endings import ending_for
from kueuebench.engine.recorder import messages
from kueuebench.engine.recorder.lag import PROBE_SECONDS, LagProbe
from kueuebench.engine.recorder.link import Channel
from kueuebench.engine.recorder.outbox import Outbox
from kueuebench.engine.recorder.rate_limit import sleep_until
from kueuebench.engine.recorder.sequencer import Sequencer
from kueuebench.engine.tasks import Changes, for_each, unless
from kueuebench.kube.client import Client
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.watch import CATCH_UP_MICROSECONDS, Reader, Watch
from kueuebench.record.follower import Follower

GAUGES_PER_WINDOW = 1000
"""At most. Each also tells the next operator that the record was whole until then."""
LONGEST_PROBE_SECONDS = 10
HOLD_SECONDS = 0.5
"""How long a delivery waits for earlier ones from other namespaces."""
MAX_DELAY = 5 * SECOND
"""A delivery that is later than this marks a gap, although no watch broke."""
PAGE_SIZE = 125
"""Other runs are being timed while a page is read."""


class _StoppedError(Exception):
    """The controller has asked for the end, and knows why."""


class _Listener:
    """Tells one namespace's list from its watch."""

    def __init__(
        self,
        on_listed: Callable[[Json, int], None],
        on_relisted: Callable[[set[str], int], None],
        on_delivered: Callable[[Json, bool, int], None],
    ) -> None:
        self.is_listing = True
        self._on_listed = on_listed
        self._on_relisted = on_relisted
        self._on_delivered = on_delivered

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        if self.is_listing:
            self._on_listed(obj, at)
        else:
            self._on_delivered(obj, gone, at)

    def relisted(self, uids: set[str], began: int, at: int) -> None:
        self.is_listing = False
        self._on_relisted(uids, at)


class Observation:
    """Carries out one WatchOrder, and always answers with an Outcome. Its watches are given only Readers."""

    def __init__(self, operator: Client, clock: Clock, order: messages.WatchOrder, channel: Channel) -> None:
        self._operator = operator.retrying_for(order.retry_seconds)
        self._clock = clock
        self._order = order
        self._channel = channel
        self._memory = order.memory
        self._started_at = order.started_at
        self._outbox = Outbox(channel, self._counts)
        self._follower = Follower(
            order.memory,
            self._log,
            own_namespace=order.namespace,
            cluster_queues=order.cluster_queues,
            hashes_names=order.watched.hashes_names,
        )
        self._sequencer = Sequencer(self._follow)
        self._watches: dict[str, Watch] = {}
        self._listeners: dict[str, _Listener] = {}
        self._refusing = set(order.refusing)
        self._at_start: list[Event] = []
        self._has_rows = False
        self._gap_since: int | None = None
        self._gap_reports = 0
        self._changes = Changes()

    async def run(self) -> None:
        ending: Ending | None = None
        try:
            await unless(self._observe(), self._obey())
        except _StoppedError:
            pass
        except Exception as error:
            ending = ending_for(error)
        finally:
            ended_at = self._within_window(self._clock.now())
            for watch in self._watches.values():
                watch.report_open_gap()
            await asyncio.gather(*(watch.stop() for watch in self._watches.values()))
        self._sequencer.release(self._clock.now())
        self._outbox.flush()
        self._channel.send(messages.Outcome(ended_at, ending))

    def _counts(self) -> messages.Counts:
        memory, requests = self._memory, self._operator.counters
        return messages.Counts(memory.recorded, memory.admitted, memory.ended, requests.retries, requests.throttled)

    def _within_window(self, at: int) -> int:
        return at if self._started_at is None else min(at, self._started_at + self._order.window)

    def _stamp(self, at: int) -> int | None:
        """None after the window. The log never goes back, even if a new operator's clock is behind the last one's."""
        return max(at, self._memory.last_at) if at == self._within_window(at) else None

    async def _obey(self) -> NoReturn:
        while True:
            match await self._channel.receive():
                case messages.Unwatch(namespace):
                    self._refusing.add(namespace)
                    self._changes.notify()
                case messages.Stop():
                    raise _StoppedError

    async def _observe(self) -> None:
        order = self._order
        if self._started_at is not None:
            self._open_gap("Restart", self._memory.last_at)
            self._memory.last_at += 1
            self._channel.send(messages.Began(self._started_at))
            if self._clock.now() >= self._started_at + order.window:
                return
        namespaces = [name for name in order.watched.namespaces if name not in self._memory.unwatched]
        await for_each(namespaces, self._open)
        started_at = self._started_at or self._begin()
        tick = max(1, order.window / SECOND / GAUGES_PER_WINDOW)
        lag = LagProbe(self._clock, min(tick * PROBE_SECONDS, LONGEST_PROBE_SECONDS))
        try:
            await unless(
                sleep_until(self._clock, started_at + order.window),
                self._keep_passing_on(),
                self._keep_closing_gaps(),
                self._keep_noting(lag, tick),
                *map(self._keep_watching, namespaces),
            )
        finally:
            self._note_lag(lag)
            lag.stop()

    def _begin(self) -> int:
        """Every watch is open. All that is known by now was so before the window, and gets its first instant."""
        self._sequencer.release(self._clock.now())
        started_at = self._started_at = self._clock.now()
        self._memory.last_at = started_at + 1
        self._channel.send(messages.Began(started_at))
        for event in self._at_start:
            if event.event != "preempted":
                reason = AT_START if event.event == "submitted" else event.reason
                self._log(event._replace(observed_at=started_at, reason=reason))
        self._at_start.clear()
        return started_at

    async def _open(self, namespace: str) -> None:
        if namespace in self._refusing:
            return
        runner = self._operator.acting_as(runner_user(namespace), counters=self._operator.counters)
        self._listeners[namespace] = _Listener(self._listed, partial(self._relisted, namespace), self._delivered)
        self._watches[namespace] = Watch(
            Reader(runner, page_size=PAGE_SIZE),
            self._clock,
            WORKLOADS.path(namespace, self._order.kueue_api_version),
            {},
            self._listeners[namespace],
            idle_timeout=self._order.watch_idle_seconds,
            on_gap=partial(self._watch_broke, namespace),
        )
        try:
            await self._watches[namespace].start()
        except ApiError as error:
            self._note_refusal(namespace, error)

    def _note_refusal(self, namespace: str, error: ApiError) -> None:
        """One tenant that leaves must not cost the platform its record of the others."""
        if error.status != 403 or namespace == self._order.namespace:
            raise error
        self._refusing.add(namespace)

    async def _keep_watching(self, namespace: str) -> None:
        """Until it no longer consents, or its runner has lost the right."""
        if namespace not in self._refusing:
            try:
                await unless(self._changes.until(lambda: namespace in self._refusing), self._watches[namespace].alarm())
            except ApiError as error:
                self._note_refusal(namespace, error)
        watch = self._watches.pop(namespace, None)
        if watch:
            await watch.stop()
        self._sequencer.release(self._clock.now())
        at = self._stamp(self._clock.now())
        if at:
            self._open_gap(UNWATCHED, at, namespace)
            self._follower.unwatch(namespace, at + 1)

    def _listed(self, workload: Json, at: int) -> None:
        self._sequencer.release(at)
        stamp = self._stamp(at)
        if stamp:
            self._follower.listed(workload, stamp, self._started_at)

    def _relisted(self, namespace: str, uids: set[str], at: int) -> None:
        self._sequencer.release(at)
        stamp = self._stamp(at)
        if stamp:
            self._follower.relisted(namespace, uids, stamp)

    def _delivered(self, workload: Json, gone: bool, at: int) -> None:
        self._sequencer.add(workload, gone, at)
        self._changes.notify()

    def _follow(self, workload: Json, gone: bool, at: int) -> None:
        stamp = self._stamp(at)
        delay = self._follower.delivered(workload, gone, stamp) if stamp else 0
        if delay > MAX_DELAY:
            # The apiserver's times are whole seconds, so the delay reads too low.
            self._open_gap("Late", at - delay - 2 * SECOND, workload["metadata"]["namespace"])

    def _log(self, event: Event) -> None:
        if self._started_at is None:
            self._at_start.append(event)
            return
        self._outbox.event(event)
        if not self._has_rows:
            self._has_rows = True
            self._changes.notify()

    async def _keep_passing_on(self) -> NoReturn:
        """It sleeps while nothing happens, which in most windows is most of the time."""
        while True:
            await self._changes.until(lambda: self._has_rows or len(self._sequencer))
            came_by = self._clock.now()
            await asyncio.sleep(HOLD_SECONDS)
            self._sequencer.release(came_by)
            self._has_rows = False
            self._outbox.flush()

    async def _keep_noting(self, lag: LagProbe, tick: float) -> NoReturn:
        while True:
            await asyncio.sleep(tick)
            for watch in self._watches.values():
                watch.report_open_gap()
            self._note_lag(lag)
            self._outbox.flush()

    def _note_lag(self, lag: LagProbe) -> None:
        self._outbox.gauge(self._within_window(self._clock.now()), gauges.LAG, lag.take_worst() / SECOND)

    def _watch_broke(self, namespace: str, reason: str, since: int) -> None:
        if reason == "Expired":
            self._listeners[namespace].is_listing = True
        elif reason == "Silent":  # which shows only after that long
            since -= round(self._order.watch_idle_seconds * SECOND)
        self._open_gap(reason, since, namespace)

    def _open_gap(self, reason: str, since: int, namespace: str | None = None) -> None:
        """All namespaces share a gap, since they may share quota."""
        if self._started_at is None or since != self._within_window(since):
            return
        since = max(since, self._started_at)
        self._gap_reports += 1
        if self._gap_since is None or since < self._gap_since or reason == UNWATCHED:
            self._gap_since = min(since, self._gap_since or since)
            event = Event("watch_gap", since, reason=reason, message=WORKLOADS.plural, namespace=namespace)
            self._memory.note(event)
            self._log(event)
        self._changes.notify()

    async def _keep_closing_gaps(self) -> NoReturn:
        """A gap ends once every watch is open, and has had a moment to deliver what it had missed."""
        while True:
            await self._changes.until(lambda: self._gap_since is not None)
            reports = self._gap_reports
            were_open = all(watch.is_open for watch in self._watches.values())
            await asyncio.sleep(CATCH_UP_MICROSECONDS / SECOND)
            now = self._clock.now()
            self._sequencer.release(now)
            at = self._stamp(now)
            if at and were_open and reports == self._gap_reports and all(w.is_open for w in self._watches.values()):
                self._gap_since = None
                self._memory.last_at = at + 1
                self._log(Event("watch_resumed", at))
