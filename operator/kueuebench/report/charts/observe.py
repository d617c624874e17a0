"""The control plane and the queue over the whole run."""

import math
from collections.abc import Callable
from functools import partial
from itertools import groupby

from matplotlib.axes import Axes

from kueuebench.api.log import SECOND
from kueuebench.report import queueing, scrapes
from kueuebench.report.charts import canvas
from kueuebench.report.charts.steps import shade_gaps
from kueuebench.report.pictures import Chart, Panel
from kueuebench.report.scrapes import Line
from kueuebench.report.source import Source

_LETTERS_ACROSS = 70


def _scenarios(source: Source, axes: Axes) -> None:
    """The x axis, with each scenario's name over its time."""
    origin, end = source.steps[0].start, source.steps[-1].end
    for position, (name, grouped) in enumerate(groupby(source.steps, lambda counted: counted.step.scenario)):
        own = list(grouped)
        start, stop = (own[0].start - origin) / SECOND, (own[-1].end - origin) / SECOND
        if position:
            axes.axvline(start, color=canvas.GREY, linestyle=":", linewidth=0.8)
        if (room := int(_LETTERS_ACROSS * (own[-1].end - own[0].start) / max(1, end - origin))) >= 3:
            text, where = canvas.label(name, room), axes.get_xaxis_transform()
            axes.text((start + stop) / 2, 1.02, text, transform=where, ha="center", size=8, color=canvas.SOFT)
    for counted in source.steps:
        shade_gaps(axes, counted, origin)
    length = max(1e-3, (end - origin) / SECOND)
    axes.set_xlim(-0.01 * length, 1.01 * length)
    axes.set_xlabel("since the first step began")
    canvas.ticks(axes.xaxis, canvas.seconds)


def _alone(line: Line) -> list[bool]:
    """Which points have a gap on both sides, and so would not show as a line."""
    gaps = [True, *(math.isnan(value) for _, value in line), True]
    return [before and after for before, after in zip(gaps, gaps[2:], strict=False)]


def _draw(
    source: Source, lines: dict[str, Line], show: Callable[[float], str], limit: float | None, axes: Axes
) -> None:
    origin = source.steps[0].start
    for position, (label, line) in enumerate(lines.items()):
        times, values = [(at - origin) / SECOND for at, _ in line], [value for _, value in line]
        axes.plot(times, values, color=canvas.colour(position), label=label, linewidth=1.3, zorder=4 - position)
        axes.plot(times, values, ".", color=canvas.colour(position), markersize=4, markevery=_alone(line))
    top = max(1e-3, axes.dataLim.y1)
    if limit:
        axes.axhline(limit, color=canvas.RED, linestyle="--", linewidth=1, label=f"policy limit, {show(limit)} MiB")
    axes.set_ylim(0, 1.08 * max(top, limit or 0))
    canvas.ticks(axes.yaxis, show, whole=show is _whole)
    _scenarios(source, axes)


def _whole(value: float) -> str:
    return f"{value:,.0f}"


def _joined(lines: list[Line]) -> Line:
    """Each value holds until the next, and a gap parts one step from another."""
    joined: Line = []
    for line in filter(None, lines):
        joined.append(line[0])
        for at, value in line[1:]:
            if value != joined[-1][1]:
                joined += [(at, joined[-1][1]), (at, value)]
        joined += [line[-1], (line[-1][0], math.nan)]
    return joined


def charts(source: Source, steps: list[queueing.Queueing]) -> list[Chart]:
    def panel(
        title: str, subtitle: str, lines: dict[str, Line], show: Callable[[float], str], limit: float | None = None
    ) -> list[Panel]:
        values = [{value for _, value in line if not math.isnan(value)} for line in lines.values()]
        if not any(values):
            return []
        return [canvas.panel(title, subtitle, partial(_draw, source, lines, show, limit), points=max(map(len, values)))]

    scraped, waits = scrapes.lines(source), [queueing.waits(source, one.counted) for one in steps]
    limit = source.record.kueue_memory_bound()[0] / 2**20
    mebibytes = [(at, value / 2**20) for at, value in scraped["memory"]]
    memory = panel("Kueue's memory, MiB", "resident, at each scrape", {"memory": mebibytes}, _whole, limit)
    cpu = panel("Kueue's CPU, cores", "mean between scrapes", {"CPU": scraped["cpu"]}, canvas.number)
    quantiles = {name: scraped[name] for name in ("p95", "p99")}
    latency = panel("apiserver latency", "single-object requests between scrapes", quantiles, canvas.seconds)
    inflight = panel("Requests in flight", "at each scrape", {n: scraped[n] for n in ("reads", "writes")}, _whole)
    counts = {name: _joined([getattr(one, name) for one in steps]) for name in ("pending", "admitted")}
    queue = panel("The run's Workloads", "from the event log", counts, _whole)
    so_far = {f"p{percent}": _joined([wait[percent] for wait in waits]) for percent in (50, 95)}
    wait = panel("Queue wait", "of the step's Jobs that had reserved quota by then", so_far, canvas.seconds)
    gaps = "A gap is a failed scrape, a restart or the time between steps."
    if any(attempt.overlapped for attempt in source.record.attempts if attempt.counts):
        gaps += " Another run overlapped this one, and its load is included."
    return [
        Chart(
            "queue_pressure", "Queue pressure", "Steps without Kueue have no Workloads, and are blank.", queue + wait
        ),
        Chart("controller_resource_overview", "Kueue's controller", gaps, memory + cpu),
        Chart(
            "apiserver_pressure",
            "The apiserver",
            f"Everyone's requests, not only the run's. {gaps}",
            latency + inflight,
        ),
        Chart("observation_overview", "Control plane", "", memory + cpu + latency + queue, on_page=False),
    ]
