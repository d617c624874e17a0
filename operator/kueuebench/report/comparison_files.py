"""A comparison as files: Markdown for a ticket, a page with charts, and JSON."""

from collections.abc import Sequence
from pathlib import Path

import orjson

from kueuebench import report
from kueuebench.api.names import Json
from kueuebench.report import comparison_text, markdown, output, page
from kueuebench.report.comparison import Comparison
from kueuebench.report.text import markdown as escape

READING = (
    "Values are geometric means. A figure is better or worse only if its whole interval lies beyond a factor of 1.1, "
    "and the intervals are widened for the number of figures."
)
SAME = "Versions, queue specs and spec are the same."
_TONES = {"Regression": "Failed", "CannotTell": "Inconclusive", "NoRegression": "Passed"}


def document(comparison: Comparison) -> Json:
    return {"summary": comparison_text.summary(comparison)} | comparison.wire()


def _markdown(comparisons: Sequence[Comparison], method: str) -> str:
    blocks = [escape(comparison_text.summary(comparison)) for comparison in comparisons]
    blocks.append(escape(method))
    for comparison in comparisons:
        blocks.append(f"## {escape(comparison.new_name)} against {escape(comparison.base_name)}")
        for table in comparison_text.figures(comparison):
            blocks += [f"### {escape(table.title)}", markdown.table(table)]
        blocks += [
            "### What differed",
            markdown.table(comparison_text.changes(comparison)) if comparison.changes else SAME,
        ]
        if comparison.notes:
            blocks += ["### Notes", markdown.bullets(comparison.notes)]
    return "\n\n".join([*blocks, READING]) + "\n"


def _page(comparisons: Sequence[Comparison], method: str) -> bytes:
    charts = {}
    if report.can_draw():
        from kueuebench.report.charts import changes

        room = page.MAX_BYTES // (2 * len(comparisons))
        charts = {one.new_name: page.within_budget(changes.draw(one), room) for one in comparisons}
    return page.render(
        "comparison.html",
        comparisons=comparisons,
        text=comparison_text,
        tones=_TONES,
        charts=charts,
        method=method,
        reading=READING,
        same=SAME,
        no_charts="" if report.can_draw() else "The charts need matplotlib: pip install 'kueuebench[report]'.",
    )


def write(folder: Path, comparisons: Sequence[Comparison], method: str, as_json: Json) -> list[Path]:
    """`method` says in a sentence where the figures come from."""
    contents = {
        "comparison.md": _markdown(comparisons, method).encode(),
        "comparison.json": orjson.dumps(as_json, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE),
        "comparison.html": _page(comparisons, method),
    }
    return output.store(folder, contents)
