"""`kueuebench.load`: a stored run for a notebook or a script, with its tables as Arrow."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from kueuebench.analysis.conclude import Analysis
from kueuebench.api.errors import UserError
from kueuebench.api.figures import FIGURES
from kueuebench.api.record import RunRecord
from kueuebench.artifacts import tables
from kueuebench.artifacts.reader import BATCH_ROWS, RECORD, StoredRun
from kueuebench.artifacts.store import RunStore
from kueuebench.report import sheets

_FILES = {"jobs": tables.JOBS, "events": tables.EVENTS, "metrics": tables.METRICS}
_RESULT_TYPES: dict[str, pa.DataType] = {
    **dict.fromkeys(["scenario", "variant", "class"], pa.string()),
    **dict.fromkeys(["count", "repeats"], pa.int32()),
    **dict.fromkeys(["partial", "overlapped", "valid"], pa.bool_()),
    **dict.fromkeys(FIGURES, pa.int64()),
}


class _Tables(Mapping[str, pa.Table]):
    """Reads each table when it is first asked for, and keeps it."""

    def __init__(self, readers: dict[str, Callable[[], pa.Table]]) -> None:
        self._readers = readers
        self._kept: dict[str, pa.Table] = {}

    def __getitem__(self, name: str) -> pa.Table:
        if name not in self:
            raise KeyError(f"a run has no table {name!r}; its tables are {', '.join(self)}")
        if name not in self._kept:
            self._kept[name] = self._readers[name]()
        return self._kept[name]

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)

    def __repr__(self) -> str:
        return f"<tables {', '.join(self)}>"


class Run:
    """A stored run, as `load` gives it. Each table is read on first use."""

    def __init__(self, folder: Path, record: RunRecord, read: Callable[[str], pa.Table]) -> None:
        """`read` gives a table by the name of its file."""
        self.folder = folder
        self.record = record
        """run.json, with its fields in snake_case."""
        self.tables: Mapping[str, pa.Table] = _Tables(
            {"results": partial(_results, record)} | {name: partial(read, file) for name, file in _FILES.items()}
        )
        """results, jobs, events and metrics, by name."""

    @property
    def results(self) -> pa.Table:
        """Every figure, in a row for each result and for each of its classes. A null was not measured."""
        return self.tables["results"]

    @property
    def jobs(self) -> pa.Table:
        """A row for each Job of the attempts that count."""
        return self.tables["jobs"]

    @property
    def events(self) -> pa.Table:
        """A row for each transition, also of warm-ups and of attempts that were interrupted."""
        return self.tables["events"]

    @property
    def metrics(self) -> pa.Table:
        """A row for each sample that was scraped."""
        return self.tables["metrics"]

    def __repr__(self) -> str:
        record = self.record
        rows = {artifact.name: artifact.rows for artifact in record.artifacts}
        facts = [
            record.verdict or (record.ending.phase if record.ending else "unfinished"),
            f"scenarios=[{', '.join(scenario.name for scenario in record.spec.scenarios or [])}]",
            *(f"{name}={rows[file]}" for name, file in _FILES.items() if rows.get(file) is not None),
        ]
        return f"<Run {record.namespace}/{record.name}: {', '.join(facts)}>"


def _results(record: RunRecord) -> pa.Table:
    """Parsed from results.csv's own text, so that the two cannot differ."""
    options = pyarrow.csv.ConvertOptions(column_types=_RESULT_TYPES, null_values=[""], strings_can_be_null=True)
    return pyarrow.csv.read_csv(io.BytesIO(sheets.results(record)), convert_options=options)


def _row_groups(store: RunStore, record: RunRecord, name: str) -> Iterator[pa.Table]:
    if name == tables.JOBS:
        yield from tables.job_tables(Analysis(store), record)
        return
    for attempt in record.attempts:
        step = record.step(attempt)
        rows: Iterable[tuple[object, ...]] = (store.events if name == tables.EVENTS else store.samples)(step, attempt)
        while page := list(islice(rows, BATCH_ROWS)):
            yield tables.to_table(name, tables.StepKey.of(step, attempt.attempt), page)


def _from_parts(store: RunStore, record: RunRecord, name: str) -> pa.Table:
    try:
        table = pa.concat_tables([tables.SCHEMAS[name].empty_table(), *_row_groups(store, record, name)])
    except (pa.ArrowException, OSError) as error:
        raise UserError(
            f"cannot read the parts in {store.folder} ({error}); load the run again, or fetch it when it has ended"
        ) from None
    # The operator deletes the parts at the end, and a table of none would look like a run in which nothing happened.
    if (store.folder / RECORD).exists() or not store.resumed():
        raise UserError(f"the run in {store.folder} has ended or was removed since it was loaded; load it again")
    return table


def load(folder: str | os.PathLike[str]) -> Run:
    """Opens the run in a folder that `kueuebench run -o` or `kueuebench fetch` wrote. It needs no cluster.

    Raises UserError if the folder holds no run, or if a file does not match its checksum.
    """
    path = Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 - Path's own raises on an unknown user
    store = RunStore(path)
    try:
        unfinished = None if (path / RECORD).exists() else store.resumed()
        if unfinished:
            return Run(path, unfinished, partial(_from_parts, store, unfinished))
        run = StoredRun(path)
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}; check its permissions") from None
    return Run(path, run.record, run.table)
