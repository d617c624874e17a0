"""The recorder's side of one attempt at a step: watch, send, and go on until every job has settled."""

import asyncio
from collections import Counter
from functools import partial
from typing import NoReturn

from kueuebench.api import gauges
from kueuebench.api.log import SECOND, Event
from kueuebench.api.names import Json, runner_user
from kueuebench.api.record import Ending
from kueuebench.api.workload_kind import Driver, DriverTools
from kueuebench.engine.endings import RunEndedError, ending_for
from kueuebench.engine.recorder import messages, watchdog
from kueuebench.engine.recorder.lag import LagProbe
from kueuebench.engine.recorder.link import Channel
from kueuebench.engine.recorder.observer import Observer
from kueuebench.engine.recorder.outbox import Outbox
from kueuebench.engine.recorder.submitter import Submitter
from kueuebench.engine.tasks import Changes, unless
from kueuebench.kube.client import MERGE_PATCH, Client
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.watch import Reader
from kueuebench.record.state import Change
from kueuebench.record.tracker import Tracker

# After the last job has ended, how long its Workload and pods may take to say so too.
SETTLE_SECONDS = 10
JOBS_PER_MESSAGE = 200


class _StoppedError(Exception):
    """The controller has asked for the end, and knows why."""


class Recording:
    """Carries out one Order. It always answers with an Outcome, and leaves the objects for the controller to remove."""

    def __init__(self, operator: Client, clock: Clock, order: messages.Order, channel: Channel) -> None:
        patient = operator.retrying_for(order.retry_seconds)
        self._requests = patient.counters
        self._runners = {
            namespace: patient.acting_as(runner_user(namespace), counters=self._requests)
            for namespace in order.step.namespaces(order.namespace)
        }
        self._clock = clock
        self._order = order
        self._step = order.step
        self._kind = order.step.kind
        self._channel = channel
        self._outbox = Outbox(channel, self._counts)
        self._tracker = Tracker(order.owner.uid, self._outbox.event, self._kind)
        self._changes = Changes()
        readers = {namespace: Reader(runner) for namespace, runner in self._runners.items()}
        self._observer = Observer(readers, clock, order, self._tracker, on_change=self._changed, on_gap=self._gap)
        self._submitter = Submitter(self._runners, clock, order, self._tracker, self._changes)
        self._begin: asyncio.Future[messages.Begin] = asyncio.get_running_loop().create_future()
        self._patches = 0
        self._preemptors: Counter[str] = Counter()
        """How many of other people's Workloads each has preempted. None is known yet to be the run's own."""
        self._started_at: int | None = None
        self._driver: Driver | None = None

    async def run(self) -> None:
        ending: Ending | None = None
        is_whole = False
        try:
            await unless(self._watch_and_measure(), self._obey())
            is_whole = True
        except _StoppedError:
            pass
        except Exception as error:
            ending = ending_for(error)
        finally:
            await self._submitter.stop()
            ended_at = self._clock.now()
            self._observer.note_outages(ended_at)
            await self._observer.close()
        self._outbox.flush()
        tracker = self._tracker
        if tracker.has_failures or not is_whole:
            await self._send_job_states()
        self._channel.send(
            messages.Outcome(
                ended_at, ending, tracker.has_failures, tracker.last_progress, self._submitter.batch_of_job
            )
        )

    def _counts(self) -> messages.Counts:
        tracker = self._tracker
        requests = self._requests
        return messages.Counts(
            tracker.sent, tracker.admitted, tracker.ended, requests.retries, requests.throttled, self._patches
        )

    def _changed(self, plural: str, change: Change | None) -> None:
        if change:
            self._submitter.holdings.changed(change.job)
            if self._driver:
                self._driver.changed(change)
        self._changes.notify()

    def _gap(self, event: Event) -> None:
        if self._started_at is not None:
            self._outbox.event(event)

    async def _obey(self) -> NoReturn:
        while True:
            match await self._channel.receive():
                case messages.Begin() as begin if not self._begin.done():
                    self._begin.set_result(begin)
                case messages.Preemptor(workload_uid):
                    self._preemptors[workload_uid] += 1
                    if workload_uid in self._tracker.job_of_workload:
                        self._check_preemptors()
                case messages.Stop():
                    raise _StoppedError

    def _check_preemptors(self) -> None:
        """Asked again each second, as word of a preemption may come before our own watch shows the preemptor."""
        own = [uid for uid in self._preemptors if uid in self._tracker.job_of_workload]
        for uid in own:
            for _ in range(self._preemptors.pop(uid)):
                self._tracker.preempted_other(uid, self._clock.now())
        if own and not self._order.may_preempt_others:
            raise RunEndedError(
                "PreemptedOthers",
                f"{self._step.title}: a Job of this run preempted a Workload that is not its own, so the run stopped; "
                "use a queue that only benchmarks use (manifests/tenant ships one)",
            )

    async def _watch_and_measure(self) -> None:
        await self._observer.open()
        self._channel.send(messages.Watching())
        await unless(self._measure(), self._observer.alarm())

    async def _measure(self) -> None:
        begin = await self._begin
        await self._observer.until_open()
        tools = DriverTools(
            now=self._clock.now,
            patch_status=partial(self._patch, "/status"),
            on_reaction=self._note_reaction,
            waits_for_pods_ready=begin.waits_for_pods_ready,
            patch=partial(self._patch, ""),
            send_part=self._submitter.send_part,
        )
        self._driver = self._kind.driver(tools)
        self._started_at = self._clock.now()
        self._channel.send(messages.Began(self._started_at))
        lag = LagProbe(self._clock)
        alarms = [self._each_second(lag, self._started_at), self._submitter.alarm()]
        if self._step.has_pods:
            alarms.append(watchdog.rejected_pods_alarm(self._runners, self._step, self._tracker))
        if self._driver:
            alarms.append(self._driver.run())
        try:
            await unless(self._send_and_settle(), *alarms)
            self._check_preemptors()
        finally:
            self._note_gauges(lag)
            lag.stop()

    async def _send_and_wait(self) -> None:
        await self._submitter.run()
        await self._changes.until(lambda: self._tracker.awaited_ended >= self._tracker.awaited_sent)

    async def _until_settled(self) -> None:
        tracker = self._tracker
        if self._step.background:
            # It goes on meanwhile, so neither its jobs nor its progress count.
            awaited = {name for name, job in tracker.unsettled.items() if not job.is_background}
            await self._changes.until(lambda: tracker.unsettled.keys().isdisjoint(awaited), SETTLE_SECONDS)
            return
        while tracker.unsettled:
            left = SETTLE_SECONDS - (self._clock.now() - tracker.last_progress) / SECOND
            if left <= 0:
                break
            await self._changes.until(lambda: not tracker.unsettled, left + 0.001)

    async def _send_and_settle(self) -> None:
        tracker = self._tracker
        await unless(self._send_and_wait(), self._submitter.send_background())
        await self._until_settled()
        awaited = (job for job in tracker.unsettled.values() if not job.is_background)
        unheard = {job.unheard(has_pods=self._step.has_pods) for job in awaited}
        for plural in sorted(filter(None, unheard)):
            self._gap(Event("watch_gap", self._clock.now(), reason="Silent", message=plural))

    async def _each_second(self, lag: LagProbe, started_at: int) -> None:
        while True:
            await asyncio.sleep(1)
            self._note_gauges(lag)
            self._outbox.flush()
            self._check_preemptors()
            now = self._clock.now()
            tracker = self._tracker
            watchdog.check_containers(self._step, tracker, now)
            last = tracker.last_progress if self._step.window_milliseconds else tracker.last_awaited_progress
            watchdog.check_scheduler(self._step, tracker, self._order.stall_timeout, now - max(started_at, last))
            quiet_since = max(started_at, tracker.last_progress, self._submitter.latest_due)
            watchdog.check_progress(self._step, tracker, self._order.stall_timeout, now - quiet_since)

    def _note_gauges(self, lag: LagProbe) -> None:
        now = self._clock.now()
        delay = max(self._tracker.take_watch_delay(), self._observer.note_outages(now))
        self._outbox.gauge(now, gauges.LAG, lag.take_worst() / SECOND)
        self._outbox.gauge(now, gauges.WATCH_DELAY, delay / SECOND)

    def _note_reaction(self, delay: int) -> None:
        self._outbox.gauge(self._clock.now(), gauges.REACTION, delay / SECOND)

    async def _patch(self, subresource: str, namespace: str, name: str, patch: Json) -> bool:
        collection = self._kind.resource.path(namespace, self._order.kueue_api_version)
        self._patches += 1
        try:
            await self._runners[namespace].raw(
                "PATCH", f"{collection}/{name}{subresource}", patch, content_type=MERGE_PATCH
            )
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True

    async def _send_job_states(self) -> None:
        jobs = list(self._tracker.jobs.values())
        for start in range(0, len(jobs), JOBS_PER_MESSAGE):
            self._channel.send(messages.JobStates(jobs[start : start + JOBS_PER_MESSAGE]))
            await asyncio.sleep(0)  # other runs are being timed
