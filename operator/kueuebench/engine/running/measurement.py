"""Measures one attempt at a step: scrape, have the recorder send and watch, and scrape again."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kueuebench.api import gauges, units
from kueuebench.api.log import Sample, Window
from kueuebench.api.names import Json
from kueuebench.api.plan import Step
from kueuebench.api.policy import Policy
from kueuebench.api.queues import Queues
from kueuebench.api.record import WARM_UP, Attempt, RunRecord
from kueuebench.api.settings import Settings
from kueuebench.api.specs import Specs
from kueuebench.engine.recorder import messages
from kueuebench.engine.recorder.remote import Recorder, RemoteRecording
from kueuebench.engine.running.attempt_log import AttemptLog
from kueuebench.engine.running.interruptions import PausedError
from kueuebench.engine.tasks import unless
from kueuebench.engine.telemetry import pprof
from kueuebench.engine.telemetry.brake import RunBrake
from kueuebench.engine.telemetry.host import HostCpu
from kueuebench.engine.telemetry.neighbours import NeighbourView
from kueuebench.engine.telemetry.pprof import Profiler
from kueuebench.engine.telemetry.scraper import StepScraper
from kueuebench.engine.telemetry.sources import MetricsSources
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.record.metrics import Scrape
from kueuebench.record.state import JobState
from kueuebench.scenarios.manifests import Owner

KEEP_MARGIN_SECONDS = 600
HURRIED_SCRAPE_SECONDS = 3
PODS_READY_BY_DEFAULT = (0, 19)


@dataclass(frozen=True)
class Instruments:
    """What a run measures with."""

    clock: Clock
    recorder: Recorder
    sources: MetricsSources
    neighbours: NeighbourView
    brake: RunBrake
    profiler: Profiler
    read_queues: Callable[[], Awaitable[Queues]]
    """The cluster's ClusterQueues and cohorts, as they are now."""
    confirm: Callable[[Step], Awaitable[dict[str, Json]]]
    """Ends the run if the step may no longer be sent as planned. Gives its pod templates."""


def _waits_for_pods_ready(settings: Settings, specs: Specs | None, kueue_version: str | None) -> bool:
    if settings.kueue.wait_for_pods_ready is not None:
        return settings.kueue.wait_for_pods_ready
    if specs and "waitForPodsReady" in (specs.configuration or {}):
        return True
    version = units.release(kueue_version)
    return not version or version >= PODS_READY_BY_DEFAULT


class Measurement:
    """However `run` ends, the attributes then tell how far it got."""

    def __init__(
        self,
        instruments: Instruments,
        settings: Settings,
        record: RunRecord,
        step: Step,
        attempt: Attempt,
        log: AttemptLog,
        on_rows: Callable[[messages.Rows], None],
    ) -> None:
        self.queues_changed = False
        self.started_at: int | None = None
        self.counts = messages.Counts()
        self.outcome = messages.Outcome(ended_at=0)
        self.jobs: dict[str, JobState] = {}
        self._instruments = instruments
        self._clock = instruments.clock
        self._settings = settings
        self._record = record
        self._step = step
        self._attempt = attempt
        self._log = log
        self._on_rows = on_rows
        self._host: HostCpu | None = None
        self._profiling: asyncio.Task[None] | None = None
        self._cluster_queues = record.queues.targets(step.local_queues)
        self._scraper = StepScraper(
            instruments.sources, self._clock, self._scraped, scheduler=step.scenario_type.scrapes_scheduler
        )

    @property
    def kueue_version(self) -> str | None:
        return self._record.environment.kueue_version or self._scraper.kueue_version

    def _order(self, templates: dict[str, Json]) -> messages.Order:
        record = self._record
        policy = record.queues.cluster_queues
        namespaces = self._step.namespaces(record.namespace)
        return messages.Order(
            owner=Owner(record.name, record.uid),
            namespace=record.namespace,
            step=self._step,
            attempt=self._attempt.attempt,
            cluster_queues=self._cluster_queues,
            kueue_api_version=record.environment.kueue_api_version or "",
            jobs_per_second=record.jobs_per_second,
            keep_seconds=round(units.seconds(record.spec.timeout or "0s")) + KEEP_MARGIN_SECONDS,
            stall_timeout=(record.spec.policy or Policy()).stall_timeout,
            retry_seconds=units.seconds(self._settings.retry_for),
            watch_idle_seconds=units.seconds(self._settings.watch_idle_timeout),
            clock_offset=self._clock.offset,
            jobs_per_second_abroad=record.jobs_per_second_abroad or {},
            strict_queues=frozenset(
                name for name, target in self._cluster_queues.items() if policy[target].strategy == "StrictFIFO"
            ),
            templates=templates,
            may_preempt_others=all(self._settings.limits_for(namespace).preempt_others for namespace in namespaces),
        )

    async def run(self, alarm: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """Returns when every job has settled. Raises what cut the step short, be it the alarm."""
        try:
            await self._record_and_look_back(alarm)
            if self._profiling:
                await self._profiling
        finally:
            if self._profiling:
                self._profiling.cancel()

    async def _record_and_look_back(self, alarm: Callable[[], Coroutine[Any, Any, object]]) -> None:
        try:
            await self._have_recorded(alarm)
        except PausedError:
            raise
        except Exception:
            if self.started_at:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._scraper.boundary("after"), HURRIED_SCRAPE_SECONDS)
                with suppress(ApiError):
                    await self._compare_queues()
            raise
        await self._scraper.boundary("after")
        await self._compare_queues()

    async def _have_recorded(self, alarm: Callable[[], Coroutine[Any, Any, object]]) -> None:
        templates = await self._instruments.confirm(self._step)
        recording = self._instruments.recorder.open(self._order(templates), self._took)
        neighbours = self._instruments.neighbours.follow(recording.tell_of_preemptor)
        try:
            await unless(self._measure(recording), recording.until_over(), neighbours, alarm())
        finally:
            self.outcome = await recording.finish()
            self.started_at = recording.started_at
            self.jobs = recording.jobs
            if self.started_at:
                self._note_surroundings()

    async def _compare_queues(self) -> None:
        planned = self._record.queues
        live = await self._instruments.read_queues()
        live.local_queues = planned.local_queues
        own = self._step.local_queues
        self.queues_changed = not planned.around(own).has_policy_of(live.around(own))

    def _needs_quiet_time(self) -> bool:
        """It is the reference for the apiserver's latency, where the scenario has no direct arm."""
        has_direct_arm = any(step.direct and step.scenario == self._step.scenario for step in self._record.steps)
        return not has_direct_arm and self._attempt.attempt != WARM_UP

    async def _measure(self, recording: RemoteRecording) -> None:
        brake = self._instruments.brake
        await recording.until_watching()
        if self._needs_quiet_time():
            await self._scraper.quiet(units.seconds(self._settings.quiet_period))
        await self._scraper.boundary("before")
        brake.check()
        waits = _waits_for_pods_ready(self._settings, self._record.specs, self.kueue_version)
        if self._settings.host.pids_dir and self._settings.host.record_cpu:
            self._host = HostCpu(Path(self._settings.host.pids_dir))
        await recording.begin(waits_for_pods_ready=waits)
        if self._attempt.attempt != WARM_UP and pprof.is_wanted(self._record, self._step):
            self._profiling = asyncio.create_task(self._instruments.profiler.take(self._step.scenario))
        scraping = self._scraper.throughout(units.seconds(self._settings.scrape_interval), brake.check)
        await unless(recording.until_over(), scraping, self._each_second())

    async def _each_second(self) -> None:
        while True:
            self._note_surroundings()
            self._instruments.brake.check()
            await asyncio.sleep(1)

    def _note_surroundings(self) -> None:
        holding, waiting = self._instruments.neighbours.count()
        values: dict[str, float] = {gauges.OTHERS_HOLDING: holding, gauges.OTHERS_WAITING: waiting}
        if self._instruments.sources.has_several_apiservers:
            values[gauges.SEVERAL_APISERVERS] = 1
        if self._host:
            values |= self._host.since_last()
        now = self._clock.now()
        self._log.add(samples=[Sample(now, "recorder", "recorder", name, (), value) for name, value in values.items()])

    def _scraped(self, scrape: Scrape, window: Window) -> None:
        self._log.add(samples=scrape.samples(window, set(self._cluster_queues.values())))
        self._instruments.brake.scraped(scrape)

    def _took(self, rows: messages.Rows) -> None:
        if rows.counts.throttled > self.counts.throttled:
            self._instruments.brake.throttled(self._clock.now())
        self.counts = rows.counts
        self._log.add(rows.events, rows.gauges)
        self._on_rows(rows)
