"""One kopf daemon for each unfinished BenchmarkRun."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import kopf

from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, FINALIZER, GROUP, RUNS, SUMMARY_ANNOTATION, VERSION, Json
from kueuebench.api.run import TERMINAL_PHASES, RunStatus, is_cancelled
from kueuebench.controller.events import Events
from kueuebench.controller.kopf_watches import KindWatch
from kueuebench.controller.runs import summary
from kueuebench.controller.runs.status_writer import StatusWriter
from kueuebench.controller.runs.truncation import truncate_status
from kueuebench.controller.status import stamped, write_status
from kueuebench.engine.assembly import Engine
from kueuebench.engine.endings import StopSignal
from kueuebench.engine.run_object import RunObject
from kueuebench.engine.running.status import RunStatusBuilder
from kueuebench.engine.tasks import Changes, unless
from kueuebench.kube.client import Client, path


def is_finished(run: Any) -> bool:
    return run.get("status", {}).get("phase") in TERMINAL_PHASES


class _ExitingError(Exception):
    """The operator is exiting. The next one goes on from the checkpoint."""


class _LiveRun:
    """What the watch has shown of an unfinished run."""

    def __init__(self, obj: Json) -> None:
        self.run = RunObject.of(obj["metadata"], obj["spec"])
        self.stop = StopSignal()
        self.generation = 0
        self.has_summary = SUMMARY_ANNOTATION in obj["metadata"].get("annotations", {})
        self.has_finalizer = False
        self.is_taken = False
        """Whether a daemon or a handler is carrying it out, or has done so."""
        self.changes = Changes()
        self.status_changed = asyncio.Event()

    def update(self, obj: Json) -> None:
        metadata = obj["metadata"]
        self.has_finalizer = FINALIZER in metadata.get("finalizers", [])
        if metadata["generation"] > self.generation:
            self.generation = metadata["generation"]
            self.status_changed.set()
        if "deletionTimestamp" in metadata:
            self.stop.delete()
        elif is_cancelled(obj):
            self.stop.cancel()
        self.changes.notify()

    def deleted(self) -> None:
        self.stop.delete()
        self.changes.notify()


class RunController:
    """Subscribe it to the watch of runs: that is how a run hears of its cancellation or deletion."""

    def __init__(self, client: Client, engine: Engine, events: Events, exiting: asyncio.Event) -> None:
        self._client = client
        self._engine = engine
        self._events = events
        self._exiting = exiting
        self._live: dict[str, _LiveRun] = {}
        self._executing: set[str] = set()
        self._gone_while_executing: set[str] = set()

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
        kopf.on.event(GROUP, VERSION, RUNS, id="seen", registry=registry)(self._on_event)

    async def line_up(self, watch: KindWatch) -> None:
        """Before kopf starts its daemons in no fixed order, so that those that were measuring go first.

        The watch is told of each, so that it reports one that is gone by the time of kopf's first list.
        """
        async for page in self._client.pages(path(API_VERSION, RUNS)):
            for obj in page["items"]:
                if not is_finished(obj):
                    watch.created(obj)
                    with suppress(UserError, OSError):
                        await self._engine.line_up(RunObject.of(obj["metadata"], obj["spec"]))

    def changed(self, obj: Json) -> None:
        uid = obj["metadata"]["uid"]
        if is_finished(obj):
            self._forget(uid)
            return
        if uid not in self._live:
            self._live[uid] = _LiveRun(obj)
            self._engine.line.join(self._live[uid].run)
        self._live[uid].update(obj)

    def deleted(self, uid: str) -> None:
        if uid in self._live:
            self._live[uid].deleted()
        self._forget(uid)

    def _forget(self, uid: str) -> None:
        if uid not in self._executing:
            self._engine.line.leave(uid)
        live = self._live.pop(uid, None)
        if live:
            self._engine.line.note_ending(live.run.namespace)

    async def _on_event(self, type: str | None, body: kopf.Body, **_: Any) -> None:
        metadata = dict(body["metadata"])
        uid = metadata["uid"]
        live = self._live.get(uid)
        is_deleting = "deletionTimestamp" in metadata
        if type == "DELETED":
            if uid in self._executing:
                self._gone_while_executing.add(uid)
            else:
                await self._engine.departed.remove(metadata["namespace"], uid)
        elif is_finished(body):
            if body["status"].get("observedGeneration") != metadata["generation"] and not is_deleting:
                await write_status(self._client, RUNS, metadata, stamped(dict(body["status"]), metadata["generation"]))
        elif live and is_deleting and live.has_finalizer and not live.is_taken:
            # It was deleted while no operator ran. kopf starts no daemon for it, and drops the finalizer after this.
            await self._execute(live, body)

    async def _daemon(self, body: kopf.Body, **_: Any) -> None:
        live = self._live.get(body["metadata"]["uid"])
        if live is None or live.is_taken:
            return
        with suppress(_ExitingError):
            await unless(self._execute(live, body), self._exit_alarm())

    async def _exit_alarm(self) -> NoReturn:
        await self._exiting.wait()
        raise _ExitingError

    async def _execute(self, live: _LiveRun, body: kopf.Body) -> None:
        run = live.run
        live.is_taken = True
        self._executing.add(run.uid)
        try:
            # kopf starts the daemon before it adds the finalizer, without which nothing would wait for clean-up.
            await live.changes.until(lambda: live.has_finalizer or live.stop.is_deleted)
            await self._carry_out(live, RunStatus.model_validate(dict(body.get("status", {}))))
        except Exception:
            live.is_taken = False  # kopf tries again
            raise
        finally:
            self._executing.discard(run.uid)
            self._engine.line.leave(run.uid)
            if run.uid in self._gone_while_executing:
                self._gone_while_executing.remove(run.uid)
                await self._engine.departed.remove(run.namespace, run.uid)

    async def _carry_out(self, live: _LiveRun, stored: RunStatus) -> None:
        run = live.run
        metadata = {"namespace": run.namespace, "name": run.name, "uid": run.uid}
        announce = partial(self._events.post, "BenchmarkRun", metadata)
        builder = RunStatusBuilder(stored, self._engine.clock, announce, live.status_changed.set)

        def render() -> Json:
            return truncate_status(stamped(builder.status.wire(), live.generation))

        # Before the last status, since no operator comes back to a finished run.
        summarise = partial(summary.write, self._client, metadata, builder.status, run.spec)
        writer = StatusWriter(self._client, metadata, render, summarise, live.status_changed)
        if live.has_summary:
            # It was copied from a finished run, and would pass for this one's result.
            await summary.remove(self._client, metadata)

        async def to_the_end() -> None:
            await self._engine.execute(run, builder, live.stop)
            if not live.stop.is_deleted:
                await writer.write_last()

        await unless(to_the_end(), writer.keep_writing())
