"""Replays a step's reservations against its queues' quota: who waited, and whether there was room meanwhile."""

import re
from dataclasses import dataclass, field

from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import SECOND, Event, Usage
from kueuebench.api.quota import Ledger, Room

# A Workload that did not fit is parked, and comes back up to this long after quota is freed.
REQUEUE_BATCH = SECOND
# Kueue's words for a Workload that no amount of free quota would admit.
_NEVER = re.compile(
    r"doesn't match [\w ]+|unavailable in ClusterQueue|maximum capacity|untolerated taint|validation failed|LimitRange"
)
_DECISIONS = ("quota_reserved", "pending", "evicted")


def lacks_quota(event: Event) -> bool:
    """Whether this is Kueue saying that the Workload does not fit for now."""
    return event.event == "pending" and (
        "insufficient unused quota" in (event.message or "")
        or event.reason in ("WaitingForQuota", "WaitingForPreemptedWorkloads")
    )


@dataclass(slots=True, eq=False)
class _Pool:
    """ClusterQueues that share quota."""

    passes_blocked: bool
    """Whether Kueue admits from one of its streams even if another does not fit."""
    waiting: dict["_Stream", int] = field(default_factory=dict)
    """The streams in which Jobs wait, and how many."""

    def is_ready(self) -> bool:
        """Whether Kueue could admit from it now."""
        fitting = 0
        for stream in self.waiting:
            fitting += not stream.full
        return fitting > 0 and (self.passes_blocked or fitting == len(self.waiting))


@dataclass(slots=True, eq=False)
class _Stream:
    """Jobs of one size that wait in one queue, with a clock that runs while there is no room for them."""

    pool: _Pool
    room: Room
    full: bool = False
    full_time: int = 0
    read_at: int = 0
    batch_until: int = 0

    def clock(self, at: int) -> int:
        until = at if self.full else min(at, self.batch_until)
        if until > self.read_at:
            self.full_time += until - self.read_at
        self.read_at = at
        return self.full_time

    def look(self, at: int) -> None:
        full = not self.room.fits_one()
        if full != self.full:
            self.clock(at)
            self.full = full
            self.batch_until = at + REQUEUE_BATCH


@dataclass(slots=True)
class _Workload:
    """One Workload's standing with the quota."""

    stream: _Stream | None = None
    """Set while it waits."""
    clock_began: int = 0
    turned_away_at: int | None = None
    quota_wait: int = 0
    had_to_wait: bool = False
    usage: Usage = ()


class Replay(Reducer):
    """The fold drives this reducer itself, because each Job's wait for quota goes into its row."""

    kinds = (
        *("workload_created", "requeued", "pending", "evicted", "workload_deleted"),
        *("quota_reserved", "quota_reclaimed", "quota_released"),
    )

    def __init__(self, context: StepContext, *, shares_quota: bool) -> None:
        super().__init__(context)
        self.peak_pending = 0
        self.longest_stall = 0
        self.stall_began: Event | None = None
        self.obstacles: set[str] = set()
        """Reasons other than quota for which Kueue held Workloads back."""
        self._shares_quota = shares_quota
        self._ledger = Ledger(context.queues)
        self._pools: dict[str | None, _Pool] = {}
        self._streams: dict[object, _Stream] = {}
        self._workloads: dict[str, _Workload] = {}
        self._pending = 0
        self._ready: set[_Pool] = set()
        self._idle_since: Event | None = None

    def _pool(self, queue: str) -> _Pool:
        if queue not in self._pools:
            queues = self.context.queues
            names = queues.sharing_with({queue})
            # A blocked head holds back a StrictFIFO queue, and its cohort's capacity unless it may reclaim from any.
            passes_blocked = all(
                member.strategy == "BestEffortFIFO" and (len(names) == 1 or member.reclaim_within_cohort == "Any")
                for member in (queues.cluster_queues[name] for name in names)
            )
            self._pools.update(dict.fromkeys(names, _Pool(passes_blocked)))
        return self._pools[queue]

    def _begin_wait(self, workload: _Workload, job: JobTimes, queue: str, at: int) -> None:
        if workload.stream:
            return
        size = (queue, job.job_class, *job.shape.demand.items())
        if size not in self._streams:
            self._streams[size] = _Stream(self._pool(queue), self._ledger.room(queue, job.shape))
        stream = self._streams[size]
        waiting = stream.pool.waiting.get(stream, 0)
        if not waiting:
            stream.look(at)
        stream.pool.waiting[stream] = waiting + 1
        workload.stream = stream
        workload.clock_began = stream.clock(at)
        workload.had_to_wait |= stream.full
        self._pending += 1
        self.peak_pending = max(self.peak_pending, self._pending)

    def _end_wait(self, workload: _Workload, at: int) -> None:
        stream = workload.stream
        if stream is None:
            return
        stream.pool.waiting[stream] -= 1
        if not stream.pool.waiting[stream]:
            del stream.pool.waiting[stream]
        self._pending -= 1
        waited = stream.clock(at) - workload.clock_began
        # Other people's usage is not in the log, so with them about we go by Kueue's word.
        if self._shares_quota and workload.turned_away_at:
            waited = max(waited, at - workload.turned_away_at)
        workload.quota_wait += waited
        workload.stream = None
        workload.turned_away_at = None

    def _hold(self, workload: _Workload, usage: Usage | None, queue: str, at: int) -> None:
        if workload.usage:
            self._ledger.add(queue, workload.usage, -1)
        if usage:
            self._ledger.add(queue, usage)
        workload.usage = usage or ()
        for stream in self._pool(queue).waiting:
            stream.look(at)

    def _note_refusal(self, workload: _Workload, event: Event) -> None:
        if lacks_quota(event):
            workload.had_to_wait = True
            workload.turned_away_at = workload.turned_away_at or event.observed_at
        elif event.reason not in ("Pending", "PendingEvaluation"):
            self.obstacles.add(event.reason or "")
        else:
            never = _NEVER.search(event.message or "")
            if never:
                self.obstacles.add(f'"{never[0]}"')

    def _note_stall(self, at: int) -> None:
        if self._idle_since and at - self._idle_since.observed_at > self.longest_stall:
            self.longest_stall = at - self._idle_since.observed_at
            self.stall_began = self._idle_since

    def _note_readiness(self, pool: _Pool, event: Event) -> None:
        if pool.is_ready():
            self._ready.add(pool)
        else:
            self._ready.discard(pool)
        self._note_stall(event.observed_at)
        if not self._ready:
            self._idle_since = None
        # One scheduler serves every queue, so while it writes decisions anywhere it is behind, not stalled.
        elif event.event in _DECISIONS or self._idle_since is None:
            self._idle_since = event

    def take(self, event: Event, job: JobTimes | None) -> None:
        if job is None:
            return
        kind = event.event
        queue = event.cluster_queue
        if queue is None or queue not in self.context.queues.cluster_queues:
            return
        workload = self._workloads.get(job.name)
        if workload is None:
            workload = self._workloads[job.name] = _Workload()
        at = event.observed_at
        match kind:
            case "workload_created" | "requeued":
                self._begin_wait(workload, job, queue, at)
            case "quota_reserved":
                self._end_wait(workload, at)
                self._hold(workload, event.usage, queue, at)
            case "quota_released":
                self._hold(workload, None, queue, at)
            case "quota_reclaimed":
                self._hold(workload, event.usage, queue, at)
            case "pending":
                self._note_refusal(workload, event)
            case "workload_deleted" | "evicted":
                self._end_wait(workload, at)
        self._note_readiness(self._pool(queue), event)

    def is_open(self, job: str) -> bool:
        """Whether the Job's Workload waits for quota or holds some."""
        workload = self._workloads.get(job)
        return workload is not None and bool(workload.stream or workload.usage)

    def hand_over(self, job: str) -> tuple[int, bool]:
        """Forgets a Job, and gives how long it waited with no room, and whether it was ever short of quota."""
        workload = self._workloads.pop(job, None)
        return (workload.quota_wait, workload.had_to_wait) if workload else (0, False)

    def finish(self) -> None:
        end = self.context.end
        self._note_stall(end)
        for workload in self._workloads.values():
            self._end_wait(workload, end)
        self._streams.clear()
