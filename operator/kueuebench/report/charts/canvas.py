"""The look of every chart: one panel at a time, and several panels on one sheet."""

import io
import math
import warnings
from collections.abc import Callable, Sequence

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from PIL import Image

from kueuebench.report.pictures import LEAST_POINTS, Panel
from kueuebench.report.text import one_line

INK, SOFT, GREY, LINE, RED = "#1c2430", "#5a6575", "#9aa3b0", "#e4e7ec", "#c5352b"
COLOURS = ["#2563c9", "#e08a1e", "#1a9673", "#8b55c9", "#d4568c", "#3fb0d6", "#8a6d3b", "#8fa825"]
WIDTH, DPI = 5.2, 180
_LEGEND_LETTERS = 72
_STYLE = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,  # so that a $ in a name is a $
    "axes.edgecolor": GREY,
    "axes.labelcolor": SOFT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "grid.color": LINE,
    "xtick.color": SOFT,
    "ytick.color": SOFT,
    "ytick.left": False,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 1.3,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
}


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def label(text: str, most: int = 26) -> str:
    """A name from the run, short enough for a legend or an axis. A legend would hide one that starts with _."""
    text = one_line(text).lstrip("_") or "?"
    return text if len(text) <= most else f"{text[: most // 2]}\u2026{text[-((most - 1) // 2) :]}"


def seconds(value: float) -> str:
    if value >= 10_000:  # as in an observed week
        return f"{value / 3600:,.3g} h"
    return f"{value * 1000:.4g} ms" if 0 < abs(value) < 1 else f"{value:,.6g} s"


def number(value: float) -> str:
    return f"{value / 1e6:g}M" if abs(value) >= 1e6 else f"{value:,.6g}"


def ticks(axis: Axis, show: Callable[[float], str] = number, *, whole: bool = False) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1 if whole else 2))
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))


def from_zero(axes: Axes, least: float = 1e-3) -> None:
    axes.set_ylim(min(0, axes.dataLim.y0 * 1.08), max(least, axes.dataLim.y1 * 1.08))


def _lay_out(figure: Figure, axes: Axes, title: str, subtitle: str, height: float) -> None:
    """Margins in inches, worked out from the labels. matplotlib's own layout draws everything twice."""
    named = {name: handle for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    columns = max(1, min(len(named), _LEGEND_LETTERS // (max(map(len, named), default=0) + 5)))
    legend = 0.19 * math.ceil(len(named) / columns)
    widest = max((len(tick.get_text()) for tick in axes.get_yticklabels()), default=0)
    slanted = max((len(tick.get_text()) for tick in axes.get_xticklabels() if tick.get_rotation()), default=0)
    top, bottom = 0.66 if subtitle else 0.5, (0.56 if axes.get_xlabel() else 0.4) + legend + 0.028 * slanted
    total = top + height + bottom
    figure.set_size_inches(WIDTH, round(total, 1))
    right = 0.88 if len(figure.axes) > 1 else 0.95  # a colour bar's labels need room
    figure.subplots_adjust((0.3 + 0.075 * max(4, widest)) / WIDTH, bottom / total, right, 1 - top / total)
    figure.text(0.03, 1 - 0.14 / total, title, va="top", fontsize=10.5, fontweight="bold")
    figure.text(0.03, 1 - 0.35 / total, label(subtitle, 74) if subtitle else "", va="top", fontsize=8.5, color=SOFT)
    if named:
        figure.legend(list(named.values()), list(named), loc="lower center", ncols=columns, borderaxespad=0.3)


def _png(image: Image.Image) -> bytes:
    """With a palette, which takes a third of the bytes."""
    file = io.BytesIO()
    palette = image.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    # The octree averages the background with its neighbours, which would leave it off-white.
    shades = palette.getpalette() or []
    background = 3 * int(palette.tobytes()[0])
    shades[background : background + 3] = [255, 255, 255]
    palette.putpalette(shades)
    palette.save(file, "PNG")
    return file.getvalue()


def panel(
    title: str, subtitle: str, draw: Callable[[Axes], object], height: float = 2.0, points: int = LEAST_POINTS
) -> Panel:
    """Whatever `draw` gives a label goes into the legend. `height` is that of the axes, in inches.

    `points` is how many it has to show, where they may be few.
    """
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(dpi=DPI)
        surface, axes = FigureCanvasAgg(figure), figure.add_subplot()
        axes.grid(axis="y")
        draw(axes)
        _lay_out(figure, axes, label(title, 52), subtitle, height)
        pixels, size = surface.print_to_buffer()  # type: ignore[no-untyped-call]
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    return Panel(one_line(f"{title}. {subtitle}"), _png(image), image.width, image.height, points < LEAST_POINTS)


def sheet(panels: Sequence[Panel]) -> bytes:
    """The panels in two columns, as one PNG."""
    if len(panels) == 1:
        return panels[0].png
    rows = [panels[first : first + 2] for first in range(0, len(panels), 2)]
    heights = [max(one.height for one in row) for row in rows]
    image = Image.new("RGB", (2 * panels[0].width, sum(heights)), "white")
    for position, row in enumerate(rows):
        for column, one in enumerate(row):
            image.paste(Image.open(io.BytesIO(one.png)), (column * one.width, sum(heights[:position])))
    return _png(image)
