"""The charts of a comparison: each figure's change with its interval, and each class's and queue's wait."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from kueuebench.analysis.estimates import Difference
from kueuebench.report import comparison_text
from kueuebench.report.charts import canvas
from kueuebench.report.comparison import Comparison
from kueuebench.report.pictures import Chart

MAX_ROWS = 24
MAX_PANELS = 12
ROW_INCHES = 0.24
_COLOURS = {"Regression": canvas.RED, "Improvement": canvas.COLOURS[2]}
_SHORT = {
    "meanAdmission": "mean wait",
    "admissionLatency.p50": "p50 wait",
    "admissionLatency.p95": "p95 wait",
    "turnaround.p95": "p95 turnaround",
    "completedPerHour": "Jobs per hour",
}


def _name(found: Difference) -> str:
    return canvas.label(found.job_class or (f"queue {found.queue}" if found.queue else "all"), 16)


def _most_telling(rows: list[Difference]) -> list[Difference]:
    """In their order. Those that did not change are the first to go."""
    kept = sorted(rows, key=lambda found: not found.has_changed)[:MAX_ROWS]
    return [found for found in rows if found in kept]


def _intervals(rows: list[Difference], axes: Axes) -> None:
    ratios = [found.change + 1 for found in rows]
    # An interval may run off the edge, so that a wide one does not squeeze the rest.
    reach = max(2, 2 * max(ratios), 2 / min(ratios))
    for position, (found, ratio) in enumerate(zip(rows, ratios, strict=True)):
        colour = _COLOURS.get(found.judgement, canvas.GREY)
        if found.interval:
            ends = [min(max(end + 1, 1 / reach), reach) for end in found.interval]
            axes.plot(ends, [position] * 2, color=colour)
        axes.plot([ratio], [position], "o", color=colour, markersize=5, label=comparison_text.WORDS[found.judgement])
    axes.axvline(1, color=canvas.INK, linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(1 / reach, reach)
    step = next(factor for factor in (2, 4, 10, 100, 10**6) if factor**3 > reach)
    axes.set_xticks([step**power for power in range(-2, 3) if 1 / reach <= step**power <= reach])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"x{value:.3g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(rows)), [f"{_name(found)}: {_SHORT[found.metric]}" for found in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)


def _waits(comparison: Comparison, rows: list[Difference], axes: Axes) -> None:
    sides = {comparison.base_name: [found.base for found in rows], comparison.new_name: [found.new for found in rows]}
    for side, (name, values) in enumerate(sides.items()):
        places = [position + 0.38 * side - 0.19 for position in range(len(rows))]
        colour = canvas.COLOURS[0] if side else canvas.GREY
        axes.barh(places, [value / 1000 for value in values], 0.36, color=colour, label=canvas.label(name))
    axes.set_yticks(range(len(rows)), [_name(found) for found in rows])
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    axes.grid(axis="x")
    canvas.ticks(axes.xaxis, canvas.seconds)


def draw(comparison: Comparison) -> list[Chart]:
    caption = (
        f"Each figure of {comparison.new_name} as a multiple of that of {comparison.base_name}, with its interval."
    )
    changes = Chart("changes", "What changed", caption)
    waits = Chart("waits", "Who waits", "The mean wait for admission of each class and queue.")
    groups = sorted(comparison.groups.items(), key=lambda item: not any(found.has_changed for found in item[1]))
    for group, own in groups[:MAX_PANELS]:
        title = comparison.title(group)
        rows = _most_telling([found for found in own if found.gates])
        if rows:
            changes.panels.append(canvas.panel(title, "", partial(_intervals, rows), ROW_INCHES * len(rows), len(rows)))
        rows = _most_telling([found for found in own if found.metric == "meanAdmission"])
        if rows:
            height = 2 * ROW_INCHES * len(rows)
            waits.panels.append(canvas.panel(title, "", partial(_waits, comparison, rows), height, 2 * len(rows)))
    return [chart for chart in (changes, waits) if chart.panels]
