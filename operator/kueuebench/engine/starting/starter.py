"""Decides when a new run may measure, and with which plan."""

from collections.abc import Callable
from typing import NamedTuple

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.log import REVISION, SECOND
from kueuebench.api.policy import Baseline
from kueuebench.api.record import Reference, RunRecord
from kueuebench.api.run import RunSpec
from kueuebench.api.settings import Limits
from kueuebench.engine.endings import RunEndedError, refusal
from kueuebench.engine.preflight import baseline
from kueuebench.engine.preflight.baseline import BaselinePendingError
from kueuebench.engine.preflight.inspection import Inspection
from kueuebench.engine.preflight.service import Preflight
from kueuebench.engine.run_object import RunObject
from kueuebench.engine.starting.held_turn import HeldTurn
from kueuebench.engine.starting.line import WaitingLine
from kueuebench.engine.starting.waiting import Say, Waiting
from kueuebench.kube.clock import Clock
from kueuebench.scenarios import kueue_memory, limits
from kueuebench.scenarios.site import Problem

MEMORY_LOOK_SECONDS = 10
# A schedule's history changes a moment after its run ends, and nothing tells of that. So a run that waits for its
# baseline looks again soon after each ending in its namespace, and then ever more seldom.
BASELINE_FIRST_LOOK_SECONDS = 2
BASELINE_LAST_LOOK_SECONDS = 300
# A GitOps sync creates its objects one after another, so a baseline may appear a little after the run that names it.
SYNC_MICROSECONDS = 5 * SECOND


class Start(NamedTuple):
    """A run that may begin."""

    record: RunRecord
    notes: list[str]
    volume_trouble: str | None


class Starter:
    """The cluster is inspected again after every wait, as the run ahead may have been in the way."""

    def __init__(
        self,
        run: RunObject,
        line: WaitingLine,
        preflight: Preflight,
        clock: Clock,
        namespace_limits: Callable[[], Limits],
        say: Say,
    ) -> None:
        self._run = run
        self._line = line
        self._turn = line.join(run)
        self._preflight = preflight
        self._clock = clock
        self._limits = namespace_limits
        self._say = say

    def _waiting(self) -> Waiting:
        return Waiting(self._line, self._turn, self._clock, self._limits().wait_duration, self._say)

    async def start(self) -> Start:
        """Raises a RunEndedError if the run is refused."""
        try:
            spec = loading.validate(RunSpec, self._run.spec, "spec")
        except UserError as error:
            raise RunEndedError("InvalidSpec", str(error)) from None
        self._check_unfinished_runs(spec)
        if spec.observes:
            return await self._start_observing(spec)
        self._line.begin_preflight(self._turn)
        waiting = self._waiting()
        while True:
            start = await self._try(spec, waiting)
            if start:
                return start
            await waiting.until_first()

    async def _start_observing(self, spec: RunSpec) -> Start:
        """It loads nothing, so it waits neither for a turn nor for the end of a pause. It does for its baseline."""
        self._line.claim(self._turn, frozenset(), 0)
        waiting = self._waiting()
        while True:
            inspection = await self._preflight.inspect(self._run.namespace, self._run.owner, spec)
            if inspection.plan.problems:
                raise refusal(inspection.plan.problems)
            reference = await self._baseline(spec.baseline, waiting) if spec.baseline else None
            if reference or not spec.baseline:
                self._line.observe(self._turn)
                return Start(self._record(inspection, reference), inspection.plan.notes, inspection.volume_trouble)

    def resume(self, record: RunRecord) -> None:
        """A run that was measuring still has jobs in its queues, so it takes its turn back at once."""
        if record.spec.observes:
            self._line.observe(self._turn)
            return
        self._line.claim(self._turn, record.queues.pools, kueue_memory.most_growth(record.steps))
        self._line.take(self._turn)

    @property
    def held_turn(self) -> HeldTurn:
        """After `start` or `resume`."""
        return HeldTurn(self._line, self._turn, self._waiting)

    def _check_unfinished_runs(self, spec: RunSpec) -> None:
        most = self._limits().unfinished_runs
        if self._line.earlier_in_namespace(self._turn, most):
            asked = f"more than {most} runs of namespace {self._run.namespace} would be unfinished"
            too_many = limits.over("unfinishedRuns", most, asked, "apply it again when some have ended")
            raise refusal([*limits.before_planning(spec, self._limits()), too_many])

    def _check_concurrent_runs(self) -> None:
        most = self._limits().concurrent_runs
        running = sum(holder.namespace == self._run.namespace for holder in self._line.holders)
        if running >= most:
            asked = f"{running + 1} runs of namespace {self._run.namespace} would measure at once"
            raise refusal([limits.over("concurrentRuns", most, asked, "apply it again when one has ended")])

    def _may_pass(self, problems: list[Problem]) -> bool:
        """Whether other runs may be the cause, so that waiting can help."""
        if all(problem.reason == kueue_memory.REASON for problem in problems) and self._line.weighs_on_kueue():
            return True
        return self._line.position(self._turn).ahead is not None

    async def _try(self, spec: RunSpec, waiting: Waiting) -> Start | None:
        """None if the run has to wait. Its plan is then dropped, so that a long line holds no memory."""
        inspection = await self._preflight.inspect(self._run.namespace, self._run.owner, spec)
        plan = inspection.plan
        if not all(problem.transient for problem in plan.problems):
            raise refusal(plan.problems)
        self._line.claim(self._turn, plan.queues.pools, kueue_memory.most_growth(plan.steps))
        if not plan.problems and not waiting.is_first:
            return None
        await waiting.until_order_is_known()
        if plan.problems and not self._may_pass(plan.problems):
            raise refusal(plan.problems)
        if not waiting.is_first:
            return None
        reference = None
        if spec.baseline:
            reference = await self._baseline(spec.baseline, waiting)
            if reference is None or not waiting.is_first:
                return None
        # Nothing is awaited between these answers and the taking of the turn.
        if plan.problems or not self._fits_kueue(inspection):
            message = "Waiting for room in Kueue's memory, which other runs have taken"
            await waiting.until("WaitingForTurn", message, lambda: False, MEMORY_LOOK_SECONDS)
            return None
        self._check_concurrent_runs()
        self._line.take(self._turn)
        return Start(self._record(inspection, reference), plan.notes, inspection.volume_trouble)

    def _fits_kueue(self, inspection: Inspection) -> bool:
        return self._line.fits_kueue(self._turn, self._turn.kueue_bytes, inspection.kueue_room)

    async def _baseline(self, wanted: Baseline, waiting: Waiting) -> Reference | None:
        """None if the run had to wait for it."""
        turn = self._turn
        has_waited = False
        pause = BASELINE_FIRST_LOOK_SECONDS
        while True:
            endings = turn.namespace_endings
            try:
                reference = await self._preflight.baseline(self._run.namespace, wanted, self._run.schedule)
                return None if has_waited else reference
            except BaselinePendingError as pending:
                if pending.if_not_created and self._clock.now() > turn.joined_at + SYNC_MICROSECONDS:
                    raise pending.if_not_created from None
                message = f"Waiting for {pending}"
            # The baseline may be behind this run in the same line, so this run stands aside.
            self._line.claim(turn, frozenset(), 0)
            has_waited = True
            await waiting.until(baseline.WAITING, message, lambda: turn.namespace_endings != endings, pause)  # noqa: B023
            if turn.namespace_endings == endings:
                pause = min(2 * pause, BASELINE_LAST_LOOK_SECONDS)
            else:
                pause = BASELINE_FIRST_LOOK_SECONDS

    def _record(self, inspection: Inspection, reference: Reference | None) -> RunRecord:
        run = self._run
        return RunRecord(
            log_revision=REVISION,
            name=run.name,
            namespace=run.namespace,
            uid=run.uid,
            schedule=run.schedule.name if run.schedule else None,
            spec=inspection.plan.spec,
            environment=inspection.environment,
            queues=inspection.plan.queues,
            specs=inspection.specs,
            inventory=inspection.plan.inventory,
            jobs_per_second=self._limits().jobs_per_second or None,
            jobs_per_second_abroad=inspection.jobs_per_second_abroad or None,
            steps=inspection.plan.steps,
            baseline=reference,
            started_at=self._clock.timestamp(),
        )
