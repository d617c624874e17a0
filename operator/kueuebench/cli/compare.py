"""`kueuebench compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.analysis.compare import Difference
    from kueuebench.report.comparison import Comparison

_ENDINGS = {
    "NoRegression": (options.PASSED, "green"),
    "Regression": (options.FAILED, "red"),
    "CannotTell": (options.INCONCLUSIVE, "yellow"),
}
_WORDS = {
    "Regression": "worse",
    "Improvement": "better",
    "WithinNoise": "no clear change",
    "TooFewRepeats": "too few repeats",
}


def _row(found: "Difference") -> list[str]:
    from kueuebench.api.figures import FIGURES

    show, word = FIGURES[found.metric].show, _WORDS[found.judgement]
    return [
        found.metric + " *" * found.gates,
        show(found.base),
        show(found.new),
        f"{found.change:+.0%}",
        f"{found.interval[0]:+.0%} to {found.interval[1]:+.0%}" if found.interval else "-",
        "REGRESSION" if found.gates and found.judgement == "Regression" else word,
    ]


def _value(value: object) -> str:
    return "-" if value is None else value if isinstance(value, str) else json.dumps(value)


def _show(comparison: "Comparison") -> None:
    from kueuebench.cli import summary, terminal

    groups: dict[tuple[str, str, int], list[Difference]] = {}
    for found in comparison.differences:
        groups.setdefault((found.scenario, found.variant, found.count), []).append(found)
    for (scenario, variant, count), own in groups.items():
        repeats = f"repeats {own[0].base_repeats} and {own[0].new_repeats}"
        terminal.show(terminal.plain(f"{scenario}, {variant}, count {count:,}, {repeats}", "bold"))
        terminal.show(summary.table(["Figure", "Base", "New", "Change", "Interval", ""], list(map(_row, own)), 1))
        terminal.show("")
    if groups:
        terminal.show("* Gated: only these can fail the comparison.\n")
    if comparison.changes:
        rows = [[change.path, _value(change.base), _value(change.new)] for change in comparison.changes]
        terminal.show(summary.table(["What differed", "Base", "New"], rows, 3))
        terminal.show("")
    else:
        terminal.show("Versions, queue specs and spec are the same.")
    for note in comparison.notes:
        terminal.show(note)
    terminal.show(terminal.plain(comparison.message, f"bold {_ENDINGS[comparison.outcome][1]}"))


def compare(
    base: Annotated[Path, typer.Argument(metavar="BASE", help="The folder of the earlier run.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of the run to judge.")],
    as_json: options.AsJson = False,
) -> None:
    """Compare two runs. Exits 1 on a regression beyond the noise, and 3 when it cannot tell."""
    from kueuebench.artifacts.reader import read_record
    from kueuebench.cli import terminal
    from kueuebench.report import comparison

    found = comparison.of(read_record(base), read_record(folder))
    if as_json:
        terminal.print_json(found.wire())
    else:
        _show(found)
    raise typer.Exit(_ENDINGS[found.outcome][0])
