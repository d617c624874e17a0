"""Renders the HTML pages. Every value is escaped, and a page asks for no other file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from typing import Any

import jinja2
import yaml
from markupsafe import Markup

from kueuebench import __version__
from kueuebench.api.record import RunRecord
from kueuebench.report import NO_CHARTS, content, meanings, overview, result_tables, text, time_split
from kueuebench.report.pictures import Chart

MAX_BYTES = 4_900_000
OPEN_PANELS = 3
"""A page shows its first charts up to this many panels. The rest are a click away."""


def _printable(value: Any) -> Any:
    return text.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("kueuebench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: Any) -> bytes:
    return _environment().get_template(template).render(version=__version__, **values).encode()


def within_budget(charts: list[Chart], room: int = MAX_BYTES) -> list[tuple[Chart, int]]:
    """The page's charts, cut to the same number of panels until they fit, each with how many it lost."""
    shown = [replace(chart, panels=chart.page_panels) for chart in charts if chart.page_panels]
    most = max((len(chart.panels) for chart in shown), default=0)
    while most and sum(len(panel.png) * 4 // 3 + 500 for chart in shown for panel in chart.panels[:most]) > room:
        most -= 1
    return [(replace(chart, panels=chart.panels[:most]), len(chart.panels[most:])) for chart in shown]


def _open_charts(charts: list[tuple[Chart, int]]) -> int:
    return sum(panels <= OPEN_PANELS for panels in accumulate(len(chart.panels) for chart, _ in charts))


def of_run(
    record: RunRecord, charts: list[Chart] | None, notes: Sequence[str] = (), no_charts: str = NO_CHARTS
) -> bytes:
    """Where `charts` is None, the page says `no_charts`. `notes` go before the record's own caveats."""
    page = partial(
        render,
        "report.html",
        record=record,
        content=content,
        overview=overview.of_record(record),
        caveats=[*notes, *content.caveats(record)],
        percentiles=meanings.PERCENTILES,
        results=result_tables.results(record),
        time_split=time_split,
        queues=result_tables.queues(record),
        spec=yaml.safe_dump(record.spec.wire(), sort_keys=False),
        no_charts=no_charts if charts is None else "",
    )
    # The page draws the time split by itself.
    pictures = [chart for chart in charts or [] if chart.name != time_split.NAME]
    shown = within_budget(pictures, MAX_BYTES - len(page(charts=[], open_charts=0))) if pictures else []
    return page(charts=shown, open_charts=_open_charts(shown))
