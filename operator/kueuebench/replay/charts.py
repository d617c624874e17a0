"""The replay's charts. Importing this needs matplotlib."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from kueuebench.api.log import SECOND
from kueuebench.replay.conclusion import Replayed
from kueuebench.report.charts import canvas
from kueuebench.report.pictures import Chart

POINTS = 600
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def _unit(longest: float) -> tuple[str, int]:
    """Its name, and its microseconds."""
    name, seconds = next((unit for unit in _UNITS if longest >= 3 * unit[1] * SECOND), _UNITS[-1])
    return name, seconds * SECOND


def _backlog(arms: list[Replayed], axes: Axes) -> None:
    begins_at = arms[0].stepper.begins_at
    name, size = _unit(max(arm.stepper.now for arm in arms) - begins_at)
    for position, arm in enumerate(arms):
        moments = np.linspace(begins_at, arm.stepper.now, POINTS)
        arrivals = np.sort([job.source.submitted_at for job in arm.jobs])
        starts = np.sort([job.attempts[0].started_at for job in arm.jobs if job.attempts])
        waiting = np.searchsorted(arrivals, moments, "right") - np.searchsorted(starts, moments, "right")
        axes.plot((moments - begins_at) / size, waiting, color=canvas.colour(position), label=canvas.label(arm.name))
    axes.set_xlabel(f"{name} into the trace")
    canvas.ticks(axes.yaxis, whole=True)
    canvas.from_zero(axes, least=1)


def _waits(arms: list[Replayed], axes: Axes) -> None:
    lines = [(arm.name, [job.wait for job in arm.jobs if job.source.at_start is None]) for arm in arms]
    lines.append(("real waits", [job.source.real_wait for job in arms[0].jobs if job.source.at_start is None]))
    known = [(name, [wait for wait in waits if wait is not None]) for name, waits in lines]
    unit, size = _unit(max(max(waits, default=0) for _, waits in known))
    percents = np.linspace(0, 100, POINTS)
    for position, (name, waits) in enumerate(known):
        if waits:
            colour = canvas.colour(position) if position < len(arms) else canvas.GREY
            values = np.percentile(waits, percents, method="inverted_cdf") / size
            axes.plot(values, percents, color=colour, label=canvas.label(name))
    axes.set_xlabel(f"wait, in {unit}")
    canvas.ticks(axes.yaxis, lambda value: f"{value:.0f}%")


def draw(arms: list[Replayed]) -> Chart:
    panels = [
        canvas.panel("Jobs waiting for their first start", "", partial(_backlog, arms)),
        canvas.panel("Jobs that waited no longer than this", "Of those that started", partial(_waits, arms)),
    ]
    return Chart("waiting", "Waiting", "All queues and priorities together.", panels)
