"""One BenchmarkRun's life: admission, steps, clean-up, final files, and only then a terminal status."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from kueuebench.analysis.conclude import Analysis
from kueuebench.api import loading, units
from kueuebench.api.conditions import timestamp
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json, runner_user
from kueuebench.api.record import Ending, RunRecord
from kueuebench.api.run import RunSpec
from kueuebench.api.schedule import maker
from kueuebench.artifacts.store import RunStore
from kueuebench.engine import admission, finishing
from kueuebench.engine.board import Board
from kueuebench.engine.brake import Brake
from kueuebench.engine.halt import Halt, PausedError, RefusalError, RunEndedError, ShutdownError, ending_for
from kueuebench.engine.queues import TemporaryQueues
from kueuebench.engine.recorder import Recorder
from kueuebench.engine.services import Bench, Services
from kueuebench.engine.steps import Steps
from kueuebench.kube.kueue import Kueue
from kueuebench.scenarios import kueue_memory
from kueuebench.scenarios.manifests import Owner
from kueuebench.scenarios.site import Problem


@dataclass(frozen=True)
class Signals:
    cancelled: Callable[[], bool]
    deleted: Callable[[], bool]
    exiting: Callable[[], bool]


class Run:
    def __init__(self, services: Services, body: Json, board: Board, signals: Signals) -> None:
        metadata = body["metadata"]
        self._services = services
        self._body = body
        self._board = board
        self._signals = signals
        self._owner = Owner(metadata["name"], metadata["uid"])
        self._namespace: str = metadata["namespace"]
        self._turn = services.turns.join(metadata)
        self._store = RunStore(services.volume.folder(self._namespace, metadata["uid"]))
        self._patient = Halt(self._check_exit)
        self._halt = self._patient.also(self._check_user)

    def _check_exit(self) -> None:
        if self._signals.exiting():
            raise ShutdownError

    def _check_user(self) -> None:
        if self._signals.deleted():
            raise RunEndedError("Deleted", "The run was deleted", "Cancelled")
        if self._signals.cancelled():
            raise RunEndedError("Cancelled", "The run was cancelled", "Cancelled")

    async def execute(self) -> None:
        """Leaves a terminal status on the board, unless it raises ShutdownError."""
        try:
            await self._execute()
        finally:
            # Only now, so that the next run finds this one's files if they are its baseline.
            self._services.turns.leave(self._owner.uid)

    async def _execute(self) -> None:
        try:
            if finished := await asyncio.to_thread(self._store.finished):
                return self._board.ended(finished, await asyncio.to_thread(self._store.listing, finished), None)
            resumed = await asyncio.to_thread(self._store.resumed)
            record = self._resume(resumed) if resumed else await self._begin()
        except ShutdownError:
            raise
        except Exception as error:
            ending = ending_for(error)
            if ending.phase == "Failed":
                self._board.refused(ending)
            return self._board.ended_early(ending)
        analysis = Analysis(self._store)
        await self._measure_and_clean(record, analysis)
        if self._signals.deleted():
            return await asyncio.to_thread(self._services.volume.remove, self._namespace, self._owner.uid)
        self._board.working("Collecting", "Analysing the tables and writing the final files", announce=False)
        try:
            artifacts = await asyncio.to_thread(finishing.finish, record, analysis, self._store)
        except Exception as error:
            return self._board.ended_early(ending_for(error))
        return self._board.ended(record, artifacts, self._store.trouble)

    async def _begin(self) -> RunRecord:
        services, namespace, lost = self._services, self._namespace, self._board.has_started
        self._board.working("Preflight", "Checking the run against the cluster", announce=False)
        try:
            spec = loading.validate(RunSpec, self._body["spec"], "spec")
        except UserError as error:
            raise RefusalError([Problem("InvalidSpec", str(error))]) from None
        made_by = maker(self._body["metadata"])
        inspection, baseline = await admission.admit(
            services, self._turn, self._owner, spec, made_by, self._halt, self._board.working
        )
        plan = inspection.plan
        record = RunRecord(
            name=self._owner.name,
            namespace=namespace,
            uid=self._owner.uid,
            schedule=made_by.name if made_by else None,
            spec=plan.spec,
            environment=inspection.environment,
            queues=plan.queues,
            jobs_per_second=services.settings().limits_for(namespace).jobs_per_second or None,
            steps=plan.steps,
            baseline=baseline,
            started_at=timestamp(),
        )
        if lost:
            message = (
                "The operator restarted and found no checkpoint of this run; "
                "check that the artifact volume is writable and persistent"
            )
            record.ending = Ending(phase="Failed", reason="CheckpointLost", message=message)
        await asyncio.to_thread(self._store.checkpoint, record)
        self._board.started(record, plan.notes)
        if inspection.volume_trouble:
            self._board.warn("VolumeUnwritable", inspection.volume_trouble)
        return record

    def _resume(self, record: RunRecord) -> RunRecord:
        for attempt in record.attempts:
            if attempt.state == "Running":
                attempt.state = "Crashed"
        self._turn.pools, self._turn.kueue_bytes = record.queues.pools, kueue_memory.most_growth(record.steps)
        self._services.turns.take(self._turn)
        self._board.started(record, None)
        return record

    async def _measure_and_clean(self, record: RunRecord, analysis: Analysis) -> None:
        services, settings = self._services, self._services.settings()
        kueue, idle = Kueue(record.environment.kueue_api_version or ""), units.seconds(settings.watch_idle_timeout)
        runner = services.client.acting_as(runner_user(self._namespace)).retrying_for(units.seconds(settings.retry_for))
        recorder = Recorder(runner, kueue, self._namespace, record.uid, record.steps, idle)
        queues = TemporaryQueues(
            runner, kueue, self._namespace, self._owner, idle, units.seconds(settings.cleanup_timeout)
        )
        steps = None
        async with AsyncExitStack() as stack:
            stack.push_async_callback(recorder.stop)
            try:
                await self._patient.during(recorder.start())
                sharing = services.neighbours.watching(kueue, record.uid, record.queues, idle)
                outlook = await self._patient.during(stack.enter_async_context(sharing))
                brake = Brake(settings.limits_for(self._namespace).brake, record.environment.kueue_memory_limit_bytes)
                bench = Bench(services, record, self._store, runner, kueue, recorder, outlook, brake)
                steps = Steps(bench, analysis, self._turn, queues, self._patient, self._board)
                if record.ending is None:
                    await self._measure(record, steps)
                    record.ending = Ending(phase="Completed", reason="Completed")
            except ShutdownError:
                raise
            except Exception as error:
                record.ending = record.ending or ending_for(error)
                if steps is None and record.attempts:
                    record.left_behind = f"the run's Jobs could not be looked for: {error}"
            await asyncio.to_thread(self._store.checkpoint, record)
            self._board.working("TearingDown", "Removing the run's objects", announce=False)
            await self._clean(record, steps, queues)

    async def _clean(self, record: RunRecord, steps: Steps | None, queues: TemporaryQueues) -> None:
        left = [record.left_behind or (await steps.drain() if steps else None)]
        if any(scenario.queues for scenario in record.spec.scenarios or []):
            left.append(await queues.remove(self._patient))
        record.left_behind = "; ".join(filter(None, left)) or None

    async def _measure(self, record: RunRecord, steps: Steps) -> None:
        """The timeout's clock stands still during a pause, and while no operator runs."""
        timeout = record.spec.timeout or "0s"
        while True:
            began, before = time.monotonic(), record.measured_milliseconds

            def check(began: float = began, before: int = before) -> None:
                record.measured_milliseconds = before + round((time.monotonic() - began) * 1000)
                if record.measured_milliseconds > units.milliseconds(timeout):
                    raise RunEndedError(
                        "TimedOut",
                        f"The run did not finish within its timeout of {timeout}; raise spec.timeout, or run less",
                    )
                if self._services.is_paused():
                    raise PausedError

            try:
                return await steps.run(self._halt.also(check))
            except PausedError:
                await steps.drain()
                await admission.wait_for_turn(self._services, self._turn, self._halt, self._board.working)
