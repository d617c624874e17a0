"""Takes a run through its scenarios, a step at a time."""

from collections.abc import Awaitable, Callable

from kueuebench.api.plan import Step
from kueuebench.api.scenario import Scenario
from kueuebench.api.settings import Limits
from kueuebench.engine.cleanup.jobs import JobCleaner
from kueuebench.engine.cleanup.temporary_queues import TemporaryQueues
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.running.attempts import Attempts
from kueuebench.engine.running.files import RunFiles
from kueuebench.engine.running.interruptions import Interruptions, PausedError
from kueuebench.engine.running.state import RunState
from kueuebench.engine.running.status import RunStatusBuilder
from kueuebench.engine.starting.held_turn import HeldTurn
from kueuebench.engine.tasks import unless
from kueuebench.scenarios import kueue_memory, temporary
from kueuebench.scenarios.kueue_memory import KueueMemory


class FurtherSteps:
    """Extends the plan of a scenario whose next step depends on its results so far."""

    def __init__(
        self,
        state: RunState,
        files: RunFiles,
        turn: HeldTurn,
        limits: Callable[[], Limits],
        read_kueue_memory: Callable[[], Awaitable[KueueMemory]],
    ) -> None:
        self._state = state
        self._files = files
        self._turn = turn
        self._limits = limits
        self._read_kueue_memory = read_kueue_memory

    async def plan(self, scenario: Scenario) -> None:
        steps = await self._files.next_steps(self._state.record, scenario.name, self._limits())
        if not steps:
            return
        room = kueue_memory.guarded_room(await self._read_kueue_memory(), self._limits().brake)
        if self._turn.reserve_kueue_memory(kueue_memory.most_growth(steps), room):
            self._state.add_steps(steps)
        else:
            self._state.note_short_of_memory(scenario.name)


class Steps:
    """A step starts only when the objects of the last are gone. What is done already is not done again."""

    def __init__(
        self,
        state: RunState,
        files: RunFiles,
        status: RunStatusBuilder,
        interruptions: Interruptions,
        attempts: Attempts,
        further: FurtherSteps,
        jobs: JobCleaner,
        queues: TemporaryQueues,
    ) -> None:
        self._state = state
        self._files = files
        self._status = status
        self._interruptions = interruptions
        self._attempts = attempts
        self._further = further
        self._jobs = jobs
        self._queues = queues

    async def run(self) -> None:
        """Until all are done, or the run ends: by an exception, or with its ending in the state."""
        if self._state.record.attempts:  # it is being resumed
            self._state.note_left_behind(await self._jobs.remove())
            await self._conclude()
        while True:
            try:
                for scenario in self._state.record.spec.scenarios or []:
                    await self._run_scenario(scenario)
                return
            except PausedError:
                self._state.note_left_behind(await self._jobs.remove())
                await self._interruptions.wait_out_pause()

    async def _conclude(self) -> None:
        self._status.concluded(await self._files.conclusion(self._state.record))

    async def _next_step(self, scenario: Scenario) -> Step | None:
        if self._state.record.ending:
            return None
        if scenario.scenario_type.has_next_steps and not self._state.next_step(scenario.name):
            await self._further.plan(scenario)
        return self._state.next_step(scenario.name)

    async def _run_scenario(self, scenario: Scenario) -> None:
        has_queues = False
        while step := await self._next_step(scenario):
            self._interruptions.check()
            _require_clean(self._state.record.left_behind)
            with self._state.timing():
                if scenario.queues and not has_queues:
                    await self._make_queues(scenario)
                    has_queues = True
                await self._attempts.run(step, self._interruptions)
            await self._conclude()
        if has_queues and not self._state.record.left_behind:
            await self._queues.remove()

    async def _make_queues(self, scenario: Scenario) -> None:
        _require_clean(await self._queues.remove())
        record = self._state.record
        specs = temporary.specs(record.uid, scenario, record.namespace)
        await self._queues.create(specs)
        await unless(self._queues.until_active(specs), self._interruptions.alarm())


def _require_clean(left: str | None) -> None:
    if left:
        raise RunEndedError("CleanUpFailed", f"the next step cannot start while the last one's objects remain: {left}")
