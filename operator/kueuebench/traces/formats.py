"""Tells a file's format from its content, and hands it to that format's reader."""

import re
from itertools import islice

from kueuebench.api.errors import UserError
from kueuebench.traces import csv_fields, csv_jobs, header, sacct, source, swf, workloads
from kueuebench.traces.column import listed, plain
from kueuebench.traces.draft import Draft
from kueuebench.traces.flags import Flags
from kueuebench.traces.header import Header

_OPENING = 65_536
_OBJECTS = re.compile(r"\A\s*(\{|\[\s*[{\]])|^[- \t]*\"?(apiVersion\"? ?: |items\"? ?:( \[|$))", re.MULTILINE)
_KUBECTL_TABLE = re.compile(r"^(NAMESPACE +)?NAME +QUEUE +(RESERVED IN|ADMITTED)", re.MULTILINE)
_SWF_LINES = 20


def _is_swf(lines: list[str]) -> bool:
    uncommented = (line for line in lines if line.strip() and not line.lstrip().startswith(";"))
    return any(map(swf.is_job, islice(uncommented, _SWF_LINES)))


def _header(lines: list[str], flags: Flags) -> Header | None:
    if flags.header:
        return header.given(lines, flags.header)
    known = {*sacct.NAMES, *csv_fields.QUEUES, *csv_fields.PRIORITIES}
    for value in filter(None, flags.columns.values()):
        known |= {plain(value), plain(csv_fields.without_unit(value))}
    return header.find(lines, lambda name: plain(name) in known or bool(csv_fields.fields_of(name)))


def _no_header(lines: list[str]) -> UserError:
    widest = header.widest(lines)
    if not widest:
        return UserError("it is no table, SWF log or dump of Workloads; --format names the format that it should have")
    return UserError(
        f"no line is a header with known names; line {widest.body} has {listed(widest.names[:12])}. "
        "If that is the header, say what its columns hold with --column submit=NAME, duration=NAME and cpu=NAME or "
        f"gpu=NAME. If the file has none, name its {len(widest.names)} columns with --header NAME,NAME,..."
    )


def read(text: str, flags: Flags) -> Draft:
    opening = text[:_OPENING]
    if flags.format == "workloads" or (not flags.format and _OBJECTS.search(opening)):
        return workloads.read(text, [key for key in (flags.queue_by, flags.priority_by) if key])
    if _KUBECTL_TABLE.search(opening):
        raise UserError(f"kubectl's table has no times or sizes; use the output of {workloads.COMMAND}")
    lines = source.lines_of(text)
    if flags.format == "swf":
        return swf.read(lines)
    found = _header(lines, flags)
    # The comments of an SWF log may name its fields.
    is_comment = found and not flags.header and re.match(r"\s*;\s", lines[found.body - 1])
    if not flags.format and (not found or is_comment) and _is_swf(lines):
        return swf.read(lines)
    if not found:
        raise _no_header(lines)
    if flags.format == "sacct" or (not flags.format and not flags.columns and sacct.is_its_header(found)):
        return sacct.read(lines, found, flags)
    return csv_jobs.read(lines, found, flags)
