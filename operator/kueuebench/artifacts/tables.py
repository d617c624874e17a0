"""The tables' schemas, and rows to and from them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event, Sample
from kueuebench.api.plan import Step

EVENTS = "events.parquet"
JOBS = "jobs.parquet"
METRICS = "metrics.parquet"

_TIME = pa.timestamp("us", tz="UTC")
_USAGE = pa.list_(pa.struct([("flavor", pa.string()), ("resource", pa.string()), ("amount", pa.int64())]))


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


def to_table(name: str, key: StepKey, rows: Sequence[tuple[Any, ...]]) -> pa.Table:
    schema = SCHEMAS[name]
    columns: list[Sequence[Any]] = [[value] * len(rows) for value in key]
    columns += zip(*rows, strict=True)
    return pa.table([pa.array(column, kind) for column, kind in zip(columns, schema.types, strict=True)], schema=schema)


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


def _values(column: Any) -> list[Any]:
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
        entries = iter(zip(*map(_values, column.flatten().flatten()), strict=True))
        return [
            None if size is None else tuple(next(entries) for _ in range(size))
            for size in column.value_lengths().to_pylist()
        ]
    return list(column.to_pylist())


def _rows(name: str, batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*(_values(batch.column(column)) for column in SCHEMAS[name].names[len(KEY_COLUMNS) :]), strict=True)


def events_of(batch: pa.RecordBatch) -> Iterator[Event]:
    return map(Event._make, _rows(EVENTS, batch))


def samples_of(batch: pa.RecordBatch) -> Iterator[Sample]:
    return map(Sample._make, _rows(METRICS, batch))
