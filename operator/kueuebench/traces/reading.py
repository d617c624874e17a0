"""From a path and the flags to a Trace, whatever the format."""

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kueuebench.api.errors import UserError
from kueuebench.artifacts.reader import RECORD
from kueuebench.traces import formats, mapping, observed, redraft, source, times
from kueuebench.traces.column import quoted
from kueuebench.traces.draft import Draft, Entry
from kueuebench.traces.flags import DATE_ORDERS, DECIMAL_MARKS, FORMATS, Flags
from kueuebench.traces.trace import Trace, TraceJob

__all__ = ["Flags", "read"]

_EXTENDED_RESOURCE = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?", re.ASCII)


def _checked(flags: Flags) -> Flags:
    """`--column queue=` and `--column priority=` are aliases of `--queue-by` and `--priority-by`."""
    choices = {
        "--format": (flags.format, FORMATS),
        "--date-order": (flags.date_order, DATE_ORDERS),
        "--decimal-mark": (flags.decimal_mark, DECIMAL_MARKS),
    }
    for flag, (value, known) in choices.items():
        if value is not None and value not in known:
            raise UserError(f"{flag}: {quoted(value)} is unknown; use {' or '.join(known)}")
    if flags.first is not None and flags.first < 1:
        raise UserError("--first: it must be at least 1")
    if not _EXTENDED_RESOURCE.fullmatch(flags.gpu_resource):
        raise UserError(f"--gpu-resource: {quoted(flags.gpu_resource)} is no resource; write it like amd.com/gpu")
    times.zone_of(flags.time_zone)
    columns = dict(flags.columns)
    queue_by, priority_by = columns.pop("queue", None), columns.pop("priority", None)
    return dataclasses.replace(
        flags, columns=columns, queue_by=flags.queue_by or queue_by, priority_by=flags.priority_by or priority_by
    )


def _note_idle_flags(found: Draft, flags: Flags) -> None:
    tables = ("sacct", "csv")
    uses = {
        "--column": (flags.columns, ("csv",)),
        "--header": (flags.header, tables),
        "--date-order": (flags.date_order, tables),
        "--decimal-mark": (flags.decimal_mark, tables),
        "--time-zone": (flags.time_zone, tables),
        "--gpu-resource": (flags.gpu_resource != Flags.gpu_resource, tables),
    }
    for flag, (is_given, used_by) in uses.items():
        if is_given and found.format not in used_by:
            found.tally.note(f"{flag} has no effect on a trace of the format {found.format}.")


def _require_jobs(found: Draft) -> None:
    if found.entries:
        return
    reasons = [f"{each.rows:,} dropped: {each.reason} ({each.example})" for each in found.tally.remarks]
    raise UserError(f"no job is left to replay; {'; '.join(reasons)}" if reasons else "it has no jobs")


def _earliest(found: Draft, count: int | None) -> list[Entry]:
    entries = sorted(found.entries, key=lambda entry: entry.submitted_at)
    kept = entries[:count]
    later = {entry.row for entry in entries[len(kept) :]} - {entry.row for entry in kept}
    for row in sorted(later):
        found.tally.drop(f"it is not among the first {count} jobs (--first)", found.places[row])
    return kept


def _count_guesses(found: Draft, entries: Sequence[Entry]) -> None:
    """Once for a row, however many jobs it makes."""
    by_row = {entry.row: entry.guesses for entry in entries if entry.guesses}
    for row in sorted(by_row):
        for guess in dict.fromkeys(by_row[row]):
            found.tally.guess(guess, found.places[row])


def _unique_ids(found: Draft, entries: Sequence[Entry]) -> list[str]:
    taken = {entry.id for entry in entries}
    uses: Counter[str] = Counter()
    ids = []
    renamed_rows = set()
    for entry in entries:
        uses[entry.id] += 1
        if uses[entry.id] == 1:
            ids.append(entry.id)
            continue
        while f"{entry.id}#{uses[entry.id]}" in taken:
            uses[entry.id] += 1
        ids.append(f"{entry.id}#{uses[entry.id]}")
        renamed_rows.add(entry.row)
    for row in sorted(renamed_rows):
        found.tally.guess("an earlier job has its id, so it is a job of its own, as ID#2 or on", found.places[row])
    return ids


def _with_queues(
    found: Draft, entries: list[Entry], flags: Flags, local_queues: list[str]
) -> tuple[list[Entry], list[str]]:
    queues = mapping.queues(found, entries, flags, local_queues)
    for row in sorted({entry.row for entry, queue in zip(entries, queues, strict=True) if queue == mapping.NOWHERE}):
        found.tally.drop("--map-queue sends it nowhere", found.places[row])
    kept = [entry for entry, queue in zip(entries, queues, strict=True) if queue != mapping.NOWHERE]
    if not kept:
        raise UserError("--map-queue drops every job; keep some")
    return kept, [queue for queue in queues if queue != mapping.NOWHERE]


def _finished(found: Draft, flags: Flags, local_queues: list[str]) -> Trace:
    _require_jobs(found)
    _note_idle_flags(found, flags)
    entries = _earliest(found, flags.first)
    entries, queues = _with_queues(found, entries, flags, local_queues)
    _count_guesses(found, entries)
    ids = _unique_ids(found, entries)
    priorities = mapping.priorities(found, entries, flags)
    jobs = [
        TraceJob(
            id=job_id,
            submitted_at=entry.submitted_at,
            run_time=entry.run_time,
            pod_sets=entry.pod_sets,
            queue=queue,
            priority=priority,
            priority_class=priority_class,
            real_wait=entry.real_wait,
            at_start=entry.at_start,
            kueue_order=entry.kueue_order,
            is_run_time_guessed=entry.is_run_time_guessed,
        )
        for entry, job_id, queue, (priority, priority_class) in zip(entries, ids, queues, priorities, strict=True)
    ]
    tally = found.tally
    return Trace(found.format, jobs, found.rows, tally.remarks, tally.notes, found.begins_at, found.is_from_kueue)


def _observed(path: Path, flags: Flags) -> Draft | None:
    """None for a file of another format."""
    if flags.format not in (None, "observed"):
        return None
    folder = path.parent if path.name == RECORD else path
    if flags.format or folder.is_dir():
        return redraft.draft_of(observed.read(folder))
    return None


def read(path: Path, flags: Flags, local_queues: list[str]) -> Trace:
    """`local_queues` are those of the set-up, as NAMESPACE/NAME. The path `-` is standard input."""
    flags = _checked(flags)
    run = _observed(path, flags)
    try:
        return _finished(run or formats.read(source.text_of(path), flags), flags, local_queues)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
