"""The jobs that wait, and which of them Kueue is shown in its next cycle.

Kueue looks at one Workload of each ClusterQueue in a cycle, and writes to every one that it refuses. Shown a whole
backlog at each finish, it would take time in the square of the jobs.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter

from kueuebench.api.queues import Queues
from kueuebench.replay.chances import Chances
from kueuebench.replay.jobs import Job, Request

SHOWN = 3
"""How many jobs of a ClusterQueue Kueue gets to choose from."""
_ORDER = attrgetter("order")


@dataclass
class _Line:
    """The waiting jobs of one ClusterQueue."""

    pool: str
    is_strict: bool
    waiting: dict[Request, list[tuple[int, Job]]] = field(default_factory=dict)
    """A heap for each request, since of jobs that ask for the same the oldest goes first."""
    unrefused: set[Request] = field(default_factory=set)
    """Those that have not been refused since the quota last changed."""

    def heads(self, requests: Iterable[Request]) -> list[Job]:
        return sorted((self.waiting[request][0][1] for request in requests), key=_ORDER)


class Backlog:
    def __init__(self, queues: Queues, chances: Chances) -> None:
        self._queues = queues
        self._chances = chances
        self._lines: dict[str, _Line] = {}
        """Only of the ClusterQueues in which a job waits."""
        self.size = 0

    def add(self, job: Job) -> None:
        request = job.request
        name = request.cluster_queue
        if name not in self._lines:
            self._lines[name] = _Line(self._queues.pool(name), request.is_strict)
        line = self._lines[name]
        heapq.heappush(line.waiting.setdefault(request, []), (job.index, job))
        line.unrefused.add(request)
        self.size += 1

    def admitted(self, job: Job) -> None:
        request = job.request
        line = self._lines[request.cluster_queue]
        heapq.heappop(line.waiting[request])
        self.size -= 1
        if not line.waiting[request]:
            del line.waiting[request]
            line.unrefused.discard(request)
        if not line.waiting:
            del self._lines[request.cluster_queue]
        self._retry(None)

    def refused(self, job: Job) -> bool:
        """Returns whether that is news."""
        unrefused = self._lines[job.request.cluster_queue].unrefused
        is_news = job.request in unrefused
        unrefused.discard(job.request)
        return is_news

    def released(self, job: Job) -> None:
        self._retry(self._queues.pool(job.request.cluster_queue))

    def _retry(self, pool: str | None) -> None:
        """As in Kueue, the head of a StrictFIFO queue is always retried, and others when their cohort frees quota."""
        for line in self._lines.values():
            if line.is_strict or line.pool == pool:
                line.unrefused = set(line.waiting)

    def _hopeful(self, line: _Line, heads: list[Job]) -> Iterator[Job]:
        for job in heads:
            if job.request in line.unrefused and self._chances.might_start(job.request):
                yield job
            else:
                line.unrefused.discard(job.request)

    def offers(self) -> list[Job]:
        """Empty when nothing can start any more."""
        offers: list[Job] = []
        pools = set()
        blockers: dict[str, list[Job]] = defaultdict(list)
        for line in self._lines.values():
            if not line.is_strict:
                shown = list(islice(self._hopeful(line, line.heads(line.unrefused)), SHOWN))
            else:
                shown = line.heads(line.waiting)[:SHOWN]
                if not any(self._hopeful(line, shown[:1])):
                    # It cannot start, yet Kueue may keep quota back for it from the rest of the cohort.
                    blockers[line.pool].append(shown[0])
                    shown = []
            if shown:
                offers += shown
                pools.add(line.pool)
        return offers + [job for pool in sorted(pools) for job in blockers[pool]]

    def next_in_line(self) -> dict[str, list[Job]]:
        """For each ClusterQueue, the jobs that no other job keeps from starting."""
        return {name: line.heads(line.waiting)[: 1 if line.is_strict else None] for name, line in self._lines.items()}
