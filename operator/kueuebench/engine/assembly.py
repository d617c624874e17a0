"""Puts the engine together. It decides nothing: each part is handed what it needs here, and reaches for no more."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from kueuebench.api import units
from kueuebench.api.names import runner_user
from kueuebench.api.plan import Step
from kueuebench.api.queues import Queues
from kueuebench.api.record import Attempt, RunRecord
from kueuebench.api.settings import Limits, Settings
from kueuebench.artifacts.volume import Volume
from kueuebench.engine.cleanup.departed import DepartedRuns
from kueuebench.engine.cleanup.jobs import JobCleaner
from kueuebench.engine.cleanup.remover import Remover
from kueuebench.engine.cleanup.temporary_queues import TemporaryQueues
from kueuebench.engine.endings import StopSignal
from kueuebench.engine.preflight import abroad
from kueuebench.engine.preflight.service import Preflight
from kueuebench.engine.preflight.snapshot import read_policy
from kueuebench.engine.recorder.messages import Rows
from kueuebench.engine.recorder.remote import Recorder
from kueuebench.engine.run_object import RunObject
from kueuebench.engine.running.attempt_log import AttemptLog
from kueuebench.engine.running.attempts import Attempts
from kueuebench.engine.running.evidence import EvidenceCollector
from kueuebench.engine.running.files import RunFiles
from kueuebench.engine.running.interruptions import Interruptions
from kueuebench.engine.running.measurement import Instruments, Measurement
from kueuebench.engine.running.observed_steps import ObservedSteps, Outlook
from kueuebench.engine.running.run import PlannedRun, Run, clean_up
from kueuebench.engine.running.state import RunState
from kueuebench.engine.running.status import RunStatusBuilder
from kueuebench.engine.running.steps import FurtherSteps, Steps
from kueuebench.engine.starting.held_turn import HeldTurn
from kueuebench.engine.starting.line import WaitingLine
from kueuebench.engine.starting.starter import Starter
from kueuebench.engine.telemetry.brake import RunBrake
from kueuebench.engine.telemetry.neighbours import Neighbours, NeighbourView
from kueuebench.engine.telemetry.pages import Dial, Pages
from kueuebench.engine.telemetry.pprof import Profiler
from kueuebench.engine.telemetry.sources import MetricsSources
from kueuebench.engine.workers import Workers
from kueuebench.kube.client import Client
from kueuebench.kube.clock import Clock
from kueuebench.kube.kueue import Kueue
from kueuebench.record.metrics import Scrape


class Monitor(Protocol):
    """Hears what the operator's own metrics count."""

    def on_scrape(self, scrape: Scrape) -> None: ...

    def on_rows(self, rows: Rows) -> None: ...


class Engine:
    """All that it knows of the world is passed in, so a test can run it on a simulated cluster in virtual time."""

    def __init__(
        self,
        *,
        client: Client,
        dial: Dial,
        clock: Clock,
        settings: Callable[[], Settings],
        volume: Volume,
        recorder: Recorder,
        workers: Workers,
        monitor: Monitor,
    ) -> None:
        self._client = client
        self._dial = dial
        self.clock = clock
        self._settings = settings
        self._volume = volume
        self._recorder = recorder
        self.workers = workers
        self._monitor = monitor
        pages = Pages(client, dial, clock, settings, workers)
        self._sources = MetricsSources(client, pages, clock, settings, monitor.on_scrape)
        self._neighbours = Neighbours(client, clock)
        self.line = WaitingLine(clock)
        self.departed = DepartedRuns(volume, self._clean_up)
        self.preflight = Preflight(client, settings, volume, workers, self._sources.kueue_memory)

    def _files(self, run: RunObject) -> RunFiles:
        return RunFiles(self._volume, run, self.workers)

    def _limits(self, namespace: str) -> Limits:
        return self._settings().limits_for(namespace)

    def _starter(self, run: RunObject, say: Callable[[str, str], None]) -> Starter:
        return Starter(run, self.line, self.preflight, self.clock, partial(self._limits, run.namespace), say)

    async def line_up(self, run: RunObject) -> None:
        """For each unfinished run when the operator starts, before any is executed."""
        starter = self._starter(run, lambda reason, message: None)
        record = await self._files(run).resumed()
        if record:
            starter.resume(record)

    async def execute(self, run: RunObject, status: RunStatusBuilder, stop: StopSignal) -> None:
        if not self.line.is_recording:
            self.clock.catch_up()
        files = self._files(run)
        starter = self._starter(run, status.working)
        assemble = partial(self._assemble, files, status, stop, starter.held_turn)
        try:
            await Run(starter, files, status, stop, assemble).execute()
        finally:
            # Only now, so that the next run finds this one's files if they are its baseline.
            self.line.leave(run.uid)

    def _assemble(
        self, files: RunFiles, status: RunStatusBuilder, stop: StopSignal, turn: HeldTurn, record: RunRecord
    ) -> PlannedRun:
        settings = self._settings()
        idle_timeout = units.seconds(settings.watch_idle_timeout)
        kueue = Kueue(record.environment.kueue_api_version or "")
        state = RunState(record, self.clock, status.planned)
        jobs, queues = self._cleaners(record)
        if record.spec.observes:
            operator = self._client.retrying_for(units.seconds(settings.retry_for))
            outlook = Outlook(
                operator, self.clock, self._settings, self._recorder, self._sources, self._monitor.on_rows
            )
            return PlannedRun(state, ObservedSteps(outlook, state, files, status, stop).run, jobs, queues)
        further = FurtherSteps(state, files, turn, partial(self._limits, record.namespace), self._sources.kueue_memory)

        async def run_steps() -> None:
            async with self._neighbours.watching(kueue, record.uid, record.queues, idle_timeout) as view:
                instruments = self._instruments(record, kueue, view, files, status)
                evidence = EvidenceCollector(self._client, instruments, self._settings, files, self.workers)
                make_measurement = partial(self._measurement, instruments, status)
                attempts = Attempts(state, files, status, self.clock, turn, make_measurement, evidence, jobs)
                interruptions = Interruptions(stop, state, turn)
                await Steps(state, files, status, interruptions, attempts, further, jobs, queues).run()

        return PlannedRun(state, run_steps, jobs, queues)

    def _runner(self, namespace: str) -> Client:
        return self._client.acting_as(runner_user(namespace)).retrying_for(units.seconds(self._settings().retry_for))

    def _cleaners(self, record: RunRecord) -> tuple[JobCleaner, TemporaryQueues]:
        idle_timeout = units.seconds(self._settings().watch_idle_timeout)

        def remover(namespace: str) -> Remover:
            return Remover(self._runner(namespace), self.clock, idle_timeout)

        jobs = JobCleaner(remover, record, self._cleanup_seconds)
        return jobs, TemporaryQueues(self._runner, self.clock, record, idle_timeout, self._cleanup_seconds)

    async def _clean_up(self, record: RunRecord) -> str | None:
        return await clean_up(record, *self._cleaners(record))

    def _cleanup_seconds(self) -> float:
        return units.seconds(self._settings().cleanup_timeout)

    def _instruments(
        self, record: RunRecord, kueue: Kueue, view: NeighbourView, files: RunFiles, status: RunStatusBuilder
    ) -> Instruments:
        async def read_queues() -> Queues:
            return await read_policy(self._client, kueue)

        return Instruments(
            clock=self.clock,
            recorder=self._recorder,
            sources=self._sources,
            neighbours=view,
            brake=RunBrake(self._limits(record.namespace).brake, record.environment.kueue_memory_limit_bytes),
            profiler=Profiler(self._dial, self._settings().kueue.pprof_url or "", files.attach, status.warn),
            read_queues=read_queues,
            confirm=partial(abroad.confirm, self._client, record.namespace),
        )

    def _measurement(
        self,
        instruments: Instruments,
        status: RunStatusBuilder,
        record: RunRecord,
        step: Step,
        attempt: Attempt,
        log: AttemptLog,
    ) -> Measurement:
        def on_rows(rows: Rows) -> None:
            status.counted(rows.counts)
            self._monitor.on_rows(rows)

        return Measurement(instruments, self._settings(), record, step, attempt, log, on_rows)
