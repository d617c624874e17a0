"""Removes the files of runs and schedules that are gone, and of runs past their retention. A history has none."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta

from kueuebench.api import conditions, units
from kueuebench.api.names import API_VERSION, RUNS, SCHEDULES, Json
from kueuebench.api.run import RunStatus
from kueuebench.artifacts import history
from kueuebench.controller.status import write_status
from kueuebench.engine.services import Services
from kueuebench.kube.client import path
from kueuebench.kube.errors import ApiError

EVERY_SECONDS = 600
logger = logging.getLogger(__name__)


async def _expire(services: Services, run: Json) -> None:
    metadata, status = run["metadata"], RunStatus.model_validate(run.get("status", {}))
    retention = services.settings().limits_for(metadata["namespace"]).artifact_retention
    if status.finished_at and datetime.now(UTC) - datetime.fromisoformat(status.finished_at) > timedelta(
        seconds=units.seconds(retention)
    ):
        status.artifacts = None
        conditions.put(
            status.conditions,
            "ArtifactsStored",
            "False",
            "Expired",
            f"The files were removed after the limit artifactRetention of {retention}",
        )
        await write_status(services.client, RUNS, metadata, status.wire())
        await asyncio.to_thread(services.volume.remove, metadata["namespace"], metadata["uid"])


async def sweep(services: Services) -> None:
    # Folders first: one that appears later belongs to a run that the list below may not have yet.
    orphans = {
        (folder.parent.name, folder.name)
        for folder in await asyncio.to_thread(lambda: list(services.volume.run_folders()))
    }
    async for page in services.client.pages(path(API_VERSION, RUNS)):
        for run in page["items"]:
            if (key := (run["metadata"]["namespace"], run["metadata"]["uid"])) in orphans:
                orphans.remove(key)
                await _expire(services, run)
    try:
        async for page in services.client.pages(path(API_VERSION, SCHEDULES)):
            orphans -= {(schedule["metadata"]["namespace"], schedule["metadata"]["uid"]) for schedule in page["items"]}
    except ApiError as error:
        if error.status != 404:
            raise
        # Without the CRD there is no schedule, but an apiserver that has just started answers the same.
        orphans = {key for key in orphans if not (services.volume.folder(*key) / history.FILE).exists()}
    for namespace, uid in orphans:
        logger.info("Removing the files of %s/%s, which no longer exists", namespace, uid)
        await asyncio.to_thread(services.volume.remove, namespace, uid)


async def keep_sweeping(services: Services) -> None:
    while True:
        try:
            await sweep(services)
        except (ApiError, OSError) as error:
            logger.warning("Cannot sweep the volume: %s", error)
        await asyncio.sleep(EVERY_SECONDS)
