"""One BenchmarkRun's life: its start, its steps, clean-up, final files, and only then a terminal status."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from kueuebench.api.record import Ending, RunRecord
from kueuebench.engine.cleanup.departed import outlives_its_owner
from kueuebench.engine.cleanup.jobs import JobCleaner
from kueuebench.engine.cleanup.temporary_queues import TemporaryQueues
from kueuebench.engine.endings import StopSignal, ending_for
from kueuebench.engine.running.files import RunFiles
from kueuebench.engine.running.state import RunState
from kueuebench.engine.running.status import RunStatusBuilder
from kueuebench.engine.starting.starter import Starter
from kueuebench.engine.tasks import unless

_CHECKPOINT_LOST = Ending(
    phase="Failed",
    reason="CheckpointLost",
    message="The operator restarted and found no checkpoint of this run; "
    "check that the artifact volume is writable and persistent",
)


class PlannedRun(NamedTuple):
    """The parts of a run that can be made only once it has a plan."""

    state: RunState
    run_steps: Callable[[], Awaitable[None]]
    jobs: JobCleaner
    queues: TemporaryQueues


async def clean_up(
    record: RunRecord, jobs: JobCleaner, queues: TemporaryQueues, known_to_stay: str | None = None
) -> str | None:
    """Says what is left. The jobs are not tried again if some are `known_to_stay`."""
    left = [known_to_stay or await jobs.remove()]
    if any(scenario.queues for scenario in record.spec.scenarios or []):
        left.append(await queues.remove(jobs_remain=bool(left[0])))
    return "; ".join(filter(None, left)) or None


class Run:
    """Cancelling `execute` is the operator's exit: the run stays as it is, and the next operator resumes it."""

    def __init__(
        self,
        starter: Starter,
        files: RunFiles,
        status: RunStatusBuilder,
        stop: StopSignal,
        assemble: Callable[[RunRecord], PlannedRun],
    ) -> None:
        self._starter = starter
        self._files = files
        self._status = status
        self._stop = stop
        self._assemble = assemble

    async def execute(self) -> None:
        """Leaves a terminal status in the builder, unless the run has been deleted."""
        try:
            finished = await self._files.finished()
            if finished:
                self._status.ended(finished)
                return
            record = await self._resume() or await self._start()
        except Exception as error:
            self._status.never_started(ending_for(error))
            return
        planned = self._assemble(record)
        await self._measure(planned)
        await self._clean_up(planned)
        if self._stop.is_deleted:
            # Otherwise the record must stay, for a later try.
            if not (planned.state.record.left_behind and outlives_its_owner(record)):
                await self._files.remove()
            return
        self._status.working("Collecting", "Analysing the tables and writing the final files", announce=False)
        planned.state.finish()
        try:
            self._status.ended(await self._files.finish(planned.state.record))
        except Exception as error:
            self._status.ended_without_results(ending_for(error))

    async def _resume(self) -> RunRecord | None:
        record = await self._files.resumed()
        if record:
            self._starter.resume(record)
            self._status.resumed(record)
        return record

    async def _start(self) -> RunRecord:
        had_started = self._status.has_started
        self._status.working("Preflight", "Checking the run against the cluster", announce=False)
        self._stop.check()
        start = await unless(self._starter.start(), self._stop.alarm())
        record = start.record
        if had_started:
            record = record.model_copy(update={"ending": _CHECKPOINT_LOST})
        await self._files.checkpoint(record)
        self._status.started(record, start.notes)
        if start.volume_trouble:
            self._status.warn("VolumeUnwritable", start.volume_trouble)
        return record

    async def _measure(self, planned: PlannedRun) -> None:
        state = planned.state
        try:
            if state.record.ending is None:
                await planned.run_steps()
        except Exception as error:
            state.end(ending_for(error))
        state.end(Ending(phase="Completed", reason="Completed"))
        await self._files.checkpoint(state.record)

    async def _clean_up(self, planned: PlannedRun) -> None:
        """Each step has removed its own jobs, unless a crash or an error came first."""
        self._status.working("TearingDown", "Removing the run's objects", announce=False)
        record = planned.state.record
        left_behind = await clean_up(record, planned.jobs, planned.queues, record.left_behind)
        planned.state.note_left_behind(left_behind)
        if left_behind:
            self._status.warn("ObjectsRemain", left_behind)
