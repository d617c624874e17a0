"""The options that say how a trace is read."""

from typing import Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.traces.flags import Flags

_PANEL = "The trace"
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        help="observed, workloads, sacct, swf or csv; by default it is detected from the content.",
        rich_help_panel=_PANEL,
    ),
]
Column = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=NAME[:UNIT]",
        help="A CSV's column for id, submit, start, end, duration, wait, state, nodes, pods, cpu, memory or gpu, "
        "as in memory=ram:GiB; may be repeated.",
        rich_help_panel=_PANEL,
    ),
]
Header = Annotated[
    str | None,
    typer.Option(
        "--header", metavar="NAME,NAME,...", help="The columns of a file that has no header.", rich_help_panel=_PANEL
    ),
]
Queue = Annotated[
    str | None,
    typer.Option(
        "--queue",
        metavar="NAMESPACE/NAME",
        help="The LocalQueue of the jobs that no mapping names. A Workload keeps its queue if the set-up has it.",
        rich_help_panel=_PANEL,
    ),
]
QueueBy = Annotated[
    str | None,
    typer.Option(
        "--queue-by",
        metavar="COLUMN",
        help="The column that decides a job's queue, such as account or partition.",
        rich_help_panel=_PANEL,
    ),
]
MapQueue = Annotated[
    list[str] | None,
    typer.Option(
        "--map-queue",
        metavar="VALUE=NAMESPACE/NAME",
        help="The LocalQueue of the jobs with that value, or - to drop them; may be repeated.",
        rich_help_panel=_PANEL,
    ),
]
PriorityBy = Annotated[
    str | None,
    typer.Option(
        "--priority-by",
        metavar="COLUMN",
        help="The column that decides a job's priority, such as qos.",
        rich_help_panel=_PANEL,
    ),
]
MapPriority = Annotated[
    list[str] | None,
    typer.Option(
        "--map-priority",
        metavar="VALUE=CLASS_OR_NUMBER",
        help="The priority of the jobs with that value; may be repeated.",
        rich_help_panel=_PANEL,
    ),
]
GpuResource = Annotated[
    str | None,
    typer.Option(
        "--gpu-resource", help="The resource of a trace's GPUs; by default nvidia.com/gpu.", rich_help_panel=_PANEL
    ),
]
DateOrder = Annotated[
    str | None,
    typer.Option("--date-order", help="dmy, mdy or ymd, for dates such as 01/02/2024.", rich_help_panel=_PANEL),
]
DecimalMark = Annotated[
    str | None,
    typer.Option("--decimal-mark", help="A point or a comma, for numbers such as 1,234.", rich_help_panel=_PANEL),
]
TimeZone = Annotated[
    str | None,
    typer.Option(
        "--time-zone",
        help="The zone of times that have none, such as Europe/Berlin; by default UTC.",
        rich_help_panel=_PANEL,
    ),
]
First = Annotated[
    int | None,
    typer.Option("--first", metavar="N", help="Take only the N jobs that arrive first.", rich_help_panel=_PANEL),
]


def _pairs(flag: str, form: str, texts: list[str] | None, *, is_of_columns: bool = False) -> dict[str, str]:
    """An equals sign may be part of what comes from the file: a column's name, or a value that is mapped."""
    pairs: dict[str, str] = {}
    for text in texts or ():
        key, sign, value = map(str.strip, text.partition("=") if is_of_columns else text.rpartition("="))
        if not sign or not (key if is_of_columns else value):
            raise UserError(f"{flag} {text}: write it as {form}")
        key = key.lower() if is_of_columns else key
        if pairs.setdefault(key, value) != value:
            raise UserError(f"{flag}: {key} is given as {pairs[key]} and as {value}; keep one")
    return pairs


def _names(header: str | None) -> tuple[str, ...]:
    """A header that is copied from sacct has bars for commas."""
    return tuple(name.strip() for name in header.replace("|", ",").split(",")) if header else ()


def flags(
    *,
    trace_format: str | None = None,
    column: list[str] | None = None,
    header: str | None = None,
    queue: str | None = None,
    queue_by: str | None = None,
    map_queue: list[str] | None = None,
    priority_by: str | None = None,
    map_priority: list[str] | None = None,
    gpu_resource: str | None = None,
    date_order: str | None = None,
    decimal_mark: str | None = None,
    time_zone: str | None = None,
    first: int | None = None,
) -> Flags:
    return Flags(
        format=trace_format and trace_format.lower(),
        columns=_pairs("--column", "FIELD=NAME or FIELD=NAME:UNIT", column, is_of_columns=True),
        header=_names(header),
        queue=queue,
        queue_by=queue_by,
        queue_map=_pairs("--map-queue", "VALUE=NAMESPACE/NAME", map_queue),
        priority_by=priority_by,
        priority_map=_pairs("--map-priority", "VALUE=CLASS or VALUE=NUMBER", map_priority),
        gpu_resource=gpu_resource or Flags.gpu_resource,
        date_order=date_order and date_order.lower(),
        decimal_mark=decimal_mark,
        time_zone=time_zone,
        first=first,
    )
