"""What the report reads of a run: its record, and the fold of each attempt that counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kueuebench.analysis.conclude import Analysis
from kueuebench.analysis.queue_history import QueueHistory
from kueuebench.analysis.results import has_times
from kueuebench.analysis.step import StepData
from kueuebench.api.plan import Step
from kueuebench.api.record import RunRecord
from kueuebench.artifacts import tables
from kueuebench.artifacts.reader import StoredRun


@dataclass(frozen=True)
class Counted:
    """An attempt that counts."""

    data: StepData
    start: int
    end: int

    @property
    def step(self) -> Step:
        return self.data.step


def rows(table: pa.Table, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Times come as microseconds."""
    picked: list[Any] = [table[name] for name in columns]
    return zip(*((c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c).to_pylist() for c in picked), strict=True)


def analysis_of(run: StoredRun) -> Analysis:
    """One whose passes also keep what the charts need."""
    return Analysis(run, [QueueHistory])


class Source:
    """Making one folds the run's tables, unless it is given an analysis that already has."""

    def __init__(self, run: StoredRun, record: RunRecord | None = None, analysis: Analysis | None = None) -> None:
        """`record` takes the place of the stored one. `analysis` must come from `analysis_of`."""
        self.folder = run.folder
        self.record = record or run.record
        has_tables = self.has(tables.EVENTS) and self.has(tables.METRICS)
        self.analysis = analysis or analysis_of(run)
        self.steps = [
            Counted(data, data.attempt.started_at, data.attempt.ended_at)
            for data in (self.analysis.steps(self.record) if has_tables else [])
            if data.attempt.started_at and data.attempt.ended_at
        ]
        timed = {result.key for result in self.record.results if has_times(result)}
        self.timed = [counted for counted in self.steps if counted.step.group in timed]

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def metrics(self, where: pc.Expression) -> list[pa.Table]:
        """Reads these rows of metrics.parquet, and gives each step's in the order in which they were recorded."""
        if not self.steps:
            return []
        table = pq.read_table(self.folder / tables.METRICS, filters=where)
        numbered = table.select(tables.KEY_COLUMNS).append_column("row", pa.array(range(len(table)), pa.int64()))
        groups = numbered.group_by(tables.KEY_COLUMNS, use_threads=False).aggregate([("row", "list")])
        table = table.combine_chunks()
        wanted = {tables.StepKey.of(counted.step, counted.data.attempt.attempt) for counted in self.steps}
        places: Any = groups["row_list"]
        keys = rows(groups, *tables.KEY_COLUMNS)
        return [table.take(places[position].values) for position, key in enumerate(keys) if key in wanted]
