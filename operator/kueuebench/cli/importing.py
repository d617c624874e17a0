"""`kueuebench import`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError

if TYPE_CHECKING:
    from kueuebench.api.loading import M
    from kueuebench.api.names import Json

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


def _as_yaml(document: "Json") -> str:
    import yaml

    # The round trip unshares the queues' policy, which YAML would write as aliases.
    return yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False, default_flow_style=None, width=120)


def _tell_of_nodes(generator: Path, pools: "list[Json]", file: Path | None) -> None:
    from kueuebench.api import loading
    from kueuebench.api.names import API_VERSION
    from kueuebench.cli import terminal
    from kueuebench.setups.spec import KIND, SandboxSpec

    try:
        loading.validate(SandboxSpec, {"nodePools": pools})
    except UserError as error:
        raise UserError(f"{generator}: topology has no equivalent node pool:\n{error}") from None
    text = _as_yaml({"apiVersion": API_VERSION, "kind": KIND, "spec": {"nodePools": pools}})
    if file is None:
        terminal.say("note: the run needs these nodes. --node-pools FILE saves them for a sandbox's --setup.")
        print(text, end="", file=sys.stderr)
        return
    try:
        file.write_text(text)
    except OSError as error:
        raise UserError(
            f"--node-pools: cannot write {file}: {error.strerror}; name a file in a writable folder"
        ) from None
    terminal.say(f"note: the run needs {pools[0]['count']:,} nodes. A sandbox gets them with --setup {file}")


@app.command("kueue-perf")
def kueue_perf(
    generator: Annotated[
        Path, typer.Argument(metavar="GENERATOR.yaml", help="A generator file of Kueue's performance tests.")
    ],
    rangespec: Annotated[
        Path | None, typer.Argument(metavar="[RANGESPEC.yaml]", help="The test's limits, which become thresholds.")
    ] = None,
    name: Annotated[str, typer.Option(help="The run's name.")] = "kueue-perf",
    ignore_topology: Annotated[
        bool, typer.Option("--ignore-topology", help="Import a topology-aware generator without its placement.")
    ] = False,
    node_pools: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the nodes that its topology needs here, for --setup.")
    ] = None,
) -> None:
    """Print the BenchmarkRun that is equivalent to one of Kueue's own performance tests."""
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
    pools = [] if ignore_topology else config.node_pools()
    if pools:
        _tell_of_nodes(generator, pools, node_pools)
    elif node_pools:
        raise UserError("--node-pools: no topology is imported, so the run needs no nodes of its own; drop the flag")
    print(_as_yaml(manifest), end="")
