"""A schedule's history as a page of trends."""

from collections import Counter
from pathlib import Path

from kueuebench import report
from kueuebench.api.captions import how
from kueuebench.api.errors import UserError
from kueuebench.api.figures import FIGURES
from kueuebench.artifacts import history
from kueuebench.report import meanings, output, page, trends_data
from kueuebench.report.table import ABSENT, Table
from kueuebench.report.trends_data import Entry

MAX_RUNS = 400
_LATEST = {
    "admissionLatency.p50": "Admission p50",
    "admissionLatency.p95": "Admission p95",
    "turnaround.p95": "Turnaround p95",
    "completedPerHour": "Jobs per hour",
}


def _when(run: Entry) -> str:
    return f"{run.finished_at:%Y-%m-%d %H:%M}"


def _shown(metric: str, figure: int | None) -> str:
    return ABSENT if figure is None else FIGURES[metric].show(figure)


def _latest(run: Entry) -> Table:
    rows = [
        [scenario, how(variant), f"{count:,}", "yes" if row["valid"] else "no"]
        + [_shown(metric, trends_data.value(row, metric)) for metric in _LATEST]
        for (scenario, variant, count), row in run.results.items()
    ]
    headings = ["Scenario", "Jobs", "Count", "Valid", *_LATEST.values()]
    known = {heading: meanings.of(metric) for metric, heading in _LATEST.items()}
    known |= {"Count": "the size of one step", "Valid": "whether the scenario did what it is meant to prove"}
    return Table("The last run's results", headings, rows, 2, known).condensed()


def _listing(runs: list[Entry]) -> Table:
    metric, rows = "admissionLatency.p95", []
    for run in reversed(runs):
        latencies = [figure for row in run.results.values() if (figure := trends_data.value(row, metric)) is not None]
        facts = [run.facts[name] or ABSENT for name in ("run", "verdict", "reason", "kueue_version")]
        rows.append([_when(run), *facts, _shown(metric, max(latencies, default=None))])
    headings = ["Ended (UTC)", "Run", "Verdict", "Reason", "Kueue", "Highest admission p95"]
    return Table(title="Runs", headings=headings, rows=rows, text_columns=5)


def write(folder: Path) -> list[Path]:
    """Writes report.html and its charts beside history.parquet. The page comes first in the list."""
    try:
        every = trends_data.entries(history.read(folder).to_pylist())
    except UserError as error:
        raise UserError(f"{folder}: {error}") from None
    if not every:
        raise UserError(f"{folder} holds no history of a run; `kueuebench fetch schedule/NAME -o DIR` downloads one")
    runs, charts, pictures = every[-MAX_RUNS:], [], {}
    if report.can_draw():
        from kueuebench.report import trends_charts
        from kueuebench.report.charts import canvas

        charts = trends_charts.draw(runs)
        pictures = {chart.path: canvas.sheet(chart.panels) for chart in charts}
    html = page.render(
        "trends.html",
        last=runs[-1].facts,
        span=(_when(runs[0]), _when(runs[-1])),
        shown=len(runs),
        stored=len(every),
        verdicts=Counter(run.facts["verdict"] for run in runs),
        simulated=any(run.facts["simulated_nodes"] for run in runs),
        changes=[
            (_when(run), run.facts["run"], run.changes, list(map(str, run.fields))) for run in runs if run.changes
        ],
        latest=_latest(runs[-1]),
        listing=_listing(runs),
        charts=page.within_budget(charts),
        no_charts="" if report.can_draw() else report.NO_CHARTS,
    )
    return output.store(folder, {"report.html": html, **pictures})
