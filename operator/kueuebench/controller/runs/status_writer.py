"""Writes a run's status when it has changed, and seldom, since each write loads the apiserver being measured."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from kueuebench.api.names import RUNS, Json
from kueuebench.api.run import TERMINAL_PHASES
from kueuebench.controller.status import MIN_INTERVAL_SECONDS, write_status
from kueuebench.kube.client import Client
from kueuebench.kube.errors import ApiError

# A run that is refused at once then needs only one write.
FIRST_WRITE_SECONDS = 0.7
logger = logging.getLogger(__name__)


class StatusWriter:
    """It sleeps while nothing changes."""

    def __init__(
        self,
        client: Client,
        metadata: Json,
        render: Callable[[], Json],
        before_last: Callable[[], Awaitable[None]],
        changed: asyncio.Event,
    ) -> None:
        self._client = client
        self._metadata = metadata
        self._render = render
        self._before_last = before_last
        self._changed = changed
        self._written: Json | None = None
        self._not_before = 0.0
        self._writing = asyncio.Lock()

    async def _write(self) -> None:
        now = asyncio.get_running_loop().time
        async with self._writing:
            # Without waiting: kopf writes to the status of a finished run whose daemon lingers.
            if self._render() == self._written:
                self._changed.clear()
                return
            while now() < self._not_before:
                await asyncio.sleep(self._not_before - now() + 0.001)
            self._changed.clear()
            status = self._render()
            if status == self._written:
                return
            if status.get("phase") in TERMINAL_PHASES:
                await self._before_last()
            try:
                await write_status(self._client, RUNS, self._metadata, status)
                self._written = status
            finally:
                self._not_before = now() + MIN_INTERVAL_SECONDS

    async def keep_writing(self) -> None:
        """Until cancelled."""
        await asyncio.sleep(FIRST_WRITE_SECONDS)
        while True:
            await self._changed.wait()
            try:
                await self._write()
            except ApiError as error:
                logger.warning("Cannot write the status of %s: %s", self._metadata["name"], error)
                self._changed.set()

    async def write_last(self) -> None:
        """Goes on trying for as long as the apiserver may recover. A write in flight is answered first."""
        while True:
            try:
                return await self._write()
            except ApiError as error:
                if not error.transient:
                    raise
