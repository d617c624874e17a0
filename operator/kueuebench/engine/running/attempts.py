"""One attempt at a step, from its checkpoint to the removal of its objects. A restart repeats at most one."""

from collections.abc import Callable

from kueuebench.api.log import TEARDOWN, Event
from kueuebench.api.plan import Step
from kueuebench.api.record import WARM_UP, Attempt, RunRecord, State
from kueuebench.api.resources import WORKLOADS
from kueuebench.engine.cleanup.jobs import JobCleaner
from kueuebench.engine.cleanup.remover import Deleted
from kueuebench.engine.endings import ending_for
from kueuebench.engine.running.attempt_log import AttemptLog
from kueuebench.engine.running.evidence import EvidenceCollector
from kueuebench.engine.running.files import RunFiles
from kueuebench.engine.running.interruptions import Interruptions, PausedError
from kueuebench.engine.running.measurement import Measurement
from kueuebench.engine.running.state import RunState
from kueuebench.engine.running.status import RunStatusBuilder
from kueuebench.engine.running.step_witness import LastSeen
from kueuebench.engine.starting.held_turn import HeldTurn
from kueuebench.engine.tasks import unless
from kueuebench.kube.clock import Clock

MakeMeasurement = Callable[[RunRecord, Step, Attempt, AttemptLog], Measurement]


class Attempts:
    """Keeps the record and the files true to what was measured, however an attempt ends."""

    def __init__(
        self,
        state: RunState,
        files: RunFiles,
        status: RunStatusBuilder,
        clock: Clock,
        turn: HeldTurn,
        make_measurement: MakeMeasurement,
        evidence: EvidenceCollector,
        cleaner: JobCleaner,
    ) -> None:
        self._state = state
        self._files = files
        self._status = status
        self._clock = clock
        self._turn = turn
        self._make_measurement = make_measurement
        self._evidence = evidence
        self._cleaner = cleaner

    async def run(self, planned: Step, interruptions: Interruptions) -> None:
        """If it is cut short, the state has the run's ending. A pause is raised, with the jobs still there."""
        step, attempt = self._state.begin_attempt(planned)
        await self._files.checkpoint(self._state.record)
        is_measured = attempt.attempt != WARM_UP
        if is_measured:
            self._status.measuring(step)
        else:
            self._status.working("WarmingUp", f"Pulling the images of scenario {step.scenario}, unmeasured")
        self._turn.begin_step()
        log = AttemptLog(self._files, step, attempt)
        measurement = self._make_measurement(self._state.record, step, attempt, log)
        state: State = "Interrupted"
        try:
            state = await unless(self._measure(measurement, interruptions), log.keep_flushing())
        finally:
            # The rows go first: a checkpoint must never count a step whose rows are not on the volume.
            await log.flush()
            self._note(state, measurement)
            await self._files.checkpoint(self._state.record)
        if state == "CutShort" or (state == "Finished" and is_measured and measurement.outcome.has_failures):
            last_seen = LastSeen(step, measurement.jobs, measurement.outcome.last_progress)
            await self._evidence.collect(self._state.record, last_seen)
        await self._tear_down(step, measurement, log)

    async def _measure(self, measurement: Measurement, interruptions: Interruptions) -> State:
        try:
            await measurement.run(interruptions.alarm)
        except PausedError:
            raise
        except Exception as error:
            self._state.end(ending_for(error))
            return "CutShort" if measurement.started_at else "Interrupted"
        return "Finished"

    def _note(self, state: State, measurement: Measurement) -> None:
        self._state.note_kueue_version(measurement.kueue_version)
        self._state.update_attempt(
            state=state,
            started_at=measurement.started_at,
            ended_at=measurement.outcome.ended_at if measurement.started_at else None,
            overlapped=self._turn.overlapped,
            queues_changed=measurement.queues_changed,
            retries=measurement.counts.retries,
            throttled=measurement.counts.throttled,
            patches=measurement.counts.patches,
        )

    async def _tear_down(self, step: Step, measurement: Measurement, log: AttemptLog) -> None:
        queues = self._state.record.queues.local_queues
        batch_of_job = measurement.outcome.batch_of_job
        is_noted = bytearray(len(batch_of_job))

        def note(plural: str, deleted: Deleted) -> None:
            name = step.kind.name_of_job({"name": deleted.name})
            number = name.rpartition("-")[2]
            if plural != step.kind.resource.plural or not number.isdecimal() or int(number) >= len(batch_of_job):
                return
            if is_noted[int(number)]:  # a job may have several objects
                return
            is_noted[int(number)] = True
            batch = step.batches[batch_of_job[int(number)]]
            event = Event(
                "deleted",
                self._clock.now(),
                name,
                batch.job_class,
                queues[batch.queue] if batch.queue else None,
                step.shapes[batch.job_class].priority if batch.queue else None,
                deleted.uid if plural == WORKLOADS.plural else None,
                reason=TEARDOWN,
            )
            log.add([event])

        began = self._clock.now()
        left = await unless(self._cleaner.remove(note), log.keep_flushing())
        self._state.update_attempt(drain_milliseconds=(self._clock.now() - began) // 1000)
        self._state.note_left_behind(left)
        await log.flush()
