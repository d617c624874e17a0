"""`kueuebench run`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.api.documents import Document
    from kueuebench.api.names import Json
    from kueuebench.kube.client import Client


async def _run_one(
    client: "Client",
    document: "Document",
    namespace: str,
    folder: Path | None,
    url: str | None,
    as_json: bool,
    in_sandbox: bool,
) -> tuple["Json", int]:
    from kueuebench.api.names import API_VERSION, RUNS
    from kueuebench.api.run import RunStatus
    from kueuebench.cli import downloading, following, summary, terminal
    from kueuebench.cli.progress import Display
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
    with Display() as display:
        ended = await following.follow(client, applied, display, outlives=not in_sandbox)
    status = RunStatus.model_validate(ended["status"])
    if not as_json:
        summary.show(ended)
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
        typer.Option("--sandbox", help="Start a sandbox for this run, and stop it afterwards."),
    ] = False,
    setup: options.Setup = None,
    kueue_version: options.KueueVersion = None,
    kueue_binary: options.KueueBinary = None,
    kueue_manifests: options.KueueManifests = None,
    admission_check_delay: options.CheckDelay = None,
    url: options.Url = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    as_json: options.AsJson = False,
) -> None:
    """Apply a BenchmarkRun, show its progress, and print its results."""
    from kueuebench.cli import cluster, downloading, inputs, terminal

    flags = inputs.RunFlags(file, name, queue, profile, scenario, counts, repeats)
    if sandbox and (kubeconfig or context or url):
        raise UserError("--sandbox starts a cluster of its own; drop it, or drop --kubeconfig, --context and --url")
    if not sandbox and (setup or kueue_version or kueue_binary or kueue_manifests or admission_check_delay):
        raise UserError("--setup, --admission-check-delay and the --kueue flags describe a sandbox; add --sandbox")
    runs = flags.runs("bench" if sandbox else None)
    folders = [output and (output / document.name if len(runs) > 1 else output) for document in runs]

    async def work(client: "Client") -> list[tuple["Json", int]]:
        places = [cluster.namespace_of(client, namespace, document) for document in runs]
        return [await _run_one(client, *one, url, as_json, sandbox) for one in zip(runs, places, folders, strict=True)]

    with ExitStack() as stack:
        if sandbox:
            from kueuebench.cli import one_off
            from kueuebench.sandbox import Options, control
            from kueuebench.setups import reading

            for folder in filter(None, folders):
                downloading.check_folder(folder, None)
            chosen = Options(
                setup=tuple(setup or ()),
                kueue_version=kueue_version,
                kueue_binary=kueue_binary,
                kueue_manifests=kueue_manifests,
                admission_check_delay=admission_check_delay,
            )
            given = reading.read(chosen.setup)
            for document in runs:
                document.metadata["namespace"] = one_off.namespace_for(document, namespace, given)
            blueprint = control.plan(chosen, given, terminal.say)
            kubeconfig = stack.enter_context(one_off.sandbox(blueprint, runs, terminal.say))
        ended = cluster.with_client(kubeconfig, context, work)
    if as_json:
        objects = [obj for obj, _ in ended]
        terminal.print_json(objects[0] if len(objects) == 1 else {"apiVersion": "v1", "kind": "List", "items": objects})
    worst_first = [options.FAILED, options.BAD_INPUT, options.INCONCLUSIVE, options.PASSED]
    raise typer.Exit(min((code for _, code in ended), key=worst_first.index))
