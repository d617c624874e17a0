"""`kueuebench sandbox`: a local control plane with real Kueue and simulated nodes."""

import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.sandbox import Options, Sandbox

app = typer.Typer(no_args_is_help=True, help="A local control plane with real Kueue and simulated nodes. No Docker.")

DEFAULT_DIR = Path(".sandbox")
Dir = Annotated[Path, typer.Option("--dir", help="The sandbox's folder.")]


def _sandbox(folder: Path) -> "Sandbox":
    from kueuebench.sandbox import Sandbox

    return Sandbox(folder)


def _say(message: str) -> None:
    from kueuebench.cli import terminal

    terminal.say(message)


def clean_up_when_ended() -> None:
    """Makes `kill` and a closed terminal unwind as Ctrl-C does, so that nothing half-started stays."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def _with_setup(last: "Options", paths: list[Path]) -> "Options":
    """Another set-up brings its own nodes and Configuration, so the last numbers for those do not carry over."""
    setup = tuple(path.expanduser().resolve() for path in paths)
    return last if setup == last.setup else replace(last, setup=setup, nodes=None, kueue_qps=None)


@contextmanager
def _failing_the_eval() -> Iterator[None]:
    """`eval` of nothing succeeds, and the commands after it would go to the user's real cluster."""
    try:
        yield
    except BaseException:
        if not sys.stdout.isatty():
            typer.echo("false")
        _say("The sandbox did not start, so this shell still talks to the cluster that it did before.")
        raise


@app.command()
@_failing_the_eval()
def up(
    folder: Dir = DEFAULT_DIR,
    setup: options.Setup = None,
    no_setup: Annotated[bool, typer.Option("--no-setup", help="Go back to the default queues and nodes.")] = False,
    nodes: Annotated[int | None, typer.Option(help="How many simulated nodes; 20 in a new sandbox.")] = None,
    kueue_qps: Annotated[
        int | None, typer.Option(help="Kueue's client QPS; 1000 in a new sandbox. Its burst is twice that.")
    ] = None,
    kueue_version: options.KueueVersion = None,
    kueue_binary: options.KueueBinary = None,
    kueue_manifests: options.KueueManifests = None,
    admission_check_delay: options.CheckDelay = None,
    stock_kueue: Annotated[
        bool, typer.Option("--stock-kueue", help="Go back to the sandbox's own build of Kueue.")
    ] = False,
    operator: Annotated[
        bool, typer.Option(help="Whether to start the operator too. The next `up` does not remember this.")
    ] = True,
    slow_nodes: Annotated[
        bool | None,
        typer.Option(help="Nodes take seconds to start a pod, report its exit and stop it, as real ones do."),
    ] = None,
) -> None:
    """Start the sandbox, and return when a run can start. An option that is not given stays as it last was."""
    from kueuebench.sandbox.install import KUEUE

    if stock_kueue and (kueue_binary or kueue_version):
        other = "--kueue-binary" if kueue_binary else "--kueue-version"
        raise UserError(f"--stock-kueue and {other} each choose a build of Kueue; drop one")
    if setup and no_setup:
        raise UserError("--setup and --no-setup contradict each other; drop one")
    clean_up_when_ended()
    began = time.monotonic()
    sandbox = _sandbox(folder)
    last = _with_setup(sandbox.options, setup or []) if setup or no_setup else sandbox.options
    if stock_kueue or kueue_version or kueue_binary:
        # A set-up may name a release, and only a flag wins over that.
        version = KUEUE.version if stock_kueue and last.setup else kueue_version
        last = replace(last, kueue_version=version, kueue_binary=kueue_binary, kueue_manifests=None)
    chosen = replace(
        last,
        nodes=last.nodes if nodes is None else nodes,
        kueue_qps=last.kueue_qps if kueue_qps is None else kueue_qps,
        kueue_manifests=kueue_manifests or last.kueue_manifests,
        admission_check_delay=admission_check_delay or last.admission_check_delay,
        operator=operator,
        slow_nodes=last.slow_nodes if slow_nodes is None else slow_nodes,
    )
    sandbox.up(chosen, _say)
    _say(f"Ready in {time.monotonic() - began:.0f} s. To use it as its admin:")
    typer.echo(f"export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}")
    typer.echo(f'export PATH={shlex.quote(str(sandbox.kubectl.parent))}:"$PATH"')


@app.command()
def down(folder: Dir = DEFAULT_DIR) -> None:
    """End the sandbox's processes. Its cluster, results and logs stay in the folder."""
    sandbox = _sandbox(folder)
    if not sandbox.dir.exists() or (sandbox.dir.is_dir() and not any(sandbox.dir.iterdir())):
        _say(f"There is no sandbox in {sandbox.dir}, so nothing was stopped.")
        return
    sandbox.down()
    _say(f"The sandbox is down. Its cluster, results and logs stay in {sandbox.dir}.")


@app.command()
def status(folder: Dir = DEFAULT_DIR) -> None:
    """Show each component. Exit with 1 unless all are ready."""
    components = _sandbox(folder).status()
    width = max(len(component.name) for component in components)
    typer.echo(f"{'COMPONENT':{width}}  {'STATE':9}  {'PID':7}  ADDRESS")
    for component in components:
        state = "ready" if component.ready else "not ready"
        if component.pid is None:
            state = "stopped"
        typer.echo(f"{component.name:{width}}  {state:9}  {component.pid or '-':<7}  {component.url}")
    if not all(component.ready for component in components):
        raise typer.Exit(1)


@app.command()
def restart(
    component: Annotated[
        str,
        typer.Argument(
            help="etcd, apiserver, controller-manager, scheduler, kueue, jobset, nodes, operator or admission-checks."
        ),
    ],
    folder: Dir = DEFAULT_DIR,
    kueue_qps: Annotated[int | None, typer.Option(help="With `restart kueue`: its new client QPS.")] = None,
    slow_nodes: Annotated[
        bool | None, typer.Option(help="With `restart nodes`: whether they are slow from now on.")
    ] = None,
) -> None:
    """Restart one component, or start it if it has stopped, and return when it is ready."""
    clean_up_when_ended()
    _sandbox(folder).restart(component, kueue_qps=kueue_qps, slow_nodes=slow_nodes, say=_say)
    _say(f"{component} is ready.")
