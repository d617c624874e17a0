"""Removes the files of runs and schedules that are gone, and of runs past their retention. A history has none."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from kueuebench.api import conditions, units
from kueuebench.api.names import API_VERSION, RUNS, SCHEDULES, Json
from kueuebench.api.run import RunStatus
from kueuebench.api.settings import Settings
from kueuebench.artifacts import history
from kueuebench.artifacts.volume import Volume
from kueuebench.controller.status import write_status
from kueuebench.engine.cleanup.departed import DepartedRuns
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError

EVERY_SECONDS = 600
logger = logging.getLogger(__name__)


def _folder_key(obj: Json) -> tuple[str, str]:
    return obj["metadata"]["namespace"], obj["metadata"]["uid"]


class Sweeper:
    """It catches what no handler saw, such as a run that was deleted while no operator ran."""

    def __init__(
        self, client: Client, settings: Callable[[], Settings], volume: Volume, departed: DepartedRuns
    ) -> None:
        self._departed = departed
        self._client = client
        self._settings = settings
        self._volume = volume

    async def _expire(self, run: Json) -> None:
        metadata = run["metadata"]
        status = RunStatus.model_validate(run.get("status", {}))
        retention = self._settings().limits_for(metadata["namespace"]).artifact_retention
        if status.finished_at is None:
            return
        age = datetime.now(UTC) - datetime.fromisoformat(status.finished_at)
        if age > timedelta(seconds=units.seconds(retention)):
            status.artifacts = None
            message = f"The files were removed after the limit artifactRetention of {retention}"
            conditions.put(status.conditions, "ArtifactsStored", "False", "Expired", message)
            await write_status(self._client, RUNS, metadata, status.wire())
            await asyncio.to_thread(self._volume.remove, *_folder_key(run))

    async def sweep(self) -> None:
        # Folders first: one that appears later belongs to a run that the list below may not have yet.
        folders = await asyncio.to_thread(lambda: list(self._volume.run_folders()))
        orphans = {(folder.parent.name, folder.name) for folder in folders}
        async for page in self._client.pages(path(API_VERSION, RUNS)):
            for run in page["items"]:
                if _folder_key(run) in orphans:
                    orphans.remove(_folder_key(run))
                    await self._expire(run)
        try:
            async for page in self._client.pages(path(API_VERSION, SCHEDULES)):
                orphans -= set(map(_folder_key, page["items"]))
        except ApiError as error:
            if error.status != 404:
                raise
            # Without the CRD there is no schedule, but an apiserver that has just started answers the same.
            orphans = {key for key in orphans if not (self._volume.folder(*key) / history.FILE).exists()}
        for namespace, uid in orphans:
            logger.info("Removing the files of %s/%s, which no longer exists", namespace, uid)
            await self._departed.remove(namespace, uid)

    async def keep_sweeping(self) -> None:
        while True:
            try:
                await self.sweep()
            except (ApiError, OSError) as error:
                logger.warning("Cannot sweep the volume: %s", error)
            await asyncio.sleep(EVERY_SECONDS)
