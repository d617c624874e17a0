"""How latencies are distributed, and where a Job's time went."""

from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from kueuebench.api.log import SECOND
from kueuebench.api.plan import DIRECT
from kueuebench.api.record import RunRecord
from kueuebench.api.results import Result, by_scenario
from kueuebench.report import time_split
from kueuebench.report.charts import canvas
from kueuebench.report.latencies import Latencies
from kueuebench.report.pictures import Chart

MAX_POINTS = 1000


def _name(result: Result) -> str:
    return canvas.label(result.caption, 36) + (" (partial)" if result.partial else "")


class _Curve(NamedTuple):
    label: str
    colour: str
    dashed: bool
    values: list[int]


def _chosen(results: list[Result], latencies: Latencies, figure: str) -> list[_Curve]:
    """One for each result. A lone result with a few classes gets one for each class."""
    first = results[0]
    if len(results) == 1 and first.classes and len(first.classes) <= len(canvas.COLOURS):
        partial_mark = " (partial)" if first.partial else ""
        wanted = [(canvas.label(c.name) + partial_mark, first, f"{figure}/{c.name}") for c in first.classes]
    else:
        wanted = [(_name(result), result, figure) for result in results]
    return [
        _Curve(label, canvas.colour(position), result.variant == DIRECT, values)
        for position, (label, result, name) in enumerate(wanted)
        if (values := latencies.get(result.key, {}).get(name))
    ]


def _curves(curves: list[_Curve], axes: Axes) -> None:
    for label, colour, dashed, values in curves:
        ranks = [*range(1, len(values), 1 + len(values) // MAX_POINTS), len(values)]
        axes.step(
            [values[rank - 1] / SECOND for rank in (1, *ranks)],
            [0, *(100 * rank / len(values) for rank in ranks)],
            "--" if dashed else "-",
            where="post",
            color=colour,
            label=label,
        )
    axes.set_xlim(0, max(1e-3, axes.dataLim.x1 * 1.04))
    axes.set_ylim(0, 103)
    axes.set_yticks([0, 25, 50, 75, 95], ["0%", "25%", "50%", "75%", "95%"])
    canvas.ticks(axes.xaxis, canvas.seconds)


def distributions(record: RunRecord, latencies: Latencies) -> Chart:
    caption = "The share of Jobs that took at most this long. A long flat tail is a few Jobs that waited far longer."
    chart = Chart("latency_distribution", "Latency distributions", caption)
    for scenario, results in by_scenario(record.results).items():
        shown = results[-len(canvas.COLOURS) :]
        subtitle = scenario + (f", the {len(shown)} largest of {len(results)} results" if shown != results else "")
        figures = {"admissionLatency": "Admission latency", "turnaround": "Turnaround"}
        if any(result.pods for result in results):
            figures |= {"pods.createToSchedule": "Pod creation to binding", "pods.startup": "Pod start-up"}
        for name, title in figures.items():
            if curves := _chosen(shown, latencies, name):
                points = max(len(curve.values) for curve in curves)
                chart.panels.append(canvas.panel(title, subtitle, partial(_curves, curves), points=points))
    return chart


def _bars(scenario: time_split.Bars, axes: Axes) -> None:
    bars = scenario.bars
    reached = [0.0] * len(bars)
    for part in time_split.parts_in([scenario]):
        widths = [bar.milliseconds.get(part, 0) / 1000 for bar in bars]
        axes.barh(range(len(bars)), widths, 0.62, left=reached, color=part.colour, label=part.label)
        reached = [left + width for left, width in zip(reached, widths, strict=True)]
    axes.set_yticks(range(len(bars)), [canvas.label(bar.caption, 32) for bar in bars])
    spare = max(0, 4 - len(bars)) / 2
    axes.set_ylim(len(bars) - 0.5 + spare, -0.5 - spare)
    axes.grid(axis="y", visible=False)
    axes.grid(axis="x")
    canvas.ticks(axes.xaxis, canvas.seconds)


def where_time_went(record: RunRecord) -> Chart:
    chart = Chart(time_split.NAME, time_split.TITLE, time_split.CAPTION)
    for scenario in time_split.of(record.results):
        height = 0.26 * max(4, len(scenario.bars))
        chart.panels.append(canvas.panel("Mean time of a Job", scenario.title, partial(_bars, scenario), height))
    return chart
