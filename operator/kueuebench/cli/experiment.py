"""`kueuebench experiment`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.cli.arms import Arm
    from kueuebench.cli.progress import Display
    from kueuebench.report.experiment import Experiment

DEFAULT_BUDGET = "30m"
MOST_ROUNDS = 100


def _budget(budget: str | None, rounds: int | None) -> float | None:
    """In seconds. A number of rounds that was asked for has none, unless one is given too."""
    from kueuebench.api import units

    if rounds is not None and not 1 <= rounds <= MOST_ROUNDS:
        raise UserError(f"--rounds is {rounds}; give a number from 1 to {MOST_ROUNDS}, and 3 or more to see a change")
    try:
        return None if rounds and not budget else units.seconds(budget or DEFAULT_BUDGET)
    except ValueError as error:
        raise UserError(f"--budget: {error}") from None


def _run_rounds(state: "Experiment", arms: list["Arm"], output: Path, display: "Display") -> None:
    from kueuebench.report import comparison_text, content
    from kueuebench.report.experiment import MIN_ROUNDS

    by_name = {arm.name: arm for arm in arms}
    began = time.monotonic()
    while state.stop is None:
        number = len(state.rounds) + 1
        rounds_after = max(0, (state.fixed_rounds or MIN_ROUNDS) - number)
        records = {}
        for position, name in enumerate(state.next_order(), start=1):
            place = f"Round {number}{f' of {state.fixed_rounds}' if state.fixed_rounds else ''}, {name}"
            display.begin_part(place, (rounds_after + 1) * len(arms) - position, may_grow=not state.fixed_rounds)
            display.update("starting its sandbox")
            records[name] = by_name[name].measure(output / name / f"round-{number}", display)
            display.say(f"{place}: {content.verdict(records[name])}. {content.gist(records[name])}")
        state.add(records, time.monotonic() - began)
        if state.stop is None:
            # So that even a kill leaves an answer.
            state.write(output)
            for comparison in state.comparisons() if number > 1 else []:
                display.say(f"So far: {comparison_text.summary(comparison)}")


def experiment(
    file: Annotated[Path, typer.Option("--file", "-f", help="The BenchmarkRun, or - for standard input.")],
    arm: Annotated[
        list[str],
        typer.Option(
            metavar="NAME=PATH",
            help="An arm, with comma-separated paths to go on top of --setup. The first arm is the base.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder to write to.")],
    setup: options.Setup = None,
    rounds: Annotated[
        int | None, typer.Option(help="Run exactly this many rounds. By default, 3 to 12, until the answer is clear.")
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="Start no round that would end after this; 30m unless --rounds is given."
        ),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="The run's namespace; by default that of its LocalQueue.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare set-ups: one run under each, in sandboxes, in interleaved rounds. Exits 1 if an arm is worse."""
    from kueuebench.cli import arms, compare, inputs, terminal
    from kueuebench.cli.progress import Display
    from kueuebench.report.experiment import Experiment
    from kueuebench.report.output import require_empty

    paths = arms.parse(arm)
    state = Experiment(list(paths), rounds, _budget(budget, rounds))
    require_empty(output)
    run, *more = inputs.RunFlags(file, None, None, None, None, None, None).runs()
    if more:
        raise UserError(
            f"{file} holds {len(more) + 1} runs; give an experiment one, with as many scenarios as you need"
        )
    base, *others = prepared = arms.prepare(paths, setup or [], run, namespace, terminal.say)
    state.setup_changes = {other.name: other.changes_from(base) for other in others}
    try:
        with Display() as display:
            _run_rounds(state, prepared, output, display)
    except KeyboardInterrupt:
        state.stop = "Interrupted"
    except UserError:
        state.stop = "Error"
        if state.rounds:
            terminal.say(f"The rounds so far are in {state.write(output)[0]}")
        raise
    written = state.write(output)
    if as_json:
        terminal.print_json(state.wire())
    else:
        for comparison in state.comparisons():
            compare.show(comparison)
        terminal.show(state.method)
    terminal.say(f"Files: {', '.join(str(path) for path in written)}")
    code = compare.exit_code(state.outcome)
    raise typer.Exit(options.INCONCLUSIVE if state.stop == "Interrupted" and code == options.PASSED else code)
