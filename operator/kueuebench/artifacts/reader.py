"""Opens a finished run's folder, with no cluster."""

from collections.abc import Iterator
from contextlib import suppress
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
from kueuebench.artifacts import files, history, tables

RECORD = "run.json"
BATCH_ROWS = 4096
_NAME_A_RUN = "name a folder that `kueuebench run -o` or `fetch` wrote"


def parse_record(data: bytes, source: Path) -> RunRecord:
    return record_parsing.parse(data, str(source))


def _instead_of_a_run(folder: Path) -> str | None:
    """What a path without a record is, and what to do about it. The other commands' folders are easily mistaken."""

    def first(pattern: str) -> Path | None:
        return min(folder.glob(pattern), default=None)

    if folder.is_file():
        if (folder.parent / RECORD).is_file():
            return f"{folder} is a file; name the run's folder, {folder.parent}"
        return f"{folder} is a file; {_NAME_A_RUN}"
    if not folder.exists():
        return f"there is no folder {folder}; {_NAME_A_RUN}"
    if (folder / history.FILE).is_file():
        return (
            f"the folder holds a schedule's history; read {folder / history.FILE} as Parquet, "
            "or get one of its runs with `kueuebench fetch`"
        )
    if record := first(f"*/round-*/{RECORD}"):
        return f"the folder holds an experiment; name one of its rounds, such as {record.parent}"
    # A run has events beside its jobs, and a replay has none.
    jobs = first(tables.JOBS) or first(f"*/{tables.JOBS}")
    if jobs and not any(jobs.with_name(name).exists() for name in (RECORD, tables.EVENTS, tables.METRICS)):
        return f"the folder holds a replay, which has no such record; read {jobs} as Parquet"
    if any((folder / name).exists() for name in tables.SCHEMAS):
        return "the folder has a run's tables but not its record; fetch the run again"
    if record := first(f"*/{RECORD}"):
        return f"the runs are in the folders below; name one, such as {record.parent}"
    if (folder / "comparison.json").is_file():
        return "the folder holds a comparison; name the folder of one of the runs that it compares"
    return None


def read_record(folder: Path) -> RunRecord:
    try:
        return parse_record((folder / RECORD).read_bytes(), folder / RECORD)
    except OSError as error:
        cause = None
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            with suppress(OSError):
                cause = _instead_of_a_run(folder)
        raise UserError(f"cannot read {folder / RECORD}: {cause or f'{error.strerror}; {_NAME_A_RUN}'}") from None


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

    def table(self, name: str) -> pa.Table:
        """A whole table, by the name of its file. The columns that an older file lacks are null."""
        path = self.folder / name
        try:
            with pq.ParquetFile(path) as file:
                table = file.read()
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"cannot read {path} ({str(error).splitlines()[0]}); fetch the run again") from None
        batches = [tables.with_all_columns(name, batch) for batch in table.to_batches() if len(batch)]
        return pa.Table.from_batches(batches) if batches else tables.SCHEMAS[name].empty_table()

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
