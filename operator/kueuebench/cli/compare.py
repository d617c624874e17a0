"""`kueuebench compare`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.analysis.estimates import Difference
    from kueuebench.report.comparison import Comparison, Outcome

_ENDINGS = {
    "NoRegression": (options.PASSED, "green"),
    "Regression": (options.FAILED, "red"),
    "CannotTell": (options.INCONCLUSIVE, "yellow"),
}


def exit_code(outcome: "Outcome") -> int:
    return _ENDINGS[outcome][0]


def _row(found: "Difference") -> list[str]:
    from kueuebench.api.figures import FIGURES
    from kueuebench.report import comparison_text

    show = FIGURES[found.metric].show
    return [
        f"{found.part}: " * bool(found.part) + found.metric + " *" * found.gates,
        show(found.base),
        show(found.new),
        comparison_text.percent(found.change),
        comparison_text.interval(found),
        "REGRESSION" if found.gates and found.judgement == "Regression" else comparison_text.WORDS[found.judgement],
    ]


def show(comparison: "Comparison") -> None:
    from kueuebench.cli import summary, terminal
    from kueuebench.report import comparison_files, comparison_text

    sides = [comparison.base_name, comparison.new_name]
    terminal.show(terminal.plain(f"{comparison_text.summary(comparison)}\n", "bold"))
    for group, own in comparison.groups.items():
        repeats = f"repeats {own[0].base_repeats} and {own[0].new_repeats}"
        terminal.show(terminal.plain(f"{comparison.title(group)}, {repeats}", "bold"))
        terminal.show(summary.table(["Figure", *sides, "Change", "Interval", ""], list(map(_row, own)), 1))
        terminal.show("")
    if comparison.groups:
        terminal.show("* Gated: only these can fail the comparison.\n")
    if comparison.changes:
        terminal.show(summary.table(["What differed", *sides], comparison_text.changes(comparison).rows, 3))
        terminal.show("")
    else:
        terminal.show(comparison_files.SAME)
    for note in comparison.notes:
        terminal.show(note)
    terminal.show(terminal.plain(comparison.message, f"bold {_ENDINGS[comparison.outcome][1]}"))


def compare(
    base: Annotated[Path, typer.Argument(metavar="BASE", help="The folder of the earlier run.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of the run to judge.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Also write comparison.md, .html and .json here."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare two runs. Exits 1 on a regression beyond the noise, and 3 when it cannot tell."""
    from kueuebench.artifacts.reader import read_record
    from kueuebench.cli import terminal
    from kueuebench.report import comparison, comparison_files

    records = read_record(base), read_record(folder)
    found = comparison.of(*records)
    names = [path.resolve().name for path in (base, folder)]
    if names[0] != names[1]:
        found = replace(found, base_name=names[0], new_name=names[1])
    document = comparison_files.document(found)
    if output:
        runs = " and ".join(f"{record.namespace}/{record.name} of {record.started_at}" for record in records)
        written = comparison_files.write(output, [found], f"From the repeats of the runs {runs}.", document)
        terminal.say(f"Files: {', '.join(str(path) for path in written)}")
    if as_json:
        terminal.print_json(document)
    else:
        show(found)
    raise typer.Exit(exit_code(found.outcome))
