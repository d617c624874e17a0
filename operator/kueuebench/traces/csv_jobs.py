"""Any table with one row for each job."""

from collections.abc import Mapping
from functools import partial

from kueuebench.api.errors import UserError
from kueuebench.api.log import SECOND
from kueuebench.traces import csv_fields, draft, durations, limits, numbers, sacct, times
from kueuebench.traces.column import MISSING, listed, plain
from kueuebench.traces.csv_fields import Choice
from kueuebench.traces.csv_sizes import Sizes
from kueuebench.traces.draft import Draft, Entry, Tally, UnusableRowError
from kueuebench.traces.flags import Flags
from kueuebench.traces.header import Header
from kueuebench.traces.table import Table, delimited_rows

_RUNNING = ("running", "active")
_WAITING = ("pending", "waiting", "queued")
_INCLUDES_WAIT = "its start is unknown, so its run time is from its submission to its end, with any wait"


def _require_fields(chosen: Mapping[str, Choice], names: list[str]) -> None:
    needs = {
        "the submission time": (["submit"], "--column submit=NAME"),
        "the run time": (["duration", "end"], "--column duration=NAME, or start= and end="),
        "the size": (list(csv_fields.SIZES), "--column cpu=NAME, gpu= or memory="),
    }
    lacking = [f"{what} (add {flag})" for what, (fields, flag) in needs.items() if not chosen.keys() & fields]
    if lacking:
        raise UserError(f"no column is known to hold {' or '.join(lacking)}. The columns are {listed(names)}")


def _drop_named_counts(table: Table, chosen: dict[str, Choice]) -> None:
    """A column `node` or `pod` more often says which than how many."""
    for field in ("nodes", "pods"):
        if field in chosen and not chosen[field].is_from_flag:
            column = table.at(chosen[field].position)
            has_names = not any(map(numbers.is_number, column.values))
            if plain(column.name) in ("node", "pod") or has_names:
                del chosen[field]


def _decimal_mark(table: Table, chosen: Mapping[str, Choice], tally: Tally) -> str:
    columns = [table.at(choice.position) for field, choice in chosen.items() if field not in ("id", "state")]
    mark = numbers.decimal_mark(columns, table.header.delimiter)
    for column in filter(numbers.has_doubtful_points, columns):
        kind = "a fraction" if mark == "." else "thousands"
        tally.note(f"In {column.name}, {column.values[0]} is taken as {kind}. --decimal-mark changes that.")
    return mark


class _Timing:
    """When each row's job arrived, and how long it waited and ran."""

    def __init__(self, table: Table, chosen: Mapping[str, Choice], mark: str, flags: Flags, tally: Tally) -> None:
        self._chosen = chosen
        fields = [field for field in csv_fields.TIMES if field in chosen]
        columns = [table.at(chosen[field].position) for field in fields]
        units = [csv_fields.unit_of(field, chosen[field]) for field in fields]
        read = dict(zip(fields, times.read(columns, units, mark, flags, tally), strict=True))
        self._last = max((time for column in read.values() for time in column if time), default=0)
        for field in ("duration", "wait"):
            if field in chosen:
                column, unit = table.at(chosen[field].position), csv_fields.unit_of(field, chosen[field])
                read[field] = column.read(partial(durations.duration, unit=unit, mark=mark))
                if unit is None and any(map(numbers.is_number, column.values)):
                    tally.note(f"{column.name} is taken as seconds. If not, add --column {field}={column.name}:UNIT.")
        absent: list[int | None] = [None] * len(table.places)
        self._arrivals, self._starts, self._ends, self._durations, self._waits = (
            read.get(field, absent) for field in ("submit", "start", "end", "duration", "wait")
        )
        self._states = table.at(chosen["state"].position).read(str.lower) if "state" in chosen else None

    def _start(self, row: int, arrival: int) -> int | None:
        start, wait = self._starts[row], self._waits[row]
        if start is None and wait is not None:
            return arrival + wait
        # Some exports have 0 for a time that never came.
        return None if start == 0 and arrival > 0 else start

    def _run_time(self, row: int, arrival: int, start: int | None, guesses: list[str]) -> int:
        end, duration = self._ends[row], self._durations[row]
        if end == 0 and arrival > 0:
            end = None
        if duration is not None and self._chosen["duration"].is_from_flag:
            return duration
        if start is not None and end is not None:
            if duration is not None and abs(end - start - duration) < SECOND:
                return duration
            if duration is not None:
                guesses.append("its duration is not its end less its start, which is taken instead")
            return end - start
        if start is None and "start" in self._chosen and not duration:
            raise UnusableRowError(draft.NEVER_STARTED)
        if duration is not None:
            return duration
        if end is not None:
            guesses.append(_INCLUDES_WAIT)
            return end - arrival
        if start is not None and "end" in self._chosen and (not self._states or self._states[row] in _RUNNING):
            guesses.append(draft.STILL_RUNNING)
            return self._last - start
        raise UnusableRowError(draft.NO_RUN_TIME)

    def of_row(self, row: int, guesses: list[str]) -> tuple[int, int, int | None]:
        """The arrival, the run time and the real wait."""
        arrival = self._arrivals[row]
        if arrival is None:
            raise UnusableRowError(draft.NO_ARRIVAL)
        start = self._start(row, arrival)
        state = self._states[row] if self._states else None
        if state in _WAITING and start is None and not self._durations[row]:
            raise UnusableRowError(draft.NEVER_STARTED)
        run_time = self._run_time(row, arrival, start, guesses)
        if run_time < 0:
            raise UnusableRowError(draft.NEGATIVE_RUN_TIME)
        if state in _RUNNING and draft.STILL_RUNNING not in guesses:
            guesses.append(draft.STILL_RUNNING)
        if start is not None and start < arrival:
            guesses.append(draft.EARLY_START)
            start = None
        return arrival, run_time, None if start is None else start - arrival


def _offer_labels(found: Draft, table: Table, chosen: Mapping[str, Choice], flags: Flags) -> None:
    """Says which columns may hold queues and priorities."""
    taken = {table.header.names[choice.position] for choice in chosen.values()}
    queues = [name for name in table.names_among(csv_fields.QUEUES) if name not in taken]
    queue, namespace = table.column("queue"), table.column("namespace")
    if queue and queue.name in queues and queue.values and all(map(numbers.is_number, queue.values)):
        queues.remove(queue.name)
        if not flags.queue_by:
            found.tally.note(
                f"{queue.name} holds numbers, which may be waits, so it is not taken for the queue. "
                f"If it is the queue, add --queue-by {queue.name}."
            )
    elif namespace and queues and plain(queues[0]) in ("localqueue", "queue", "queuename"):
        both = f"{namespace.name}/{queues[0]}"
        pairs = zip(namespace.cells, found.columns[queues[0]], strict=True)
        found.columns[both] = [name if "/" in name else f"{space}/{name}" for space, name in pairs]
        queues.insert(0, both)
    priorities = table.names_among(csv_fields.PRIORITIES)
    found.queue_columns = queues
    found.own_priority_column = priorities[0] if priorities else None
    found.priority_columns = [*priorities, *table.names_among(["qos"]), *queues]


def _described(chosen: Mapping[str, Choice], names: list[str]) -> str:
    parts = [
        f"{field}={names[choice.position]}" + (f":{choice.unit}" if choice.unit else "")
        for field, choice in chosen.items()
    ]
    return f"The columns taken are {', '.join(parts)}. --column changes them."


def read(lines: list[str], header: Header, flags: Flags) -> Draft:
    tally = Tally()
    chosen = csv_fields.choose(header.names, flags.columns)
    _require_fields(chosen, header.names)
    table = Table(header, delimited_rows(lines, header), tally)
    _drop_named_counts(table, chosen)
    tally.note(_described(chosen, header.names))
    mark = flags.decimal_mark or _decimal_mark(table, chosen, tally)
    timing = _Timing(table, chosen, mark, flags, tally)
    sizes = Sizes(table, chosen, mark, flags.gpu_resource, tally)
    ids = table.at(chosen["id"].position).cells if "id" in chosen else None
    found = Draft("csv", table.count, tally, table.places, table.by_name())
    _offer_labels(found, table, chosen, flags)
    # The output of sacct comes here if a column was added to it.
    has_steps = any(job_id.endswith((".batch", ".extern")) for job_id in ids or ())
    for row, place in enumerate(table.places):
        if ids and has_steps and sacct.STEP.fullmatch(ids[row]):
            tally.drop(draft.IS_A_STEP, place)
            continue
        guesses: list[str] = []
        try:
            arrival, run_time, wait = timing.of_row(row, guesses)
            pod_sets = sizes.of_row(row, guesses)
        except UnusableRowError as reason:
            tally.drop(str(reason), place)
            continue
        if run_time > limits.DURATION:
            raise UserError(f"{place}: the job runs for more than the limit of {limits.YEARS} years; correct its times")
        job_id = ids[row] if ids and ids[row].lower() not in MISSING else str(table.numbers[row])
        is_guessed = draft.STILL_RUNNING in guesses or _INCLUDES_WAIT in guesses
        found.entries.append(Entry(row, job_id, arrival, run_time, pod_sets, wait, tuple(guesses), is_guessed))
    return found
