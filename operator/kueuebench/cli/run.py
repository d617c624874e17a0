"""`kueuebench run`."""

import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.api.documents import Document
    from kueuebench.api.names import Json
    from kueuebench.kube.client import Client

SANDBOX_TENANTS = ("team-a", "team-b")


@contextmanager
def _sandbox(namespace: str) -> Iterator[Path]:
    """A sandbox for this command alone. Gives the kubeconfig of the namespace's tenant, or the admin's."""
    from kueuebench.cli import terminal
    from kueuebench.sandbox import Options, Sandbox

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="kueuebench-") as folder:
        sandbox = Sandbox(Path(folder))
        sandbox.up(Options(), terminal.say)
        try:
            yield sandbox.tenant_kubeconfig(namespace) if namespace in SANDBOX_TENANTS else sandbox.kubeconfig
        finally:
            sandbox.down()
            terminal.say("The sandbox is stopped.")


async def _run_one(
    client: "Client", document: "Document", namespace: str, folder: Path | None, url: str | None, as_json: bool
) -> tuple["Json", int]:
    from kueuebench.api.names import API_VERSION, RUNS
    from kueuebench.api.run import RunStatus
    from kueuebench.cli import downloading, following, summary, terminal
    from kueuebench.cli.remote import Remote
    from kueuebench.kube.client import path

    remote = Remote(client, namespace, url)
    if folder:
        existing = (
            await client.get(path(API_VERSION, RUNS, namespace, document.name)) if "name" in document.metadata else None
        )
        downloading.check_folder(folder, existing["metadata"]["uid"] if existing else None)
    applied = await following.apply(client, namespace, document)
    name = applied["metadata"]["name"]
    terminal.say(f"BenchmarkRun {namespace}/{name}")
    ended = await following.follow(client, applied)
    status = RunStatus.model_validate(ended["status"])
    if not as_json:
        summary.show(name, status)
    code = summary.exit_code(status)
    if folder and status.started_at:
        try:
            await downloading.download(remote, ended, folder)
        except UserError as error:
            terminal.say(f"error: {error}\nThe results stay in status; `kueuebench fetch {name} -o DIR` tries again.")
            code = code or options.BAD_INPUT
    ended["metadata"].pop("managedFields", None)
    return ended, code


def run(
    file: options.File = None,
    name: options.Name = None,
    queue: options.Queue = None,
    profile: options.Profile = None,
    scenario: options.Scenario = None,
    counts: options.Counts = None,
    repeats: options.Repeats = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Download the files here and write report.html. Several runs each get a folder in it.",
        ),
    ] = None,
    sandbox: Annotated[
        bool,
        typer.Option("--sandbox", help="Start a sandbox for this run, as its tenant team-a, and stop it afterwards."),
    ] = False,
    url: options.Url = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    as_json: options.AsJson = False,
) -> None:
    """Apply a BenchmarkRun, show its progress, and print its results."""
    from kueuebench.cli import cluster, downloading, inputs, terminal

    runs = inputs.RunFlags(file, name, queue, profile, scenario, counts, repeats).runs("bench" if sandbox else None)
    if sandbox and (kubeconfig or context or url):
        raise UserError("--sandbox starts a cluster of its own; drop it, or drop --kubeconfig, --context and --url")
    folders = [output and (output / document.name if len(runs) > 1 else output) for document in runs]
    if sandbox:
        namespace = namespace or runs[0].metadata.get("namespace") or SANDBOX_TENANTS[0]
        for folder in filter(None, folders):
            downloading.check_folder(folder, None)

    async def work(client: "Client") -> list[tuple["Json", int]]:
        places = [cluster.namespace_of(client, namespace, document) for document in runs]
        return [await _run_one(client, *one, url, as_json) for one in zip(runs, places, folders, strict=True)]

    with _sandbox(namespace or "") if sandbox else nullcontext(kubeconfig) as config:
        ended = cluster.with_client(config, context, work)
    if as_json:
        objects = [obj for obj, _ in ended]
        terminal.print_json(objects[0] if len(objects) == 1 else {"apiVersion": "v1", "kind": "List", "items": objects})
    worst_first = [options.FAILED, options.BAD_INPUT, options.INCONCLUSIVE, options.PASSED]
    raise typer.Exit(min((code for _, code in ended), key=worst_first.index))
