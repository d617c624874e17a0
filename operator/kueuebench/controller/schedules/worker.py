"""The task of one served schedule. kopf's timers and daemons would put a finalizer on it."""

import asyncio
import logging
from contextlib import suppress
from datetime import datetime

from kueuebench.controller.schedules.namespace_runs import NamespaceRuns
from kueuebench.controller.schedules.reconciler import RETRY, ScheduleReconciler, WallClock
from kueuebench.controller.status import MIN_INTERVAL_SECONDS
from kueuebench.kube.errors import ApiError

# Slots are on the wall clock, which may be set while we sleep.
LONGEST_SLEEP_SECONDS = 30
logger = logging.getLogger(__name__)


def log_failure(reconciler: ScheduleReconciler, error: Exception) -> None:
    is_unexpected = not isinstance(error, ApiError)
    logger.warning("Schedule %s/%s: %s", reconciler.namespace, reconciler.ref.name, error, exc_info=is_unexpected)


class ScheduleWorker:
    """Reconciles at the next slot or after a change, but never twice within the least time between status writes."""

    def __init__(self, reconciler: ScheduleReconciler, runs: NamespaceRuns, now: WallClock) -> None:
        self.reconciler = reconciler
        self._runs = runs
        self._now = now
        self._woken = asyncio.Event()
        self._in_pass = asyncio.Lock()
        self.task = asyncio.create_task(self._work())

    def wake(self) -> None:
        self._woken.set()

    async def stop(self) -> None:
        """Lets a pass end, so that no write to the status or the history follows."""
        async with self._in_pass:
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _work(self) -> None:
        while True:
            await self._runs.wait_until_current()
            self._woken.clear()
            async with self._in_pass:
                due = await self._reconcile()
            await asyncio.sleep(MIN_INTERVAL_SECONDS)
            await self._rest(due)

    async def _reconcile(self) -> datetime | None:
        try:
            return await self.reconciler.reconcile()
        except Exception as error:  # one tenant's object must not stop the others'
            log_failure(self.reconciler, error)
            return self._now() + RETRY

    async def _rest(self, until: datetime | None) -> None:
        while not self._woken.is_set():
            left = (until - self._now()).total_seconds() if until else LONGEST_SLEEP_SECONDS
            if left <= 0:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, LONGEST_SLEEP_SECONDS)):
                    await self._woken.wait()
