"""Sends a step's jobs when they are due. Paced ones do not wait for replies, so a slow server cannot hide."""

import asyncio
from array import array
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import NoReturn

from kueuebench.api import names
from kueuebench.api.log import SECOND
from kueuebench.api.names import Json
from kueuebench.api.plan import Batch
from kueuebench.api.request import JobRequest
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.recorder import waves
from kueuebench.engine.recorder.messages import Order
from kueuebench.engine.recorder.rate_limit import RateLimit, sleep_until
from kueuebench.engine.recorder.stages import Holdings
from kueuebench.engine.tasks import IN_FLIGHT, Changes, for_each
from kueuebench.kube.client import Client, path
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.record import objects
from kueuebench.record.tracker import Tracker
from kueuebench.scenarios.arrivals import schedule
from kueuebench.scenarios.manifests import Manifests

PACED_IN_FLIGHT = 128
LAST_REPLIES_SECONDS = 3


class Submitter:
    """Turns the step's batches into job requests, and has the workload kind build each one's object."""

    def __init__(
        self, runners: Mapping[str, Client], clock: Clock, order: Order, tracker: Tracker, changes: Changes
    ) -> None:
        """`runners` are by namespace. `changes` tells of changes to the tracker."""
        self.holdings = Holdings(order.step, order.strict_queues, tracker, changes)
        self.latest_due = 0
        """The latest time that any stream has waited for. Until then, a quiet step has not stalled."""
        self.batch_of_job = array("I")
        self._runners = runners
        self._clock = clock
        self._order = order
        self._step = order.step
        self._tracker = tracker
        self._changes = changes
        self._manifests = Manifests(
            order.owner, order.step, order.attempt, order.keep_seconds, order.kueue_api_version, order.templates
        )
        self._positions = {id(batch): position for position, batch in enumerate(order.step.batches)}
        rates: dict[str | None, float | None] = {None: order.jobs_per_second}
        rates.update(order.jobs_per_second_abroad.items())
        self._limits = {namespace: RateLimit(clock, rate) for namespace, rate in rates.items()}
        self._background = order.step.background
        self._awaited = 0
        self._dice = {
            position: vary.dice(f"{order.step.repeat}/{position}")
            for position, batch in enumerate(order.step.batches)
            if (vary := order.step.shapes[batch.job_class].vary)
        }
        """Both arms of a repeat draw the same jobs, and each repeat draws others."""
        self._burst_slots = asyncio.Semaphore(IN_FLIGHT)
        self._paced_slots = asyncio.Semaphore(PACED_IN_FLIGHT)
        self._requests: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._is_stopped = False

    async def run(self) -> None:
        """Returns when every job but the background has been accepted, and the step's window is over."""
        awaited = [batch for batch in self._step.batches if batch.job_class not in self._background]
        for wave in sorted({batch.wave for batch in awaited}):
            if wave:
                await waves.until_due(wave, self._step, self._tracker, self._changes)
            await self._send_stages([batch for batch in awaited if batch.wave == wave])
            if self._requests:
                await asyncio.wait(self._requests)
        if self._step.window_milliseconds:
            await self._wait_out_window(self._step.window_milliseconds)
        if self._failure.done():
            await self.alarm()

    async def send_background(self) -> None:
        """Until it is all sent, or this is cancelled."""
        await self._send_stages([batch for batch in self._step.batches if batch.job_class in self._background])

    async def stop(self) -> None:
        """Gives the requests in flight a moment to be answered, so that clean-up sees their jobs."""
        self._is_stopped = True
        if self._requests:
            await asyncio.wait(self._requests, timeout=LAST_REPLIES_SECONDS)
        for request in self._requests:
            request.cancel()

    async def alarm(self) -> NoReturn:
        """Raises at the first job that is refused."""
        raise await asyncio.shield(self._failure)

    async def _sleep(self, milliseconds: int) -> None:
        until = self._clock.now() + milliseconds * 1000
        self.latest_due = max(self.latest_due, until)
        await sleep_until(self._clock, until)

    async def _wait_out_window(self, window: int) -> None:
        """Nothing may arrive in it: a new Workload takes freed quota before Kueue looks again at those that wait."""
        await self._changes.until(lambda: self._tracker.workloads >= self._step.jobs)
        for name in self._step.shapes:
            await self.holdings.until_held(name)
        await self._sleep(self._step.lead_in_milliseconds + window)

    async def _send_stages(self, batches: list[Batch]) -> None:
        """Those that start together in one namespace take turns, so that their bursts are interleaved."""
        together: dict[object, list[Batch]] = {}
        for batch in batches:
            stage = self._step.stage(batch.job_class)
            together.setdefault((stage.wait_for, stage.start_after_milliseconds, batch.namespace), []).append(batch)
        async with asyncio.TaskGroup() as stages:
            for members in together.values():
                stages.create_task(self._send_stage(members))

    async def _send_stage(self, batches: list[Batch]) -> None:
        stage = self._step.stage(batches[0].job_class)
        if stage.wait_for:
            await self.holdings.until_held(stage.wait_for)
        await self._sleep(stage.start_after_milliseconds)
        limit = self._limits[batches[0].namespace]
        async with asyncio.TaskGroup() as streams:
            streams.create_task(self._send_paced([b for b in batches if b.arrivals and not b.closed_loop], limit))
            streams.create_task(self._send_burst([b for b in batches if not b.arrivals], limit))
            for batch in batches:
                if batch.closed_loop:
                    streams.create_task(self._send_closed_loop(batch, limit))

    async def _send_paced(self, batches: list[Batch], limit: RateLimit) -> None:
        """It reserves ahead, so that a burst knows which slots to leave free."""
        start = self._clock.now()
        reserved: deque[tuple[Batch, int]] = deque()
        for offset, batch in schedule(self._step, batches):
            due = limit.reserve(start + round(offset * SECOND))
            reserved.append((batch, due))
            while reserved and reserved[0][1] + limit.window <= due:
                await self._send_reserved(*reserved.popleft(), limit)
        for batch, due in reserved:
            await self._send_reserved(batch, due, limit)

    async def _send_reserved(self, batch: Batch, due: int, limit: RateLimit) -> None:
        if batch.job_class not in self._background:
            self.latest_due = max(self.latest_due, due)
        await sleep_until(self._clock, due)
        limit.use_reserved()
        await self._start(batch, due, self._paced_slots)

    async def _send_burst(self, batches: list[Batch], limit: RateLimit) -> None:
        start = self._clock.now()
        for _, batch in schedule(self._step, batches):
            await limit.spare_slot()
            await self._start(batch, start, self._burst_slots)

    async def _send_closed_loop(self, batch: Batch, limit: RateLimit) -> None:
        """Kueue's baseline has 90 of these. All in flight at once, they starve a small apiserver's watches."""
        pause = 1 / batch.arrivals.per_second if batch.arrivals else 0
        for _ in range(batch.count):
            self.latest_due = max(self.latest_due, self._clock.now() + round(pause * SECOND))
            await asyncio.sleep(pause)
            due = self._clock.now()
            await limit.spare_slot()
            await asyncio.shield(await self._start(batch, due, self._burst_slots))

    def _has_room(self) -> bool:
        most = self._step.max_unfinished
        return not most or self._awaited - self._tracker.awaited_ended < most

    def _request(self, batch: Batch, due: int) -> JobRequest:
        number = len(self.batch_of_job)
        stream = self._positions[id(batch)]
        shape = self._step.shapes[batch.job_class]
        request = JobRequest(
            name=f"{self._manifests.prefix}-{number}",
            namespace=batch.namespace or self._order.namespace,
            job_class=batch.job_class,
            shape=shape.drawn(self._dice[stream]) if shape.vary else shape,
            local_queue=batch.queue and names.queue_name(batch.queue),
            cluster_queue=self._order.cluster_queues[batch.queue] if batch.queue else None,
            due_at=due,
            wave=batch.wave,
            stream=stream,
            is_background=batch.job_class in self._background,
            is_abroad=batch.namespace is not None,
        )
        self.batch_of_job.append(stream)
        self._awaited += not request.is_background
        self.holdings.requested(request)
        return request

    async def _start(self, batch: Batch, due: int, slots: asyncio.Semaphore) -> asyncio.Task[None]:
        if not self._has_room() and batch.job_class not in self._background:
            await self._changes.until(self._has_room)
        request = self._request(batch, due)
        await slots.acquire()
        task = asyncio.create_task(self._send_and_release(request, batch, slots))
        self._requests.add(task)
        task.add_done_callback(self._requests.discard)
        return task

    async def _send_and_release(self, request: JobRequest, batch: Batch, slots: asyncio.Semaphore) -> None:
        try:
            await self._send(request, batch)
        except Exception as error:
            if not self._failure.done():
                self._failure.set_result(error)
        finally:
            slots.release()

    async def _create(self, request: JobRequest, url: str, obj: Json) -> Json:
        is_of_run = objects.is_labelled_for if request.is_abroad else objects.owned_by_run
        runner = self._runners[request.namespace]
        return await runner.create(url, obj, is_ours=lambda found: is_of_run(found, self._order.owner.uid))

    async def _create_part(self, request: JobRequest, obj: Json) -> Json:
        step = self._step
        try:
            url = step.kind.resource.path(request.namespace, self._order.kueue_api_version)
            return await self._create(request, url, obj)
        except ApiError as error:
            self._tracker.refused(request.name, self._clock.now(), str(error))
            message = f"{step.title}: a {step.kind.name} could not be created: {error}"
            raise RunEndedError("CreateFailed", message) from error

    async def send_part(self, request: JobRequest, part: int) -> None:
        if not self._is_stopped:
            await self._create_part(request, self._manifests.build(replace(request, part=part)))

    async def _send(self, request: JobRequest, batch: Batch) -> None:
        step = self._step
        if step.pod_group_api and request.shape.has_own_scheduler:
            groups = path(step.pod_group_api, "podgroups", request.namespace)
            await self._create(request, groups, self._manifests.pod_group(request.name, batch, request.shape.pods))
        obj = self._manifests.build(request)
        at = await self._limits[batch.namespace].leave()
        if self._is_stopped or self._failure.done():
            return
        self._tracker.requested(request, at)
        created = await self._create_part(request, obj)
        parts = step.kind.parts(request)
        if parts > 1:
            await for_each(range(1, parts), lambda part: self.send_part(request, part))
        self._tracker.accepted(created, self._clock.now())
