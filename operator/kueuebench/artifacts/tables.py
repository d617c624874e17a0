"""The tables' schemas, and rows to and from them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from kueuebench.analysis.conclude import Analysis
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event, Sample
from kueuebench.api.plan import Step
from kueuebench.api.record import RunRecord
from kueuebench.artifacts import columns

EVENTS = "events.parquet"
JOBS = "jobs.parquet"
METRICS = "metrics.parquet"
ROW_GROUP_ROWS = 8_000
"""Writing a group takes about 2 kB of memory for each row, and smaller groups make larger files."""
_PAGES_PER_GROUP = 8

Row = TypeVar("Row", Event, Sample)

_TIME = pa.timestamp("us", tz="UTC")
_USAGE = pa.list_(pa.struct([("flavor", pa.string()), ("resource", pa.string()), ("amount", pa.int64())]))

_DOMAINS = pa.list_(pa.struct([("domain", pa.string()), ("pods", pa.int32())]))


class StepKey(NamedTuple):
    """The first columns of every table."""

    scenario: str
    variant: str
    size: int
    """The column `count`."""
    repeat: int
    attempt: int

    @classmethod
    def of(cls, step: Step, attempt: int) -> "StepKey":
        return cls(*step.group, step.repeat, attempt)


def _schema(**own: pa.DataType) -> pa.Schema:
    key: dict[str, pa.DataType] = {
        "scenario": pa.string(),
        "variant": pa.string(),
        "count": pa.int32(),
        "repeat": pa.int32(),
        "attempt": pa.int32(),
    }
    return pa.schema([("class" if name == "job_class" else name, kind) for name, kind in (key | own).items()])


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
        pod_sets=columns.POD_SETS,
        duration_milliseconds=pa.int64(),
        domains=_DOMAINS,
        priority_class=pa.string(),
        placement=pa.string(),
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
        started_at=_TIME,
        namespace=pa.string(),
        flavor=pa.string(),
        requests=pa.map_(pa.string(), pa.int64()),
        waits=pa.map_(pa.string(), pa.int64()),
        local_queue=pa.string(),
        priority_class=pa.string(),
        at_start=pa.string(),
        in_gap=pa.bool_(),
    ),
}
KEY_COLUMNS = SCHEMAS[EVENTS].names[: len(StepKey._fields)]
_JOB_COLUMNS = SCHEMAS[JOBS].names[len(KEY_COLUMNS) :]


def to_table(name: str, key: StepKey, rows: Sequence[tuple[Any, ...]]) -> pa.Table:
    """A row has every column after the step's key. Plain tuples do as well as named ones, at any depth."""
    schema = SCHEMAS[name]
    kinds: list[Any] = schema.types
    arrays = [pa.repeat(pa.scalar(value, kind), len(rows)) for value, kind in zip(key, kinds, strict=False)]
    for values, kind in zip(zip(*rows, strict=True), kinds[len(key) :], strict=True):
        arrays.append(columns.array(values, kind))
    return pa.table(arrays, schema=schema)


def with_all_columns(name: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Columns are only ever added at the end. Those that an older file lacks are null."""
    for field in list(SCHEMAS[name])[batch.num_columns :]:
        batch = batch.append_column(field, pa.nulls(len(batch), field.type))
    return batch


def job_row(job: JobTimes, namespace: str | None = None) -> tuple[Any, ...]:
    """`namespace` is the run's, for a log of release 0.1.0."""
    return (
        job.name,
        job.job_class,
        job.cluster_queue,
        job.priority,
        job.shape.demand.get("cpu", 0),
        job.shape.pods,
        job.shape.known_duration,
        job.submitted_at,
        job.workload_created_at,
        job.reserved_at,
        job.admitted_at,
        job.finished_at,
        job.outcome,
        job.reason,
        job.admissions,
        job.preemptions,
        job.started_at,
        job.namespace or namespace,
        job.flavor,
        tuple((resource, amount) for resource, amount in job.shape.demand.items() if resource != "pods"),
        _waits(job),
        None,
        None,
        None,
        None,
    )


def _observed_row(job: JobTimes, namespace: str | None, *, has_causes: bool) -> tuple[Any, ...]:
    """What was not seen as it happened has the apiserver's time, in whole seconds, or none."""
    seen = job.sighting
    assert seen
    row = dict(zip(_JOB_COLUMNS, job_row(job, namespace), strict=True))
    row |= seen.stamps or {}
    row |= {
        "waits": row["waits"] if has_causes and seen.is_explained else None,
        "local_queue": seen.local_queue,
        "priority_class": seen.priority_class,
        "at_start": seen.at_start,
        "in_gap": seen.in_gap,
    }
    return tuple(row.values())


def _waits(job: JobTimes) -> tuple[tuple[str, int], ...]:
    times = [("quota", job.quota_wait), *(job.waits or {}).items()]
    return tuple((str(wait), time // 1000) for wait, time in times if time >= 1000)


def job_tables(analysis: Analysis, record: RunRecord) -> Iterator[pa.Table]:
    """The row groups of jobs.parquet."""
    for data in analysis.steps(record):
        key = StepKey.of(data.step, data.attempt.attempt)
        row: Callable[[JobTimes, str], tuple[Any, ...]] = job_row
        if data.step.watched:
            row = partial(_observed_row, has_causes=not data.doubt_of_causes)
        held: list[pa.Table] = []
        for page in data.jobs.pages():
            held.append(to_table(JOBS, key, [row(job, record.namespace) for job in page]))
            if len(held) == _PAGES_PER_GROUP:
                yield pa.concat_tables(held)
                held = []
        if held:
            yield pa.concat_tables(held)


def events_of(batch: pa.RecordBatch) -> Iterator[Event]:
    return _rows(Event, with_all_columns(EVENTS, batch))


def samples_of(batch: pa.RecordBatch) -> Iterator[Sample]:
    return _rows(Sample, with_all_columns(METRICS, batch))


def _rows(row_type: type[Row], batch: pa.RecordBatch) -> Iterator[Row]:
    values = map(columns.values, batch.columns[len(KEY_COLUMNS) :])
    # As `row_type._make`, without a call into Python for each row.
    return map(tuple.__new__, repeat(row_type), zip(*values, strict=True))
