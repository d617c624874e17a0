"""The CPU of the machine that a sandbox shares with whatever else runs there."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from kueuebench.api import gauges

SHORTEST_SECONDS = 0.25
"""The kernel counts in hundredths of a second, which makes a shorter reading noise."""


class _Reading(NamedTuple):
    """Seconds since boot, summed over the cores."""

    total: float
    busy: float
    by_process: dict[int, float]


class HostCpu:
    """Tells how busy the cores that the sandbox may use were, and how much of that was not the sandbox."""

    def __init__(self, pids: Path) -> None:
        own = psutil.Process()
        self._cores = own.cpu_affinity()
        self._processes = {own}
        for file in pids.glob("*.pid"):
            with suppress(OSError, ValueError, psutil.Error):
                self._processes.add(psutil.Process(int(file.read_text())))
        self._last = self._read()

    def _read(self) -> _Reading:
        by_process = {}
        for process in self._processes:
            with suppress(psutil.Error):
                used = process.cpu_times()
                by_process[process.pid] = used.user + used.system
        total = idle = 0.0
        for core, times in enumerate(psutil.cpu_times(percpu=True)):
            if core in self._cores:
                total += sum(times)
                idle += times.idle + times.iowait
        return _Reading(total, total - idle, by_process)

    def since_last(self) -> dict[str, float]:
        """Gauges, as shares of all those cores."""
        before, now = self._last, self._read()
        total = now.total - before.total
        if total < SHORTEST_SECONDS * len(self._cores):
            return {}
        self._last = now
        busy = now.busy - before.busy
        own = sum(used - before.by_process.get(pid, used) for pid, used in now.by_process.items())
        return {gauges.HOST_BUSY: round(busy / total, 3), gauges.HOST_FOREIGN: round(max(0, busy - own) / total, 3)}
