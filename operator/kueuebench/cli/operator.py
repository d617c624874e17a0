"""`kueuebench operator`."""

import os
import socket
from pathlib import Path
from typing import Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import options


def operator(
    config: Annotated[Path | None, typer.Option(help="The settings file; it is read again when it changes.")] = None,
    identity: Annotated[
        str | None,
        typer.Option(
            help="The operator's name in the Lease. A restart under the same name need not wait, "
            "so no two live operators may share one."
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log kopf's own messages too.")] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Run the controller, for all namespaces."""
    from kueuebench.controller import logs, processes
    from kueuebench.kube.errors import ApiError

    logs.configure(verbose=verbose)
    identity = identity or f"{socket.gethostname()}-{os.getpid()}"
    try:
        code = processes.run(processes.Options(kubeconfig, context, config, identity))
    except ApiError as error:
        raise UserError(f"the operator cannot start: {error}") from None
    raise typer.Exit(code)
