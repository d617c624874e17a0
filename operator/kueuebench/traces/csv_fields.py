"""Which column of a CSV holds which field of a job, and in which unit."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.traces import durations, sizes
from kueuebench.traces.column import listed, plain, quoted
from kueuebench.traces.numbers import Number


def _of_time(stems: str) -> list[str]:
    endings = ("time", "at", "", "timestamp", "ts", "date", "datetime", "on")
    names = [stem + ending for stem in stems.split() for ending in endings]
    return [*names, *(f"time{stem}" for stem in stems.split())]


def _of_amount(stems: str) -> list[str]:
    forms = [
        *("{}", "num{}", "{}num", "n{}", "{}count", "numberof{}", "{}request", "{}requests", "{}requested"),
        *("req{}", "{}req", "requested{}", "request{}", "alloc{}", "allocated{}", "{}allocated", "plan{}"),
    ]
    return [form.format(stem) for form in forms for stem in stems.split()]


NAMES = {
    "id": ["jobid", "id", "job", "jobnumber", "jobno", "workloadid", "name", "jobname", "workload", "taskid"],
    "submit": [
        *_of_time("submit submitted submission arrival arrive arrived creation created create queued enqueued"),
        *("timestamp", "time"),
    ],
    "start": _of_time("start started starting scheduled admitted begin launch"),
    "end": _of_time("end ended ending finish finished completion completed deletion stop"),
    "duration": [
        *("runtime", "duration", "elapsed", "elapsedtime", "elapsedraw", "executiontime", "exectime"),
        *("runningtime", "runduration", "jobduration", "run"),
    ],
    "wait": ["wait", "waittime", "waitingtime", "waited", "queuewait", "queuedelay"],
    "state": ["state", "status", "phase", "podphase", "jobstate", "jobstatus"],
    "nodes": _of_amount("nodes node hosts"),
    "pods": [*_of_amount("pods pod replicas workers instances"), "instnum", "parallelism"],
    "cpu": _of_amount("cpus cpu cores cpucores vcpus vcpu processors procs"),
    "memory": _of_amount("memory mem ram"),
    "gpu": [*_of_amount("gpus gpu"), "nvidiacomgpu"],
}
"""For each field, the plain names that its column goes by, the likeliest first."""
TIMES = ("submit", "start", "end")
SIZES = ("cpu", "memory", "gpu")
QUEUES = (
    *("localqueue", "queue", "queuename", "partition", "account", "vc", "team", "tenant", "project", "namespace"),
    *("group", "cluster", "qos", "user"),
)
PRIORITIES = ("priority", "priorityclass", "priorityclassname", "prio")

_UNITS: dict[str, Mapping[str, Number]] = {
    **dict.fromkeys([*TIMES, "duration", "wait"], durations.UNITS),
    **dict.fromkeys(["cpu", "gpu"], sizes.SHARES),
    "memory": sizes.BYTES,
}
_UNIT_HINTS = {"cpu": "whole, milli or percent", "gpu": "whole, milli or percent", "memory": "B, KiB, MiB, GiB or TiB"}
_IMPLIED_UNITS = {"plancpu": "percent", "plangpu": "percent", "planmem": "gb"}
"""Of Alibaba's trace of 2020."""
_PER_POD = re.compile("per(pod|node|worker|replica|instance)")
_TOTAL = re.compile("total")
_OF_A_CLOCK = re.compile("(utc|epoch|unix)$")


class Choice(NamedTuple):
    """The column of one field."""

    position: int
    unit: str | None = None
    is_per_pod: bool | None = None
    """None if the name does not say."""
    is_from_flag: bool = False


def unit_of(field: str, choice: Choice) -> Number | None:
    return _UNITS[field][choice.unit] if choice.unit else None


def _normalized(name: str) -> str:
    return plain(name.replace("%", "percent"))


def _scope(name: str) -> bool | None:
    if _PER_POD.search(_normalized(name)):
        return True
    return False if _TOTAL.search(_normalized(name)) else None


@lru_cache(maxsize=4096)
def _match(field: str, name: str) -> tuple[int, str | None] | None:
    """The rank of the name among those of the field, and the unit that it ends in."""
    stem = _normalized(name)
    if field in SIZES:
        stem = _TOTAL.sub("", _PER_POD.sub("", stem))
    readings: list[tuple[str, str | None]] = [(stem, _IMPLIED_UNITS.get(stem))]
    for unit in _UNITS.get(field, ()):
        # One letter is a unit only where it stands apart: "starts" and "timed" end in none.
        if stem.endswith(unit) and (len(unit) > 1 or _unit_in(field, name) == unit):
            rest = stem.removesuffix(unit)
            readings += [(rest, unit), (rest.removesuffix("in"), unit)]
    for rest, its_unit in readings:
        known = _OF_A_CLOCK.sub("", rest) if field in TIMES else rest
        if known in NAMES[field]:
            # Beside a count, gpu_milli or cpu_percent tells the part of each that is used.
            is_part = field in ("cpu", "gpu") and its_unit and sizes.SHARES[its_unit] < 1
            return NAMES[field].index(known) + (len(NAMES[field]) if is_part else 0), its_unit
    return None


def _unit_in(field: str, name: str) -> str | None:
    """The name's last word, if that is a unit of the field."""
    words = re.findall(r"[a-z]+|%", name.lower())
    return words[-1] if len(words) > 1 and words[-1] in _UNITS.get(field, ()) else None


def fields_of(name: str) -> list[str]:
    """Those that a column of this name may hold."""
    return [field for field in NAMES if _match(field, name)]


def without_unit(value: str) -> str:
    """The NAME of a `--column`'s NAME:UNIT."""
    return value.rpartition(":")[0] or value


def _position(names: list[str], name: str) -> int | None:
    if name in names:
        return names.index(name)
    return next((index for index, other in enumerate(names) if plain(other) == plain(name) != ""), None)


def _from_flag(field: str, value: str, names: list[str]) -> Choice:
    if field not in NAMES:
        known = [*NAMES, "queue", "priority"]
        raise UserError(f"--column: the field {quoted(field)} is unknown; {loading.suggestion(field, known)}")
    name, unit = value, None
    if value not in names and ":" in value:
        name, _, unit = value.rpartition(":")
        unit = unit.strip().lower()
    position = _position(names, name)
    if position is None:
        raise UserError(f"--column {field}: there is no column {quoted(name)}; the columns are {listed(names)}")
    if unit is not None and unit not in _UNITS.get(field, ()):
        hint = f"use {_UNIT_HINTS.get(field, 'ns, us, ms, s, min, h or d')}" if field in _UNITS else "it takes none"
        raise UserError(f"--column {field}: the unit {quoted(unit)} is unknown; {hint}")
    _, own_unit = _match(field, names[position]) or (0, _unit_in(field, names[position]))
    return Choice(position, unit or own_unit, _scope(names[position]), is_from_flag=True)


def choose(names: list[str], flagged: Mapping[str, str]) -> dict[str, Choice]:
    """A flag comes first, and `FIELD=` leaves a field out. A column that a flag names is taken for nothing else."""
    chosen = {field: _from_flag(field, value, names) for field, value in flagged.items() if value or field not in NAMES}
    taken = {choice.position for choice in chosen.values()}
    settled = set(flagged)
    if chosen.keys() & {"nodes", "pods"}:
        settled |= {"nodes", "pods"}
    for field in NAMES.keys() - settled:
        matches = [
            (match[0], position, match[1])
            for position, name in enumerate(names)
            if position not in taken and (match := _match(field, name))
        ]
        if matches:
            _, position, unit = min(matches)
            chosen[field] = Choice(position, unit, _scope(names[position]))
    return {field: chosen[field] for field in NAMES if field in chosen}
