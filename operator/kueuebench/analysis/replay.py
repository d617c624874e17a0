"""Replays a step's reservations against its queues' quota: who waited, and for what."""

import re
from collections import Counter
from dataclasses import dataclass

from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.stalls import Stalls
from kueuebench.analysis.streams import Backlog, Line, Pool, Rank, Stream
from kueuebench.analysis.timeline import JobTimes
from kueuebench.analysis.waits import Wait
from kueuebench.api.log import SECOND, Event, Usage
from kueuebench.api.quota import Ledger
from kueuebench.api.refusals import Refusal, flavors_ruled_out

# Kueue's words for a Workload that no amount of free quota would admit.
_NEVER = re.compile(r"validation failed|LimitRange|namespace doesn't match")
# These are no news where the ledger has no room for it either.
_TOO_LARGE = re.compile(r"unavailable in ClusterQueue|maximum capacity")
_ORDINARY_REASONS = ("Pending", "PendingEvaluation", "ExceedsMaxQuota", "NoMatchingFlavor")
_MOST_STREAMS = 4096
_STEADY = SECOND // 5
_WORDS = re.compile(r"[\w.-]+")


@dataclass(slots=True)
class _Workload:
    """One Workload's standing with the quota."""

    stream: Stream | None = None
    """Set while it waits."""
    rank: Rank = (0, 0)
    refusal: Refusal | None = None
    full_time: int = 0
    blocked: dict[Wait, int] | None = None
    """These two are its stream's clocks when it began to wait."""
    turned_away_at: int | None = None
    usage: Usage = ()
    is_leaving: bool = False
    preempted_by: Line | None = None


class Replay(Reducer):
    """The fold drives this reducer itself, because it alone writes to the rows: each Job's waits go there."""

    kinds = (
        *("workload_created", "requeued", "pending", "evicted", "workload_deleted"),
        *("quota_reserved", "quota_reclaimed", "quota_released"),
    )

    def __init__(self, context: StepContext, *, shares_quota: bool) -> None:
        super().__init__(context)
        self.peak_pending = 0
        self.stalls = Stalls(shares_gate=context.surroundings.shares_gate)
        self.backlogs: dict[tuple[str, str], Backlog] = {}
        """By class and ClusterQueue."""
        self.obstacles: set[str] = set()
        """Reasons that the ledger cannot see, for which Kueue held Workloads back."""
        self._shares_quota = shares_quota
        self._ledger = Ledger(context.queues)
        self._pools: dict[str, Pool] = {}
        self._lines: dict[str, Line] = {}
        self._streams: dict[object, Stream] = {}
        self._workloads: dict[str, _Workload] = {}
        self._ruled_out: dict[object, set[str]] = {}
        """Flavors that Kueue refuses although the plan allows them, by ClusterQueue and node selector."""
        self._misjudges_sizes = any(
            each.charging and each.charging.transformations for each in context.step.shapes.values()
        )
        self._pending = 0
        self._at_gate = 0

    def _line(self, queue: str) -> Line:
        pool = self._pools.setdefault(self.context.queues.pool(queue), Pool())
        line = self._lines[queue] = Line(queue, pool, self.context.queues.cluster_queues[queue])
        pool.lines.append(line)
        pool.may_block |= line.policy.strategy == "StrictFIFO"
        return line

    def _stream(self, line: Line, job: JobTimes) -> Stream:
        size = (line, job.job_class, *job.shape.demand.items())
        stream = self._streams.get(size)
        if stream is None:
            backlog = self.backlogs.setdefault((job.job_class, line.name), Backlog(job.job_class, line.name))
            room = self._ledger.room(line.name, job.shape)
            stream = self._streams[size] = Stream(line, backlog, job.shape, room, job.shape.charge)
            stream.is_size_in_doubt = self._misjudges_sizes
            if self._ruled_out:
                self._measure_room(stream)
        return stream

    def _measure_room(self, stream: Stream) -> None:
        refused = self._ruled_out.get((stream.line, *stream.shape.node_selector.items()), ())
        stream.room = self._ledger.room_for(stream.line.name, stream.charge, [*stream.shape.unusable_flavors, *refused])

    def _learn_size(self, stream: Stream, usage: Usage) -> None:
        """LimitRanges, pod overhead and transformations all make Kueue take more or less than a Job asks for."""
        stream.is_size_known = True
        stream.is_size_in_doubt = False
        covers = stream.line.policy.covers
        reserved: Counter[str] = Counter()
        for _, resource, amount in usage:
            reserved[resource] += amount
        if reserved == Counter({resource: amount for resource, amount in stream.charge.items() if covers(resource)}):
            return
        stream.charge = dict(reserved)
        self._measure_room(stream)
        if not self._misjudges_sizes:
            self._misjudges_sizes = True
            for other in self._streams.values():
                other.is_size_in_doubt = not other.is_size_known

    def _learn_flavors(self, stream: Stream, message: str) -> None:
        """Before 0.17.6, a flavor must have each key of the Job's selector that another flavor of its group has."""
        surprises = flavors_ruled_out(message).difference(stream.shape.unusable_flavors)
        known = self._ruled_out.get((stream.line, *stream.shape.node_selector.items()), set())
        if not surprises <= known:
            self._ruled_out[stream.line, *stream.shape.node_selector.items()] = known | surprises
            self.obstacles.add("not matching a flavor")
            for other in self._streams.values():
                self._measure_room(other)

    def _begin_wait(self, workload: _Workload, job: JobTimes, line: Line, at: int) -> None:
        if workload.stream:
            return
        stream = workload.stream = self._stream(line, job)
        workload.rank = (-(job.priority or 0), self.context.queued_at(job) or 0)
        stream.join(workload.rank, at)
        workload.full_time = stream.full_time
        workload.blocked = stream.blocked
        job.waited_for_quota |= stream.full
        self._pending += 1
        self.peak_pending = max(self.peak_pending, self._pending)

    def _end_wait(self, workload: _Workload, job: JobTimes, at: int) -> None:
        stream = workload.stream
        if stream is None:
            return
        stream.leave(workload.rank, at)
        if workload.refusal:
            self._hear(workload, stream, None)
        self._pending -= 1
        waited = stream.full_time - workload.full_time
        # Other people's usage is not in the log, so with them about we go by Kueue's word.
        if self._shares_quota and workload.turned_away_at:
            waited = max(waited, at - workload.turned_away_at)
        job.quota_wait += waited
        if stream.blocked is not workload.blocked:
            for wait, time in stream.blocked.items():
                job.add_wait(wait, time - (workload.blocked or {}).get(wait, 0))
        workload.stream = None
        workload.turned_away_at = None

    def _hear(self, workload: _Workload, stream: Stream, refusal: Refusal | None) -> None:
        stream.hear(workload.refusal, refusal)
        stream.line.preemptor = stream if refusal is Refusal.PREEMPTING and self.context.has_full_log else None
        self._at_gate += (refusal is Refusal.PODS_READY) - (workload.refusal is Refusal.PODS_READY)
        workload.refusal = refusal

    def _reserved(self, workload: _Workload, job: JobTimes, line: Line, event: Event) -> None:
        stream = workload.stream
        line.preemptor = None
        if stream:
            self.stalls.reserved(event, stream, workload.rank)
            if not stream.is_size_known and not job.evictions:
                self._learn_size(stream, event.usage or ())
            if stream.free_since is not None:
                stream.free_since = event.observed_at
        self._end_wait(workload, job, event.observed_at)
        self._hold(workload, event.usage, line, event.observed_at)

    def _hold(self, workload: _Workload, usage: Usage | None, line: Line, at: int) -> None:
        if at - line.pool.changed_at >= _STEADY:
            for stream in line.pool.streams:
                stream.read_shortage(at)
        line.pool.changed_at = at
        if workload.usage:
            self._ledger.add(line.name, workload.usage, -1)
        if usage:
            self._ledger.add(line.name, usage)
        workload.usage = usage or ()
        for stream in line.pool.streams:
            stream.look(at)

    def _refused(self, workload: _Workload, job: JobTimes, event: Event) -> None:
        refusal = Refusal.of(event.reason, event.message)
        message = event.message or ""
        if refusal in (Refusal.QUOTA, Refusal.PREEMPTING):
            job.waited_for_quota = True
            workload.turned_away_at = workload.turned_away_at or event.observed_at
        elif refusal is Refusal.OTHER and event.reason not in _ORDINARY_REASONS:
            self.obstacles.add(event.reason or "")
        stream = workload.stream
        if stream is None:
            return
        # Kueue tries one flavor's nodes in a pass. Its next word is then about the quota of the other flavors.
        if refusal is Refusal.QUOTA and workload.refusal is Refusal.TOPOLOGY and not stream.full:
            return
        self._hear(workload, stream, refusal)
        stream.line.pool.may_block |= refusal is Refusal.TOPOLOGY
        self._learn_flavors(stream, message)
        if refusal is Refusal.QUOTA and not stream.is_size_known:
            stream.lacking = frozenset(_WORDS.findall(message))
            # Where Kueue finds no room and the ledger has some, it may use another size.
            stream.is_size_in_doubt |= not stream.full and stream.is_refused_everywhere()
        for other in stream.line.streams:
            other.look(event.observed_at)
        never = _NEVER.search(message)
        if never is None and refusal is Refusal.OTHER and not stream.full:
            never = _TOO_LARGE.search(message)
        if never:
            self.obstacles.add(f'"{never[0]}"')

    def _evicted(self, workload: _Workload, job: JobTimes, line: Line, event: Event) -> None:
        self._end_wait(workload, job, event.observed_at)
        if workload.usage and not workload.is_leaving:
            workload.is_leaving = True
            line.pool.leaving += 1
            for stream in line.pool.streams:
                stream.look(event.observed_at)
        preemptor = self._workloads.get(event.preemptor or "")
        if preemptor and preemptor.stream and workload.usage and not workload.preempted_by:
            workload.preempted_by = preemptor.stream.line
            workload.preempted_by.victims += 1
            workload.preempted_by.pool.may_block = True

    def _released(self, workload: _Workload, line: Line, at: int) -> None:
        line.pool.leaving -= workload.is_leaving
        workload.is_leaving = False
        if workload.preempted_by:
            workload.preempted_by.victims -= 1
            workload.preempted_by = None
        self._hold(workload, None, line, at)

    def take(self, event: Event, job: JobTimes | None) -> None:
        queue = event.cluster_queue
        if job is None or queue is None or queue not in self.context.queues.cluster_queues:
            return
        line = self._lines.get(queue) or self._line(queue)
        workload = self._workloads.get(job.name)
        if workload is None:
            workload = self._workloads[job.name] = _Workload()
        at = event.observed_at
        gate_was_closed = self._at_gate > 0
        self.stalls.before(at)
        match event.event:
            case "workload_created" | "requeued":
                self._begin_wait(workload, job, line, at)
            case "quota_reserved":
                self._reserved(workload, job, line, event)
            case "quota_released":
                self._released(workload, line, at)
            case "quota_reclaimed":
                self._hold(workload, event.usage, line, at)
            case "pending":
                self._refused(workload, job, event)
            case "evicted":
                self._evicted(workload, job, line, event)
            case "workload_deleted":
                self._end_wait(workload, job, at)
        # The gate is one for the whole cluster.
        is_closed = self._at_gate > 0
        for pool in self._pools.values() if is_closed != gate_was_closed else (line.pool,):
            pool.may_block |= is_closed
            if pool.may_block:
                pool.find_obstacles(at, gate_is_closed=is_closed, has_every_refusal=self.context.has_full_log)
            self.stalls.note(pool)
        self.stalls.after(line, event)

    def is_open(self, job: str) -> bool:
        """Whether the Job's Workload waits for quota or holds some."""
        workload = self._workloads.get(job)
        return workload is not None and bool(workload.stream or workload.usage)

    def forget(self, job: JobTimes) -> None:
        """Before its row is packed away. One that still waits has waited until the step's end."""
        workload = self._workloads.pop(job.name, None)
        if workload:
            self._end_wait(workload, job, self.context.end)

    def finish(self) -> None:
        self.stalls.before(self.context.end)
        for stream in self._streams.values():
            stream.clock(self.context.end)
        self._streams.clear()


class ObservedReplay(Replay):
    """Nobody has sized other people's Workloads or matched them to flavors, so Kueue's word counts for more."""

    def __init__(self, context: StepContext, *, shares_quota: bool) -> None:
        super().__init__(context, shares_quota=shares_quota)
        self._misjudges_sizes = True
        self._prune_at = _MOST_STREAMS

    def _stream(self, line: Line, job: JobTimes) -> Stream:
        """Each Workload of a week may have a size of its own."""
        if len(self._streams) >= self._prune_at:
            self._streams = {size: stream for size, stream in self._streams.items() if stream.waiting}
            self._prune_at = len(self._streams) + _MOST_STREAMS
        return super()._stream(line, job)

    def _learn_size(self, stream: Stream, usage: Usage) -> None:
        """One that is admitted in part, or first seen with some pods done, holds less than the next will need."""
        reserved: Counter[str] = Counter()
        for _, resource, amount in usage:
            reserved[resource] += amount
        most = reserved | Counter(stream.charge)
        covers = stream.line.policy.covers
        super()._learn_size(
            stream, tuple(("", resource, amount) for resource, amount in most.items() if covers(resource))
        )

    def _refused(self, workload: _Workload, job: JobTimes, event: Event) -> None:
        super()._refused(workload, job, event)
        has_room = workload.stream is not None and not workload.stream.full
        is_refusal = event.reason != "PendingEvaluation" and not job.last_eviction
        if has_room and is_refusal and workload.refusal is Refusal.OTHER and not self.obstacles:
            self.obstacles.add("unfit for some other reason than quota")
