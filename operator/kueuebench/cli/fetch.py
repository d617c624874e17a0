"""`kueuebench fetch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.kube.client import Client


def fetch(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A BenchmarkRun that has ended.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for its files.")],
    url: options.Url = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
) -> None:
    """Download a run's files, verify their checksums and write the report."""
    from kueuebench.api.names import API_VERSION, RUNS
    from kueuebench.cli import cluster, downloading
    from kueuebench.cli.remote import Remote, checked_name
    from kueuebench.kube.client import path

    async def work(client: "Client") -> None:
        where = cluster.namespace_of(client, namespace)
        run = await client.get(path(API_VERSION, RUNS, where, checked_name("BenchmarkRun", name)))
        if run is None:
            raise UserError(
                f"there is no BenchmarkRun {name} in namespace {where}; `kubectl get brun -n {where}` lists them"
            )
        await downloading.download(Remote(client, where, url), run, output)

    cluster.with_client(kubeconfig, context, work)
