"""Writes the report's files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kueuebench import report
from kueuebench.api.errors import UserError
from kueuebench.artifacts import files, tables
from kueuebench.artifacts.reader import StoredRun
from kueuebench.report import dataitems, junit, latencies, markdown, page, sheets
from kueuebench.report.recomputed import Recomputed
from kueuebench.report.source import Source


def store(folder: Path, contents: dict[str, bytes]) -> list[Path]:
    for name, data in contents.items():
        try:
            files.write(folder / name, data)
        except OSError as error:
            raise UserError(
                f"cannot write {folder / name}: {error.strerror}; copy the folder to a place that you can write to"
            ) from None
    return [folder / name for name in contents]


def require_empty(folder: Path) -> None:
    """For a command whose files would mix with, or replace, those of an earlier one."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"-o: {folder} is not an empty folder; name a new one, or empty it")


def make_empty(folder: Path) -> None:
    """For a command that writes only after long work, which must not be lost for want of a folder."""
    require_empty(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"-o: cannot write to {folder}: {error.strerror}; name another folder") from None


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turns a table that cannot be read into an error for the user."""
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        raise UserError(
            f"cannot read the tables in {folder} ({str(error).splitlines()[0]}); fetch the run again"
        ) from None


def _contents(source: Source, jobs: pa.Table | None, notes: list[str]) -> dict[str, bytes]:
    record = source.record
    values = latencies.of(source)
    charts = None
    pictures = {}
    if report.can_draw():
        from kueuebench.report.charts import canvas, catalogue

        charts = catalogue.draw(source, values)
        pictures = {chart.path: canvas.sheet(chart.panels) for chart in charts}
    titles = {chart.path: chart.title for chart in charts or [] if chart.page_panels}
    return {
        "report.html": page.of_run(record, charts, notes),
        "report.md": markdown.with_charts(record, titles, notes).encode(),
        "junit.xml": junit.document(record),
        "results.csv": sheets.results(record),
        **({} if jobs is None else {"jobs.csv": sheets.jobs(jobs)}),
        "dataitems.json": dataitems.document(record, values),
        **pictures,
    }


def _derived_jobs(source: Source) -> pa.Table:
    groups = tables.job_tables(source.analysis, source.record)
    return pa.concat_tables([tables.SCHEMAS[tables.JOBS].empty_table(), *groups])


def write(folder: Path) -> list[Path]:
    with reading(folder):
        run = StoredRun(folder)
        source = Source(run)
        jobs = pq.read_table(folder / tables.JOBS) if source.has(tables.JOBS) else None
        # An older file lacks columns that its events can give.
        if jobs is not None and jobs.num_columns < len(tables.SCHEMAS[tables.JOBS]) and source.steps:
            jobs = _derived_jobs(source)
        contents = _contents(source, jobs, [])
    return store(folder, contents)


def write_recomputed(run: StoredRun, recomputed: Recomputed) -> list[Path]:
    """The same files, with nothing in them from the stored conclusion or jobs.parquet."""
    with reading(run.folder):
        source = Source(run, recomputed.record, recomputed.analysis)
        contents = _contents(source, _derived_jobs(source), [recomputed.summary()])
    return store(run.folder, contents)
