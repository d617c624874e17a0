"""The pod sets of the rows of a CSV."""

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

from kueuebench.traces import csv_fields, draft, numbers, sizes
from kueuebench.traces.csv_fields import Choice
from kueuebench.traces.draft import Tally, UnusableRowError
from kueuebench.traces.numbers import Number
from kueuebench.traces.table import Table
from kueuebench.traces.trace import TracePods

T = TypeVar("T")

_PART_OF_A_GPU = "it asks for part of a GPU, which Kueue counts as a whole one"
_UNKNOWN = ("-1", "-1.0")


class Sizes:
    """Beside a count of nodes, sizes are the job's totals. Beside a count of pods, they are those of one pod."""

    def __init__(self, table: Table, chosen: Mapping[str, Choice], mark: str, gpu_resource: str, tally: Tally) -> None:
        self._table, self._chosen, self._mark = table, chosen, mark
        self._resources = {"cpu": "cpu", "memory": "memory", "gpu": gpu_resource}
        self._count_field = next((field for field in ("pods", "nodes") if field in chosen), None)
        self._counts = self._read(self._count_field, self._count) if self._count_field else None
        parsers: dict[str, Callable[[str], Number | None]] = {
            "cpu": self._cpu,
            "memory": self._memory,
            "gpu": self._gpu,
        }
        self._amounts = {field: self._read(field, parse) for field, parse in parsers.items() if field in chosen}
        # Alibaba's trace of 2023 has the part of a GPU in a column beside the count.
        part = table.column("gpu_milli")
        self._parts = part.cells if part and "gpu" in chosen and part.name != self._name("gpu") else None
        self._scope_guess = self._explain_scope(tally)

    def _name(self, field: str) -> str:
        return self._table.header.names[self._chosen[field].position]

    def _unit(self, field: str) -> Number | None:
        return csv_fields.unit_of(field, self._chosen[field])

    def _read(self, field: str, parse: Callable[[str], T]) -> list[T | None]:
        return self._table.at(self._chosen[field].position).read(lambda text: None if text in _UNKNOWN else parse(text))

    def _count(self, text: str) -> int:
        return sizes.pods(numbers.number(text, self._mark))

    def _cpu(self, text: str) -> int:
        return sizes.millicores(sizes.share(text, self._unit("cpu"), self._mark))

    def _gpu(self, text: str) -> Number:
        return sizes.gpus(sizes.share(text, self._unit("gpu"), self._mark))

    def _memory(self, text: str) -> int | None:
        size = sizes.size(text, self._unit("memory"), self._mark)
        return None if size is None else sizes.memory(size)

    def _is_per_pod(self, field: str) -> bool:
        stated = self._chosen[field].is_per_pod
        return self._count_field == "pods" if stated is None else stated

    def _explain_scope(self, tally: Tally) -> str | None:
        """Gives what is guessed of a job of several pods, if anything is."""
        unstated = [self._name(field) for field in self._amounts if self._chosen[field].is_per_pod is None]
        if not self._count_field:
            tally.note("No column counts nodes or pods, so each job is one pod.")
            return None
        count, names = self._name(self._count_field), ", ".join(unstated)
        if unstated and self._count_field == "nodes":
            tally.note(
                f"A job's {names}: taken as totals, shared among {count} pods. If not, add --column pods={count}."
            )
        elif unstated and not self._chosen["pods"].is_from_flag:
            return f"its {names}: taken as those of each pod; for totals, add --column nodes={count}"
        return None

    def _why_absent(self, field: str, row: int) -> str:
        name = self._name(field)
        text = self._table.cell(row, self._chosen[field].position)
        if field == "memory" and text not in _UNKNOWN and numbers.is_number(text):
            return f"its {name} has no unit, and is left out; add one, as in --column memory={name}:MiB"
        return f"its {name} is empty, and is taken as 0"

    def of_row(self, row: int, guesses: list[str]) -> tuple[TracePods, ...]:
        count = self._counts[row] if self._counts else 1
        if not count:
            count = 1
            guesses.append("its count of nodes or pods is empty or 0, and is taken as 1")
        if count > 1 and self._scope_guess:
            guesses.append(self._scope_guess)
        totals: list[tuple[str, int]] = []
        each: list[tuple[str, int]] = []
        for field, amounts in self._amounts.items():
            amount = amounts[row]
            if amount is None:
                guesses.append(self._why_absent(field, row))
            elif amount:
                (each if self._is_per_pod(field) else totals).append((self._resources[field], math.ceil(amount)))
                if field == "gpu" and (amount % 1 or self._has_part_of_a_gpu(row)):
                    guesses.append(_PART_OF_A_GPU)
        if not (totals or each):
            raise UnusableRowError(next((guess for guess in guesses if "no unit" in guess), draft.NO_SIZE))
        return sizes.pod_sets(count, tuple(totals), tuple(each))

    def _has_part_of_a_gpu(self, row: int) -> bool:
        return self._parts is not None and self._parts[row].isdecimal() and not self._parts[row].endswith("000")
