"""`kueuebench resources`."""

import re
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.cli import options

if TYPE_CHECKING:
    from kueuebench.analysis.node_totals import NodeTotals
    from kueuebench.kube.client import Client


class StatusField(StrEnum):
    ALLOCATABLE = "allocatable"
    CAPACITY = "capacity"


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UserError(f"--pattern {pattern!r} is not a regular expression ({error}); write it like ^gpu-") from None


async def _add_nodes(
    client: "Client", totals: "NodeTotals", selector: str, patterns: list[re.Pattern[str]], schedulable: bool
) -> None:
    from kueuebench.analysis.node_totals import is_schedulable
    from kueuebench.kube.client import path
    from kueuebench.kube.errors import ApiError

    try:
        async for page in client.pages(path("v1", "nodes"), {"labelSelector": selector}):
            for node in page["items"]:
                named = not patterns or any(pattern.search(node["metadata"]["name"]) for pattern in patterns)
                if named and (not schedulable or is_schedulable(node)):
                    totals.add(node)
    except ApiError as error:
        if error.status == 403:
            raise UserError(
                f"you may not list nodes ({error}); tenants usually cannot, so ask the platform team to run this"
            ) from None
        if error.status == 400:
            raise UserError(f"--selector: {error}; write it like pool=gpu or 'zone in (a,b)'") from None
        raise


def _show(answer: Json) -> None:
    from rich import box
    from rich.table import Table

    from kueuebench.api import units
    from kueuebench.cli import terminal

    table = Table("Resource", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in ("Quantity", "About", "On nodes"):
        table.add_column(heading, justify="right", overflow="fold")
    for name, entry in answer["resources"].items():
        in_bytes = name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")
        about = units.show_bytes(units.amount(name, entry["quantity"])) if in_bytes else ""
        table.add_row(*map(terminal.plain, (name, entry["quantity"], about, str(entry["nodes"]))))
    scaled = "" if answer["scale"] == 1 else f", times {answer['scale']} and rounded down"
    terminal.show(f"{answer['field'].capitalize()} of {answer['nodes']} node{'s' * (answer['nodes'] != 1)}{scaled}")
    terminal.show(table)
    if answer["unschedulableNodes"]:
        terminal.say(f"Cordoned or not Ready: {answer['unschedulableNodes']} of them. --schedulable leaves those out.")


def resources(
    selector: Annotated[
        str, typer.Option("--selector", "-l", help="Only nodes with these labels, as in kubectl: pool=gpu.")
    ] = "",
    pattern: Annotated[
        list[str] | None,
        typer.Option("--pattern", "-p", help="Only nodes whose name matches this regular expression; may be repeated."),
    ] = None,
    schedulable: Annotated[
        bool, typer.Option("--schedulable", help="Leave out nodes that are cordoned or not Ready.")
    ] = False,
    field: Annotated[
        StatusField, typer.Option(help="allocatable is what pods can use; capacity includes the system's reserve.")
    ] = StatusField.ALLOCATABLE,
    scale: Annotated[str, typer.Option(help="The share to print, like 0.8 or 80%.")] = "1",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", hidden=True)] = None,
    as_json: options.AsJson = False,
) -> None:
    """Sum what the nodes hold, GPUs included, to size a quota."""
    from kueuebench.analysis.node_totals import NodeTotals, parse_scale
    from kueuebench.api import units
    from kueuebench.cli import cluster, terminal

    share, patterns, totals = parse_scale(scale), list(map(_compiled, pattern or [])), NodeTotals(field.value)
    cluster.with_client(kubeconfig, context, lambda client: _add_nodes(client, totals, selector, patterns, schedulable))
    if not totals.nodes:
        raise UserError("no node matches; `kubectl get nodes --show-labels` lists them with their labels")
    answer = {
        "field": field.value,
        "scale": float(share),
        "nodes": totals.nodes,
        "unschedulableNodes": totals.unschedulable,
        "resources": {
            name: {"quantity": units.format_quantity(name, amount), "nodes": totals.holders[name]}
            for name, amount in totals.amounts(share).items()
        },
    }
    if as_json:
        terminal.print_json(answer)
    else:
        _show(answer)
