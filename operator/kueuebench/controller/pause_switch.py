"""The switch that pauses all runs: the setting `paused`, or an annotation on the operator's Lease."""

import asyncio
import logging
from collections.abc import Callable

from kueuebench.api import units
from kueuebench.api.names import OPERATOR, PAUSED_ANNOTATION, Json
from kueuebench.controller.settings import LiveSettings
from kueuebench.kube.client import Client, path
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.watch import Reader, Watch

LOOK_EVERY_SECONDS = 0.5
RETRY_SECONDS = 10
logger = logging.getLogger(__name__)


class PauseSwitch:
    """Tells `on_switch` whether runs are paused, whenever that may have changed."""

    def __init__(self, client: Client, clock: Clock, settings: LiveSettings, on_switch: Callable[[bool], None]) -> None:
        self._client = client
        self._clock = clock
        self._settings = settings
        self._on_switch = on_switch
        self._leases = path("coordination.k8s.io/v1", "leases", settings().lease_namespace)
        self._is_annotated = False
        settings.subscribe(self._tell)

    def _tell(self) -> None:
        self._on_switch(self._is_annotated or self._settings().paused)

    async def read(self) -> None:
        """Before any run starts, so that a pause outlasts a restart."""
        lease = await self._client.get(f"{self._leases}/{OPERATOR}")
        if lease:
            self.changed(lease, False, 0)
        self._tell()

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        """Any value but false pauses: a mistyped emergency stop must still stop."""
        value = obj["metadata"].get("annotations", {}).get(PAUSED_ANNOTATION, "false")
        self._is_annotated = not gone and value.lower() != "false"
        self._tell()

    def relisted(self, uids: set[str], began: int, at: int) -> None:
        if not uids:
            self._is_annotated = False
            self._tell()

    async def follow_settings(self) -> None:
        """Nothing tells of a change to a mounted ConfigMap, so this one task looks for all runs."""
        while True:
            await asyncio.sleep(LOOK_EVERY_SECONDS)
            self._settings()

    async def follow_lease(self) -> None:
        """It starts over whatever ends its watch."""
        params = {"fieldSelector": f"metadata.name={OPERATOR}"}
        while True:
            idle_timeout = units.seconds(self._settings().watch_idle_timeout)
            watch = Watch(Reader(self._client), self._clock, self._leases, params, self, idle_timeout=idle_timeout)
            try:
                await watch.start()
                await watch.alarm()
            except ApiError as error:
                logger.warning("Cannot watch %s (%s); check that the roles are applied", self._leases, error)
            finally:
                await watch.stop()
            await asyncio.sleep(RETRY_SECONDS)
