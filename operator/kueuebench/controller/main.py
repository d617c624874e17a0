"""Starts the operator: its server, the Lease, then kopf and the background work. If one dies, all end."""

import asyncio
import logging
import os
import signal
import uuid
from collections.abc import Coroutine
from functools import partial
from pathlib import Path
from typing import Any, cast

import kopf

from kueuebench import __version__
from kueuebench.api import units
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, Json
from kueuebench.api.run import RunSpec
from kueuebench.artifacts.volume import Volume
from kueuebench.controller import framework, pauses, sweeper
from kueuebench.controller.events import Events
from kueuebench.controller.kopf_watches import KopfWatches
from kueuebench.controller.runs import Runs
from kueuebench.controller.schedules.schedule_controller import ScheduleController
from kueuebench.controller.server.app import serving
from kueuebench.controller.server.instruments import Instruments
from kueuebench.controller.server.metrics_route import MetricsRoute
from kueuebench.controller.server.tenant_routes import TenantRoutes
from kueuebench.controller.settings import LiveSettings
from kueuebench.controller.switch import PauseSwitch
from kueuebench.engine import baseline
from kueuebench.engine.halt import RefusalError
from kueuebench.engine.neighbours import Neighbours
from kueuebench.engine.services import Services
from kueuebench.engine.telemetry import Telemetry
from kueuebench.kube.client import connect
from kueuebench.kube.lease import Lease
from kueuebench.scenarios.manifests import Owner
from kueuebench.scenarios.site import Problem

logger = logging.getLogger(__name__)


async def _acquire(lease: Lease) -> bool:
    """False if the process is told to end first."""
    waiting = asyncio.create_task(lease.acquire())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, waiting.cancel)
    await asyncio.wait([waiting])
    return not waiting.cancelled() and waiting.result() is None


async def _run_kopf(
    registry: kopf.OperatorRegistry, ready: asyncio.Event, background: dict[str, Coroutine[Any, Any, None]]
) -> bool:
    """Whether it ended because it was told to."""
    stop = asyncio.Event()
    # They are started first, so that kopf does not take them for leftovers of its own when it exits.
    tasks = [asyncio.create_task(work, name=name) for name, work in background.items()]
    for task in tasks:
        task.add_done_callback(lambda _: stop.set())

    @kopf.on.cleanup(registry=registry)
    async def release_the_flag(**_: Any) -> None:
        """After a signal, kopf would wait 5 s for its own task that watches the flag."""
        stop.set()

    try:
        await kopf.operator(
            registry=registry,
            settings=framework.kopf_settings(),
            standalone=True,
            # Left to itself, kopf looks up the user's name, and a container's UID may have none.
            identity=cast(Any, "kueuebench"),
            clusterwide=True,
            stop_flag=stop,
            ready_flag=ready,
        )
        for task in (task for task in tasks if task.done()):
            logger.error("Exiting, because %s has ended", task.get_name(), exc_info=task.exception())
        return not any(task.done() for task in tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _log_the_start(services: Services, identity: str) -> None:
    root = services.volume.root
    logger.info("kueuebench %s has the Lease as %s, and keeps its files in %s", __version__, identity, root)
    if services.is_paused():
        logger.warning("All runs are paused")
    if trouble := services.volume.trouble():
        logger.error(
            "The artifact volume %s cannot be written by user %d (%s), so runs will keep no files. "
            "Free it, or give it to that user: fsGroup does not apply to a hostPath or to NFS",
            root,
            os.getuid(),
            trouble,
        )


async def _preflight(services: Services, namespace: str, spec: RunSpec) -> Json:
    inspection = await services.inspect(namespace, Owner("preflight", str(uuid.uuid4())), spec)
    refusal = None
    try:
        if spec.baseline:
            await baseline.resolve(services, namespace, spec.baseline, None)
    except RefusalError as error:
        refusal = error
    except baseline.BaselinePendingError as pending:
        refusal = pending.if_not_created
        if refusal is None:
            inspection.plan.notes.append(f"the run will wait for {pending}")
    if refusal:
        inspection.plan.problems.append(Problem(refusal.ending.reason, refusal.ending.message))
    return inspection.wire()


async def _is_alive() -> bool:
    """The operator is one process, which has just shown that it answers."""
    return True


async def serve(kubeconfig: Path | None, context: str | None, config: Path | None, identity: str) -> bool:
    """Whether it ended because it was told to."""
    settings = LiveSettings(config)
    first = settings()
    async with connect(kubeconfig, context, retry_for=units.seconds(first.retry_for)) as client:
        if await client.get(f"/apis/{API_VERSION}") is None:
            raise UserError(f"the cluster does not serve {API_VERSION}; apply crds/ or install the chart first")
        instruments, switch = Instruments([os.getpid()]), PauseSwitch(client, settings)
        services = Services(
            client,
            settings,
            Volume(Path(first.artifacts_dir)),
            Telemetry(client, settings, on_scrape=instruments.on_scrape),
            Neighbours(client),
            switch.is_paused,
            on_gap=instruments.on_gap,
            on_lag=instruments.on_lag,
        )
        registry, ready, events = kopf.OperatorRegistry(), asyncio.Event(), Events(client)
        lease = Lease(client, first.lease_namespace, identity, units.seconds(first.lease_duration))
        watches = KopfWatches()
        runs = Runs(services, events)
        schedules = ScheduleController(client, settings, services.volume, events, watches)
        watches.register(registry)
        runs.register(registry)
        schedules.register(registry)
        framework.register_login(registry, client.credentials, watches)
        routes = [
            *TenantRoutes(client, services.volume, partial(_preflight, services)).routes(),
            MetricsRoute(client, settings, services.volume, instruments, schedules).route(),
        ]
        async with serving(first.listen, routes, ready, _is_alive):
            if not await _acquire(lease):
                return True
            try:
                await switch.read()
                await runs.reserve_turns()
                _log_the_start(services, identity)
                pauses.make_rare()
                background = {
                    "holding the Lease": lease.hold(),
                    "the pause switch": switch.feed.keep(),
                    "the sweeper": sweeper.keep_sweeping(services),
                }
                return await _run_kopf(registry, ready, background)
            finally:
                await lease.release()
