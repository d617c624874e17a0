"""Amounts of CPU, memory and GPU, and how a job's totals are shared among its pods."""

import math
from decimal import Decimal
from functools import lru_cache

from kueuebench.api import units
from kueuebench.traces import limits, numbers
from kueuebench.traces.numbers import Number
from kueuebench.traces.trace import TracePods

Amounts = tuple[tuple[str, int], ...]

SHARES: dict[str, Number] = {
    **dict.fromkeys(["whole", "cores"], 1),
    **dict.fromkeys(["milli", "m", "millis", "millicores"], Decimal("0.001")),
    **dict.fromkeys(["percent", "pct", "%"], Decimal("0.01")),
}
"""The units of CPUs and GPUs."""
BYTES: dict[str, Number] = {
    **dict.fromkeys(["bytes", "b"], 1),
    **{letter + ending: 1024**power for power, letter in enumerate("kmgt", start=1) for ending in ("ib", "i", "b")},
}
"""The units of memory. A GB of memory is a GiB, as schedulers count it."""
_ALWAYS_DIVISIBLE = ("cpu", "memory")


def _within(value: Number, most: int, limit: str) -> Number:
    if value < 0:
        raise ValueError("is negative; correct it")
    if value > most:
        raise ValueError(f"is over the limit of {limit} for one job; correct it, or its unit")
    return value


def millicores(cpus: Number) -> int:
    return math.ceil(_within(cpus, limits.CPUS, f"{limits.CPUS:,} CPUs") * 1000)


def gpus(count: Number) -> Number:
    return _within(count, limits.GPUS, f"{limits.GPUS:,} GPUs")


def memory(size: Number) -> int:
    return math.ceil(_within(size, limits.MEMORY, f"{limits.MEMORY // 2**50} PiB"))


def pods(count: Number) -> int:
    if _within(count, limits.PODS, f"{limits.PODS:,} pods") % 1:
        raise ValueError("is not a whole number; correct it")
    return int(count)


def share(text: str, unit: Number | None, mark: str) -> Number:
    """A count of CPUs or GPUs, such as 2, 500m or 50%. `unit` is that of a bare number."""
    count, own_unit = numbers.split_unit(text.lower())
    if own_unit and own_unit not in SHARES:
        raise ValueError("is not an amount; write it like 2, 0.5, 500m or 50%")
    return numbers.number(count, mark) * (SHARES[own_unit] if own_unit else unit or 1)


def size(text: str, unit: Number | None, mark: str) -> Number | None:
    """Bytes, from a text such as 512Mi, 4 GB or 4G. None for a bare number other than 0, if there is no `unit`."""
    count, own_unit = numbers.split_unit(text)
    value = numbers.number(count, mark)
    if own_unit.lower() in BYTES:
        return value * BYTES[own_unit.lower()]
    if own_unit in ("k", "M", "G", "T"):
        return value * int(units.quantity(f"1{own_unit}"))
    if own_unit:
        raise ValueError("is not an amount of memory; write it like 512Mi or 4GiB")
    if unit is None and value > 0:
        return None
    return value * (unit or 1)


@lru_cache(maxsize=65_536)
def pod_sets(count: int, totals: Amounts, each: Amounts = ()) -> tuple[TracePods, ...]:
    """Pods that ask for exactly `totals` between them, and for `each` beside that.

    Rounding up would take quota that the job never had. So GPUs that are left over go one to a pod, and the few
    millicores and bytes that are left over go to the first pod.
    """
    extras = []
    for resource, total in totals:
        if left := total % count:
            extras.append((resource, 1, left) if resource in _ALWAYS_DIVISIBLE else (resource, left, 1))
    sets = []
    done = 0
    for end in sorted({count, *(takers for _, takers, _ in extras)}):
        requests = dict(each) | {resource: total // count for resource, total in totals}
        for resource, takers, amount in extras:
            if takers >= end:
                requests[resource] += amount
        sets.append(TracePods(end - done, tuple(sorted(request for request in requests.items() if request[1]))))
        done = end
    return tuple(sets)
