"""The tables' schemas, and rows to and from them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from kueuebench.analysis.conclude import Analysis
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event, PodSet, Sample
from kueuebench.api.plan import Step
from kueuebench.api.record import RunRecord

EVENTS = "events.parquet"
JOBS = "jobs.parquet"
METRICS = "metrics.parquet"
ROW_GROUP_ROWS = 20_000

_TIME = pa.timestamp("us", tz="UTC")
_USAGE = pa.list_(pa.struct([("flavor", pa.string()), ("resource", pa.string()), ("amount", pa.int64())]))
_REQUESTS = pa.list_(pa.struct([("resource", pa.string()), ("amount", pa.int64())]))
_POD_SETS = pa.list_(pa.struct([("name", pa.string()), ("pods", pa.int32()), ("requests", _REQUESTS)]))


class StepKey(NamedTuple):
    scenario: str
    variant: str
    size: int
    """The column `count`."""
    repeat: int
    attempt: int

    @classmethod
    def of(cls, step: Step, attempt: int) -> "StepKey":
        return cls(*step.group, step.repeat, attempt)


def _schema(**columns: pa.DataType) -> pa.Schema:
    key: dict[str, pa.DataType] = {
        "scenario": pa.string(),
        "variant": pa.string(),
        "count": pa.int32(),
        "repeat": pa.int32(),
        "attempt": pa.int32(),
    }
    return pa.schema([("class" if name == "job_class" else name, kind) for name, kind in (key | columns).items()])


# After the step's key, the columns of events and metrics are the fields of Event and Sample, in order.
SCHEMAS = {
    EVENTS: _schema(
        event=pa.string(),
        observed_at=_TIME,
        job=pa.string(),
        job_class=pa.string(),
        cluster_queue=pa.string(),
        priority=pa.int32(),
        workload_uid=pa.string(),
        resource_version=pa.string(),
        reported_at=_TIME,
        reason=pa.string(),
        message=pa.string(),
        preemptor=pa.string(),
        pod=pa.string(),
        node=pa.string(),
        usage=_USAGE,
        due_at=_TIME,
        namespace=pa.string(),
        local_queue=pa.string(),
        pod_sets=_POD_SETS,
        duration_milliseconds=pa.int64(),
    ),
    METRICS: _schema(
        observed_at=_TIME,
        source=pa.string(),
        instance=pa.string(),
        name=pa.string(),
        labels=pa.map_(pa.string(), pa.string()),
        value=pa.float64(),
        window=pa.string(),
    ),
    JOBS: _schema(
        job=pa.string(),
        job_class=pa.string(),
        cluster_queue=pa.string(),
        priority=pa.int32(),
        cpu_millicores=pa.int64(),
        pods=pa.int32(),
        duration_milliseconds=pa.int64(),
        submitted_at=_TIME,
        workload_created_at=_TIME,
        quota_reserved_at=_TIME,
        admitted_at=_TIME,
        finished_at=_TIME,
        outcome=pa.string(),
        reason=pa.string(),
        admissions=pa.int32(),
        preemptions=pa.int32(),
    ),
}
KEY_COLUMNS = SCHEMAS[EVENTS].names[: len(StepKey._fields)]


def _column(values: Sequence[Any], kind: pa.DataType) -> Any:
    if not pa.types.is_nested(kind):
        return pa.array(values, kind)
    # Nested values are slow to convert, and few are distinct.
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return pa.array(list(places), kind).take(pa.array(map(places.get, values), pa.int32(), size=len(values)))


def to_table(name: str, key: StepKey, rows: Sequence[tuple[Any, ...]]) -> pa.Table:
    """A row has every column after the step's key. Plain tuples do as well as named ones, at any depth."""
    schema = SCHEMAS[name]
    kinds: list[Any] = schema.types
    columns = [pa.repeat(pa.scalar(value, kind), len(rows)) for value, kind in zip(key, kinds, strict=False)]
    for values, kind in zip(zip(*rows, strict=True), kinds[len(key) :], strict=True):
        columns.append(_column(values, kind))
    return pa.table(columns, schema=schema)


def with_all_columns(name: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Columns are only ever added at the end. Those that an older file lacks are null."""
    for field in list(SCHEMAS[name])[batch.num_columns :]:
        batch = batch.append_column(field, pa.nulls(len(batch), field.type))
    return batch


def job_row(job: JobTimes) -> tuple[Any, ...]:
    return (
        job.name,
        job.job_class,
        job.cluster_queue,
        job.priority,
        job.shape.demand.get("cpu", 0),
        job.shape.pods,
        job.shape.duration_milliseconds,
        job.submitted_at,
        job.workload_created_at,
        job.reserved_at,
        job.admitted_at,
        job.finished_at,
        job.outcome,
        job.reason,
        job.admissions,
        job.preemptions,
    )


def job_tables(analysis: Analysis, record: RunRecord) -> Iterator[pa.Table]:
    """The row groups of jobs.parquet."""
    for data in analysis.steps(record):
        key = StepKey.of(data.step, data.attempt.attempt)
        held: list[pa.Table] = []
        for page in data.jobs.pages():
            held.append(to_table(JOBS, key, [job_row(job) for job in page]))
            if sum(map(len, held)) >= ROW_GROUP_ROWS:
                yield pa.concat_tables(held)
                held = []
        if held:
            yield pa.concat_tables(held)


def _values(column: Any) -> list[Any]:
    """Times come as microseconds, and whatever is nested as tuples."""
    if column.null_count == len(column):
        return [None] * len(column)
    if pa.types.is_timestamp(column.type):
        return list(column.cast(pa.int64()).to_pylist())
    if pa.types.is_string(column.type):
        # One string object for each distinct value, which also keeps the analysis small.
        encoded = column.dictionary_encode()
        words = [*encoded.dictionary.to_pylist(), None]
        return [words[index] for index in encoded.indices.fill_null(-1).to_pylist()]
    if pa.types.is_map(column.type):
        return [tuple(pairs) for pairs in column.to_pylist()]
    if pa.types.is_list(column.type):
        entries = zip(*map(_values, column.flatten().flatten()), strict=True)
        if column.type.value_type == _POD_SETS.value_type:
            entries = map(PodSet._make, entries)  # type: ignore[assignment]
        return [None if size is None else tuple(islice(entries, size)) for size in column.value_lengths().to_pylist()]
    return list(column.to_pylist())


def _rows(name: str, batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*map(_values, with_all_columns(name, batch).columns[len(KEY_COLUMNS) :]), strict=True)


def events_of(batch: pa.RecordBatch) -> Iterator[Event]:
    return map(Event._make, _rows(EVENTS, batch))


def samples_of(batch: pa.RecordBatch) -> Iterator[Sample]:
    return map(Sample._make, _rows(METRICS, batch))
