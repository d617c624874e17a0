"""`kueuebench report`."""

import importlib
from pathlib import Path
from typing import Annotated

import typer

from kueuebench.cli import options


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run's folder from `run -o` or `fetch`, or a schedule's history.")
    ],
    as_json: options.AsJson = False,
) -> None:
    """Write DIR/report.html, with Markdown, JUnit XML, CSV, dataItems JSON and PNG charts beside it."""
    from kueuebench import report as reports
    from kueuebench.cli import terminal

    is_history = (folder / "history.parquet").is_file() and not (folder / "run.json").exists()
    writer = importlib.import_module("kueuebench.report.trends") if is_history else reports
    paths = [str(path.resolve()) for path in writer.write(folder)]
    if not reports.can_draw():
        terminal.say(reports.NO_CHARTS)
    if as_json:
        terminal.print_json({"report": paths[0], "files": paths, "charts": reports.can_draw()})
    else:
        terminal.show(f"Report: {paths[0]}")
