"""The decision figures against the size of a step."""

import statistics
from collections.abc import Callable
from functools import partial

from matplotlib.axes import Axes

from kueuebench.api.captions import how
from kueuebench.api.figures import RESULT_FIGURES
from kueuebench.api.plan import DIRECT
from kueuebench.api.record import RunRecord
from kueuebench.api.results import Result, by_scenario
from kueuebench.report.charts import canvas
from kueuebench.report.pictures import Chart, Panel

# The file's name, the title, the figure, what to divide it by, and how to show it.
_FIGURES: list[tuple[str, str, str, int, Callable[[float], str]]] = [
    ("throughput", "Throughput, Jobs per hour", "completedPerHour", 1, canvas.number),
    ("completion_ratio", "Completion ratio", "completionRatio", 100, lambda value: f"{value:g}%"),
    ("tail_turnaround", "Tail turnaround, p95", "turnaround.p95", 1000, canvas.seconds),
    ("turnaround_overhead", "Turnaround overhead, p50", "overhead.p50", 1000, canvas.seconds),
]
_Lines = dict[str, list[tuple[float, Result]]]


def _arrange(axes: Axes, record: RunRecord, results: list[Result]) -> _Lines:
    """Sets the x axis, and gives each line's results with their places on it."""
    counts = sorted({result.count for result in results})
    several = len({result.scenario for result in results}) == len(results)
    searched = any(found.scenario == results[0].scenario for found in record.capacity)
    if len(counts) == 1 or several or searched:
        names = [canvas.label(r.scenario if several else how(r.variant).removeprefix("with "), 24) for r in results]
        slanted = max(map(len, names)) * len(names) > 54
        axes.set_xticks(range(len(names)), names, rotation=20 * slanted, ha="right" if slanted else "center")
        axes.set_xlim(-0.5, len(names) - 0.5)
        return {f"_{place}": [(place, result)] for place, result in enumerate(results)}
    if len(counts) >= 4 and counts[-1] >= 4 * counts[0]:
        axes.set_xscale("log")
        axes.minorticks_off()
    labelled = counts[:: 1 + len(counts) // 9]
    axes.set_xticks(labelled, [f"{count:,}" for count in labelled])
    axes.set_xlabel("count" if any(result.classes for result in results) else "Jobs in a step")
    lines: _Lines = {}
    for result in results:
        lines.setdefault(canvas.label(how(result.variant)), []).append((result.count, result))
    return lines


def _draw(
    record: RunRecord, results: list[Result], name: str, divisor: int, show: Callable[[float], str], axes: Axes
) -> None:
    repeats: dict[tuple[str, str, int], list[float]] = {}
    for repeat in record.repeats:
        if name in repeat.figures:
            repeats.setdefault((repeat.scenario, repeat.variant, repeat.count), []).append(
                repeat.figures[name] / divisor
            )
    for position, (label, line) in enumerate(_arrange(axes, record, results).items()):
        direct = line[0][1].variant == DIRECT
        colour = canvas.GREY if direct else canvas.colour(0 if label.startswith("_") else position)
        places = [place for place, _ in line]
        values = [float("nan") if (v := RESULT_FIGURES[name].read(r)) is None else v / divisor for _, r in line]
        axes.plot(places, values, "o--" if direct else "o-", color=colour, label=label, markersize=5, zorder=3 - direct)
        band = []
        for (place, result), value in zip(line, values, strict=True):
            if result.partial:
                axes.plot(place, value, "o", color=colour, markerfacecolor="white", markersize=5, zorder=4)
            if len(own := repeats.get(result.key, [])) > 1:
                axes.plot([place] * len(own), own, ".", color=colour, alpha=0.45, markersize=5)
                band.append((place, *statistics.quantiles(own, method="inclusive")[::2]))
        if len(band) > 1:
            across, low, high = zip(*band, strict=True)
            axes.fill_between(across, low, high, color=colour, alpha=0.15, linewidth=0)
    canvas.from_zero(axes, 108 if name == "completionRatio" else 1e-3)
    canvas.ticks(axes.yaxis, show)


def _points(results: list[Result], name: str) -> int:
    """Along the x axis. Unrelated scenarios and a figure that never moves make no curve."""
    values = {RESULT_FIGURES[name].read(result) for result in results}
    if len(values) == 1 or len({result.scenario for result in results}) > 1:
        return 1
    counts = {result.count for result in results}
    return len(counts) if len(counts) > 1 else len(results)


def charts(record: RunRecord) -> list[Chart]:
    """A set of panels for each scenario with several results. If none has, one set for all scenarios."""
    several = {name: results for name, results in by_scenario(record.results).items() if len(results) > 1}
    sets = several or {"all scenarios": record.results}
    overview: list[Panel] = []
    alone = [Chart(f"{file}_by_job_count", title, "", on_page=False) for file, title, *_ in _FIGURES]
    for scenario, results in sets.items():
        for chart, (_, title, name, divisor, show) in zip(alone, _FIGURES, strict=True):
            if any(RESULT_FIGURES[name].read(result) is not None for result in results):
                draw = partial(_draw, record, results, name, divisor, show)
                chart.panels.append(canvas.panel(title, scenario, draw, points=_points(results, name)))
                overview.append(chart.panels[-1])
    caption = (
        "Large dots are the pooled figures, hollow if partial. With repeats, small dots are single steps "
        "and the band spans their quartiles."
    )
    return [Chart("performance_overview", "Throughput and turnaround", caption, overview), *alone]
