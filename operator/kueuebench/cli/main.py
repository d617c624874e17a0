"""The `kueuebench` command."""

import sys
from typing import Annotated

import typer

from kueuebench import __version__
from kueuebench.api.errors import UserError
from kueuebench.cli import (
    compare,
    diagnose,
    experiment,
    export,
    fetch,
    importing,
    operator,
    options,
    preflight,
    replay,
    report,
    resources,
    run,
    sandbox,
    validate,
)

app = typer.Typer(
    no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False, rich_markup_mode="markdown"
)
app.command()(run.run)
app.command()(validate.validate)
app.command()(preflight.preflight)
app.command()(fetch.fetch)
app.command()(report.report)
app.command()(compare.compare)
app.command()(experiment.experiment)
app.command()(replay.replay)
app.command()(export.export)
app.command()(diagnose.diagnose)
app.command()(resources.resources)
app.command()(operator.operator)
app.add_typer(importing.app, name="import")
app.add_typer(sandbox.app, name="sandbox")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"kueuebench {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Benchmark Kueue with custom resources.

    Exit codes: 0 Passed, 1 Failed or a regression, 2 bad input or a run that could not measure, 3 Inconclusive.
    """


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(options.BAD_INPUT)
