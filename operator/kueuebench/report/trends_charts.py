"""The charts of a history: for each scenario, a panel for each figure, with one point for each run."""

import math
from collections import Counter
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from kueuebench.api.captions import how
from kueuebench.api.figures import FIGURES
from kueuebench.report.charts import canvas
from kueuebench.report.pictures import Chart
from kueuebench.report.trends_data import Entry, Key, is_sound, value

MAX_SCENARIOS = 16
MAX_LINES = len(canvas.COLOURS)
_PANELS = {
    "admissionLatency.p50": ("Admission latency p50", "From sending a Job to its first admission"),
    "admissionLatency.p95": ("Admission latency p95", "From sending a Job to its first admission"),
    "turnaround.p95": ("Turnaround p95", "From sending a Job to its completion"),
    "completedPerHour": ("Jobs per hour", "Higher is better"),
    "controlPlane.kueueCpu": ("Kueue's CPU", "In cores, everyone's work included"),
    "controlPlane.kueuePeakMemory": ("Kueue's peak memory", "In MiB, everyone's work included"),
}
_DIVISORS = {"Milliseconds": 1000, "Millicores": 1000, "Bytes": 2**20}


def _line(axes: Axes, runs: list[Entry], key: Key, metric: str, colour: str) -> None:
    """The line breaks at a run without a sound figure, and where the load changed."""
    sound: list[tuple[float, float]] = []
    doubtful: list[tuple[float, float]] = []
    for position, run in enumerate(runs):
        row = run.results.get(key)
        figure = value(row, metric) if row else None
        if position and run.facts["spec_digest"] != runs[position - 1].facts["spec_digest"]:
            sound.append((position, math.nan))
        point = (position, math.nan if figure is None else figure / _DIVISORS.get(FIGURES[metric].unit, 1))
        if row and figure is not None and not is_sound(row, metric):
            doubtful.append(point)
            point = (position, math.nan)
        sound.append(point)
    if doubtful or any(not math.isnan(y) for _, y in sound):
        size, name = 4 if len(runs) <= 60 else 2, f"{key[2]:,} {canvas.label(how(key[1]))}"
        axes.plot(*zip(*sound, strict=True), "o-", color=colour, markersize=size, label=name)
        if doubtful:
            axes.plot(*zip(*doubtful, strict=True), "o", color=colour, markerfacecolor="white", markersize=size + 1)


def _draw(runs: list[Entry], keys: list[Key], metric: str, axes: Axes) -> None:
    for position, key in enumerate(keys):
        _line(axes, runs, key, metric, canvas.colour(position))
    canvas.from_zero(axes)
    across, number, labelled = axes.get_xaxis_transform(), 0, -math.inf
    for position, run in enumerate(runs):
        if run.facts["verdict"] == "Failed":
            axes.axvspan(position - 0.5, position + 0.5, color=canvas.RED, alpha=0.09, linewidth=0)
        if run.changes:
            number += 1
            axes.axvline(position - 0.5, color=canvas.SOFT, linewidth=0.9, linestyle="--")
            if position - labelled > len(runs) / 25:
                labelled = position
                axes.text(position - 0.5, 1.01, str(number), transform=across, ha="center", va="bottom", fontsize=8)
    hours = (runs[-1].finished_at - runs[0].finished_at).total_seconds() / 3600
    form = "%H:%M:%S" if hours < 1 else "%b %d %H:%M" if hours < 96 else "%Y-%m-%d"
    axes.set_xlim(-0.6, len(runs) - 0.4)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda x, _: runs[round(x)].finished_at.strftime(form) if 0 <= x < len(runs) else "")
    )
    axes.set_xlabel("Runs in order, by their end (UTC)")
    canvas.ticks(axes.yaxis, canvas.seconds if FIGURES[metric].unit == "Milliseconds" else canvas.number)


def draw(runs: list[Entry]) -> list[Chart]:
    """Where there is no room for all, the newest run's scenarios and results go first."""
    newest_first = Counter(key for run in reversed(runs) for key in run.results)
    charts = []
    for number, scenario in enumerate(list(dict.fromkeys(key[0] for key in newest_first))[:MAX_SCENARIOS], start=1):
        keys = [key for key in newest_first if key[0] == scenario]
        shown = keys[:MAX_LINES]
        rows = [run.results[key] for run in runs for key in shown if key in run.results]
        panels = [
            canvas.panel(title, subtitle, partial(_draw, runs, shown, metric), points=len(runs))
            for metric, (title, subtitle) in _PANELS.items()
            if any(value(row, metric) is not None for row in rows)
        ]
        more = f" Only {len(shown)} of {len(keys)} are drawn; the history has all." if keys != shown else ""
        charts.append(Chart(f"trend-{number}", scenario, f"A line for each count and variant.{more}", panels))
    return [chart for chart in charts if chart.panels]
