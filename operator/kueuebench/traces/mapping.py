"""Gives each job its LocalQueue and its priority, from the trace's own values and the flags."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from kueuebench.api import loading, names
from kueuebench.api.errors import UserError
from kueuebench.traces import limits, numbers
from kueuebench.traces.column import MISSING, listed, plain, quoted
from kueuebench.traces.draft import Draft, Entry
from kueuebench.traces.flags import Flags

Priority = tuple[int, str | None]
"""A value, and a class whose value takes its place."""

NOWHERE = "-"
"""The target of a --map-queue that drops its jobs."""
_CLASS = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_IN_DOUBT = re.compile(r"[^.,]*[.,][0-9]{3}")
_MEANT_AS_NUMBER = re.compile(r"[\W\d_]*\d[\W\d_]*(e[-+]?\d+)?|[-+]?(nan|inf|infinity)")


def _column_named(found: Draft, name: str, flag: str) -> str:
    for column in sorted(found.columns, key=lambda column: column != name):
        if plain(column) == plain(name):
            return column
    raise UserError(f"{flag}: there is no column {quoted(name)}; use one of {listed(found.columns)}")


def _first_with(found: Draft, columns: Iterable[str], test: Callable[[str], object]) -> str | None:
    return next((column for column in columns if any(map(test, set(found.columns[column])))), None)


def _lookup(mappings: Mapping[str, str]) -> Callable[[str], str | None]:
    """Letter case counts only between mappings that differ in nothing else."""
    folded = {value.casefold(): target for value, target in mappings.items()}
    return lambda value: mappings.get(value) or folded.get(value.casefold())


def _note_unused(found: Draft, column: str | None, mappings: Mapping[str, str], flag: str) -> None:
    cells = found.columns[column] if column else ()
    present = {value.casefold() for value in set(cells)}
    if unused := [value for value in mappings if value.casefold() not in present]:
        where = f" in {column}" if column else ""
        found.tally.note(f"{flag} names {listed(unused)}, which no row has{where}.")


def _counted(counts: Counter[str]) -> str:
    return listed(f"{value[:45] or '(empty)'} ({count:,})" for value, count in counts.most_common())


def _local_queue(name: str, local_queues: list[str], flag: str) -> str:
    """A NAME without its namespace will do where only one LocalQueue has it."""
    matches = [queue for queue in local_queues if name in (queue, names.queue_name(queue))]
    if len(matches) > 1:
        raise UserError(f"{flag}: several LocalQueues are named {name}; use one of {listed(matches)}")
    if not matches:
        advice = loading.suggestion(name, local_queues[:100])
        raise UserError(f"{flag}: the set-up has no LocalQueue {quoted(name)}; {advice}")
    return matches[0]


def _own_queues(local_queues: list[str], *, is_from_kueue: bool) -> dict[str, str]:
    """The values that stand for a LocalQueue with no flag: its full name, or a name or namespace that only it has."""
    own: dict[str, str] = {}
    for part in () if is_from_kueue else (names.queue_namespace, names.queue_name):
        counts = Counter(map(part, local_queues))
        own |= {part(queue) or "": queue for queue in local_queues if counts[part(queue)] == 1}
    return own | {queue: queue for queue in local_queues}


def _queue_column(found: Draft, flags: Flags, own: Mapping[str, str]) -> str | None:
    if flags.queue_by:
        return _column_named(found, flags.queue_by, "--queue-by")
    return (
        _first_with(found, found.queue_columns, _lookup(flags.queue_map))
        or _first_with(found, found.queue_columns, lambda value: value.casefold() in own)
        or next(iter(found.queue_columns), None)
    )


def _unmapped(column: str | None, counts: Counter[str], local_queues: list[str]) -> UserError:
    choices = f"The set-up has {listed(local_queues)}"
    if not column:
        return UserError(f"no column names a queue; add --queue NAMESPACE/NAME, or --queue-by COLUMN. {choices}")
    example = shlex.quote(f"{listed([counts.most_common(1)[0][0]])}={local_queues[0]}")
    return UserError(
        f"jobs with these values of {column} have no LocalQueue: {_counted(counts)}. "
        f"Add a flag like --map-queue {example} for each, or --queue NAMESPACE/NAME for all that are left; "
        f"VALUE={NOWHERE} drops jobs, and --queue-by picks another column. {choices}"
    )


def queues(found: Draft, entries: Sequence[Entry], flags: Flags, local_queues: list[str]) -> list[str]:
    """One for each entry, or NOWHERE."""
    if not local_queues:
        raise UserError("the set-up has no LocalQueue for its jobs; add one")
    targets = {
        name: _local_queue(name, local_queues, "--map-queue") for name in set(flags.queue_map.values()) - {NOWHERE}
    }
    mapped = _lookup({key: targets.get(name, NOWHERE) for key, name in flags.queue_map.items()})
    fallback = _local_queue(flags.queue, local_queues, "--queue") if flags.queue else None
    only = local_queues[0] if len(local_queues) == 1 else None
    own = _own_queues(local_queues, is_from_kueue=found.is_from_kueue)
    column = _queue_column(found, flags, own)
    _note_unused(found, column, flags.queue_map, "--map-queue")
    # What Kueue itself recorded is a fact, so --queue does not overrule it.
    recorded = found.columns["queue"] if found.is_from_kueue else None
    chosen = []
    unmapped: Counter[str] = Counter()
    for entry in entries:
        value = found.columns[column][entry.row] if column else ""
        kept = own.get(recorded[entry.row]) if recorded else None
        queue = mapped(value) or kept or fallback or own.get(value.casefold())
        if not queue and only and (recorded or flags.queue_map):
            found.tally.guess(f"it has no LocalQueue in the set-up, and goes to {only}", found.places[entry.row])
        if not (queue or only):
            unmapped[value] += 1
        chosen.append(queue or only or "")
    if unmapped:
        raise _unmapped(column, unmapped, local_queues)
    is_by_column = column and (flags.queue_map or not (fallback or only))
    counts = Counter(queue for queue in chosen if queue != NOWHERE)
    found.tally.note(f"Jobs for each LocalQueue{f', by {column}' if is_by_column else ''}: {_counted(counts)}.")
    return chosen


def _priority(text: str) -> Priority | None:
    """None for what is neither a number nor a name that a class can have."""
    if not _MEANT_AS_NUMBER.fullmatch(text[:40].lower()):
        return (0, text.lower()) if _CLASS.fullmatch(text.lower()) else None
    value = numbers.number(text, "," if "," in text else ".")
    if not -limits.PRIORITY - 1 <= value <= limits.PRIORITY:
        raise ValueError(f"is past the limit of {limits.PRIORITY:,} for a priority; correct it")
    if value % 1 or _IN_DOUBT.fullmatch(text):
        raise ValueError("is not plainly a whole number, which a priority must be; correct it")
    return int(value), None


def _target(value: str, text: str) -> Priority:
    try:
        priority = _priority(text)
    except ValueError as error:
        raise UserError(f"--map-priority {value}: {quoted(text)} {error}") from None
    if not priority:
        raise UserError(f"--map-priority {value}: {quoted(text)} is neither a number nor the name of a priority class")
    return priority


def _priority_column(found: Draft, flags: Flags) -> str | None:
    if flags.priority_by == "":
        return None
    if flags.priority_by:
        return _column_named(found, flags.priority_by, "--priority-by")
    return _first_with(found, found.priority_columns, _lookup(flags.priority_map)) or found.own_priority_column


def priorities(found: Draft, entries: Sequence[Entry], flags: Flags) -> list[Priority]:
    """One for each entry. A value that no flag maps is taken as it stands only in a column of priorities."""
    targets = {text: _target(value, text) for value, text in flags.priority_map.items()}
    mapped = _lookup(flags.priority_map)
    column = _priority_column(found, flags)
    _note_unused(found, column, flags.priority_map, "--map-priority")
    if not column:
        if not found.is_from_kueue:
            found.tally.note("All jobs have priority 0. --priority-by and --map-priority give them others.")
        return [(entry.priority, entry.priority_class) for entry in entries]
    found.tally.note(f"Priorities are by {column}. A higher number goes first, and a name is that of a priority class.")
    stands = column == found.own_priority_column or not flags.priority_map
    known: dict[str, Priority | None] = {}
    chosen = []
    for entry in entries:
        value, place = found.columns[column][entry.row], found.places[entry.row]
        if value not in known:
            try:
                own = _priority(value) if stands and not mapped(value) and value.lower() not in MISSING else None
            except ValueError as error:
                advice = "map it with --map-priority, or leave the column out with --column priority="
                raise UserError(f"{place}, column {column}: {quoted(value)} {error}, {advice}") from None
            known[value] = targets.get(mapped(value) or "", own)
        if not (known[value] or found.is_from_kueue):
            found.tally.guess(f"no --map-priority names its {column}, so its priority is 0", place)
        chosen.append(known[value] or (entry.priority, entry.priority_class))
    return chosen
