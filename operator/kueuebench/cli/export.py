"""`kueuebench export`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.api.names import KUEUE_NAMESPACE
from kueuebench.cli import options


def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder to write to.")],
    kueue_namespace: Annotated[str, typer.Option(help="Where Kueue runs.")] = KUEUE_NAMESPACE,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
) -> None:
    """Write a live cluster's queues, Kueue Configuration and nodes as a set-up. It changes nothing and reads no
    Secrets."""
    from kueuebench.cli import cluster, terminal
    from kueuebench.cli.remote import checked_name
    from kueuebench.report.output import require_empty, store
    from kueuebench.setups import export as exporting

    require_empty(output)
    checked_name("namespace", kueue_namespace)
    found = cluster.with_client(
        kubeconfig,
        context,
        lambda client: exporting.read(client, cluster.namespace_of(client, namespace), kueue_namespace),
    )
    if not (found.entries or found.configuration):
        raise UserError("\n".join(["nothing could be read; ask for the rights in docs/setups.md", *found.not_read]))
    store(output, found.files())
    counts = Counter(entry.kind for entry in found.entries) + Counter(Configuration=int(bool(found.configuration)))
    terminal.show(f"Wrote to {output}: {', '.join(f'{count} {kind}' for kind, count in counts.items())}")
    if found.not_read:
        terminal.show(f"Not read, as {exporting.NOT_READ} also says:")
        terminal.show("\n".join(f"  {line}" for line in found.not_read))
