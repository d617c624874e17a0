"""Takes a run that observes through its windows. A window cannot be repeated, so after a restart it goes on."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from kueuebench.api import units
from kueuebench.api.log import SECOND, Window
from kueuebench.api.plan import Step, Watched
from kueuebench.api.record import Attempt, State
from kueuebench.api.settings import Settings
from kueuebench.engine.endings import RunEndedError, StopSignal, ending_for
from kueuebench.engine.preflight import abroad
from kueuebench.engine.recorder import messages
from kueuebench.engine.recorder.remote import Recorder, RemoteRecording
from kueuebench.engine.running import queue_survey
from kueuebench.engine.running.attempt_log import FLUSH_SECONDS, AttemptLog
from kueuebench.engine.running.files import RunFiles
from kueuebench.engine.running.measurement import HURRIED_SCRAPE_SECONDS
from kueuebench.engine.running.state import MAX_CRASHES, RunState
from kueuebench.engine.running.status import RunStatusBuilder
from kueuebench.engine.tasks import for_each, unless
from kueuebench.engine.telemetry.scraper import StepScraper
from kueuebench.engine.telemetry.sources import MetricsSources
from kueuebench.kube.client import Client
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.record.memory import Memory
from kueuebench.record.metrics import Scrape
from kueuebench.scenarios import limits

SCRAPES_PER_WINDOW = 300
"""At most, so that a week's metrics take no more room than those of 25 minutes."""
CONSENT_SECONDS = 60
LEAST_SURVEY_SECONDS = 60
STEADY_SECONDS = 600
"""An operator that has observed for this long was not killed by the observation."""
PROGRESS_PAUSE_SHARE = 0.05
"""Of the time so far."""
LONGEST_PROGRESS_SECONDS = 60
MAX_UNWRITTEN_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Outlook:
    """What a run observes with. It has no brake and no cleaner, as it neither loads nor makes anything."""

    operator: Client
    clock: Clock
    settings: Callable[[], Settings]
    recorder: Recorder
    sources: MetricsSources
    on_rows: Callable[[messages.Rows], None]


class ObservedSteps:
    """The platform's pause is for load, and does not stop it."""

    def __init__(
        self, outlook: Outlook, state: RunState, files: RunFiles, status: RunStatusBuilder, stop: StopSignal
    ) -> None:
        self._outlook = outlook
        self._state = state
        self._files = files
        self._status = status
        self._stop = stop

    async def run(self) -> None:
        """Until all are done, or the run ends: by an exception, or with its ending in the state."""
        state = self._state
        for scenario in state.record.spec.scenarios or []:
            while state.record.ending is None and (step := state.next_step(scenario.name)):
                if state.record.counted():
                    self._status.concluded(await self._files.conclusion(state.record))
                with state.timing():
                    await _Window(self._outlook, state, self._files, self._status, step).run(self._alarm)

    async def _alarm(self) -> NoReturn:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._state.seconds_left()):
                await self._stop.alarm()
        timeout = self._state.record.spec.timeout
        raise RunEndedError("TimedOut", f"The run did not finish within its timeout of {timeout}; raise spec.timeout")


class _Window:
    """One step, from its first list or from where the last operator left it."""

    def __init__(
        self, outlook: Outlook, state: RunState, files: RunFiles, status: RunStatusBuilder, step: Step
    ) -> None:
        assert step.watched
        self._watched: Watched = step.watched
        self._outlook = outlook
        self._state = state
        self._files = files
        self._status = status
        self._step = step
        self._seconds = (step.window_milliseconds or 0) / 1000
        self._earlier = state.resume_attempt(step) or state.begin_attempt(step)[1]
        """The attempt as this operator found it."""
        self._log = AttemptLog(files, step, self._earlier)
        self._has_rows = asyncio.Event()
        self._cluster_queues = state.record.queues.targets(step.local_queues)
        self._scraper = StepScraper(outlook.sources, outlook.clock, self._scraped, scheduler=False)
        self._ended_at = self._earlier.started_at
        self._counts = messages.Counts()
        self._has_counts = asyncio.Event()
        self._refusing: set[str] = set()

    @property
    def _attempt(self) -> Attempt:
        return self._state.record.attempts[-1]

    async def run(self, alarm: Callable[[], Coroutine[Any, Any, NoReturn]]) -> None:
        """If it is cut short, the state has the run's ending, and what was recorded counts."""
        await self._files.checkpoint(self._state.record)
        state: State = "Interrupted"
        try:
            memory = await self._recall()
            await unless(self._record(memory), alarm())
            await self._look_back(patience=None)
            state = "Finished"
        except Exception as error:
            self._state.end(ending_for(error))
            if self._attempt.started_at:
                state = "CutShort"
                await self._look_back(HURRIED_SCRAPE_SECONDS)
        finally:
            await self._save(state)

    async def _look_back(self, patience: float | None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._scraper.boundary("after"), patience)
        try:
            await self._survey()
        except ApiError:
            self._state.update_attempt(queues_changed=True)  # nothing shows that they did not

    async def _save(self, state: State) -> None:
        # The rows go first: a checkpoint must never count a step whose rows are not on the volume.
        await self._log.flush()
        self._state.note_kueue_version(self._scraper.kueue_version)
        self._state.update_attempt(
            state=state,
            ended_at=self._ended_at if self._attempt.started_at else None,
            retries=self._earlier.retries + self._counts.retries,
            throttled=self._earlier.throttled + self._counts.throttled,
        )
        await self._files.checkpoint(self._state.record)

    async def _recall(self) -> Memory:
        if self._earlier.started_at is None:
            return Memory()
        memory = await self._files.recall(self._step, self._earlier)
        self._ended_at = memory.last_at
        if (self._earlier.crashes or 0) >= MAX_CRASHES:
            raise RunEndedError(
                "OperatorCrashed",
                f"the operator was killed {MAX_CRASHES} times in a row during {self._step.title}; "
                "check its memory limit and its log",
            )
        return memory

    def _order(self, memory: Memory) -> messages.WatchOrder:
        record, settings = self._state.record, self._outlook.settings()
        return messages.WatchOrder(
            namespace=record.namespace,
            watched=self._watched,
            window=round(self._seconds * SECOND),
            cluster_queues=self._cluster_queues,
            kueue_api_version=record.environment.kueue_api_version or "",
            retry_seconds=units.seconds(settings.retry_for),
            watch_idle_seconds=units.seconds(settings.watch_idle_timeout),
            clock_offset=self._outlook.clock.offset,
            started_at=self._earlier.started_at,
            memory=memory,
            refusing=frozenset(self._refusing),
        )

    async def _record(self, memory: Memory) -> None:
        self._refusing = set(memory.unwatched)
        await self._ask_consent()
        if self._earlier.started_at is None:
            await self._survey()
            await self._scraper.boundary("before")
        recording = self._outlook.recorder.open(self._order(memory), self._took)
        try:
            await unless(recording.until_over(), self._accompany(recording))
        finally:
            self._ended_at = (await recording.finish()).ended_at
            self._state.update_attempt(started_at=recording.started_at or self._earlier.started_at)

    async def _accompany(self, recording: RemoteRecording) -> None:
        await recording.until_begun()
        self._state.update_attempt(started_at=recording.started_at)
        await self._files.checkpoint(self._state.record)
        self._status.observing(self._step, recording.started_at or 0)
        interval = max(units.seconds(self._outlook.settings().scrape_interval), self._seconds / SCRAPES_PER_WINDOW)
        await unless(
            self._scraper.throughout(interval, lambda: None),
            self._keep_flushing(),
            self._keep_showing_progress(recording.started_at or 0),
            self._keep_asking_consent(recording),
            self._keep_surveying(max(interval, LEAST_SURVEY_SECONDS)),
            self._forget_crashes(),
        )

    def _scraped(self, scrape: Scrape, window: Window) -> None:
        self._log.add(samples=scrape.samples(window, set(self._cluster_queues.values())))
        self._has_rows.set()

    def _took(self, rows: messages.Rows) -> None:
        self._counts = rows.counts
        self._has_counts.set()
        self._log.add(rows.events, rows.gauges)
        self._has_rows.set()
        self._outlook.on_rows(rows)

    async def _keep_showing_progress(self, started_at: int) -> NoReturn:
        """Ever more seldom, since each write of status loads the apiserver."""
        clock = self._outlook.clock
        while True:
            await self._has_counts.wait()
            self._has_counts.clear()
            self._status.counted(self._counts)
            await asyncio.sleep(
                min(PROGRESS_PAUSE_SHARE * (clock.now() - started_at) / SECOND, LONGEST_PROGRESS_SECONDS)
            )

    async def _keep_flushing(self) -> NoReturn:
        while True:
            await self._has_rows.wait()
            await asyncio.sleep(FLUSH_SECONDS)
            self._has_rows.clear()
            await self._log.flush()
            if await self._files.compact(self._step, self._earlier) > MAX_UNWRITTEN_BYTES:
                raise RunEndedError(
                    "VolumeUnwritable",
                    "the artifact volume cannot be written, and the record no longer fits in memory; "
                    "have the platform team free or repair the volume",
                )

    async def _ask_consent(self) -> None:
        own = self._state.record.namespace

        async def ask(namespace: str) -> None:
            if await abroad.consent(self._outlook.operator, namespace, own):
                self._refusing.add(namespace)

        await for_each(set(self._watched.namespaces) - self._refusing - {own}, ask)

    async def _keep_asking_consent(self, recording: RemoteRecording) -> None:
        while set(self._watched.namespaces) - self._refusing - {self._state.record.namespace}:
            await asyncio.sleep(CONSENT_SECONDS)
            before = set(self._refusing)
            with suppress(ApiError):  # an apiserver that is down delivers no Workloads either
                await self._ask_consent()
            for namespace in sorted(self._refusing - before):
                recording.unwatch(namespace)
                self._status.warn("NamespaceNotAllowed", f"Namespace {namespace} no longer allows it, and is left out")

    async def _survey(self) -> None:
        found = await queue_survey.survey(self._outlook.operator, self._state.record, self._step)
        attempt = self._attempt
        digest = attempt.queues_digest or found.digest
        self._state.update_attempt(
            queues_digest=digest,
            queues_changed=attempt.queues_changed or digest != found.digest or not found.is_as_planned,
            is_view_partial=attempt.is_view_partial or found.is_view_partial,
        )

    async def _keep_surveying(self, interval: float) -> NoReturn:
        while True:
            await asyncio.sleep(interval)
            before = self._attempt
            with suppress(ApiError):
                await self._survey()
            if self._attempt != before:
                await self._files.checkpoint(self._state.record)
            await self._check_room()

    async def _check_room(self) -> None:
        namespace = self._state.record.namespace
        allowed = self._outlook.settings().limits_for(namespace).artifact_bytes
        needed = await self._files.needed_to_finish(namespace)
        if needed > units.quantity(allowed):
            asked = f"the namespace's files would take {units.show_bytes(needed)} if the run ended now"
            problem = limits.over("artifactBytes", allowed, asked, "delete old BenchmarkRuns or shorten window")
            raise RunEndedError(problem.reason, problem.message)

    async def _forget_crashes(self) -> None:
        if self._earlier.crashes:
            await asyncio.sleep(STEADY_SECONDS)
            self._state.update_attempt(crashes=None)
            await self._files.checkpoint(self._state.record)
