"""Exact percentiles of many durations, at a few bytes each."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain

from kueuebench.analysis.stats import from_ranks, rank, to_ms
from kueuebench.api.results import Percentiles

RUN_LENGTH = 16_384
_INT32 = 2**31


class Distribution:
    """Microseconds, kept as sorted runs. A percentile is searched for across the runs, so nothing is ever merged."""

    def __init__(self) -> None:
        self._runs: list[array[int]] = []
        self._unsorted = array("q")

    @classmethod
    def pooled(cls, parts: Iterable["Distribution"]) -> "Distribution":
        """It shares the parts' memory."""
        whole = cls()
        for part in parts:
            whole._runs += part._sorted_runs()
        return whole

    def extend(self, values: Iterable[int]) -> None:
        self._unsorted.extend(values)
        if len(self._unsorted) >= RUN_LENGTH:
            self._sorted_runs()

    def _sorted_runs(self) -> "list[array[int]]":
        if self._unsorted:
            ordered = sorted(self._unsorted)
            is_small = ordered[0] >= -_INT32 and ordered[-1] < _INT32
            self._runs.append(array("i" if is_small else "q", ordered))
            self._unsorted = array("q")
        return self._runs

    def __len__(self) -> int:
        return sum(map(len, self._runs)) + len(self._unsorted)

    def __iter__(self) -> Iterator[int]:
        """In no particular order."""
        return chain(*self._runs, self._unsorted)

    def percentile(self, percent: int) -> int:
        """By nearest rank. There must be a value."""
        runs = self._sorted_runs()
        wanted = rank(len(self), percent)
        low = min(run[0] for run in runs)
        high = max(run[-1] for run in runs)
        while low < high:
            middle = (low + high) // 2
            if sum(bisect_right(run, middle) for run in runs) >= wanted:
                high = middle
            else:
                low = middle + 1
        return low

    def percentiles(self) -> Percentiles | None:
        return from_ranks(self.percentile) if self else None

    def mean(self) -> float:
        return sum(self) / len(self)

    def mean_ms(self) -> int | None:
        return to_ms(self.mean()) if self else None
