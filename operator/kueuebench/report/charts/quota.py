"""Quota held over time."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from kueuebench.analysis.queue_results import scarcest
from kueuebench.api import units
from kueuebench.report.charts import canvas, steps
from kueuebench.report.pictures import Chart
from kueuebench.report.queueing import Queueing

MAX_POINTS = 2000


def _nominal(one: Queueing, resource: str) -> int:
    """In the flavors that the step's Jobs can get."""
    accounts = one.counted.data.quota_use.accounts.values()
    return sum(account.quota.nominal for account in accounts if account.quota.resource == resource)


def _unit(resource: str) -> tuple[int, str]:
    if resource in ("memory", "ephemeral-storage"):
        return 2**30, "GiB"
    return (1000, "cores") if resource == "cpu" else (1, "")


def _draw(one: Queueing, resource: str, axes: Axes) -> None:
    times, classes, changes = map(np.array, zip(*one.held[resource], strict=True))
    moments = np.unique(times)
    moments = np.append(moments[:: 1 + len(moments) // MAX_POINTS], [moments[-1], one.counted.end])
    latest, (divisor, _) = np.searchsorted(np.maximum.accumulate(times), moments, "right") - 1, _unit(resource)
    names = list(one.classes)
    if len(names) > len(canvas.COLOURS):
        names, classes = ["all classes"], np.full(len(times), "all classes")
    axes.stackplot(
        [steps.since_start(one, at) for at in moments],
        [np.cumsum(changes * (classes == name))[latest] / divisor for name in names],
        labels=[canvas.label(name) for name in names] if len(names) > 1 else ["held by the run"],
        colors=canvas.COLOURS,
        step="post",
        alpha=0.8,
        linewidth=0,
    )
    nominal, peak = _nominal(one, resource), axes.dataLim.y1
    # A quota far above the use would flatten it, so the legend gives the quota and the axis does not reach it.
    reached = nominal / divisor <= 10 * peak
    label = f"quota, {units.format_quantity(resource, nominal)}" + ("" if reached else " (off the scale)")
    axes.axhline(nominal / divisor, color=canvas.INK, linestyle="--", linewidth=1, label=label)
    axes.set_ylim(0, 1.12 * max(1e-3, peak, nominal / divisor if reached else 0))
    canvas.ticks(axes.yaxis)
    steps.time_axis(axes, one)


def chart(featured: list[Queueing]) -> Chart:
    caption = (
        "The scarcest resource in each scenario's largest step, summed over its ClusterQueues. "
        "A dip while Jobs wait is idle quota; use above the line is borrowed."
    )
    found = Chart("quota_use", "Quota use", caption)
    for one in (one for one in featured if one.held):
        resource = scarcest([one.counted.data]) or next(iter(one.held))
        title = ", ".join(filter(None, [f"Reserved {resource}", _unit(resource)[1]]))
        draw = partial(_draw, one, resource)
        found.panels.append(canvas.panel(title, steps.subtitle(one), draw, points=len(one.lives)))
    return found
