"""Keeps each schedule's history up to date, and remembers what status and /metrics show of it."""

import asyncio
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from kueuebench.api import conditions
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.api.results import WORST_FIRST
from kueuebench.api.run import Artifact, RunStatus
from kueuebench.api.schedule import LastRun, ScheduleRef
from kueuebench.artifacts import history
from kueuebench.artifacts.reader import read_record
from kueuebench.artifacts.volume import Volume
from kueuebench.controller.schedules.namespace_runs import NamespaceRuns
from kueuebench.controller.schedules.run_index import RunEntry

MAX_THREADS = 2


@dataclass(frozen=True)
class Contents:
    """What is kept in memory of a history file."""

    uids: frozenset[str] = frozenset()
    artifact: Artifact | None = None
    latest: list[history.Row] = field(default_factory=list)
    """The rows of the last run."""
    inconclusive_streak: int = 0

    @classmethod
    def of(cls, folder: Path, table: pa.Table) -> Self:
        verdicts = dict(zip(table["run_uid"].to_pylist(), table["verdict"].to_pylist(), strict=True))
        if not verdicts:
            return cls()
        last_uid = next(reversed(verdicts))
        streak = takewhile(lambda verdict: verdict == "Inconclusive", reversed(verdicts.values()))
        return cls(
            uids=frozenset(map(str, verdicts)),
            artifact=history.describe(folder, table),
            latest=table.filter(pc.field("run_uid") == last_uid).to_pylist(),
            inconclusive_streak=len(list(streak)),
        )


def last_run(run: Json) -> LastRun:
    status = RunStatus.model_validate(run["status"])
    ready = conditions.find(status.conditions, "Ready")
    outcomes = [check.outcome for check in status.checks or [] if check.name == "NoRegression"]
    return LastRun(
        name=run["metadata"]["name"],
        phase=status.phase or "Failed",
        verdict=status.verdict,
        reason=ready.reason if ready else None,
        message=ready.message if ready else None,
        finished_at=status.finished_at or run["metadata"]["creationTimestamp"],
        admission_p95_milliseconds=status.admission_p95_milliseconds,
        no_regression=min(outcomes, key=WORST_FIRST.index, default=None),
    )


class HistoryFiles:
    """All schedules' history files. Each is read and written whole, so only a few are worked on at once."""

    def __init__(self, volume: Volume) -> None:
        self._volume = volume
        self._threads = asyncio.Semaphore(MAX_THREADS)

    async def append(self, namespace: str, owner: ScheduleRef, runs: list[Json], keep: set[str]) -> Contents:
        """`keep` are the UIDs of the runs that still exist."""
        async with self._threads:
            return await asyncio.to_thread(self._append, namespace, owner, runs, keep)

    async def remove(self, namespace: str, uid: str) -> None:
        async with self._threads:
            await asyncio.to_thread(self._volume.remove, namespace, uid)

    def _append(self, namespace: str, owner: ScheduleRef, runs: list[Json], keep: set[str]) -> Contents:
        rows = []
        for run in runs:
            try:
                record = read_record(self._volume.folder(namespace, run["metadata"]["uid"]))
            except UserError:
                record = None
            rows += history.rows_of(owner, run, record)
        folder = self._volume.folder(namespace, owner.uid)
        return Contents.of(folder, history.append(folder, rows, keep))


class ScheduleHistory:
    """One schedule's history. The file is read once, and again only when a run has ended or the volume has failed."""

    def __init__(self, owner: ScheduleRef, runs: NamespaceRuns, files: HistoryFiles) -> None:
        self.contents = Contents()
        self.trouble: str | None = None
        self._owner = owner
        self._runs = runs
        self._files = files
        self._is_read = False

    def has(self, run: RunEntry) -> bool:
        return run.uid in self.contents.uids

    async def record(self, ended: list[RunEntry]) -> None:
        """Adds those of the runs that it lacks. If it cannot, `trouble` says why."""
        try:
            await self._add(ended)
        except UserError as error:
            self.trouble = str(error)
        except OSError as error:
            self.trouble = f"The artifact volume refused {history.FILE} ({error.strerror or error})"
        else:
            self.trouble = None

    async def _add(self, ended: list[RunEntry]) -> None:
        namespace = self._runs.namespace
        keep = {entry.uid for entry in ended}
        if not self._is_read or self.trouble:
            self.contents = await self._files.append(namespace, self._owner, [], keep)
            self._is_read = True
        lacking = [await self._runs.read(entry) for entry in ended if not self.has(entry)]
        existing = [run for run in lacking if run]
        if existing:
            self.contents = await self._files.append(namespace, self._owner, existing, keep)
