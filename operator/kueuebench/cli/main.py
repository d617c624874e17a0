"""The `kueuebench` command."""

import sys

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import sandbox

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(sandbox.app, name="sandbox")


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
