"""The jobs that wait, and which of them Kueue is shown in its next cycle.

Kueue looks at the head of each ClusterQueue in a cycle, and writes to every one that it refuses. Shown a whole
backlog at each finish, it would take time in the square of the jobs. So cycles that can admit nothing are left out.
"""

import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from operator import attrgetter

from kueuebench.api.queues import Queues
from kueuebench.replay.chances import Chances
from kueuebench.replay.jobs import Job, Request

SHOWN = 3
"""How many jobs of a ClusterQueue Kueue gets to choose from."""
_ORDER = attrgetter("order")


def _remove(jobs: list[Job], job: Job) -> None:
    place = bisect.bisect_left(jobs, job.order, key=_ORDER)
    if jobs[place : place + 1] == [job]:
        del jobs[place]


@dataclass
class _Line:
    """The waiting jobs of one ClusterQueue, in its order."""

    pool: str
    is_strict: bool
    waiting: list[Job] = field(default_factory=list)
    active: list[Job] = field(default_factory=list)
    """Those that are not parked. A BestEffortFIFO queue parks what it cannot admit, until its cohort frees quota."""
    refused: set[Request] = field(default_factory=set)
    """What Kueue has refused since the quota last changed."""


class Backlog:
    def __init__(self, queues: Queues, chances: Chances) -> None:
        self._queues = queues
        self._chances = chances
        self._lines: dict[str, _Line] = {}
        """Only of the ClusterQueues in which a job waits."""
        self._freed: set[str] = set()
        """Pools whose parked jobs come back as soon as nothing else can start there."""

    @property
    def size(self) -> int:
        return sum(len(line.waiting) for line in self._lines.values())

    def add(self, job: Job) -> None:
        name = job.request.cluster_queue
        if name not in self._lines:
            self._lines[name] = _Line(self._queues.pool(name), job.request.is_strict)
        line = self._lines[name]
        bisect.insort(line.waiting, job, key=_ORDER)
        bisect.insort(line.active, job, key=_ORDER)
        line.refused.discard(job.request)

    def admitted(self, job: Job) -> None:
        line = self._lines[job.request.cluster_queue]
        _remove(line.waiting, job)
        _remove(line.active, job)
        if not line.waiting:
            del self._lines[job.request.cluster_queue]
        self._forget_refusals(None)

    def refused(self, job: Job) -> bool:
        """Returns whether that changes what Kueue is shown."""
        line = self._lines[job.request.cluster_queue]
        is_news = not line.is_strict or job.request not in line.refused
        line.refused.add(job.request)
        if not line.is_strict:
            _remove(line.active, job)
        return is_news

    def released(self, pool: str) -> None:
        self._forget_refusals(pool)

    def unpark(self, pool: str) -> None:
        self._freed.discard(pool)
        for line in self._lines.values():
            if line.pool == pool:
                line.active = line.waiting.copy()

    def unpark_when_settled(self, pool: str) -> None:
        """After a preemption, the preemptor has its turn before the parked jobs are back."""
        self._freed.add(pool)

    def _forget_refusals(self, pool: str | None) -> None:
        """The head of a StrictFIFO queue is tried all the time, so any change may let it in."""
        for line in self._lines.values():
            if line.is_strict or line.pool == pool:
                line.refused.clear()

    def _is_hopeful(self, line: _Line, request: Request) -> bool:
        return request not in line.refused and self._chances.might_start(request)

    def _turns_until_hope(self, line: _Line) -> int | None:
        """How many heads Kueue would refuse before it came to one that might start."""
        hopeless = set()
        for place, job in enumerate(line.active[:1] if line.is_strict else line.active):
            if job.request not in hopeless:
                if self._is_hopeful(line, job.request):
                    return place
                hopeless.add(job.request)
        return None

    def _offers_in(self, lines: list[_Line]) -> list[Job]:
        """Skips the cycles in which Kueue would refuse every head of a cohort.

        The next has all its heads, since one that cannot start costs its queue the turn, and may keep quota back.
        """
        turns = [self._turns_until_hope(line) for line in lines]
        skipped = min((each for each in turns if each is not None), default=None)
        for line in lines:
            if not line.is_strict:
                del line.active[:skipped]
        if skipped is None:
            return []
        offers = []
        for line, own in zip(lines, turns, strict=True):
            offers += line.active[:1]
            if own == skipped:
                offers += [job for job in line.active[1:SHOWN] if self._is_hopeful(line, job.request)]
        return offers

    def offers(self) -> list[Job]:
        """Empty when nothing can start any more."""
        pools: dict[str, list[_Line]] = defaultdict(list)
        for line in self._lines.values():
            pools[line.pool].append(line)
        offers = []
        for pool, lines in pools.items():
            own = self._offers_in(lines)
            if not own and pool in self._freed:
                self.unpark(pool)
                own = self._offers_in(lines)
            offers += own
        return offers

    def next_in_line(self) -> dict[str, list[Job]]:
        """For each ClusterQueue, the first job of each request, or the one that blocks all others."""
        firsts = {}
        for name, line in self._lines.items():
            by_request = {job.request: job for job in reversed(line.waiting[:1] if line.is_strict else line.waiting)}
            firsts[name] = sorted(by_request.values(), key=_ORDER)
        return firsts
