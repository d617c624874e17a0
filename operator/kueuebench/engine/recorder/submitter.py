"""Sends a step's jobs when they are due. Paced ones do not wait for replies, so a slow server cannot hide."""

import asyncio
from array import array
from collections import deque
from typing import NoReturn

from kueuebench.api.log import SECOND
from kueuebench.api.names import Json
from kueuebench.api.plan import Batch
from kueuebench.api.request import JobRequest
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.recorder import waves
from kueuebench.engine.recorder.messages import Order
from kueuebench.engine.recorder.rate_limit import RateLimit, sleep_until
from kueuebench.engine.tasks import IN_FLIGHT, Changes, unless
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

    def __init__(self, runner: Client, clock: Clock, order: Order, tracker: Tracker, changes: Changes) -> None:
        """`changes` tells of changes to the tracker."""
        self.latest_due = 0
        """The latest time that any stream has waited for. Until then, a quiet step has not stalled."""
        self.batch_of_job = array("I")
        self._runner = runner
        self._clock = clock
        self._order = order
        self._step = order.step
        self._tracker = tracker
        self._changes = changes
        self._manifests = Manifests(order.owner, order.step, order.attempt, order.keep_seconds, order.kueue_api_version)
        self._positions = {id(batch): position for position, batch in enumerate(order.step.batches)}
        self._limit = RateLimit(clock, order.jobs_per_second)
        self._burst_slots = asyncio.Semaphore(IN_FLIGHT)
        self._paced_slots = asyncio.Semaphore(PACED_IN_FLIGHT)
        self._requests: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._is_stopped = False

    async def run(self) -> None:
        """Returns when every job has been accepted, and raises at the first that is refused."""
        await unless(self._send_waves(), self._alarm())

    async def stop(self) -> None:
        """Gives the requests in flight a moment to be answered, so that clean-up sees their jobs."""
        self._is_stopped = True
        if self._requests:
            await asyncio.wait(self._requests, timeout=LAST_REPLIES_SECONDS)
        for request in self._requests:
            request.cancel()

    async def _alarm(self) -> NoReturn:
        raise await asyncio.shield(self._failure)

    async def _send_waves(self) -> None:
        for wave in sorted({batch.wave for batch in self._step.batches}):
            if wave:
                await waves.until_due(wave, self._step, self._tracker, self._changes)
            batches = [batch for batch in self._step.batches if batch.wave == wave]
            async with asyncio.TaskGroup() as streams:
                streams.create_task(self._send_paced([b for b in batches if b.arrivals and not b.closed_loop]))
                streams.create_task(self._send_burst([b for b in batches if not b.arrivals]))
                for batch in batches:
                    if batch.closed_loop:
                        streams.create_task(self._send_closed_loop(batch))
            if self._requests:
                await asyncio.wait(self._requests)
        if self._failure.done():
            await self._alarm()

    async def _send_paced(self, batches: list[Batch]) -> None:
        """It reserves ahead, so that a burst knows which slots to leave free."""
        start = self._clock.now()
        reserved: deque[tuple[Batch, int]] = deque()
        for offset, batch in schedule(self._step, batches):
            due = self._limit.reserve(start + round(offset * SECOND))
            reserved.append((batch, due))
            while reserved and reserved[0][1] + self._limit.window <= due:
                await self._send_reserved(*reserved.popleft())
        for batch, due in reserved:
            await self._send_reserved(batch, due)

    async def _send_reserved(self, batch: Batch, due: int) -> None:
        self.latest_due = max(self.latest_due, due)
        await sleep_until(self._clock, due)
        self._limit.use_reserved()
        await self._start(batch, due, self._paced_slots)

    async def _send_burst(self, batches: list[Batch]) -> None:
        start = self._clock.now()
        for _, batch in schedule(self._step, batches):
            await self._limit.spare_slot()
            await self._start(batch, start, self._burst_slots)

    async def _send_closed_loop(self, batch: Batch) -> None:
        """Kueue's baseline has 90 of these. All in flight at once, they starve a small apiserver's watches."""
        pause = 1 / batch.arrivals.per_second if batch.arrivals else 0
        for _ in range(batch.count):
            self.latest_due = max(self.latest_due, self._clock.now() + round(pause * SECOND))
            await asyncio.sleep(pause)
            due = self._clock.now()
            await self._limit.spare_slot()
            await asyncio.shield(await self._start(batch, due, self._burst_slots))

    def _has_room(self) -> bool:
        most = self._step.max_unfinished
        return not most or len(self.batch_of_job) - self._tracker.ended < most

    def _request(self, batch: Batch, due: int) -> JobRequest:
        number = len(self.batch_of_job)
        self.batch_of_job.append(self._positions[id(batch)])
        return JobRequest(
            name=f"{self._manifests.prefix}-{number}",
            namespace=self._order.namespace,
            job_class=batch.job_class,
            shape=self._step.shapes[batch.job_class],
            local_queue=batch.queue,
            cluster_queue=self._order.cluster_queues[batch.queue] if batch.queue else None,
            due_at=due,
            wave=batch.wave,
        )

    async def _start(self, batch: Batch, due: int, slots: asyncio.Semaphore) -> asyncio.Task[None]:
        if not self._has_room():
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

    def _is_ours(self, obj: Json) -> bool:
        return objects.owned_by_run(obj, self._order.owner.uid)

    async def _send(self, request: JobRequest, batch: Batch) -> None:
        step = self._step
        if step.pod_group_api:
            groups = path(step.pod_group_api, "podgroups", request.namespace)
            await self._runner.create(groups, self._manifests.pod_group(request.name, batch), is_ours=self._is_ours)
        url = step.kind.resource.path(request.namespace, self._order.kueue_api_version)
        obj = self._manifests.build(request)
        at = await self._limit.leave()
        if self._is_stopped or self._failure.done():
            return
        self._tracker.requested(request, at)
        try:
            created = await self._runner.create(url, obj, is_ours=self._is_ours)
        except ApiError as error:
            self._tracker.refused(request.name, self._clock.now(), str(error))
            message = f"{step.title}: a {step.kind.name} could not be created: {error}"
            raise RunEndedError("CreateFailed", message) from error
        self._tracker.accepted(created, self._clock.now())
