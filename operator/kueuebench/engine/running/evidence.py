"""What a failed step leaves for a diagnosis, gathered before teardown."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from kueuebench.api.evidence import EVIDENCE, Evidence, Observation
from kueuebench.api.log import SECOND
from kueuebench.api.plan import Step
from kueuebench.api.record import RunRecord
from kueuebench.api.settings import Settings
from kueuebench.engine.running import kueue_log
from kueuebench.engine.running.files import RunFiles
from kueuebench.engine.running.measurement import Instruments
from kueuebench.engine.running.step_witness import LastSeen, StepWitness
from kueuebench.engine.workers import Workers
from kueuebench.kube.client import Client
from kueuebench.kube.errors import ApiError, reason
from kueuebench.record.state import MAX_MESSAGE

# A webhook that hangs is given up on after 10 s. All else is asked at the same time, and answers at once.
DEADLINE_SECONDS = 12
MAX_STEPS = 10

logger = logging.getLogger(__name__)


class EvidenceCollector:
    """What cannot be looked at is noted as a gap. Evidence is never worth a run's ending."""

    def __init__(
        self,
        operator: Client,
        instruments: Instruments,
        settings: Callable[[], Settings],
        files: RunFiles,
        workers: Workers,
    ) -> None:
        self._operator = operator.retrying_for(0)
        self._instruments = instruments
        self._settings = settings
        self._files = files
        self._workers = workers

    async def collect(self, record: RunRecord, last_seen: LastSeen) -> None:
        if record.ending and record.ending.reason == "Deleted":
            return
        try:
            await self._store(last_seen.step, await self._gather(record, last_seen))
        except Exception:
            logger.exception("The evidence of %s could not be kept", last_seen.step.title)

    async def _gather(self, record: RunRecord, last_seen: LastSeen) -> list[Observation]:
        witness = StepWitness(self._operator, record, last_seen)
        witness.progress()
        holding, waiting = self._instruments.neighbours.count()
        witness.note("Neighbours", "Holding", holding)
        witness.note("Neighbours", "Waiting", waiting)
        looks: dict[str, Callable[[], Coroutine[Any, Any, None]]] = {
            "jobs": witness.jobs,
            "workloads": witness.workloads,
            "pods": witness.pods,
            "events": witness.events,
            "queues": witness.queues,
            "kueue_log": partial(self._read_kueue_log, witness, record, last_seen.step),
        }
        if record.ending:
            looks |= {"queueing": witness.queueing, "webhook": witness.webhook, "kueue": partial(self._scrape, witness)}
        tasks = [asyncio.wait_for(look(), DEADLINE_SECONDS) for look in looks.values()]
        for name, error in zip(looks, await asyncio.gather(*tasks, return_exceptions=True), strict=True):
            if error:
                if not isinstance(error, ApiError | OSError):
                    logger.error("Gathering evidence hit a bug", exc_info=error)
                witness.note("Gap", name, message=reason(error)[:MAX_MESSAGE])
        return witness.seen

    async def _scrape(self, witness: StepWitness) -> None:
        scrape = await self._instruments.sources.scrape("kueue", self._instruments.clock.now())
        witness.note("Kueue", "Unreachable" if scrape.error else "Answered", message=scrape.error or None)

    async def _read_kueue_log(self, witness: StepWitness, record: RunRecord, step: Step) -> None:
        settings = self._settings()
        leader = self._instruments.sources.leader_pod
        if not settings.limits_for(record.namespace).kueue_logs:
            return
        if settings.kueue.log_file:
            tail = await self._workers.brief(partial(kueue_log.tail_of_file, Path(settings.kueue.log_file)))
        elif leader:
            tail = await kueue_log.tail_of_pod(self._operator, settings.kueue.namespace, leader)
        else:
            witness.note("Gap", "kueue_log", message="none of Kueue's pods is known to be the leader")
            return
        now = self._instruments.clock.now() / SECOND
        lines = await self._workers.brief(lambda: kueue_log.observations(tail, record, step, now))
        witness.seen += lines

    async def _store(self, step: Step, seen: list[Observation]) -> None:
        """Keeps the first few steps that had failed jobs, and the latest."""
        stored = await self._files.attached(EVIDENCE)
        earlier = Evidence.model_validate_json(stored).observations if stored else []
        other_steps = [index for index in dict.fromkeys(each.step for each in earlier) if index != step.index]
        kept = [each for each in earlier if each.step in other_steps[: MAX_STEPS - 1]]
        evidence = Evidence(observations=kept + sorted(seen, key=lambda each: each.kind))
        await self._files.attach(EVIDENCE, evidence.dump())
