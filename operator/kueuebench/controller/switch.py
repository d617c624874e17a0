"""The switch that pauses all runs: the setting `paused`, or an annotation on the operator's Lease."""

from collections.abc import Callable

from kueuebench.api.names import OPERATOR, PAUSED_ANNOTATION, Json
from kueuebench.api.settings import Settings
from kueuebench.controller.census import Feed
from kueuebench.kube.client import Client, path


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
