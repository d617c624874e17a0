"""How latencies are distributed, and where a Job's time went."""

from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from kueuebench.api.figures import RESULT_FIGURES
from kueuebench.api.log import SECOND
from kueuebench.api.plan import DIRECT
from kueuebench.api.record import RunRecord
from kueuebench.api.results import Result
from kueuebench.report.charts import canvas
from kueuebench.report.latencies import Latencies
from kueuebench.report.pictures import Chart

MAX_POINTS = 1000
MAX_BARS = 24
_PARTS = {
    "submit": ("submit", "#1f3a68"),
    "workloadCreation": ("Workload", "#8fb4ee"),
    "quotaWait": ("quota wait", "#e08a1e"),
    "admission": ("admission", "#2563c9"),
    "preempted": ("preempted", canvas.RED),
    "podCreation": ("pod creation", "#8b55c9"),
    "victimStop": ("victims stop", "#e9a3a3"),
    "scheduling": ("scheduling", "#1a9673"),
    "start": ("start", "#8fd3b6"),
    "run": ("run", "#dfe3ea"),
    "exitReport": ("exit report", "#7d8696"),
    "finish": ("finish", "#b4bbc6"),
}


def _name(result: Result) -> str:
    return (
        canvas.label(result.variant, 24)
        + f", {result.count:,}" * bool(result.count)
        + (" (partial)" if result.partial else "")
    )


def _by_scenario(record: RunRecord) -> dict[str, list[Result]]:
    found: dict[str, list[Result]] = {}
    for result in record.results:
        found.setdefault(result.scenario, []).append(result)
    return found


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
    for scenario, results in _by_scenario(record).items():
        shown = results[-len(canvas.COLOURS) :]
        subtitle = scenario + (f", the {len(shown)} largest of {len(results)} results" if shown != results else "")
        figures = {"admissionLatency": "Admission latency", "turnaround": "Turnaround"}
        if any(result.pods for result in results):
            figures |= {"pods.createToSchedule": "Pod creation to binding", "pods.startup": "Pod start-up"}
        for name, title in figures.items():
            if curves := _chosen(shown, latencies, name):
                chart.panels.append(canvas.panel(title, subtitle, partial(_curves, curves)))
    return chart


def _bars(results: list[Result], axes: Axes) -> None:
    reached = [0.0] * len(results)
    for part, (label, colour) in _PARTS.items():
        widths = [(RESULT_FIGURES[f"timeSplit.{part}"].read(result) or 0) / 1000 for result in results]
        if any(widths):
            axes.barh(range(len(results)), widths, 0.62, left=reached, color=colour, label=label)
            reached = [left + width for left, width in zip(reached, widths, strict=True)]
    axes.set_yticks(range(len(results)), [_name(result) for result in results])
    spare = max(0, 4 - len(results)) / 2
    axes.set_ylim(len(results) - 0.5 + spare, -0.5 - spare)
    axes.grid(axis="y", visible=False)
    axes.grid(axis="x")
    canvas.ticks(axes.xaxis, canvas.seconds)


def time_split(record: RunRecord) -> Chart:
    caption = "The mean time of a completed Job, from sending it to its end. Grey is time that no queue can save."
    chart = Chart("time_split", "Where the time went", caption)
    for scenario, results in _by_scenario(record).items():
        split = [result for result in results if result.time_split]
        if shown := split[-MAX_BARS:]:
            subtitle = scenario + (f", the {len(shown)} largest of {len(split)} results" if shown != split else "")
            height = 0.26 * max(4, len(shown))
            chart.panels.append(canvas.panel("Mean time of a Job", subtitle, partial(_bars, shown), height))
    return chart
