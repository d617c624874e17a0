"""Writes the report's files."""

from pathlib import Path

import pyarrow as pa

from kueuebench import report
from kueuebench.api.errors import UserError
from kueuebench.artifacts import files
from kueuebench.artifacts.reader import StoredRun
from kueuebench.artifacts.tables import JOBS
from kueuebench.report import dataitems, junit, latencies, markdown, page, sheets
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


def _contents(source: Source) -> dict[str, bytes]:
    record, values = source.record, latencies.of(source)
    charts, pictures = None, {}
    if report.can_draw():
        from kueuebench.report.charts import canvas, catalogue

        charts = catalogue.draw(source, values)
        pictures = {chart.path: canvas.sheet(chart.panels) for chart in charts}
    titles = {chart.path: chart.title for chart in charts or [] if chart.on_page}
    return {
        "report.html": page.of_run(record, charts),
        "report.md": markdown.with_charts(record, titles).encode(),
        "junit.xml": junit.document(record),
        "results.csv": sheets.results(record),
        **({"jobs.csv": sheets.jobs(source.folder / JOBS)} if source.has(JOBS) else {}),
        "dataitems.json": dataitems.document(record, values),
        **pictures,
    }


def write(folder: Path) -> list[Path]:
    try:
        contents = _contents(Source(StoredRun(folder)))
    except (pa.ArrowInvalid, OSError) as error:
        raise UserError(
            f"cannot read the tables in {folder} ({str(error).splitlines()[0]}); fetch the run again"
        ) from None
    return store(folder, contents)
