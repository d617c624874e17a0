"""`kueuebench fetch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, GROUP, RUNS, SCHEDULES
from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.kube.client import Client

_KINDS = {RUNS: ("BenchmarkRun", "brun"), SCHEDULES: ("BenchmarkSchedule", "bsched")}


def _split(argument: str) -> tuple[list[str], str]:
    """The kinds to look among, in order, and the name. It takes what `kubectl get -o name` prints."""
    prefix, slash, name = argument.partition("/")
    if not slash:
        return list(_KINDS), argument
    word = prefix.lower().removesuffix(f".{GROUP}").removesuffix("s")
    for plural, (kind, short) in _KINDS.items():
        if word in (short, kind.lower(), kind.lower().removeprefix("benchmark")):
            return [plural], name
    raise UserError(f"{argument!r} is not the name of a run or schedule; write NAME, run/NAME or schedule/NAME")


def fetch(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="A BenchmarkRun that has ended, or schedule/NAME for a schedule's history."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for its files.")],
    url: options.Url = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
) -> None:
    """Download a run's files or a schedule's history, verify the checksums and write the report."""
    from kueuebench.cli import cluster, downloading
    from kueuebench.cli.remote import Remote, checked_name
    from kueuebench.kube.client import path

    plurals, name = _split(name)
    kind, short = _KINDS[plurals[0]]

    async def work(client: "Client") -> None:
        where = cluster.namespace_of(client, namespace)
        remote = Remote(client, where, url)
        for plural in plurals:
            if found := await client.get(path(API_VERSION, plural, where, checked_name(kind, name))):
                if plural == RUNS:
                    return await downloading.download(remote, found, output)
                return await downloading.download_history(client, remote, found, output)
        nor = ", nor a schedule of that name" if len(plurals) > 1 else ""
        raise UserError(
            f"there is no {kind} {name} in namespace {where}{nor}; `kubectl get {short} -n {where}` lists them"
        )

    cluster.with_client(kubeconfig, context, work)
