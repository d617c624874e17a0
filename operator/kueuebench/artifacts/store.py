"""A run's folder while the run goes on: closed part files and a checkpoint, merged into the final files at the end.

Every method blocks, so the engine calls them in a thread. If the volume refuses a write, the part stays in memory and
`trouble` says why: the run can still be analysed, and the files that were already there stay whole.
"""

import re
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from kueuebench.api.log import Event, Sample
from kueuebench.api.plan import Step
from kueuebench.api.record import Attempt, RunRecord
from kueuebench.api.run import Artifact
from kueuebench.artifacts import files, parts, tables
from kueuebench.artifacts.reader import BATCH_ROWS, RECORD, parse_record

CHECKPOINT = "checkpoint.json"
ANALYSING = "analysing-"
PARTS_PER_MERGE = 128
_NUMBERS = re.compile(r"-(\d{8})(?:-(\d{8}))?(?:\.|$)")


def _dump(record: RunRecord) -> bytes:
    return orjson.dumps(record.wire(), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def _numbers(name: str) -> tuple[int, int]:
    """The first and the last of the parts that a file holds. They differ if it was merged from several."""
    found = _NUMBERS.search(name)
    return (int(found[1]), int(found[2] or found[1])) if found else (0, 0)


class RunStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.trouble: str | None = None
        self._parts = folder / "parts"
        self._unwritten: dict[str, bytes] = {}
        self._next_part: int | None = None
        self._parts_since_merge = 0
        self._lock = threading.Lock()

    def _read(self, path: Path) -> RunRecord | None:
        return parse_record(path.read_bytes(), path) if path.is_file() else None

    def finished(self) -> RunRecord | None:
        return self._read(self.folder / RECORD)

    def resumed(self) -> RunRecord | None:
        return self._read(self._parts / CHECKPOINT)

    def _write(self, name: str, data: bytes) -> None:
        with self._lock:
            self._unwritten[name] = data
            try:
                # The checkpoint goes last: it must never count a step whose rows are not on the volume.
                for waiting in sorted(self._unwritten, key=CHECKPOINT.__eq__):
                    files.write(self._parts / waiting, self._unwritten[waiting])
                    del self._unwritten[waiting]
                self.trouble = None
            except OSError as error:
                self.trouble = error.strerror

    def checkpoint(self, record: RunRecord) -> None:
        self._write(CHECKPOINT, _dump(record))

    def analyses_cut_off(self) -> int:
        """How many in a row were ended by a kill."""
        return len(self._names(ANALYSING))

    @contextmanager
    def analysing(self) -> Iterator[None]:
        """Makes a mark that only a kill leaves behind."""
        with suppress(OSError):
            (self._parts / f"{ANALYSING}{self.analyses_cut_off()}").touch()
        try:
            yield
        finally:
            with suppress(OSError):
                for name in self._names(ANALYSING):
                    (self._parts / name).unlink()

    def attach(self, name: str, data: bytes) -> None:
        """A further file of the run."""
        self._write(f"file-{name}", data)

    def attached(self, name: str) -> bytes | None:
        return self._content(f"file-{name}") if self._names(f"file-{name}") else None

    def _names(self, prefix: str) -> list[str]:
        stored = [path.name for path in self._parts.iterdir()] if self._parts.is_dir() else []
        return sorted({name for name in (*stored, *self._unwritten) if name.startswith(prefix)})

    def _content(self, name: str) -> bytes:
        return self._unwritten[name] if name in self._unwritten else (self._parts / name).read_bytes()

    @staticmethod
    def _prefix(table: str, step: Step, attempt: Attempt) -> str:
        return f"{table}-{step.index:06}-{attempt.attempt:04}-"

    def append(self, table: str, step: Step, attempt: Attempt, rows: Sequence[tuple[Any, ...]]) -> None:
        if self._next_part is None:
            self._next_part = max((_numbers(name)[1] for name in self._names("")), default=0)
        for start in range(0, len(rows), BATCH_ROWS):
            part = tables.to_table(table, tables.StepKey.of(step, attempt.attempt), rows[start : start + BATCH_ROWS])
            self._next_part += 1
            self._parts_since_merge += 1
            self._write(f"{self._prefix(table, step, attempt)}{self._next_part:08}{parts.SUFFIX}", parts.dump(part))

    @property
    def unwritten_bytes(self) -> int:
        with self._lock:
            return sum(map(len, self._unwritten.values()))

    def _part_names(self, prefix: str) -> list[str]:
        """A merged file sorts before its parts, which a kill may have left beside it."""
        found, reached = [], -1
        for name in self._names(prefix):
            first, last = _numbers(name)
            if first > reached:
                found.append(name)
                reached = last
        return found

    def compact(self, step: Step, attempt: Attempt) -> None:
        """Merges the latest parts once there are many. Otherwise a week would leave 300,000 files."""
        if self._parts_since_merge < PARTS_PER_MERGE or self.trouble:
            return
        self._parts_since_merge = 0
        for table in (tables.EVENTS, tables.METRICS):
            prefix = self._prefix(table, step, attempt)
            single = [name for name in self._part_names(prefix) if len(set(_numbers(name))) == 1]
            if len(single) < 2:
                continue
            small = (batch for name in single for batch in parts.batches(name, self._content(name)))
            merged = parts.merge(tables.SCHEMAS[table], map(partial(tables.with_all_columns, table), small), BATCH_ROWS)
            first, last = _numbers(single[0])[0], _numbers(single[-1])[0]
            with suppress(OSError):  # the parts then stay as they are
                files.write(self._parts / f"{prefix}{first:08}-{last:08}{parts.SUFFIX}", merged)
                for name in single:
                    (self._parts / name).unlink()

    def _batches(self, prefix: str) -> Iterator[pa.RecordBatch]:
        for name in self._part_names(prefix):
            yield from parts.batches(name, self._content(name))

    def events(self, step: Step, attempt: Attempt) -> Iterator[Event]:
        for batch in self._batches(self._prefix(tables.EVENTS, step, attempt)):
            yield from tables.events_of(batch)

    def samples(self, step: Step, attempt: Attempt) -> Iterator[Sample]:
        for batch in self._batches(self._prefix(tables.METRICS, step, attempt)):
            yield from tables.samples_of(batch)

    def _describe(self, name: str, rows: int | None = None) -> Artifact:
        path = self.folder / name
        return Artifact(name=name, bytes=path.stat().st_size, rows=rows, sha256=files.sha256(path))

    def _merge(self, name: str, groups: Iterator[pa.Table]) -> Artifact:
        rows = 0
        with (
            files.atomic_write(self.folder / name) as file,
            pq.ParquetWriter(file, tables.SCHEMAS[name], compression="zstd") as writer,
        ):
            for group in groups:
                writer.write_table(group)
                rows += group.num_rows
        return self._describe(name, rows)

    def _row_groups(self, table: str, record: RunRecord) -> Iterator[pa.Table]:
        """No row group spans two attempts, so a reader finds a step by the groups' statistics."""
        for attempt in record.attempts:
            held: list[pa.RecordBatch] = []
            for batch in self._batches(self._prefix(table, record.step(attempt), attempt)):
                held.append(tables.with_all_columns(table, batch))
                if sum(map(len, held)) >= tables.ROW_GROUP_ROWS:
                    yield pa.Table.from_batches(held)
                    held = []
            if held:
                yield pa.Table.from_batches(held)

    def finalise(self, record: RunRecord, jobs: Iterator[pa.Table]) -> list[Artifact]:
        """Writes the final files, run.json last, and lists them. If the volume refuses, the list is empty."""
        try:
            record.artifacts = [
                self._merge(tables.EVENTS, self._row_groups(tables.EVENTS, record)),
                self._merge(tables.JOBS, jobs),
                self._merge(tables.METRICS, self._row_groups(tables.METRICS, record)),
            ]
            for part in self._names("file-"):
                files.write(self.folder / part.removeprefix("file-"), self._content(part))
                record.artifacts.append(self._describe(part.removeprefix("file-")))
            files.write(self.folder / RECORD, _dump(record))
        except OSError as error:
            self.trouble = error.strerror or str(error)
            return []
        self.trouble = None
        return self.listing(record)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def listing(self, record: RunRecord) -> list[Artifact]:
        """The files of a finished run. Its parts are no longer needed."""
        shutil.rmtree(self._parts, ignore_errors=True)
        return [*record.artifacts, self._describe(RECORD)]
