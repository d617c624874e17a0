"""Opens a finished run's folder, with no cluster."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kueuebench.api import record_parsing
from kueuebench.api.errors import UserError
from kueuebench.api.log import Event, Sample
from kueuebench.api.plan import Step
from kueuebench.api.record import Attempt, RunRecord
from kueuebench.api.run import Artifact
from kueuebench.artifacts import files, tables

RECORD = "run.json"
BATCH_ROWS = 4096


def parse_record(data: bytes, source: Path) -> RunRecord:
    return record_parsing.parse(data, str(source))


def read_record(folder: Path) -> RunRecord:
    try:
        return parse_record((folder / RECORD).read_bytes(), folder / RECORD)
    except OSError as error:
        raise UserError(
            f"cannot read {folder / RECORD}: {error.strerror}; name a folder that `kueuebench run -o` or `fetch` wrote"
        ) from None


class StoredRun:
    """A run's record and tables. It is the `Tables` that `analysis.conclude` takes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record = read_record(folder)
        for artifact in self.record.artifacts:
            if artifact.name in tables.SCHEMAS:
                self._verify(artifact)

    def _verify(self, artifact: Artifact) -> None:
        path = self.folder / artifact.name
        if not (path.is_file() and files.sha256(path) == artifact.sha256):
            raise UserError(f"{path} is missing or does not match its checksum in {RECORD}; fetch the run again")

    def attached(self, name: str) -> bytes | None:
        """A further file of the run, or None if it has none of that name."""
        for artifact in self.record.artifacts:
            if artifact.name == name:
                self._verify(artifact)
                return (self.folder / name).read_bytes()
        return None

    def _batches(self, name: str, step: Step, attempt: Attempt) -> Iterator[pa.RecordBatch]:
        key = tables.StepKey.of(step, attempt.attempt)
        with pq.ParquetFile(self.folder / name) as file:
            for index in range(file.num_row_groups):
                group = file.metadata.row_group(index)
                ranges: list[Any] = [group.column(position).statistics for position in range(len(key))]
                if any(
                    r and r.has_min_max and not r.min <= value <= r.max for r, value in zip(ranges, key, strict=True)
                ):
                    continue
                for batch in file.iter_batches(BATCH_ROWS, row_groups=[index], use_threads=False):
                    for column, value in zip(tables.KEY_COLUMNS, key, strict=True):
                        batch = batch.filter(pc.field(column) == value)
                    yield batch

    def events(self, step: Step, attempt: Attempt) -> Iterator[Event]:
        for batch in self._batches(tables.EVENTS, step, attempt):
            yield from tables.events_of(batch)

    def samples(self, step: Step, attempt: Attempt) -> Iterator[Sample]:
        for batch in self._batches(tables.METRICS, step, attempt):
            yield from tables.samples_of(batch)
