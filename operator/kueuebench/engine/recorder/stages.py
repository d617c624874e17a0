"""When a class holds all the quota that it can get, which is what `waitFor` and a window wait for."""

from dataclasses import dataclass, field

from kueuebench.api.plan import Step
from kueuebench.api.request import JobRequest
from kueuebench.engine.recorder import waves
from kueuebench.engine.tasks import Changes
from kueuebench.record.state import JobState
from kueuebench.record.tracker import Tracker

REFUSALS_IF_SIZES_VARY = 20
"""Where one job has no room, a smaller one may yet have, unless the queue is strict."""


@dataclass(slots=True)
class _Stream:
    """One queue of an awaited class."""

    unsent: int
    enough_refusals: int
    refusals: int = 0
    """The jobs that Kueue has turned away since it last took one."""
    waiting: set[str] = field(default_factory=set)
    """Those of which Kueue has yet to say anything."""
    is_full: bool = False


class Holdings:
    """It goes by Kueue's own word that a job has no room, so other people's usage and every kind of limit count."""

    def __init__(self, step: Step, strict_queues: frozenset[str], tracker: Tracker, changes: Changes) -> None:
        self._step = step
        self._tracker = tracker
        self._changes = changes
        awaited = set(step.shapes) if step.window_milliseconds else {step.stage(name).wait_for for name in step.shapes}
        self._streams: dict[int, _Stream] = {}
        for position, batch in enumerate(step.batches):
            if batch.job_class in awaited:
                vary = step.shapes[batch.job_class].vary
                may_pass = vary and vary.changes_size and batch.queue not in strict_queues
                self._streams[position] = _Stream(batch.count, REFUSALS_IF_SIZES_VARY if may_pass else 1)
        self._unfilled = {name: 0 for name in awaited if name}
        for position in self._streams:
            self._unfilled[step.batches[position].job_class] += 1

    def requested(self, request: JobRequest) -> None:
        stream = self._streams.get(request.stream)
        if stream and not stream.is_full:
            stream.unsent -= 1
            stream.waiting.add(request.name)

    def changed(self, job: JobState) -> None:
        stream = self._streams.get(job.request.stream) if job.request else None
        if stream is None or stream.is_full:
            return
        workload = job.workload
        if job.name not in stream.waiting:
            return
        if workload and workload.is_turned_away:
            stream.waiting.remove(job.name)
            stream.refusals += 1
        elif job.ended or (workload and workload.reserved):
            stream.waiting.remove(job.name)
            stream.refusals = 0
        if stream.refusals >= stream.enough_refusals or not (stream.unsent or stream.waiting):
            stream.is_full = True
            stream.waiting.clear()
            self._unfilled[job.job_class] -= 1

    async def until_held(self, job_class: str) -> None:
        await self._changes.until(lambda: not self._unfilled[job_class])
        holders = [job for job in self._tracker.unsettled.values() if job.job_class == job_class and job.holds_quota]
        await waves.until_at_work(holders, self._step, self._changes, lambda: False)
