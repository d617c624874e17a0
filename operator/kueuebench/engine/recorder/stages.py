"""When a class holds all the quota that it can get, which is what `waitFor` and a window wait for."""

from collections import Counter
from dataclasses import dataclass, field

from kueuebench.api.plan import Step
from kueuebench.api.request import JobRequest
from kueuebench.engine.recorder import waves
from kueuebench.engine.tasks import Changes
from kueuebench.record.state import JobState
from kueuebench.record.tracker import Tracker

REFUSALS_IF_SIZES_VARY = 20
"""Where one job has no room, a smaller one that comes later may yet have."""

Demand = dict[str, int]


def _is_at_least(demand: Demand, other: Demand) -> bool:
    return all(demand.get(resource, 0) >= amount for resource, amount in other.items())


@dataclass(slots=True)
class _Stream:
    """One queue of an awaited class. Kueue may say nothing of a job that is like one it has turned away."""

    unsent: int
    may_overtake: bool
    """Whether a smaller job can get past one that does not fit."""
    undecided: dict[str, Demand] = field(default_factory=dict)
    refused: list[Demand] = field(default_factory=list)
    refusals: int = 0
    """The jobs that have found no room since one last did."""

    @property
    def is_full(self) -> bool:
        enough = REFUSALS_IF_SIZES_VARY if self.may_overtake else 1
        return not self.undecided and (not self.unsent or self.refusals >= enough)

    def add(self, name: str, demand: Demand) -> None:
        self.unsent -= 1
        if any(_is_at_least(demand, refused) for refused in self.refused):
            self.refusals += 1
        else:
            self.undecided[name] = demand

    def take(self, name: str) -> None:
        del self.undecided[name]
        self.refusals = 0

    def refuse(self, name: str) -> None:
        refused = self.undecided[name] if self.may_overtake else {}
        self.refused.append(refused)
        smaller = {other: demand for other, demand in self.undecided.items() if not _is_at_least(demand, refused)}
        self.refusals += len(self.undecided) - len(smaller)
        self.undecided = smaller


class Holdings:
    """It goes by Kueue's own word that a job has no room, so other people's usage and every kind of limit count."""

    def __init__(self, step: Step, strict_queues: frozenset[str], tracker: Tracker, changes: Changes) -> None:
        self._step = step
        self._tracker = tracker
        self._changes = changes
        awaited = set(step.shapes) if step.window_milliseconds else {step.stage(name).wait_for for name in step.shapes}
        self._filling: dict[int, _Stream] = {}
        """By the position of their batch, until they are full."""
        self._unfilled: Counter[str] = Counter()
        for position, batch in enumerate(step.batches):
            if batch.job_class in awaited:
                vary = step.shapes[batch.job_class].vary
                may_overtake = bool(vary and vary.changes_size) and batch.queue not in strict_queues
                self._filling[position] = _Stream(batch.count, may_overtake)
                self._unfilled[batch.job_class] += 1

    def requested(self, request: JobRequest) -> None:
        if request.stream in self._filling:
            self._filling[request.stream].add(request.name, request.shape.demand)

    def changed(self, job: JobState) -> None:
        if job.request is None or job.request.stream not in self._filling:
            return
        stream = self._filling[job.request.stream]
        workload = job.workload
        if job.name in stream.undecided:
            if workload and workload.is_turned_away:
                stream.refuse(job.name)
            elif job.ended or (workload and workload.reserved):
                stream.take(job.name)
        if stream.is_full:
            del self._filling[job.request.stream]
            self._unfilled[job.job_class] -= 1

    async def until_held(self, job_class: str) -> None:
        await self._changes.until(lambda: not self._unfilled[job_class])
        holders = [job for job in self._tracker.unsettled.values() if job.job_class == job_class and job.holds_quota]
        await waves.until_at_work(holders, self._step, self._changes, lambda: False)
