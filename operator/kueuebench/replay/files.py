"""A replay's files: a table of each arm's jobs, and the report as Markdown, a page and JSON."""

import io
from collections.abc import Callable
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from kueuebench import report as reports
from kueuebench.artifacts.tables import JOBS
from kueuebench.replay import text
from kueuebench.replay.conclusion import Replayed
from kueuebench.replay.jobs import Job
from kueuebench.replay.results import Report
from kueuebench.report import markdown, output, page
from kueuebench.report.text import markdown as escape

_TIME = pa.timestamp("us", tz="UTC")


def _flavors(job: Job) -> list[str] | None:
    return sorted({flavor for flavor, _, _ in job.attempts[-1].usage}) if job.attempts else None


_COLUMNS: dict[str, tuple[pa.DataType, Callable[[Job], object]]] = {
    "job": (pa.string(), lambda job: job.source.id),
    "queue": (pa.string(), lambda job: job.request.queue),
    "cluster_queue": (pa.string(), lambda job: job.request.cluster_queue),
    "priority": (pa.int32(), lambda job: job.request.priority),
    "priority_class": (pa.string(), lambda job: job.source.priority_class),
    "outcome": (pa.string(), lambda job: job.outcome),
    "submitted_at": (_TIME, lambda job: job.source.submitted_at),
    "admitted_at": (_TIME, lambda job: job.admitted_at),
    "last_admitted_at": (_TIME, lambda job: job.attempts[-1].started_at if job.attempts else None),
    "finished_at": (_TIME, lambda job: job.finished_at),
    "real_admitted_at": (
        _TIME,
        lambda job: None if job.source.real_wait is None else job.source.submitted_at + job.source.real_wait,
    ),
    "preemptions": (pa.int32(), lambda job: job.preemptions),
    "flavors": (pa.list_(pa.string()), _flavors),
    "at_start": (pa.string(), lambda job: job.source.at_start),
    "is_run_time_guessed": (pa.bool_(), lambda job: job.source.is_run_time_guessed),
    "refusal": (pa.string(), lambda job: job.refusal),
}


def _jobs(jobs: list[Job]) -> bytes:
    table = pa.table({name: pa.array([read(job) for job in jobs], kind) for name, (kind, read) in _COLUMNS.items()})
    file = io.BytesIO()
    pq.write_table(table, file, compression="zstd")
    return file.getvalue()


def _markdown(report: Report) -> str:
    blocks = [f"# Replay of {escape(report.trace)}", *map(escape, text.headlines(report))]
    if caveats := text.caveats(report):
        blocks.append(markdown.bullets(caveats))
    for table in text.tables(report):
        blocks += [f"## {escape(table.title)}", markdown.table(table)]
    blocks += ["## The trace", markdown.bullets([text.source(report), *report.reading])]
    return "\n\n".join([*blocks, "## Method", escape(text.method(report))]) + "\n"


def _page(report: Report, arms: list[Replayed]) -> bytes:
    chart = None
    if reports.can_draw():
        from kueuebench.replay import charts

        chart = charts.draw(arms)
    return page.render("replay.html", report=report, text=text, chart=chart)


def write(folder: Path, report: Report, arms: list[Replayed], *, has_arms: bool) -> list[Path]:
    """The jobs go first, since all else can be worked out from them."""
    written = output.store(folder, {f"{arm.name}/{JOBS}" if has_arms else JOBS: _jobs(arm.jobs) for arm in arms})
    stem = "comparison" if has_arms else "report"
    contents = {
        f"{stem}.json": orjson.dumps(report.wire(), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE),
        f"{stem}.md": _markdown(report).encode(),
        f"{stem}.html": _page(report, arms),
    }
    return written + output.store(folder, contents)
