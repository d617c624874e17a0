"""What the charts of a single step share."""

from matplotlib.axes import Axes

from kueuebench.api.log import SECOND
from kueuebench.report.charts import canvas
from kueuebench.report.queueing import Queueing


def subtitle(one: Queueing) -> str:
    step = one.counted.step
    return f"{step.scenario}: {step.variant}, count {step.count:,}, repeat {step.repeat}"


def since_start(one: Queueing, at: float) -> float:
    return (at - one.counted.start) / SECOND


def time_axis(axes: Axes, one: Queueing) -> None:
    axes.set_xlim(0, max(1e-3, since_start(one, one.counted.end)))
    axes.set_xlabel("since the step began")
    canvas.ticks(axes.xaxis, canvas.seconds)
