"""Renders the HTML pages. Every value is escaped, and a page asks for no other file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jinja2
import yaml
from markupsafe import Markup

from kueuebench import __version__
from kueuebench.api.record import RunRecord
from kueuebench.report import NO_CHARTS, content, tables, text
from kueuebench.report.pictures import Chart

MAX_BYTES = 4_900_000


def _printable(value: Any) -> Any:
    return text.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kueuebench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(version=__version__, **values).encode()


def within_budget(charts: list[Chart], room: int = MAX_BYTES) -> list[tuple[Chart, int]]:
    """The page's charts, cut to the same number of panels until they fit, each with how many it lost."""
    shown = [chart for chart in charts if chart.on_page]
    most = max((len(chart.panels) for chart in shown), default=0)
    while most and sum(len(panel.png) * 4 // 3 + 500 for chart in shown for panel in chart.panels[:most]) > room:
        most -= 1
    return [(replace(chart, panels=chart.panels[:most]), len(chart.panels[most:])) for chart in shown]


def of_run(record: RunRecord, charts: list[Chart] | None, notes: Sequence[str] = ()) -> bytes:
    """`charts` is None without matplotlib. `notes` go before the record's own caveats."""
    page = partial(
        render,
        "report.html",
        record=record,
        content=content,
        caveats=[*notes, *content.caveats(record)],
        results=tables.results(record),
        queues=tables.queues(record),
        spec=yaml.safe_dump(record.spec.wire(), sort_keys=False),
        no_charts=NO_CHARTS if charts is None else "",
    )
    return page(charts=within_budget(charts or [], MAX_BYTES - len(page(charts=[]))))
