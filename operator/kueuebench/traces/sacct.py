"""Slurm's accounting, as `sacct -P` prints it."""

import re
from collections.abc import Sequence

from kueuebench.api.errors import UserError
from kueuebench.api.log import SECOND
from kueuebench.traces import csv_fields, draft, durations, limits, numbers, sacct_sizes, sizes, times
from kueuebench.traces.column import plain
from kueuebench.traces.draft import Draft, Entry, Tally, UnusableRowError
from kueuebench.traces.flags import Flags
from kueuebench.traces.header import SPACES, Header
from kueuebench.traces.sacct_rows import Splitter
from kueuebench.traces.sacct_sizes import Written
from kueuebench.traces.table import Table, delimited_rows
from kueuebench.traces.trace import TracePods

COMMAND = (
    "TZ=UTC sacct -a -X -D -P -S START -E END -o "
    "JobID,User,Account,Partition,QOS,Submit,Eligible,Start,End,ElapsedRaw,State,NNodes,ReqTRES,AllocTRES"
)
_TRES = ("alloctres", "reqtres")
_CPUS = ("alloccpus", "ncpus", "reqcpus")
_NODES = ("allocnodes", "nnodes", "reqnodes")
_ONLY_SLURMS = {*_TRES, "jobidraw", "elapsedraw", "alloccpus", "reqcpus", "reqmem", "eligible"}
_COMMON = ("jobid", "jobname", "submit", "start", "end", "elapsed", "state", "totalcpu")
NAMES = {*_ONLY_SLURMS, *_CPUS, *_NODES, *_COMMON}
_QUEUES = ("partition", "account", "qos", "group", "user", "cluster")
_PRIORITIES = ("qos", "partition", "account", "group", "user")

STEP = re.compile(r"\d+(_\d+|_\[.*\]|\+\d+)?\..+")
_ARRAY = re.compile(r"(\d+)_\[([^\]%]*)(%\d*)?(\]?).*")
_TASKS = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?")
_HETEROGENEOUS = re.compile(r"\d+\+\d+")
_UNFINISHED = ("running", "suspended")


def is_its_header(header: Header) -> bool:
    """Whether the names are Slurm's. One that only the reader of CSV knows would be lost here."""
    names = {plain(name) for name in header.names}
    if names.intersection(_TRES):
        return True
    if any(csv_fields.fields_of(name) and plain(name) not in NAMES for name in header.names):
        return False
    has_its_id = any(name.lower() == "jobid" for name in header.names)
    return bool(names & _ONLY_SLURMS) or (has_its_id and len(names & NAMES) > 2 and "queue" not in names)


def _require_columns(header: Header) -> None:
    if header.delimiter == SPACES:
        raise UserError(f"without -P, sacct cuts its values short; ask for them with: {COMMAND}")
    names = {plain(name) for name in header.names}
    is_there = {
        "Submit": names & {"submit", "eligible"},
        "ElapsedRaw": names & {"elapsed", "elapsedraw"} or names >= {"start", "end"},
        "AllocTRES": names & {*_TRES, *_CPUS},
    }
    if lacking := [name for name, found in is_there.items() if not found]:
        raise UserError(f"this output of sacct has no {' and no '.join(lacking)}; ask for them with: {COMMAND}")


def _elapsed(text: str, mark: str) -> int | None:
    if text.upper() == "INVALID":
        return None
    return durations.duration(text, durations.MINUTE if ":" in text else SECOND, mark)


def _task_ids(job_id: str, guesses: list[str]) -> list[str]:
    """53_[9-11,20] is four jobs. sacct cuts a long range short, maybe within a number."""
    array = _ARRAY.fullmatch(job_id)
    if not array:
        return [job_id]
    parts = array[2].split(",")
    if "..." in job_id or not (array[3] or array[4]):
        guesses.append("its range of array tasks is cut short, so tasks are missing; set SLURM_BITSTR_LEN=0 for sacct")
        parts.pop()
    ids: list[str] = []
    for part in parts:
        match = _TASKS.fullmatch(part)
        tasks = range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)) if match else range(0)
        if len(ids) + len(tasks) > limits.LINES:
            raise ValueError(f"the array has more than the limit of {limits.LINES:,} jobs; correct it")
        if not tasks:
            raise UnusableRowError("its range of array tasks cannot be read")
        ids += [f"{array[1]}_{task}" for task in tasks]
    if not ids:
        raise UnusableRowError("its range of array tasks cannot be read")
    guesses.append("it is a range of array tasks, each of which becomes a job of its size and times")
    return ids


class _Jobs:
    """Makes the jobs of each row."""

    def __init__(self, table: Table, flags: Flags, tally: Tally) -> None:
        self._table, self._gpu_resource = table, flags.gpu_resource
        self._ids = self._cells("jobid", "jobidraw")
        self._states, self._node_lists = self._cells("state"), self._cells("nodelist")
        self._clusters = self._cells("cluster")
        self._sizes = [self._cells(*names) for names in (["alloctres"], ["reqtres"], _NODES, _CPUS, ["reqmem"])]
        self._has_starts = bool(table.names_among(["start"]))
        self._seen: set[tuple[object, ...]] = set()

        absent: list[int | None] = [None] * len(table.places)
        dated = {name: column for name in ("submit", "eligible", "start", "end") if (column := table.column(name))}
        read = dict(zip(dated, times.read(list(dated.values()), [None] * len(dated), ".", flags, tally), strict=True))
        self._submits, self._eligibles = read.get("submit", absent), read.get("eligible", absent)
        self._starts, self._ends = read.get("start", absent), read.get("end", absent)
        self._last = max(
            (time for name in ("submit", "start", "end") for time in read.get(name, ()) if time), default=0
        )
        self._elapsed = absent
        if elapsed := table.column("elapsedraw") or table.column("elapsed"):
            mark = flags.decimal_mark or numbers.decimal_mark([elapsed], ";")
            self._elapsed = elapsed.read(lambda text: _elapsed(text, mark))

    def _cells(self, *names: str) -> Sequence[str]:
        """Those of the first column that the table has, or else empty ones."""
        column = next(filter(None, map(self._table.column, names)), None)
        return column.cells if column else [""] * len(self._table.places)

    def _arrival(self, row: int) -> int:
        """A hold or a dependency is no queueing, so a job arrives when it becomes eligible."""
        submit, eligible, start = self._submits[row], self._eligibles[row], self._starts[row]
        arrival = eligible if eligible and (not start or eligible <= start or submit is None) else submit
        if arrival is None:
            raise UnusableRowError(draft.NO_ARRIVAL)
        return arrival

    def _run_time(self, row: int, guesses: list[str]) -> int:
        """Elapsed comes first, since it needs no time zone and leaves out the time that a job was suspended."""
        state, start, end, run_time = self._states[row].lower(), self._starts[row], self._ends[row], self._elapsed[row]
        if state == "pending" or (self._has_starts and start is None):
            raise UnusableRowError(draft.NEVER_STARTED)
        is_running = state in _UNFINISHED or (not state and end is None and bool(self._table.names_among(["end"])))
        if run_time is None and start is not None and (end is not None or is_running):
            run_time = (self._last if end is None else end) - start
        if run_time is None:
            raise UnusableRowError(draft.NO_RUN_TIME)
        if run_time < 0:
            raise UnusableRowError(draft.NEGATIVE_RUN_TIME)
        if run_time > limits.DURATION:
            raise ValueError(f"the job runs for more than the limit of {limits.YEARS} years; correct its times")
        if not run_time and (
            state.startswith(("cancel", "deadline")) or self._node_lists[row].lower() == "none assigned"
        ):
            raise UnusableRowError("it was cancelled before it started")
        if is_running:
            guesses.append(draft.STILL_RUNNING)
        return run_time

    def _pod_sets(self, row: int, guesses: list[str]) -> tuple[TracePods, ...]:
        size = sacct_sizes.size_of(Written(*[cells[row] for cells in self._sizes]))
        if not (size.cpu or size.memory or size.gpus):
            raise UnusableRowError(draft.NO_SIZE)
        if not size.nodes:
            guesses.append("its number of nodes is unknown, so it is one pod")
        if size.wants_all_memory:
            guesses.append("its memory is 0, which to Slurm means all of its nodes', and is left out")
        totals = (("cpu", size.cpu), ("memory", size.memory), (self._gpu_resource, size.gpus))
        return sizes.pod_sets(size.nodes or 1, totals)

    def of_row(self, row: int) -> list[Entry]:
        job_id, start = self._ids[row] or str(self._table.numbers[row]), self._starts[row]
        if STEP.fullmatch(job_id):
            raise UnusableRowError(draft.IS_A_STEP)
        guesses: list[str] = []
        run_time = self._run_time(row, guesses)
        arrival = self._arrival(row)
        pod_sets = self._pod_sets(row, guesses)
        # The outputs of two periods both have a job that spans them.
        attempt = (self._clusters[row], job_id, arrival, start, run_time)
        if attempt in self._seen:
            raise UnusableRowError("it repeats an earlier row")
        self._seen.add(attempt)
        if _HETEROGENEOUS.fullmatch(job_id):
            guesses.append("it is a part of a heterogeneous job, and is replayed as a job of its own")
        if start is not None and start < arrival:
            guesses.append(draft.EARLY_START)
            start = None
        ids = _task_ids(job_id, guesses)
        wait = None if start is None else start - arrival
        is_guessed = draft.STILL_RUNNING in guesses
        return [Entry(row, each, arrival, run_time, pod_sets, wait, tuple(guesses), is_guessed) for each in ids]


def _explain(table: Table, tally: Tally) -> None:
    if table.names_among(["eligible"]):
        tally.note("A job arrives at its Eligible time, since a hold or a dependency is no queueing.")
    else:
        tally.note("There is no column Eligible, so holds and dependencies count as waiting.")
    tally.note("Each node of a job is one pod, and the pods share the job's CPUs, memory and GPUs.")
    if not table.names_among(_TRES):
        tally.note("There is no column AllocTRES or ReqTRES, so no job has GPUs.")


def read(lines: list[str], header: Header, flags: Flags) -> Draft:
    _require_columns(header)
    tally = Tally()
    splitter = Splitter(header, tally)
    is_from_a_spreadsheet = header.is_quoted or header.delimiter == ","
    table = Table(header, delimited_rows(lines, header) if is_from_a_spreadsheet else splitter.rows(lines), tally)
    found = Draft("sacct", table.count + splitter.dropped, tally, table.places, table.by_name())
    found.queue_columns, found.priority_columns = table.names_among(_QUEUES), table.names_among(_PRIORITIES)
    _explain(table, tally)
    jobs = _Jobs(table, flags, tally)
    for row, place in enumerate(table.places):
        try:
            found.entries += jobs.of_row(row)
        except UnusableRowError as reason:
            tally.drop(str(reason), place)
        except ValueError as error:
            raise UserError(f"{place}: {error}") from None
        if len(found.entries) > limits.LINES:
            raise UserError(f"{place}: its arrays make more than the limit of {limits.LINES:,} jobs; cut it shorter")
    return found
