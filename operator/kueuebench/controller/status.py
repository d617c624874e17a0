"""The one writer of an object's status. It writes seldom, since each write loads the apiserver being measured."""

import asyncio
import logging
import time
from collections.abc import Callable

from kueuebench.api.names import API_VERSION, Json
from kueuebench.kube.client import JSON_PATCH, Client, path
from kueuebench.kube.errors import ApiError

MIN_INTERVAL_SECONDS = 2.0
# A run that is refused at once then needs only one write.
FIRST_WRITE_SECONDS = 0.7
logger = logging.getLogger(__name__)


def stamped(status: Json, generation: int) -> Json:
    conditions = [condition | {"observedGeneration": generation} for condition in status.get("conditions", [])]
    return status | {"observedGeneration": generation, "conditions": conditions}


async def write_status(client: Client, plural: str, metadata: Json, status: Json) -> None:
    """The UID is tested, so a late write cannot land on a new object of the same name."""
    url = path(API_VERSION, plural, metadata["namespace"], metadata["name"])
    patch = [
        {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
        {"op": "add", "path": "/status", "value": status},
    ]
    try:
        await client.raw("PATCH", f"{url}/status", patch, content_type=JSON_PATCH)
    except ApiError as error:
        live = await client.get(url) if error.status in (404, 409, 422) else {"metadata": metadata}
        if live and live["metadata"]["uid"] == metadata["uid"]:
            raise


class StatusWriter:
    def __init__(self, client: Client, plural: str, metadata: Json, render: Callable[[], Json]) -> None:
        self._client = client
        self._plural = plural
        self._metadata = metadata
        self._render = render
        self._written: Json | None = None
        self._not_before = 0.0
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._keep_writing())

    async def _write(self) -> None:
        await asyncio.sleep(self._not_before - time.monotonic())
        if (status := self._render()) != self._written:
            try:
                await write_status(self._client, self._plural, self._metadata, status)
                self._written = status
            finally:
                self._not_before = time.monotonic() + MIN_INTERVAL_SECONDS

    async def _keep_writing(self) -> None:
        pause = FIRST_WRITE_SECONDS
        while True:
            try:
                await asyncio.wait_for(self._closing.wait(), pause)
                return
            except TimeoutError:
                pause = MIN_INTERVAL_SECONDS
            try:
                await self._write()
            except ApiError as error:
                logger.warning("Cannot write the status of %s: %s", self._metadata["name"], error)

    async def close(self) -> None:
        """Makes the last write, or raises."""
        self._closing.set()
        await self._task
        await self._write()

    def abandon(self) -> None:
        self._task.cancel()
