"""Gets a run from its creation to the start of measuring: preflight, its turn, and its baseline."""

import asyncio
import time
from collections.abc import Callable

from kueuebench.api import units
from kueuebench.api.record import Reference
from kueuebench.api.run import RunSpec
from kueuebench.api.schedule import Maker
from kueuebench.engine import baseline
from kueuebench.engine.baseline import BaselinePendingError
from kueuebench.engine.halt import Halt, RefusalError, RunEndedError
from kueuebench.engine.preflight import Inspection
from kueuebench.engine.services import Services
from kueuebench.engine.turns import Turn, Turns
from kueuebench.scenarios import kueue_memory, limits
from kueuebench.scenarios.manifests import Owner
from kueuebench.scenarios.site import Problem

BASELINE_LOOK_SECONDS = 2
MEMORY_LOOK_SECONDS = 10
# A GitOps sync creates its objects one after another, so a baseline may appear a little after the run that names it.
SYNC_SECONDS = 5

Say = Callable[[str, str], None]
"""Tells why the run waits: a reason and a message."""


def _patience(services: Services, turn: Turn, say: Say) -> Say:
    """Tells why the run waits, and ends it once it has waited for too long."""
    limit = services.settings().limits_for(turn.namespace).wait_duration
    give_up = time.monotonic() + units.seconds(limit)

    def still_waiting(reason: str, message: str) -> None:
        if time.monotonic() > give_up:
            raise RunEndedError("WaitedTooLong", f"{message}, for longer than the limit waitDuration of {limit}")
        say(reason, message)

    return still_waiting


async def wait_for_turn(services: Services, turn: Turn, halt: Halt, say: Say) -> bool:
    """Returns when the run is first in line and nothing is paused. Tells whether it had to wait."""
    still_waiting, waited = _patience(services, turn, say), False

    def is_free() -> bool:
        nonlocal waited
        if services.is_paused():
            still_waiting("Paused", "The platform has paused all runs")
        elif not turn.held and (ahead := services.turns.ahead_of(turn)):
            # A run's name is its tenant's business.
            who = f"BenchmarkRun {ahead.name}" if ahead.namespace == turn.namespace else "a run of another namespace"
            still_waiting("WaitingForTurn", f"Waiting for {who}, which uses the same ClusterQueue or cohort")
        else:
            return True
        waited = True
        return False

    await halt.until(is_free)
    return waited


async def _baseline(
    services: Services, turn: Turn, spec: RunSpec, maker: Maker | None, halt: Halt, say: Say
) -> tuple[Reference | None, bool]:
    """The baseline's figures, and whether the run had to wait for them."""
    still_waiting, waited = _patience(services, turn, say), False
    while spec.baseline:
        try:
            return await halt.during(baseline.resolve(services, turn.namespace, spec.baseline, maker)), waited
        except BaselinePendingError as pending:
            if pending.if_not_created and time.monotonic() > turn.joined_at + SYNC_SECONDS:
                raise pending.if_not_created from None
            still_waiting(baseline.WAITING, f"Waiting for {pending}")
        # The baseline may be behind this run in the same line, so this run stands aside.
        turn.pools, waited = frozenset(), True
        await halt.during(asyncio.sleep(BASELINE_LOOK_SECONDS))
    return None, False


def _may_pass(problems: list[Problem], turn: Turn, turns: Turns) -> bool:
    """Whether other runs may be the cause, so that waiting can help."""
    if all(problem.reason == kueue_memory.REASON for problem in problems) and turns.weigh_on_kueue():
        return True
    return turns.ahead_of(turn) is not None


async def admit(
    services: Services, turn: Turn, owner: Owner, spec: RunSpec, maker: Maker | None, halt: Halt, say: Say
) -> tuple[Inspection, Reference | None]:
    """After a wait the cluster is inspected again: the run ahead may have been in the way."""
    namespace, turns = turn.namespace, services.turns
    still_waiting = _patience(services, turn, say)
    while True:
        inspection = await halt.during(services.inspect(namespace, owner, spec))
        problems = inspection.plan.problems
        if not all(problem.transient for problem in problems):
            raise RefusalError(problems)
        turn.pools = inspection.plan.queues.pools
        await halt.until(lambda: turns.knows_all_ahead_of(turn))
        turn.kueue_bytes = kueue_memory.most_growth(inspection.plan.steps)
        if problems and not _may_pass(problems, turn, turns):
            raise RefusalError(problems)
        if await wait_for_turn(services, turn, halt, say):
            continue
        reference, waited = await _baseline(services, turn, spec, maker, halt, say)
        if waited or turns.ahead_of(turn):
            continue
        # Nothing is awaited between this answer and the taking of the turn.
        beside, room = turns.kueue_bytes_beside(turn), inspection.kueue_room
        if not problems and (room is None or turn.kueue_bytes + beside <= room):
            break
        still_waiting("WaitingForTurn", "Waiting for room in Kueue's memory, which other runs have taken")
        await halt.during(asyncio.sleep(MEMORY_LOOK_SECONDS))
    most = services.settings().limits_for(namespace).concurrent_runs
    if (running := sum(holder.namespace == namespace for holder in turns.holders())) >= most:
        asked = f"{running + 1} runs of namespace {namespace} would measure at once"
        raise RefusalError([limits.over("concurrentRuns", most, asked, "apply it again when one has ended")])
    turns.take(turn)
    return inspection, reference
