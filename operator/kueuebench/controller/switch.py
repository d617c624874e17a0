"""The switch that pauses all runs: the setting `paused`, or an annotation on the operator's Lease."""

import asyncio
import logging
from collections.abc import Callable

from kueuebench.api import units
from kueuebench.api.names import OPERATOR, PAUSED_ANNOTATION, Json
from kueuebench.api.settings import Settings
from kueuebench.kube.client import Client, Params, path
from kueuebench.kube.errors import ApiError
from kueuebench.kube.watch import Listener, Watch

RETRY_SECONDS = 10
logger = logging.getLogger(__name__)


class Feed:
    """A watch that starts over whatever ends it."""

    def __init__(
        self,
        client: Client,
        settings: Callable[[], Settings],
        url: str,
        listener: Listener,
        params: Params | None = None,
    ) -> None:
        self._client = client
        self._settings = settings
        self._url = url
        self._params = params or {}
        self._listener = listener
        self._watch: Watch | None = None

    @property
    def is_current(self) -> bool:
        return self._watch is not None and self._watch.is_open

    async def keep(self) -> None:
        while True:
            idle = units.seconds(self._settings().watch_idle_timeout)
            watch = Watch(self._client, self._url, self._params, self._listener, idle_timeout=idle)
            try:
                await watch.start()
                self._watch = watch
                while True:
                    await asyncio.sleep(1)
                    watch.check()
            except ApiError as error:
                logger.warning("Cannot watch %s (%s); check that the roles are applied", self._url, error)
            finally:
                self._watch = None
                await watch.stop()
            await asyncio.sleep(RETRY_SECONDS)


class PauseSwitch:
    def __init__(self, client: Client, settings: Callable[[], Settings]) -> None:
        self._client = client
        self._settings = settings
        self._leases = path("coordination.k8s.io/v1", "leases", settings().lease_namespace)
        self._is_annotated = False
        self.feed = Feed(client, settings, self._leases, self, {"fieldSelector": f"metadata.name={OPERATOR}"})

    def is_paused(self) -> bool:
        return self._is_annotated or self._settings().paused

    async def read(self) -> None:
        """Before any run starts, so that a pause outlasts a restart."""
        if lease := await self._client.get(f"{self._leases}/{OPERATOR}"):
            self.changed(lease, False, 0)

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        """Any value but false pauses: a misspelt emergency stop must still stop."""
        value = obj["metadata"].get("annotations", {}).get(PAUSED_ANNOTATION, "false")
        self._is_annotated = not gone and value.lower() != "false"

    def relisted(self, uids: set[str], at: int) -> None:
        if not uids:
            self._is_annotated = False
