"""Keeps one schedule's history up to date, and remembers what status and /metrics show of it."""

import asyncio
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from kueuebench.api import conditions
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, RUNS, Json
from kueuebench.api.results import Outcome
from kueuebench.api.run import Artifact, RunStatus
from kueuebench.api.schedule import LastRun, ScheduleRef
from kueuebench.artifacts import history
from kueuebench.artifacts.reader import read_record
from kueuebench.controller.schedules.run_index import RunEntry
from kueuebench.engine.services import Services
from kueuebench.kube.client import path

_WORST_FIRST: tuple[Outcome, ...] = ("Failed", "NotCheckable", "Passed")


@dataclass(frozen=True)
class Contents:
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
        return cls(
            frozenset(map(str, verdicts)),
            history.describe(folder, table),
            table.filter(pc.field("run_uid") == next(reversed(verdicts))).to_pylist(),
            len(list(takewhile(lambda verdict: verdict == "Inconclusive", reversed(verdicts.values())))),
        )


def last_run(run: Json) -> LastRun:
    status = RunStatus.model_validate(run["status"])
    ready = conditions.find(status.conditions, "Ready")
    outcomes = {check.outcome for check in status.checks or [] if check.name == "NoRegression"}
    return LastRun(
        name=run["metadata"]["name"],
        phase=status.phase or "Failed",
        verdict=status.verdict,
        reason=ready.reason if ready else None,
        message=ready.message if ready else None,
        finished_at=status.finished_at or run["metadata"]["creationTimestamp"],
        admission_p95_milliseconds=status.admission_p95_milliseconds,
        no_regression=next((outcome for outcome in _WORST_FIRST if outcome in outcomes), None),
    )


class ScheduleHistory:
    def __init__(self, services: Services, namespace: str, owner: ScheduleRef) -> None:
        self.contents = Contents()
        self.trouble: str | None = None
        self._services = services
        self._namespace = namespace
        self._owner = owner
        self._is_read = False

    async def live(self, entry: RunEntry) -> Json | None:
        run = await self._services.client.get(path(API_VERSION, RUNS, entry.namespace, entry.name))
        return run if run and run["metadata"]["uid"] == entry.uid else None

    def _append(self, runs: list[Json], keep: set[str]) -> Contents:
        volume, rows = self._services.volume, []
        for run in runs:
            try:
                record = read_record(volume.folder(self._namespace, run["metadata"]["uid"]))
            except UserError:
                record = None
            rows += history.rows_of(self._owner, run, record)
        folder = volume.folder(self._namespace, self._owner.uid)
        return Contents.of(folder, history.append(folder, rows, keep))

    async def record(self, ended: list[RunEntry]) -> None:
        """Adds those of the runs that it lacks. If it cannot, `trouble` says why."""
        keep = {entry.uid for entry in ended}
        try:
            if not self._is_read or self.trouble:
                self.contents = await asyncio.to_thread(self._append, [], keep)
                self._is_read = True
            if new := [
                run for entry in ended if entry.uid not in self.contents.uids and (run := await self.live(entry))
            ]:
                self.contents = await asyncio.to_thread(self._append, new, keep)
            self.trouble = None
        except UserError as error:
            self.trouble = str(error)
        except OSError as error:
            self.trouble = f"The artifact volume refused {history.FILE} ({error.strerror or error})"
