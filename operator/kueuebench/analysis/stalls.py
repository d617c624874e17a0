"""Times in which Kueue left room unused: for everybody, or for one class while it admitted others."""

from typing import NamedTuple

from kueuebench.analysis.streams import REQUEUE_BATCH, Line, Pool, Rank, Stream
from kueuebench.analysis.waits import Wait
from kueuebench.api.log import SECOND, Event

# Both are above Kueue's requeue batch, which is 1 s, or 10 s with SchedulerLongRequeueInterval.
MAX_STALL = 30 * SECOND
"""Longer fails a check."""
LEAST_STALL = 15 * SECOND
"""Shorter counts as Kueue's pace."""
_DECISIONS = ("quota_reserved", "pending", "evicted")


class Stall(NamedTuple):
    """A time without admissions for a class that had room."""

    length: int
    event: Event
    """The last before a stall. Of a starvation, the reservation that passed the class by."""
    job_class: str
    queue: str
    awaits_victims: bool = False
    """Whether its room was that of victims which Kueue had chosen, and did not evict."""


class Stalls:
    """The replay tells it of each event twice: before it changes the streams, and after."""

    def __init__(self, *, shares_gate: bool) -> None:
        self.longest: Stall | None = None
        self.starvation: Stall | None = None
        self._least, self._wait = (2 * REQUEUE_BATCH, Wait.GATE) if shares_gate else (LEAST_STALL, Wait.STALL)
        self._ready: set[Pool] = set()
        self._idle_since: Event | None = None
        self._clock_offset: int | None = None
        """The least by which an event came after Kueue's own time of it."""
        self._next_look = 0

    def _free_streams(self) -> list[Stream]:
        return [stream for pool in self._ready for stream in pool.streams if stream.free_since is not None]

    def before(self, at: int) -> None:
        if self._idle_since is None:
            return
        since = self._idle_since.observed_at
        if at - since > self._least:
            for stream in self._free_streams():
                stream.call_stalled(self._wait, since, at)
        if self.longest and self.longest.event is self._idle_since:
            self.longest = self.longest._replace(length=at - since)
        elif self.longest is None or at - since > self.longest.length:
            first = min(self._free_streams(), key=lambda stream: (stream.free_since, stream.line.name))
            awaits_victims = first.line.preemptor is first and not first.room.fits_one()
            self.longest = Stall(at - since, self._idle_since, first.backlog.job_class, first.line.name, awaits_victims)

    def note(self, pool: Pool) -> None:
        if pool.is_ready():
            self._ready.add(pool)
        else:
            self._ready.discard(pool)

    def after(self, line: Line, event: Event) -> None:
        is_decision = event.event in _DECISIONS
        if is_decision:
            line.decided_at = event.observed_at
        if event.reported_at:
            offset = event.observed_at - event.reported_at
            if self._clock_offset is None or offset < self._clock_offset:
                self._clock_offset = offset
        if not self._ready:
            self._idle_since = None
        # One scheduler serves every queue, so while it writes decisions anywhere it is behind, not stalled.
        elif is_decision or self._idle_since is None:
            self._idle_since = event

    def reserved(self, reservation: Event, by: Stream, rank: Rank) -> None:
        """Kueue's writes can trail its decisions by minutes, so this goes by the time that it stamped on this one."""
        at = reservation.observed_at
        decided_at = (reservation.reported_at or 0) + (self._clock_offset or 0)
        passed_by = []
        if len(by.line.streams) > 1 and not by.line.policy.usage_based_order:
            for stream in by.line.streams:
                if stream is not by and stream.first_rank < rank:
                    stream.backlog.overtaken += stream.full
                    passed_by.append(stream)
        # Each cycle takes the head of every queue.
        if at >= self._next_look:
            self._next_look = at + SECOND
            others = (stream for stream in self._free_streams() if stream.line is not by.line)
            passed_by += [stream for stream in others if decided_at - stream.line.decided_at > MAX_STALL]
        for stream in passed_by:
            if stream.free_since is not None and decided_at - stream.free_since > MAX_STALL:
                length = at - stream.free_since
                stream.call_stalled(self._wait, stream.free_since, at)
                if self.starvation is None or length > self.starvation.length:
                    self.starvation = Stall(length, reservation, stream.backlog.job_class, stream.line.name)
