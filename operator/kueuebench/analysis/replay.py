"""Replays a step's reservations against its queues' quota: who waited, and whether there was room meanwhile."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import SECOND, Event, Usage
from kueuebench.api.queues import Queues
from kueuebench.api.quota import Ledger, Room

# A Workload that did not fit is parked, and comes back up to this long after quota is freed.
REQUEUE_BATCH = SECOND
# Kueue's words for a Workload that no amount of free quota would admit.
_NEVER = re.compile(
    r"doesn't match [\w ]+|unavailable in ClusterQueue|maximum capacity|untolerated taint|validation failed|LimitRange"
)


def lacks_quota(event: Event) -> bool:
    """Whether this is Kueue saying that the Workload does not fit for now."""
    return event.event == "pending" and (
        "insufficient unused quota" in (event.message or "")
        or event.reason in ("WaitingForQuota", "WaitingForPreemptedWorkloads")
    )


@dataclass(slots=True)
class _Stream:
    """Jobs of one size that wait in one queue, with a clock that runs while there is no room for them."""

    room: Room
    passes_blocked: bool
    """Whether Kueue admits from it even if another stream of the pool does not fit."""
    waiting: int = 0
    full: bool = False
    full_time: int = 0
    read_at: int = 0
    batch_until: int = 0

    def clock(self, at: int) -> int:
        self.full_time += max(0, (at if self.full else min(at, self.batch_until)) - self.read_at)
        self.read_at = at
        return self.full_time

    def look(self, at: int) -> None:
        full = not self.room.slots()
        if full != self.full:
            self.clock(at)
            self.full, self.batch_until = full, at + REQUEUE_BATCH


@dataclass(slots=True, eq=False)
class _Pool:
    streams: dict[tuple[str, str], _Stream] = field(default_factory=dict)

    @property
    def is_ready(self) -> bool:
        """Whether Kueue could admit from it now."""
        waiting = [stream for stream in self.streams.values() if stream.waiting]
        fitting = [stream for stream in waiting if not stream.full]
        return bool(fitting) and (len(fitting) == len(waiting) or fitting[0].passes_blocked)


@dataclass
class Replay:
    peak_pending: int = 0
    held_cpu: int = 0
    """Millicores times microseconds."""
    waited_for_quota: set[str] = field(default_factory=set)
    longest_stall: int = 0
    stall_began: Event | None = None
    obstacles: set[str] = field(default_factory=set)
    """Reasons other than quota for which Kueue held Workloads back."""


class _Replayer:
    def __init__(self, queues: Queues, jobs: dict[str, JobTimes], others: bool, until: int) -> None:
        self.result = Replay()
        self._queues = queues
        self._jobs = jobs
        self._others = others
        self._until = until
        self._ledger = Ledger(queues)
        pools: dict[str, _Pool] = {}
        self._pool_of = {name: pools.setdefault(queues.pool(name), _Pool()) for name in queues.cluster_queues}
        self._holding: dict[str, tuple[Usage, int]] = {}
        self._waiting: dict[str, tuple[_Stream, int]] = {}
        self._turned_away_at: dict[str, int] = {}
        self._ready: set[_Pool] = set()
        self._idle_since: Event | None = None

    def _stream(self, queue: str, job: JobTimes) -> _Stream:
        streams = self._pool_of[queue].streams
        if (queue, job.job_class) not in streams:
            members = [self._queues.cluster_queues[name] for name in self._queues.sharing_with({queue})]
            # A blocked head holds back a StrictFIFO queue, and its cohort's capacity unless it may reclaim from any.
            passes = all(
                m.strategy == "BestEffortFIFO" and (len(members) == 1 or m.reclaim_within_cohort == "Any")
                for m in members
            )
            streams[queue, job.job_class] = _Stream(self._ledger.room(queue, job.shape), passes)
        return streams[queue, job.job_class]

    def _begin_wait(self, queue: str, job: JobTimes, at: int) -> None:
        if job.name not in self._waiting:
            stream = self._stream(queue, job)
            stream.look(at)
            stream.waiting += 1
            self._waiting[job.name] = (stream, stream.clock(at))
            self.result.peak_pending = max(self.result.peak_pending, len(self._waiting))
            if stream.full:
                self.result.waited_for_quota.add(job.name)

    def _end_wait(self, job: JobTimes, at: int) -> None:
        if job.name in self._waiting:
            stream, began = self._waiting.pop(job.name)
            stream.waiting -= 1
            waited, turned_away = stream.clock(at) - began, self._turned_away_at.pop(job.name, at)
            # Other people's usage is not in the log, so with them about we go by Kueue's word.
            job.quota_wait += max(waited, at - turned_away) if self._others else waited

    def _hold(self, queue: str, name: str, usage: Usage | None, at: int) -> None:
        old, since = self._holding.pop(name, ((), at))
        cpu = sum(amount for _, resource, amount in old if resource == "cpu")
        self.result.held_cpu += cpu * max(0, min(at, self._until) - since)
        self._ledger.add(queue, old, -1)
        if usage:
            self._ledger.add(queue, usage)
            self._holding[name] = (usage, at)
        for stream in self._pool_of[queue].streams.values():
            if stream.waiting:
                stream.look(at)

    def _note_stall(self, at: int) -> None:
        if self._idle_since and at - self._idle_since.observed_at > self.result.longest_stall:
            self.result.longest_stall, self.result.stall_began = at - self._idle_since.observed_at, self._idle_since

    def take(self, event: Event) -> None:
        job, queue, at = self._jobs.get(event.job or ""), event.cluster_queue, event.observed_at
        if job is None or queue is None or queue not in self._pool_of:
            return
        match event.event:
            case "workload_created" | "requeued":
                self._begin_wait(queue, job, at)
            case "quota_reserved":
                self._end_wait(job, at)
                self._hold(queue, job.name, event.usage, at)
            case "quota_reclaimed":
                self._hold(queue, job.name, event.usage, at)
            case "quota_released":
                self._hold(queue, job.name, None, at)
            case "workload_deleted" | "evicted":
                self._end_wait(job, at)
            case "pending":
                if lacks_quota(event):
                    self.result.waited_for_quota.add(job.name)
                    self._turned_away_at.setdefault(job.name, at)
                elif event.reason not in ("Pending", "PendingEvaluation"):
                    self.result.obstacles.add(event.reason or "")
                elif never := _NEVER.search(event.message or ""):
                    self.result.obstacles.add(f'"{never[0]}"')
            case _:
                return
        pool = self._pool_of[queue]
        (self._ready.add if pool.is_ready else self._ready.discard)(pool)
        self._note_stall(at)
        # One scheduler serves every queue, so while it writes decisions anywhere it is behind, not stalled.
        decided = event.event in ("quota_reserved", "pending", "evicted")
        if decided or not self._ready or self._idle_since is None:
            self._idle_since = event if self._ready else None

    def finish(self, at: int) -> Replay:
        self._note_stall(at)
        for name in list(self._waiting):
            self._end_wait(self._jobs[name], at)
        for name in list(self._holding):
            self._hold(self._jobs[name].cluster_queue or "", name, None, at)
        return self.result


def replay(
    queues: Queues, jobs: dict[str, JobTimes], events: Iterable[Event], *, others: bool, last_ending: int, end: int
) -> Replay:
    """Also sets each Job's `quota_wait`. Held CPU counts up to `last_ending`."""
    replayer = _Replayer(queues, jobs, others, last_ending)
    for event in events:
        replayer.take(event)
    return replayer.finish(end)
