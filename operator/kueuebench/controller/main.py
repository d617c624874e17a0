"""Starts the controller: its server, the Lease, then kopf and the background work. If one dies, all end."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Coroutine
from functools import partial
from pathlib import Path
from typing import Any, cast

import kopf

from kueuebench import __version__
from kueuebench.api import units
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION
from kueuebench.artifacts.volume import Volume
from kueuebench.controller import framework, memory
from kueuebench.controller.events import Events
from kueuebench.controller.kopf_watches import KopfWatches
from kueuebench.controller.pause_switch import PauseSwitch
from kueuebench.controller.processes import EXIT_SIGNALS, Options
from kueuebench.controller.runs.run_controller import RunController
from kueuebench.controller.runs.sweeper import Sweeper
from kueuebench.controller.schedules.schedule_controller import ScheduleController
from kueuebench.controller.server.app import serving
from kueuebench.controller.server.instruments import Instruments
from kueuebench.controller.server.metrics_route import MetricsRoute
from kueuebench.controller.server.tenant_routes import TenantRoutes
from kueuebench.controller.settings import LiveSettings
from kueuebench.engine.assembly import Engine
from kueuebench.engine.recorder.remote import Recorder
from kueuebench.engine.workers import Workers
from kueuebench.kube.client import KubeconfigClient, connect
from kueuebench.kube.clock import Clock
from kueuebench.kube.http import transport_to
from kueuebench.kube.lease import Lease

HEALTH_SECONDS = 5
logger = logging.getLogger(__name__)


def _on_exit_signals(exiting: asyncio.Event) -> None:
    """A signal may come twice, from its sender and from the recorder, which kopf's own handler cannot take."""
    for number in EXIT_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, exiting.set)


async def _acquire(lease: Lease, exiting: asyncio.Event) -> bool:
    """False if the process is told to end first."""
    acquiring = asyncio.create_task(lease.acquire())
    told_to_end = asyncio.create_task(exiting.wait())
    _, pending = await asyncio.wait([acquiring, told_to_end], return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    if acquiring in pending:
        return False
    acquiring.result()
    return True


async def _run_kopf(
    registry: kopf.OperatorRegistry,
    ready: asyncio.Event,
    exiting: asyncio.Event,
    background: dict[str, Coroutine[Any, Any, None]],
) -> bool:
    """Whether it ended because it was told to."""
    # They are started first, so that kopf does not take them for leftovers of its own when it exits.
    tasks = [asyncio.create_task(work, name=name) for name, work in background.items()]
    for task in tasks:
        task.add_done_callback(lambda _: exiting.set())

    @kopf.on.startup(registry=registry)
    async def take_the_signals_back(**_: Any) -> None:
        _on_exit_signals(exiting)

    @kopf.on.cleanup(registry=registry)
    async def end_the_runs(**_: Any) -> None:
        """kopf may also end by itself."""
        exiting.set()

    try:
        await kopf.operator(
            registry=registry,
            settings=framework.kopf_settings(),
            standalone=True,
            # Left to itself, kopf looks up the user's name, and a container's UID may have none.
            identity=cast(Any, "kueuebench"),
            clusterwide=True,
            stop_flag=exiting,
            ready_flag=ready,
        )
        ended = [task for task in tasks if task.done()]
        for task in ended:
            logger.error("Exiting, because %s has ended", task.get_name(), exc_info=task.exception())
        return not ended
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _log_the_start(volume: Volume, identity: str, *, is_paused: bool) -> None:
    logger.info("kueuebench %s has the Lease as %s, and keeps its files in %s", __version__, identity, volume.root)
    if is_paused:
        logger.warning("All runs are paused")
    trouble = volume.trouble()
    if trouble:
        logger.error(
            "The artifact volume %s cannot be written by user %d (%s), so runs will keep no files. "
            "Free it, or give it to that user: fsGroup does not apply to a hostPath or to NFS",
            volume.root,
            os.getuid(),
            trouble,
        )


async def _die_with(recorder: Recorder) -> None:
    """At once, as if killed with it: its successor may already be starting, and will find a crashed attempt."""
    await recorder.link.lost.wait()
    logger.error("Exiting, because the recorder's process has ended")
    os._exit(1)


async def _is_alive(recorder: Recorder) -> bool:
    try:
        await asyncio.wait_for(recorder.ping(), HEALTH_SECONDS)
    except TimeoutError:
        return False
    return True


async def _control(
    client: KubeconfigClient, settings: LiveSettings, recorder: Recorder, identity: str, exiting: asyncio.Event
) -> bool:
    first = settings()
    clock = Clock()
    volume = Volume(Path(first.artifacts_dir))
    instruments = Instruments([os.getppid(), os.getpid()])
    engine = Engine(
        client=client,
        dial=transport_to,
        clock=clock,
        settings=settings,
        volume=volume,
        recorder=recorder,
        workers=Workers(),
        monitor=instruments,
    )
    events = Events(client)
    watches = KopfWatches()
    runs = RunController(client, engine, events, exiting)
    watches.runs.subscribe(runs)
    schedules = ScheduleController(client, settings, volume, events, watches)
    registry = kopf.OperatorRegistry()
    watches.register(registry)
    runs.register(registry)
    schedules.register(registry)
    framework.register_login(registry, client.credentials, watches)
    routes = [
        *TenantRoutes(client, volume, engine.preflight.explain, engine.workers).routes(),
        MetricsRoute(client, settings, volume, instruments, schedules).route(),
    ]
    lease = Lease(client, first.lease_namespace, identity, units.seconds(first.lease_duration))
    switch = PauseSwitch(client, clock, settings, engine.line.pause)
    ready = asyncio.Event()
    async with serving(first.listen, routes, ready, partial(_is_alive, recorder)):
        if not await _acquire(lease, exiting):
            return True
        try:
            await switch.read()
            await runs.line_up(watches.runs)
            _log_the_start(volume, identity, is_paused=engine.line.is_paused)
            memory.tune_gc()
            background = {
                "holding the Lease": lease.hold(recorder.ping),
                "the watch of the Lease": switch.follow_lease(),
                "the reading of the settings": switch.follow_settings(),
                "the sweeper": Sweeper(client, settings, volume, engine.departed).keep_sweeping(),
                "the release of memory": memory.release_when_idle(lambda: bool(engine.line.holders)),
            }
            return await _run_kopf(registry, ready, exiting, background)
        finally:
            await lease.release()


async def serve(options: Options, to_recorder: socket.socket) -> bool:
    """Whether it ended because it was told to."""
    sys.setswitchinterval(0.001)  # so that an analysis in a thread holds up the loop only briefly
    settings = LiveSettings(options.config)
    recorder = Recorder()
    await asyncio.get_running_loop().create_unix_connection(lambda: recorder.link, sock=to_recorder)
    guard = asyncio.create_task(_die_with(recorder))
    try:
        await recorder.ping()  # it has read the kubeconfig, so any fault in that is told only once
        retry_for = units.seconds(settings().retry_for)
        async with connect(options.kubeconfig, options.context, retry_for=retry_for) as client:
            if await client.get(f"/apis/{API_VERSION}") is None:
                raise UserError(f"the cluster does not serve {API_VERSION}; apply crds/ or install the chart first")
            exiting = asyncio.Event()
            _on_exit_signals(exiting)
            return await _control(client, settings, recorder, options.identity, exiting)
    finally:
        guard.cancel()
