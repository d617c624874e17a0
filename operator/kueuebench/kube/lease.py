"""A Lease, so that only one operator works at a time."""

import asyncio
import logging
import time
from datetime import UTC, datetime

from kueuebench.api.names import OPERATOR, Json
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError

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
        version = lease["metadata"]["resourceVersion"]
        if self._seen is None or self._seen[0] != version:
            self._seen = (version, time.monotonic())
        expired = time.monotonic() - self._seen[1] > lease["spec"].get("leaseDurationSeconds", self._seconds)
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

    async def hold(self) -> None:
        """Renews it, and returns when it is lost: before anyone else could have taken it."""
        renewed, pause = time.monotonic(), self._seconds / 4
        while (left := renewed + self._seconds * 0.9 - time.monotonic() - pause) > 0:
            await asyncio.sleep(pause)
            asked = time.monotonic()
            try:
                if not await asyncio.wait_for(self._write(self._identity), left):
                    return
                renewed, pause = asked, self._seconds / 4
            except (ApiError, TimeoutError) as error:
                logger.warning("Cannot renew the Lease: %s", error)
                pause = min(1.0, self._seconds / 8)

    async def release(self) -> None:
        try:
            await asyncio.wait_for(self._write(""), 3)
        except (ApiError, TimeoutError) as error:
            logger.warning("Cannot release the Lease, so it must expire: %s", error)
