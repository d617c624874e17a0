"""kopf's side of a BenchmarkRun: one daemon for each unfinished run."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import kopf

from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, FINALIZER, GROUP, RUNS, VERSION, Json
from kueuebench.api.run import TERMINAL_PHASES, RunStatus, is_cancelled
from kueuebench.artifacts.store import RunStore
from kueuebench.controller import pauses
from kueuebench.controller.events import Events
from kueuebench.controller.fitting import fit
from kueuebench.controller.status import StatusWriter, stamped, write_status
from kueuebench.engine.board import Board
from kueuebench.engine.halt import TICK_SECONDS, ShutdownError
from kueuebench.engine.run import Run, Signals
from kueuebench.engine.services import Services
from kueuebench.kube import clock
from kueuebench.kube.client import path
from kueuebench.kube.errors import ApiError

FINALIZER_WAIT_SECONDS = 30
RETRY_SECONDS = 2
IDLE_SECONDS = 1


def is_finished(run: Any) -> bool:
    return run.get("status", {}).get("phase") in TERMINAL_PHASES


class Runs:
    def __init__(self, services: Services, events: Events) -> None:
        self._services = services
        self._events = events
        self._gone: set[str] = set()
        self._active: set[str] = set()

    def register(self, registry: kopf.OperatorRegistry) -> None:
        # With no cancellation timeout kopf keeps the finalizer until the daemon, whose waits are bounded, ends.
        kopf.daemon(
            GROUP,
            VERSION,
            RUNS,
            id="run",
            when=lambda body, **_: not is_finished(body),
            cancellation_polling=2,
            backoff=10,
            registry=registry,
        )(self._daemon)
        kopf.on.event(GROUP, VERSION, RUNS, id="seen", registry=registry)(self._seen)

    async def reserve_turns(self) -> None:
        """Lines up the unfinished runs. Those that were measuring still have Jobs in their queues, so they go first."""
        services = self._services
        for run in await services.client.items(path(API_VERSION, RUNS)):
            metadata = run["metadata"]
            if is_finished(run) or "deletionTimestamp" in metadata:
                continue
            turn = services.turns.join(metadata)
            with suppress(UserError, OSError):
                if record := RunStore(services.volume.folder(metadata["namespace"], metadata["uid"])).resumed():
                    turn.pools, turn.held = record.queues.pools, True

    async def _seen(self, type: str | None, body: kopf.Body, **_: Any) -> None:
        metadata = dict(body["metadata"])
        if metadata["uid"] not in self._active and (type == "DELETED" or is_finished(body)):
            self._services.turns.leave(metadata["uid"])
        elif type == "ADDED":  # daemons start in no fixed order, so the place in line is taken here
            self._services.turns.join(metadata)
        if type == "DELETED":
            if metadata["uid"] in self._active:  # someone took the finalizer off
                self._gone.add(metadata["uid"])
            else:
                await asyncio.to_thread(self._services.volume.remove, metadata["namespace"], metadata["uid"])
        elif is_finished(body):
            if (
                body["status"].get("observedGeneration") != metadata["generation"]
                and "deletionTimestamp" not in metadata
            ):
                await write_status(
                    self._services.client, RUNS, metadata, stamped(dict(body["status"]), metadata["generation"])
                )
        elif (
            "deletionTimestamp" in metadata
            and FINALIZER in metadata.get("finalizers", [])
            and metadata["uid"] not in self._active
        ):
            # It was deleted while no operator ran. kopf starts no daemon for it, and drops the finalizer after this.
            await self._execute(body, exiting=lambda: False)

    async def _daemon(self, body: kopf.Body, stopped: kopf.DaemonStopped, **_: Any) -> None:
        # kopf starts the daemon before it adds the finalizer, and would not stop it if the run were deleted in between.
        give_up = time.monotonic() + FINALIZER_WAIT_SECONDS
        while FINALIZER not in body["metadata"].get("finalizers", []):
            if stopped:
                return
            if time.monotonic() > give_up:
                live = await self._services.client.get(path(API_VERSION, RUNS, body.meta.namespace, body.meta.name))
                if live is None or live["metadata"]["uid"] != body.meta.uid:
                    return
                give_up = time.monotonic() + FINALIZER_WAIT_SECONDS
            await asyncio.sleep(TICK_SECONDS)
        leaving = kopf.DaemonStoppingReason.OPERATOR_EXITING | kopf.DaemonStoppingReason.OPERATOR_PAUSING
        if not is_finished(body):
            await self._execute(body, exiting=lambda: bool(stopped.reason and stopped.reason & leaving))

    async def _execute(self, body: kopf.Body, exiting: Callable[[], bool]) -> None:
        """`body` is live: kopf keeps it up to date."""
        metadata: Json = dict(body["metadata"])
        uid = metadata["uid"]

        def deleted() -> bool:
            return "deletionTimestamp" in body["metadata"] or uid in self._gone

        board = Board(
            RunStatus.model_validate(dict(body.get("status", {}))), partial(self._events.post, "BenchmarkRun", metadata)
        )
        signals = Signals(lambda: is_cancelled(body), deleted, exiting)
        writer = StatusWriter(
            self._services.client,
            RUNS,
            metadata,
            lambda: fit(stamped(board.snapshot().wire(), body["metadata"]["generation"])),
        )
        if not self._services.turns.holders():
            clock.catch_up()
        self._active.add(uid)
        try:
            await Run(self._services, {"metadata": metadata, "spec": dict(body["spec"])}, board, signals).execute()
            while not deleted() and not exiting():
                try:
                    return await writer.close()
                except ApiError as error:
                    if not error.transient:
                        raise
                    await asyncio.sleep(RETRY_SECONDS)
        except ShutdownError:
            pass
        finally:
            writer.abandon()
            self._active.discard(uid)
            self._gone.discard(uid)
            if not self._active:
                asyncio.get_running_loop().call_later(IDLE_SECONDS, self._release_memory_if_idle)

    def _release_memory_if_idle(self) -> None:
        if not self._active:
            pauses.release_memory()
