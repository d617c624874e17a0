"""The rows of a run that the report needs, by step. Only attempts that count are here.

A full `Analysis` reads every event several times. The figures are already in the record, so this reads a few columns
of a few kinds of row, once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kueuebench.api.plan import Step
from kueuebench.api.results import Result
from kueuebench.artifacts import tables
from kueuebench.artifacts.reader import StoredRun


@dataclass(frozen=True)
class Counted:
    """An attempt that counts."""

    step: Step
    key: tables.StepKey
    start: int
    end: int


def rows(table: pa.Table | None, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Times come as microseconds."""
    if table is None:
        return iter(())
    picked: list[Any] = [table[name] for name in columns]
    return zip(*((c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c).to_pylist() for c in picked), strict=True)


def has_times(result: Result) -> bool:
    """False where the log has a hole. The record then omits the times, and so must whatever is made from the log."""
    return not any(omission.figures.startswith("times") for omission in result.omitted or [])


class Source:
    def __init__(self, run: StoredRun) -> None:
        self.folder = run.folder
        self.record = run.record
        self.steps = [
            Counted(step, tables.StepKey.of(step, attempt.attempt), attempt.started_at, attempt.ended_at)
            for step, attempt in run.record.counted()
            if attempt.started_at and attempt.ended_at
        ]
        timed = {result.key for result in run.record.results if has_times(result)}
        self.timed = [counted for counted in self.steps if counted.step.group in timed]

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def by_step(
        self, name: str, columns: list[str] | None = None, where: pc.Expression | None = None
    ) -> dict[tables.StepKey, pa.Table]:
        """Each step's rows, in the order in which they were recorded."""
        if not self.has(name):
            return {}
        table = pq.read_table(self.folder / name, columns=columns and tables.KEY_COLUMNS + columns, filters=where)
        numbered = table.select(tables.KEY_COLUMNS).append_column("row", pa.array(range(len(table)), pa.int64()))
        groups = numbered.group_by(tables.KEY_COLUMNS, use_threads=False).aggregate([("row", "list")])
        table, wanted = table.combine_chunks(), {counted.key for counted in self.steps}
        places: Any = groups["row_list"]
        return {
            tables.StepKey(*key): table.take(places[position].values)
            for position, key in enumerate(rows(groups, *tables.KEY_COLUMNS))
            if key in wanted
        }

    def events(self, kinds: list[str], columns: list[str]) -> dict[tables.StepKey, pa.Table]:
        return self.by_step(tables.EVENTS, ["event", "observed_at", "job", *columns], pc.field("event").isin(kinds))

    @cached_property
    def jobs(self) -> dict[tables.StepKey, pa.Table]:
        return self.by_step(tables.JOBS)
