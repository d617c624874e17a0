"""`kueuebench validate`."""

from pathlib import Path
from typing import Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import options


def validate(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A file of BenchmarkRuns or BenchmarkSchedules, or - for standard input."),
    ],
    strict: Annotated[
        bool,
        typer.Option(
            "--strict",
            help="Fail on warnings too: an unquoted number that kubectl would refuse, such as `cpu: 0.1`, "
            "or a schedule's bad cron line or time zone.",
        ),
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Check a file offline, as the apiserver would."""
    from kueuebench.cli import inputs, terminal

    found, others = inputs.read(file)
    if not found:
        raise UserError(f"{file} holds no BenchmarkRun or BenchmarkSchedule; see manifests/examples for one")
    warnings = [f"{document.kind} {document.name}: {warning}" for document in found for warning in document.warnings]
    if strict and warnings:
        raise UserError("\n".join(warnings))
    if as_json:
        terminal.print_json({"manifests": [document.manifest() for document in found], "warnings": warnings})
        return
    for warning in warnings:
        terminal.say(f"warning: {warning}")
    for document in found:
        terminal.show(f"{document.kind} {document.name} is valid")
    if others:
        terminal.say(f"{others} documents of other kinds were not checked")
