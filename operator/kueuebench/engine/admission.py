"""Gets a run from its creation to the start of measuring: preflight, then its turn."""

import asyncio
import time
from collections.abc import Callable

from kueuebench.api import units
from kueuebench.api.run import RunSpec
from kueuebench.engine import preflight
from kueuebench.engine.halt import Halt, RunEndedError
from kueuebench.engine.preflight import Inspection
from kueuebench.engine.services import Services
from kueuebench.engine.turns import Turn
from kueuebench.scenarios import limits
from kueuebench.scenarios.manifests import Owner
from kueuebench.scenarios.site import Problem

MAX_PROBLEMS_TOLD = 6


class RefusalError(RunEndedError):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(problems[0].reason, ".\n".join(problem.message for problem in problems[:MAX_PROBLEMS_TOLD]))


async def wait_for_turn(services: Services, turn: Turn, halt: Halt, say: Callable[[str, str], None]) -> bool:
    """Returns when the run is first in line and nothing is paused. Tells whether it had to wait."""
    limit = services.settings().limits_for(turn.namespace).wait_duration
    give_up, waited = time.monotonic() + units.seconds(limit), False

    def is_free() -> bool:
        nonlocal waited
        if services.settings().paused:
            reason, message = "Paused", "The platform has paused all runs"
        elif not turn.held and (ahead := services.turns.ahead_of(turn)):
            # A run's name is its tenant's business.
            who = f"BenchmarkRun {ahead.name}" if ahead.namespace == turn.namespace else "a run of another namespace"
            reason, message = "WaitingForTurn", f"Waiting for {who}, which uses the same ClusterQueue or cohort"
        else:
            return True
        if time.monotonic() > give_up:
            raise RunEndedError("WaitedTooLong", f"{message}, for longer than the limit waitDuration of {limit}")
        waited = True
        say(reason, message)
        return False

    await halt.until(is_free)
    return waited


async def admit(
    services: Services, turn: Turn, owner: Owner, spec: RunSpec, halt: Halt, say: Callable[[str, str], None]
) -> Inspection:
    """After a wait the cluster is inspected again: the run ahead may have been in the way."""
    namespace = turn.namespace
    while True:
        stored = await asyncio.to_thread(services.volume.used, namespace)
        inspection = await halt.during(
            preflight.inspect(services.client, services.settings(), namespace, owner, spec, stored)
        )
        problems = inspection.plan.problems
        turn.pools = inspection.plan.queues.pools
        if problems and not (all(problem.transient for problem in problems) and services.turns.ahead_of(turn)):
            raise RefusalError(problems)
        if not await wait_for_turn(services, turn, halt, say):
            break
    most = services.settings().limits_for(namespace).concurrent_runs
    if (running := sum(holder.namespace == namespace for holder in services.turns.holders())) >= most:
        asked = f"{running + 1} runs of namespace {namespace} would measure at once"
        raise RefusalError([limits.over("concurrentRuns", most, asked, "apply it again when one has ended")])
    services.turns.take(turn)
    return inspection
