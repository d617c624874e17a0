"""What the charts of a single step share."""

from matplotlib.axes import Axes

from kueuebench.api.log import SECOND
from kueuebench.report.charts import canvas
from kueuebench.report.queueing import Queueing
from kueuebench.report.source import Counted


def subtitle(one: Queueing) -> str:
    return one.counted.step.title


def since_start(one: Queueing, at: float) -> float:
    return (at - one.counted.start) / SECOND


def shade_gaps(axes: Axes, counted: Counted, origin: int) -> None:
    """The lines run on through an observation's gaps, where nothing is known."""
    coverage = counted.data.coverage
    for since, until in coverage.gaps if coverage else ():
        axes.axvspan(
            (since - origin) / SECOND,
            (until - origin) / SECOND,
            color=canvas.LINE,
            alpha=0.85,
            zorder=5,
            label="gap in the record",
        )


def time_axis(axes: Axes, one: Queueing) -> None:
    shade_gaps(axes, one.counted, one.counted.start)
    axes.set_xlim(0, max(1e-3, since_start(one, one.counted.end)))
    axes.set_xlabel("since the step began")
    canvas.ticks(axes.xaxis, canvas.seconds)
