"""`kueuebench import`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError

if TYPE_CHECKING:
    from kueuebench.api.loading import M

app = typer.Typer(no_args_is_help=True, help="Turn another tool's benchmark into a BenchmarkRun.")


def _read(model: "type[M]", file: Path, list_key: str | None = None) -> "M":
    from kueuebench.api import loading

    documents = loading.read_documents(file)
    if len(documents) != 1:
        raise UserError(f"{file} has {len(documents)} YAML documents; Kueue's runner takes exactly one")
    (document,) = documents
    try:
        return loading.validate(model, {list_key: document} if list_key and isinstance(document, list) else document)
    except UserError as error:
        raise UserError("\n".join(f"{file}: {line}" for line in str(error).splitlines())) from None


@app.command("kueue-perf")
def kueue_perf(
    generator: Annotated[
        Path, typer.Argument(metavar="GENERATOR.yaml", help="A generator file of Kueue's performance tests.")
    ],
    rangespec: Annotated[
        Path | None, typer.Argument(metavar="[RANGESPEC.yaml]", help="Its limits, which become thresholds.")
    ] = None,
    name: Annotated[str, typer.Option(help="The run's name.")] = "kueue-perf",
    ignore_topology: Annotated[
        bool, typer.Option("--ignore-topology", help="Import a topology-aware generator without its placement.")
    ] = False,
) -> None:
    """Print the BenchmarkRun that is equivalent to one of Kueue's own performance tests."""
    import yaml

    from kueuebench.api import documents
    from kueuebench.api.names import API_VERSION
    from kueuebench.cli import terminal
    from kueuebench.scenarios.kueue_perf import Generator, Ranges, convert

    # Older generator files are the list of cohorts alone.
    config, ranges = _read(Generator, generator, list_key="cohorts"), _read(Ranges, rangespec) if rangespec else None
    spec, notes = convert(config, ranges, ignore_topology=ignore_topology)
    manifest = {"apiVersion": API_VERSION, "kind": "BenchmarkRun", "metadata": {"name": name}, "spec": spec}
    try:
        documents.parse(manifest)
    except UserError as error:
        raise UserError(f"{generator} has no equivalent run:\n{error}") from None
    for note in notes:
        terminal.say(f"note: {note}")
    # The round trip unshares the queues' policy, which YAML would write as aliases.
    print(yaml.safe_dump(json.loads(json.dumps(manifest)), sort_keys=False, default_flow_style=None, width=120), end="")
