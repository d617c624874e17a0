"""Takes a run through its steps. Each ends with its objects gone and a checkpoint, so a restart repeats at most one."""

import asyncio
import time
from dataclasses import replace

from kueuebench.analysis.conclude import Analysis
from kueuebench.api import units
from kueuebench.api.plan import Step
from kueuebench.api.record import WARM_UP, Attempt, State
from kueuebench.api.scenario import Scenario
from kueuebench.engine import evidence, holdings, profiles
from kueuebench.engine.board import Board
from kueuebench.engine.halt import Halt, PausedError, RunEndedError, ShutdownError, ending_for
from kueuebench.engine.journal import Journal
from kueuebench.engine.queues import TemporaryQueues
from kueuebench.engine.services import Bench
from kueuebench.engine.step import Measurement
from kueuebench.engine.survey import read_policy
from kueuebench.engine.turns import Turn
from kueuebench.kube.errors import ApiError
from kueuebench.scenarios import kueue_memory, planner, temporary

MAX_CRASHES = 5
HURRIED_SCRAPE_SECONDS = 3


class Steps:
    def __init__(
        self, bench: Bench, analysis: Analysis, turn: Turn, queues: TemporaryQueues, patient: Halt, board: Board
    ) -> None:
        """`patient` stops only for a shutdown: clean-up must go on after a cancel or a timeout."""
        self._bench = bench
        self._record = bench.record
        self._analysis = analysis
        self._turn = turn
        self._queues = queues
        self._patient = patient
        self._board = board

    async def _checkpoint(self) -> None:
        await asyncio.to_thread(self._bench.store.checkpoint, self._record)

    async def _conclude(self) -> None:
        self._board.concluded(await asyncio.to_thread(self._analysis.conclusion, self._record))

    async def drain(self) -> str | None:
        patience = units.seconds(self._bench.services.settings().cleanup_timeout)
        return await holdings.remove(self._bench.recorder.holdings, self._record.uid, self._patient, patience)

    def _require_clean(self, left: str | None) -> None:
        if left:
            self._record.left_behind = left
            raise RunEndedError(
                "CleanUpFailed", f"the next step cannot start while the last one's objects remain: {left}"
            )

    def _next(self, scenario: Scenario) -> Step | None:
        done = {step.index for step, _ in self._record.counted()}
        return next(
            (step for step in self._record.steps if step.scenario == scenario.name and step.index not in done), None
        )

    async def _fits_kueue(self, steps: list[Step]) -> bool:
        """Whether Kueue's memory holds these further steps beside the other runs. If so, it is kept for them."""
        services, needed = self._bench.services, kueue_memory.most_growth(steps)
        brake = services.settings().limits_for(self._record.namespace).brake
        room = kueue_memory.room(await services.telemetry.kueue_memory(), brake) if brake.enabled else None
        if room is not None and needed + services.turns.kueue_bytes_beside(self._turn) > room:
            return False
        self._turn.kueue_bytes = max(self._turn.kueue_bytes, needed)
        return True

    async def _extend_search(self, scenario: Scenario) -> None:
        record = self._record
        data = await asyncio.to_thread(
            lambda: next(s for s in self._analysis.scenarios(record) if s.name == scenario.name)
        )
        more = planner.next_steps(record, data, self._bench.services.settings().limits_for(record.namespace))
        if not more:
            return
        if await self._fits_kueue(more):
            record.steps += more
        else:
            record.searches_short_of_memory.append(scenario.name)

    async def run(self, halt: Halt) -> None:
        await self._conclude()
        left = await self.drain()
        for scenario in self._record.spec.scenarios or []:
            has_queues = False
            while True:
                if scenario.scenario_type.has_next_steps and not self._next(scenario):
                    await self._extend_search(scenario)
                if (step := self._next(scenario)) is None:
                    break
                halt.check()
                self._require_clean(left)
                if scenario.queues and not has_queues:
                    self._require_clean(await self._queues.remove(self._patient))
                    await self._queues.create(temporary.queues(self._record.uid, scenario), halt)
                    has_queues = True
                left = await self._attempt(*self._begin(step), halt)
            if has_queues and not left:
                await self._queues.remove(self._patient)
        self._record.left_behind = left

    def _begin(self, step: Step) -> tuple[Step, Attempt]:
        """What to send next for this step. A warm-up that was interrupted has begun its pulls, and is not repeated."""
        earlier = [attempt for attempt in self._record.attempts if attempt.step == step.index]
        if sum(attempt.state == "Crashed" for attempt in earlier) >= MAX_CRASHES:
            raise RunEndedError(
                "OperatorCrashed",
                f"the operator was killed {MAX_CRASHES} times during {step.title}; check its memory limit and its log",
            )
        if step.warm_up and not earlier:
            step, number = step.warm_up, WARM_UP
        else:
            number = earlier[-1].attempt + 1 if earlier else 1
        attempt = Attempt(step=step.index, attempt=number)
        self._record.attempts.append(attempt)
        return step, attempt

    async def _queues_changed(self, step: Step) -> bool:
        now, _ = await read_policy(self._bench.services.client, self._bench.kueue)
        now.local_queues = self._record.queues.local_queues
        return not self._record.queues.around(step.local_queues).has_policy_of(now.around(step.local_queues))

    async def _attempt(self, step: Step, attempt: Attempt, halt: Halt) -> str | None:
        """Gives what its clean-up left behind."""
        bench, is_measured = self._bench, attempt.attempt != WARM_UP
        await self._checkpoint()
        counters, journal = bench.runner.counters, Journal(bench.store, step, attempt)
        before = replace(counters)
        measurement = Measurement(bench, step, attempt, journal)
        bench.services.turns.begin_step(self._turn)
        if is_measured:
            self._board.measuring(step, measurement.tracker)
        else:
            self._board.working("WarmingUp", f"Pulling the images of scenario {step.scenario}, unmeasured")
        state: State = "Interrupted"
        stop = None
        profiling = None
        if is_measured and profiles.is_wanted(bench, step):
            profiling = asyncio.create_task(profiles.take(bench, step, attempt, self._board.warn))
        try:
            try:
                await measurement.run(halt)
            except (PausedError, ShutdownError):
                raise
            except Exception as error:
                stop = error
            if attempt.started_at:
                await measurement.last_scrape(self._patient, HURRIED_SCRAPE_SECONDS if stop else None)
                try:
                    attempt.queues_changed = await self._patient.during(self._queues_changed(step))
                except ApiError as error:
                    stop = stop or error
                state = "CutShort" if stop else "Finished"
            if profiling and not stop:
                await self._patient.until(profiling.done)
        finally:
            if profiling:
                profiling.cancel()
            await journal.close()
            attempt.overlapped = self._turn.overlapped
            attempt.retries = counters.retries - before.retries
            attempt.throttled = counters.throttled - before.throttled
            attempt.state = state
            if stop:
                self._record.ending = ending_for(stop)
            await self._checkpoint()
        if attempt.started_at and (stop or (is_measured and measurement.tracker.has_failures)):
            await self._patient.during(evidence.collect(bench, step, measurement.tracker))
        began = time.monotonic()
        left = await self.drain()
        attempt.drain_milliseconds = round((time.monotonic() - began) * 1000)
        bench.recorder.tracker = None
        await journal.flush()
        await self._conclude()
        if stop:
            self._record.left_behind = left
            raise stop
        return left
