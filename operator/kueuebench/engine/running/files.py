"""A run's folder and its analysis, for code on the event loop."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from kueuebench.analysis.conclude import Analysis
from kueuebench.api.plan import Step
from kueuebench.api.record import Attempt, Conclusion, RunRecord
from kueuebench.api.settings import Limits
from kueuebench.artifacts.store import RunStore
from kueuebench.artifacts.volume import Volume
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.run_object import RunObject
from kueuebench.engine.running import finishing
from kueuebench.engine.running.finishing import Finished
from kueuebench.engine.running.state import MAX_CRASHES
from kueuebench.engine.workers import Workers
from kueuebench.record.memory import Memory
from kueuebench.scenarios import planner

T = TypeVar("T")


class RunFiles:
    """The store and the analysis block, so each call goes to a worker."""

    def __init__(self, volume: Volume, run: RunObject, workers: Workers) -> None:
        self._volume = volume
        self._store = RunStore(volume.folder(run.namespace, run.uid))
        self._workers = workers
        self._analysis = Analysis(self._store)

    async def finished(self) -> Finished | None:
        """Set if an earlier operator wrote the final files, but not the last status."""
        record = await self._workers.brief(self._store.finished)
        if record is None:
            return None
        return Finished(record, await self._workers.brief(lambda: self._store.listing(record)), None)

    async def resumed(self) -> RunRecord | None:
        return await self._workers.brief(self._store.resumed)

    async def checkpoint(self, record: RunRecord) -> None:
        await self._workers.brief(lambda: self._store.checkpoint(record))

    async def append(self, table: str, step: Step, attempt: Attempt, rows: Sequence[tuple[Any, ...]]) -> None:
        if rows:
            await self._workers.brief(lambda: self._store.append(table, step, attempt, rows))

    async def compact(self, step: Step, attempt: Attempt) -> int:
        """Keeps the part files of a long attempt few. Gives the bytes that wait in memory for the volume."""

        def work() -> int:
            self._store.compact(step, attempt)
            return self._store.unwritten_bytes

        return await self._workers.brief(work)

    async def needed_to_finish(self, namespace: str) -> int:
        """The namespace's bytes at the run's end, when its final files lie beside its parts."""

        def work() -> int:
            return 2 * self._volume.used(namespace) - self._volume.used(namespace, apart_from=self._store.folder.name)

        return await self._workers.brief(work)

    async def recall(self, step: Step, attempt: Attempt) -> Memory:
        """Reads back where an observation stood. It is no analysis, and so waits behind none while its gap grows."""

        def work() -> Memory:
            memory = Memory.of(self._store.events(step, attempt))
            noted = (each.observed_at for each in self._store.samples(step, attempt) if each.source == "recorder")
            memory.last_at = max(memory.last_at, attempt.started_at or 0, max(noted, default=0))
            return memory

        return await self._workers.brief(work)

    async def attach(self, name: str, data: bytes) -> None:
        await self._workers.brief(lambda: self._store.attach(name, data))

    async def attached(self, name: str) -> bytes | None:
        return await self._workers.brief(lambda: self._store.attached(name))

    async def _analyse(self, record: RunRecord, work: Callable[[], T]) -> T:
        """An analysis that gets the operator killed would do so after every restart, and stop all tenants' runs."""

        def guarded() -> T:
            if self._store.analyses_cut_off() >= MAX_CRASHES:
                raise RunEndedError(
                    "OperatorCrashed",
                    f"the operator was killed {MAX_CRASHES} times while it analysed this run; "
                    "check its memory limit and its log",
                )
            with self._store.analysing():
                return work()

        return await self._workers.analyse(record.namespace, guarded)

    async def conclusion(self, record: RunRecord) -> Conclusion:
        if not record.attempts:
            return Conclusion()
        return await self._analyse(record, lambda: self._analysis.conclusion(record))

    async def next_steps(self, record: RunRecord, scenario: str, limits: Limits) -> list[Step]:
        """What the scenario's type wants to run after the steps that it has had."""

        def plan() -> list[Step]:
            data = next(each for each in self._analysis.scenarios(record) if each.name == scenario)
            used_by_others = self._volume.used(record.namespace, apart_from=record.uid)
            return planner.next_steps(record, data, limits, used_by_others)

        return await self._analyse(record, plan)

    async def finish(self, record: RunRecord) -> Finished:
        return await self._analyse(record, lambda: finishing.finish(record, self._analysis, self._store))

    async def remove(self) -> None:
        await self._workers.brief(self._store.remove)
