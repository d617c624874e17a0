"""A Slurm job's size, from its trackable resources (TRES) or else from the older columns."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from kueuebench.traces import numbers, sizes
from kueuebench.traces.column import MISSING, quoted
from kueuebench.traces.numbers import Number

_AMOUNT = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,10})?)([kmgtp]?)")
_MEBIBYTE = 1024**2
_PER_CPU_FLAG = 2**31 * _MEBIBYTE
"""Slurm marks memory for each CPU with the top bit, and some releases print that as part of the number."""


class Written(NamedTuple):
    """The cells that bear on a job's size. One that the file lacks is empty."""

    allocated: str
    requested: str
    nodes: str
    cpus: str
    memory: str


class Size(NamedTuple):
    """Totals for the job, in Kueue's integers."""

    nodes: int
    cpu: int
    memory: int
    gpus: int
    wants_all_memory: bool


def _amount(text: str, bare: int = 1) -> Number:
    """Slurm's K, M and G are powers of 1024, in counts as in memory."""
    if text in MISSING:
        return 0
    match = _AMOUNT.fullmatch(text)
    if not match:
        return numbers.number(text) * bare
    return Decimal(match[1]) * (int(1024 ** " kmgtp".index(match[2])) if match[2] else bare)


def _tres(text: str) -> dict[str, str]:
    if text in MISSING:
        return {}
    pairs = [part.strip().partition("=") for part in text.split(",") if part.strip()]
    if not all(sign for _, sign, _ in pairs):
        raise ValueError("is not a list of resources such as cpu=4,mem=8G; correct it")
    return {name: amount for name, _, amount in pairs}


def _gpus(tres: dict[str, str]) -> Number:
    """The count without a type is the sum of those with one."""
    if "gres/gpu" in tres:
        return _amount(tres["gres/gpu"])
    return sum(_amount(count) for name, count in tres.items() if name.startswith("gres/gpu:"))


def _requested_memory(text: str, nodes: int, cpus: Number) -> Number:
    """ReqMem, which ends in n for each node, in c for each CPU, or in neither for the job."""
    amount = _amount(text.rstrip("nc?"), _MEBIBYTE)
    if text.endswith(("n", "c")) and amount >= _PER_CPU_FLAG:
        return (amount - _PER_CPU_FLAG) * cpus
    return amount * {"n": nodes, "c": cpus}.get(text[-1:], 1)


@lru_cache(maxsize=65_536)
def size_of(written: Written) -> Size:
    """What was allocated, and where that is not told, what was requested."""
    cells = Written(*("" if cell.lower() in MISSING else cell.lower() for cell in written))
    try:
        allocated, requested = _tres(cells.allocated), _tres(cells.requested)
        nodes = sizes.pods(round(_amount(allocated.get("node") or cells.nodes or requested.get("node", ""))))
        cpus = _amount(allocated.get("cpu") or cells.cpus or requested.get("cpu", ""))
        stated = [_amount(tres["mem"], _MEBIBYTE) for tres in (allocated, requested) if "mem" in tres]
        memory = next(filter(None, stated), 0) or _requested_memory(cells.memory, nodes or 1, cpus)
        gpus = sizes.gpus(_gpus(allocated) or _gpus(requested))
        wants_all_memory = not memory and bool(stated or cells.memory)
        return Size(nodes, sizes.millicores(cpus), sizes.memory(memory), round(gpus), wants_all_memory)
    except ValueError as error:
        raise ValueError(f"an amount in {', '.join(map(quoted, filter(None, written)))} {error}") from None
