"""A schedule's history.parquet: a row for each result of each run, oldest first. Every function blocks.

The file is replaced whole, by rename, and a run's UID in it is the only proof that the run was added. So a kill at any
moment neither loses a run nor adds it twice.
"""

from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kueuebench.analysis import compare, differences
from kueuebench.api import schedule
from kueuebench.api.errors import UserError
from kueuebench.api.figures import RESULT_FIGURES, Figure
from kueuebench.api.names import Json
from kueuebench.api.queues import Queues
from kueuebench.api.record import Repeat, RunRecord
from kueuebench.api.results import Result
from kueuebench.api.run import Artifact, Environment, RunStatus
from kueuebench.artifacts import files

FILE = "history.parquet"
FORMAT_VERSION = 1
MAX_ROWS = 20_000
"""Past this, the oldest runs that no longer exist are dropped."""

Row = dict[str, Any]

_VERSION_KEY = b"kueuebench.formatVersion"
_TIME = pa.timestamp("us", tz="UTC")


def column(figure: Figure) -> str:
    return "_".join(figure.attributes)


_FIGURES = {column(figure): figure for figure in RESULT_FIGURES.values()}
_COLUMNS: dict[str, pa.DataType] = {
    "namespace": pa.string(),
    "schedule": pa.string(),
    "schedule_uid": pa.string(),
    "run": pa.string(),
    "run_uid": pa.string(),
    "started_at": _TIME,
    "finished_at": _TIME,
    "phase": pa.string(),
    "verdict": pa.string(),
    "reason": pa.string(),
    "kubernetes_version": pa.string(),
    "kueue_version": pa.string(),
    "kueue_client_qps": pa.int64(),
    "kueuebench_version": pa.string(),
    "nodes": pa.int64(),
    "simulated_nodes": pa.bool_(),
    "spec_digest": pa.string(),
    "queues_digest": pa.string(),
    "setting_digest": pa.string(),
    # As JSON, and only in the first row that has its digest.
    "setting": pa.string(),
    "scenario": pa.string(),
    "variant": pa.string(),
    "count": pa.int32(),
    "repeats": pa.int32(),
    "valid": pa.bool_(),
    "overlapped": pa.bool_(),
    "repeat_figures": pa.list_(pa.map_(pa.string(), pa.int64())),
    **dict.fromkeys(_FIGURES, pa.int64()),
}
SCHEMA = pa.schema(_COLUMNS.items(), {_VERSION_KEY: str(FORMAT_VERSION).encode()})


def _queues_digest(queues: Queues) -> str:
    """Of the rules and quotas, as release 0.1.0 had it: without weights, or names, which temporary queues change."""
    policies = [
        model.model_dump_json(exclude={"cohort", "parent", "weight"}, exclude_defaults=True)
        for model in (*queues.cluster_queues.values(), *queues.cohorts.values())
    ]
    return schedule.spec_digest({"policies": sorted(policies)})


def _result_columns(result: Result, repeats: list[Repeat]) -> Row:
    own = [repeat for repeat in repeats if (repeat.scenario, repeat.variant, repeat.count) == result.key]
    compared = compare.GATES + compare.SHOWN
    return {
        "scenario": result.scenario,
        "variant": result.variant,
        "count": result.count,
        "repeats": result.repeats,
        "valid": bool(own) and not result.partial,
        "overlapped": bool(result.control_plane and result.control_plane.overlapped),
        "repeat_figures": [[(name, r.figures[name]) for name in compared if name in r.figures] for r in own],
        **{name: figure.read(result) for name, figure in _FIGURES.items()},
    }


def rows_of(owner: schedule.ScheduleRef, run: Json, record: RunRecord | None) -> list[Row]:
    """Of an ended run; one row without a scenario if it measured nothing. Without a record, its status has to do."""
    metadata, status = run["metadata"], RunStatus.model_validate(run["status"])
    environment = status.environment or Environment()
    setting = differences.setting(record) if record else None
    shared = environment.model_dump() | {
        "namespace": metadata["namespace"],
        "schedule": owner.name,
        "schedule_uid": owner.uid,
        "run": metadata["name"],
        "run_uid": metadata["uid"],
        "started_at": datetime.fromisoformat(status.started_at) if status.started_at else None,
        "finished_at": datetime.fromisoformat(status.finished_at or metadata["creationTimestamp"]),
        "phase": status.phase,
        "verdict": status.verdict,
        "reason": next((condition.reason for condition in status.conditions if condition.type == "Ready"), None),
        "spec_digest": schedule.spec_digest(run["spec"]),
        "queues_digest": _queues_digest(record.queues) if record else None,
        "setting_digest": setting and schedule.spec_digest(setting),
        "setting": setting and orjson.dumps(setting).decode(),
    }
    results, repeats = (record.results, record.repeats) if record else (status.results or [], [])
    return [shared | _result_columns(result, repeats) for result in results] or [shared]


def read(folder: Path) -> pa.Table:
    """Empty if there is no file. Columns that an older release did not write are null."""
    path = folder / FILE
    if not path.exists():
        return SCHEMA.empty_table()
    try:
        with pq.ParquetFile(path) as file:
            version = int((file.schema_arrow.metadata or {})[_VERSION_KEY])
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{FILE} has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade kueuebench"
                )
            table = pa.concat_tables([SCHEMA.empty_table(), file.read(use_threads=False)], promote_options="default")
    except (pa.ArrowException, KeyError, ValueError, OSError):
        raise UserError(f"{FILE} is damaged, or is not the history of a BenchmarkSchedule") from None
    return table


def _settings(table: pa.Table) -> dict[str, str]:
    """The JSON of what the runs ran on and with, by its digest."""
    holders = table.select(["setting_digest", "setting"]).filter(pc.is_valid(table["setting"]))
    return {row["setting_digest"]: row["setting"] for row in holders.to_pylist()}


def _with_each_setting_once(table: pa.Table, known: dict[str, str]) -> pa.Table:
    texts = pa.array([known.pop(str(digest), None) for digest in table["setting_digest"].to_pylist()], pa.string())
    return table.set_column(table.schema.get_field_index("setting"), "setting", texts)


def append(folder: Path, rows: list[Row], keep: Collection[str]) -> pa.Table:
    """Adds the runs that it does not have yet. `keep` are the UIDs of the runs that still exist."""
    table = read(folder)
    present = set(table["run_uid"].to_pylist())
    if not (rows := [row for row in rows if row["run_uid"] not in present]):
        return table
    table = pa.concat_tables([table, pa.Table.from_pylist(rows, SCHEMA)], promote_options="default")
    table = table.sort_by("finished_at")
    known = _settings(table)
    if (excess := table.num_rows - MAX_ROWS) > 0:
        oldest = set([uid for uid in table["run_uid"].to_pylist() if uid in present and uid not in keep][:excess])
        table = table.filter(~pc.field("run_uid").isin(pa.array(oldest, pa.string())))
    table = _with_each_setting_once(table, known)
    with files.atomic_write(folder / FILE) as file:
        pq.write_table(table, file, compression="zstd")
    return table


def describe(folder: Path, table: pa.Table) -> Artifact:
    path = folder / FILE
    return Artifact(name=FILE, bytes=path.stat().st_size, rows=table.num_rows, sha256=files.sha256(path))


def last_passed(table: pa.Table, spec_digest: str, runs: int) -> tuple[int, list[Repeat]]:
    """How many of the last runs of that spec that passed there are, up to `runs`, and their repeats."""
    table = table.filter((pc.field("verdict") == "Passed") & (pc.field("spec_digest") == spec_digest))
    uids = list(dict.fromkeys(table["run_uid"].to_pylist()))[-runs:]
    table = table.filter(pc.field("run_uid").isin(pa.array(uids, pa.string())))
    return len(uids), [
        Repeat(scenario=row["scenario"], variant=row["variant"], count=row["count"], repeat=n, figures=dict(figures))
        for row in table.select(["scenario", "variant", "count", "repeat_figures"]).to_pylist()
        for n, figures in enumerate(row["repeat_figures"] or [], start=1)
    ]
