"""Who was evicted, when, and what it cost them."""

import math
import statistics
from collections import Counter
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from kueuebench.analysis.queue_history import Life, State
from kueuebench.report.charts import canvas, steps
from kueuebench.report.pictures import Chart
from kueuebench.report.queueing import Queueing

MAX_ROWS = 60
MAX_BINS = 120
_STATES: dict[State, tuple[str, str, float]] = {
    "waiting": ("waiting, not running", "#c9cfd8", 0.25),
    "lost": ("admitted, then evicted", "#f0a79f", 0.75),
    "admitted": ("admitted", canvas.COLOURS[0], 0.75),
}


def _class_axis(axes: Axes, one: Queueing, places: list[float] | None = None) -> None:
    names = [f"{canvas.label(name, 14)} ({priority})" for name, priority in one.classes.items()]
    axes.set_yticks(places or range(len(names)), names)
    axes.grid(axis="y", visible=False)


def _height(one: Queueing) -> float:
    return max(1.2, 0.2 * len(one.classes))


def _lives(one: Queueing, job_class: str) -> list[Life]:
    return [life for life in one.lives.values() if life.job_class == job_class]


def _totals(one: Queueing, axes: Axes) -> None:
    totals = [sum(len(life.evictions) for life in _lives(one, name)) for name in one.classes]
    bars = axes.barh(range(len(totals)), totals, 0.6, color=canvas.RED, alpha=0.85)
    axes.bar_label(bars, [f"{total:,}" for total in totals], padding=4)
    axes.set_xlim(0, max(totals) * 1.18)
    canvas.ticks(axes.xaxis, whole=True)
    _class_axis(axes, one)


def _requeues(one: Queueing, axes: Axes) -> None:
    for place, name in enumerate(one.classes):
        requeues = [life.requeues for life in _lives(one, name)]
        for times, workloads in Counter(requeues).items():
            size = 20 + 160 * workloads / len(requeues)
            axes.scatter([times], [place], size, color=canvas.colour(0), alpha=0.5, linewidths=0)
            axes.annotate(f"{workloads:,}", (times, place), (9, 0), textcoords="offset points", va="center", size=8)
        axes.plot(statistics.median(requeues), place, "|", color=canvas.INK, markersize=14)
    axes.set_xlim(-0.3, max(1, axes.dataLim.x1) * 1.1 + 0.2)
    axes.set_ylim(-0.5, len(one.classes) - 0.5)
    canvas.ticks(axes.xaxis, whole=True)
    _class_axis(axes, one)


def sample(one: Queueing) -> dict[str, list[Life]]:
    """Every Workload if they fit. Otherwise an even spread of each class, with its most evicted Workload among them."""
    room = MAX_ROWS if len(one.lives) <= MAX_ROWS else max(1, MAX_ROWS // len(one.classes))
    found = {}
    for name in one.classes:
        lives = _lives(one, name)
        worst = max(range(len(lives)), key=lambda place: len(lives[place].evictions))
        stride = math.ceil(len(lives) / room)
        found[name] = lives[worst % stride :: stride]
    return found


def _timeline(one: Queueing, shown: dict[str, list[Life]], axes: Axes) -> None:
    placed: list[tuple[int, Life]] = []
    middles = []
    for position, lives in enumerate(shown.values()):
        first = len(placed) + position
        placed += enumerate(lives, first)
        middles.append(first + (len(lives) - 1) / 2)
        if position:
            axes.axhline(first - 1, color=canvas.LINE, linewidth=1)
    for state, (label, colour, thickness) in _STATES.items():
        for row, life in placed:
            spans = [
                (steps.since_start(one, s.start), steps.since_start(one, s.end))
                for s in life.stretches
                if s.state == state
            ]
            if spans:
                bars = [(start, end - start) for start, end in spans]
                axes.broken_barh(bars, (row - thickness / 2, thickness), facecolor=colour, linewidth=0, label=label)
    if marks := [(steps.since_start(one, at), row) for row, life in placed for at in life.evictions]:
        axes.plot(*zip(*marks, strict=True), "x", color=canvas.RED, markersize=3.5, label="evicted")
    axes.set_ylim(-1, placed[-1][0] + 1)
    _class_axis(axes, one, middles)
    steps.time_axis(axes, one)


def _bin_seconds(one: Queueing) -> int:
    return max(1, math.ceil(steps.since_start(one, one.counted.end) / MAX_BINS))


def _heatmap(one: Queueing, axes: Axes) -> None:
    width = _bin_seconds(one)
    edges = np.arange(0, steps.since_start(one, one.counted.end) + 2 * width, width)
    counts = [
        np.histogram([steps.since_start(one, at) for life in _lives(one, name) for at in life.evictions], edges)[0]
        for name in one.classes
    ]
    shades = LinearSegmentedColormap.from_list("evictions", ["#f6c3bd", "#8f1d15"], 48).with_extremes(under="white")
    mesh = axes.pcolormesh(edges, np.arange(len(counts) + 1) - 0.5, counts, cmap=shades, vmin=0.5)
    scale = axes.figure.colorbar(mesh, ax=axes, fraction=0.06, pad=0.03, ticks=MaxNLocator(4, integer=True))
    scale.outline.set_visible(False)
    _class_axis(axes, one)
    steps.time_axis(axes, one)


def _eviction_times(one: Queueing) -> list[int]:
    return [at for life in one.lives.values() for at in life.evictions]


def charts(featured: list[Queueing]) -> list[Chart]:
    timeline = Chart(
        "workload_runtime_timeline",
        "Preemption timeline",
        "One row for each Workload, by class and priority. Once evicted, it does not run until it is admitted again.",
    )
    heatmap = Chart("eviction_heatmap", "When evictions happened", "Evictions by the victim's class and priority.")
    pressure = Chart(
        "eviction_pressure_by_priority",
        "Eviction pressure by priority",
        "Evictions should fall on the lowest classes. A Workload that is requeued many times is being starved.",
    )
    for one in (one for one in featured if one.evictions):
        where, shown, height = steps.subtitle(one), sample(one), _height(one)
        rows = sum(map(len, shown.values()))
        title = "Workloads over time" + (f", {rows} of {len(one.lives):,}" if rows < len(one.lives) else "")
        tall = max(2.0, 0.075 * rows, height)
        timeline.panels.append(canvas.panel(title, where, partial(_timeline, one, shown), tall, rows))
        moments = {steps.since_start(one, at) // _bin_seconds(one) for at in _eviction_times(one)}
        title = f"Evictions per {_bin_seconds(one)} s"
        heatmap.panels.append(canvas.panel(title, where, partial(_heatmap, one), max(2.2, height), len(moments)))
        for title, draw in (("Evictions", _totals), ("Workloads by times requeued, with the median", _requeues)):
            pressure.panels.append(canvas.panel(title, where, partial(draw, one), height, len(one.classes)))
    return [timeline, heatmap, pressure]
