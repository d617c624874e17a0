"""Sends a step's Jobs when they are due. Paced ones do not wait for replies, so a slow server cannot hide."""

import asyncio
import time
from collections.abc import Callable

from kueuebench.api.log import SECOND
from kueuebench.api.names import Json
from kueuebench.api.plan import Batch, Step
from kueuebench.api.record import RunRecord
from kueuebench.engine.halt import TICK_SECONDS, RunEndedError
from kueuebench.engine.pool import IN_FLIGHT
from kueuebench.kube import clock
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue import Kueue
from kueuebench.record import objects
from kueuebench.record.state import JobState
from kueuebench.record.tracker import Tracker
from kueuebench.scenarios.arrivals import schedule
from kueuebench.scenarios.manifests import Manifests

PACED_IN_FLIGHT = 128
# How long a wave that holds the quota may go without any pod running, before the next is sent all the same.
FIRST_START_SECONDS = 60
LAST_REPLIES_SECONDS = 3
# A timer this late, in microseconds, is made up for, so that a limited burst reaches its limit.
TIMER_SLACK = 5000


async def _until(done: Callable[[], bool]) -> None:
    while not done():
        await asyncio.sleep(TICK_SECONDS)


class Submitter:
    def __init__(
        self, runner: Client, kueue: Kueue, record: RunRecord, step: Step, manifests: Manifests, tracker: Tracker
    ) -> None:
        self.failure: BaseException | None = None
        self.next_due = 0
        self._runner = runner
        self._kueue = kueue
        self._record = record
        self._step = step
        self._manifests = manifests
        self._tracker = tracker
        self._sent = 0
        self._requests: set[asyncio.Task[None]] = set()
        self._burst_slots = asyncio.Semaphore(IN_FLIGHT)
        self._paced_slots = asyncio.Semaphore(PACED_IN_FLIGHT)
        self._allowed_at = 0

    async def run(self) -> None:
        for wave in sorted({batch.wave for batch in self._step.batches}):
            if wave:
                await self._wait_until_full(wave)
            batches = [batch for batch in self._step.batches if batch.wave == wave]
            await asyncio.gather(
                self._send_paced([batch for batch in batches if batch.arrivals and not batch.closed_loop]),
                self._send_burst([batch for batch in batches if not batch.arrivals]),
                *(self._send_loop(batch) for batch in batches if batch.closed_loop),
            )
            if self._requests:
                await asyncio.wait(self._requests)

    async def stop(self) -> None:
        """Gives the requests in flight a moment to be answered, so that clean-up sees their Jobs."""
        if self._requests:
            await asyncio.wait(self._requests, timeout=LAST_REPLIES_SECONDS)
        for request in self._requests:
            request.cancel()

    async def _send_paced(self, batches: list[Batch]) -> None:
        start = clock.now()
        for offset, batch in schedule(self._step, batches):
            due = self.next_due = start + round(offset * SECOND)
            if (wait := due - clock.now()) > 0:
                await asyncio.sleep(wait / SECOND)
            await self._start(batch, due)

    async def _send_burst(self, batches: list[Batch]) -> None:
        """Preflight has held the paced rates to the platform's limit. A burst gets what they leave of it."""
        start = clock.now()
        for _, batch in schedule(self._step, batches):
            while (wait := self._allowed_at - clock.now()) > 0:
                await asyncio.sleep(wait / SECOND)
            await self._start(batch, start)

    async def _send_loop(self, batch: Batch) -> None:
        pause = 1 / batch.arrivals.per_second if batch.arrivals else 0
        for _ in range(batch.count):
            self.next_due = max(self.next_due, clock.now() + round(pause * SECOND))
            await asyncio.sleep(pause)
            await asyncio.wait([await self._start(batch, clock.now())])

    async def _start(self, batch: Batch, due: int) -> asyncio.Task[None]:
        while (most := self._step.max_unfinished) and self._sent - self._tracker.ended >= most:
            await asyncio.sleep(TICK_SECONDS)
        name = f"{self._manifests.prefix}-{self._sent}"
        self._sent += 1
        # Kueue's baseline has 90 closed loops. All in flight at once, they starve a small apiserver's watches.
        slots = self._paced_slots if batch.arrivals and not batch.closed_loop else self._burst_slots
        await slots.acquire()
        if limit := self._record.jobs_per_second:
            self._allowed_at = max(self._allowed_at, clock.now() - TIMER_SLACK) + round(SECOND / limit)
        request = asyncio.create_task(self._send(name, batch, due))
        self._requests.add(request)
        request.add_done_callback(self._answered)
        request.add_done_callback(lambda _: slots.release())
        return request

    def _answered(self, request: asyncio.Task[None]) -> None:
        self._requests.discard(request)
        if not request.cancelled():
            error = request.exception()  # asked of each, or asyncio logs those that follow the first
            self.failure = self.failure or error

    def _is_ours(self, obj: Json) -> bool:
        return objects.owned_by_run(obj, self._record.uid)

    async def _send(self, name: str, batch: Batch, due: int) -> None:
        if self.failure:
            return
        step, manifests, namespace = self._step, self._manifests, self._record.namespace
        shape = step.shapes[batch.job_class]
        if step.bare:
            url = self._kueue.path("workloads", namespace)
            obj = self._kueue.workload(
                manifests.metadata(name), batch.queue or "", shape, manifests.template(name, batch)
            )
        else:
            url, obj = path("batch/v1", "jobs", namespace), manifests.job(name, batch)
        if step.pod_group_api:
            groups = path(step.pod_group_api, "podgroups", namespace)
            await self._runner.create(groups, manifests.pod_group(name, batch), is_ours=self._is_ours)
        queue = self._record.queues.local_queues[batch.queue] if batch.queue else None
        job = JobState(
            name, batch.job_class, queue, shape.priority if queue else None, batch.wave, suspended=bool(queue)
        )
        self._tracker.submitted(job, clock.now(), due)
        try:
            self._tracker.accepted(await self._runner.create(url, obj, is_ours=self._is_ours), clock.now())
        except ApiError as error:
            self._tracker.refused(name, clock.now(), str(error))
            raise RunEndedError(
                "CreateFailed", f"{step.title}: a {obj['kind']} could not be created: {error}"
            ) from error

    async def _wait_until_full(self, wave: int) -> None:
        jobs = self._tracker.jobs.values()
        if self._step.refill:
            await _until(lambda: all(job.ended for job in jobs if job.wave))
        holders = [job for job in jobs if job.wave == (0 if self._step.refill else wave - 1) and not job.ended]
        # If one ends first, the quota will never be fuller. The scenario's proof says whether that was enough.
        await _until(
            lambda: all(job.workload and job.workload.admitted for job in holders) or any(job.ended for job in holders)
        )
        if holders and not self._step.bare:
            await self._wait_until_running(holders)

    async def _wait_until_running(self, holders: list[JobState]) -> None:
        """A preemption should stop work that runs, so the first to start may wait for the rest for half its time."""
        shape = self._step.shapes[holders[0].job_class]

        async def until(running: Callable[[], bool], seconds: float) -> None:
            give_up = time.monotonic() + seconds
            await _until(lambda: running() or any(job.ended for job in holders) or time.monotonic() > give_up)

        await until(lambda: any(job.running_pods for job in holders), FIRST_START_SECONDS)
        await until(lambda: all(job.running_pods >= shape.pods for job in holders), shape.duration_milliseconds / 2000)
