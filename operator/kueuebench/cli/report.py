"""`kueuebench report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.report.recomputed import Recomputed


def _write(folder: Path, *, is_history: bool) -> list[Path]:
    if is_history:
        from kueuebench.report import trends

        return trends.write(folder)
    from kueuebench import report as reports

    return reports.write(folder)


def _write_recomputed(folder: Path) -> "tuple[list[Path], Recomputed]":
    from kueuebench.api.evidence import EVIDENCE
    from kueuebench.artifacts.reader import StoredRun
    from kueuebench.diagnose.conclusion import concluded
    from kueuebench.report import output, source
    from kueuebench.report.recomputed import Recomputed

    with output.reading(folder):
        run = StoredRun(folder)
        analysis = source.analysis_of(run)
        recomputed = Recomputed(run.record, concluded(run.record, analysis, run.attached(EVIDENCE)), analysis)
    return output.write_recomputed(run, recomputed), recomputed


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run's folder from `run -o` or `fetch`, or a schedule's history.")
    ],
    recompute: Annotated[
        bool,
        typer.Option(
            "--recompute",
            help="Derive the results, checks, findings and verdict from the tables again, and report those. "
            "Exits 1 if the verdict is not the stored one.",
        ),
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Write DIR/report.html, with Markdown, JUnit XML, CSV, dataItems JSON and PNG charts beside it."""
    from kueuebench import report as reports
    from kueuebench.api.names import Json
    from kueuebench.cli import terminal

    is_history = (folder / "history.parquet").is_file() and not (folder / "run.json").exists()
    if recompute and is_history:
        raise UserError(f"--recompute needs a run's folder, and {folder} holds a schedule's history; leave it out")
    recomputed = None
    if recompute:
        written, recomputed = _write_recomputed(folder)
    else:
        written = _write(folder, is_history=is_history)
    paths = [str(path.resolve()) for path in written]
    if not reports.can_draw():
        terminal.say(reports.NO_CHARTS)
    if as_json:
        document: Json = {"report": paths[0], "files": paths, "charts": reports.can_draw()}
        terminal.print_json(document | (recomputed.wire() if recomputed else {}))
    else:
        terminal.show("\n".join([*(recomputed.lines() if recomputed else []), f"Report: {paths[0]}"]))
    if recomputed and recomputed.verdict_changed:
        raise typer.Exit(options.FAILED)
