"""A Lease, so that only one operator works at a time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from kueuebench.api.names import OPERATOR, Json
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError, reason

_API = "coordination.k8s.io/v1"
logger = logging.getLogger(__name__)


class Lease:
    def __init__(self, client: Client, namespace: str, identity: str, seconds: float) -> None:
        self._client = client.retrying_for(0)
        self._collection = path(_API, "leases", namespace)
        self._url = f"{self._collection}/{OPERATOR}"
        self._identity = identity
        self._seconds = seconds
        self._seen: tuple[str, float] | None = None

    def _is_free(self, lease: Json) -> bool:
        """Expiry is judged by how long the Lease has stood unchanged on our own clock, so skew does not matter."""
        now = asyncio.get_running_loop().time()
        version = lease["metadata"]["resourceVersion"]
        if self._seen is None or self._seen[0] != version:
            self._seen = (version, now)
        expired = now - self._seen[1] > lease["spec"].get("leaseDurationSeconds", self._seconds)
        return lease["spec"].get("holderIdentity") in (None, "", self._identity) or expired

    async def _write(self, holder: str) -> bool:
        renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": holder, "leaseDurationSeconds": max(1, round(self._seconds)), "renewTime": renewed}
        lease = await self._client.get(self._url)
        if lease is None:
            lease = {"apiVersion": _API, "kind": "Lease", "metadata": {"name": OPERATOR}, "spec": spec}
            await self._client.raw("POST", self._collection, lease)
        elif self._is_free(lease):
            await self._client.raw("PUT", self._url, lease | {"spec": spec})
        else:
            return False
        return True

    async def acquire(self) -> None:
        told = False
        while True:
            try:
                if await self._write(self._identity):
                    return
                if not told:
                    logger.info("Another operator holds the Lease; waiting for it")
                    told = True
            except ApiError as error:
                if not error.transient and error.status != 409:
                    raise
                logger.warning("Cannot take the Lease yet: %s", error)
            await asyncio.sleep(1)

    async def hold(self, heartbeat: Callable[[], Awaitable[None]]) -> None:
        """Renews it after each heartbeat, and returns when it is lost: before anyone else could have taken it."""
        now = asyncio.get_running_loop().time
        good_until = now() + self._seconds * 0.9
        pause = self._seconds / 4
        while now() + pause < good_until:
            await asyncio.sleep(pause)
            asked = now()
            try:
                async with asyncio.timeout_at(good_until):
                    await heartbeat()
                    if not await self._write(self._identity):
                        return
                good_until = asked + self._seconds * 0.9
                pause = self._seconds / 4
            except (ApiError, TimeoutError) as error:
                logger.warning("Cannot renew the Lease: %s", reason(error))
                pause = min(1.0, self._seconds / 8)

    async def release(self) -> None:
        try:
            await asyncio.wait_for(self._write(""), 3)
        except (ApiError, TimeoutError) as error:
            logger.warning("Cannot release the Lease, so it must expire: %s", error)
