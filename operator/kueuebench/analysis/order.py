"""Reservations against each ClusterQueue's order: higher priority first, then the earlier second."""

import heapq
from collections import defaultdict
from typing import NamedTuple

from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import SECOND, Event

# Kueue writes admissions concurrently, so only a lead this long, on its own clock, shows the order of its decisions.
CLEAR_LEAD = 2 * SECOND
MAX_SUSPECTS = 10_000
_SPARE_ENTRIES = 64


class _Waiting(NamedTuple):
    """A Workload's place in its queue. Lower goes first, and those of one priority and second are tied."""

    negated_priority: int
    queued_at: int
    arrival: int
    """Its number among all that began to wait."""
    job: str

    def outranks(self, other: "_Waiting") -> bool:
        return self[:2] < other[:2]


class Order(Reducer):
    """Finds the reservations that were made while a Workload that ranks higher was waiting."""

    kinds = (
        "workload_created",
        "requeued",
        "quota_reserved",
        "evicted",
        "workload_deleted",
        "pending",
        "reprioritized",
    )

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.inversions = 0
        self.overtakings: list[tuple[Event, str]] = []
        """In StrictFIFO queues: a reservation, and the Job that provably should have come first."""
        self._arrivals = 0
        self._waiting: dict[str, _Waiting] = {}
        self._heaps: dict[str, list[_Waiting]] = defaultdict(list)
        """By ClusterQueue. An entry that is not the one in `_waiting` is stale."""
        self._suspects: dict[str, list[Event]] = {}
        """By Job: the reservations that seem to have passed it."""
        self._noted = 0

    @classmethod
    def made_for(cls, context: StepContext) -> "Order":
        return _ObservedOrder(context) if context.coverage else cls(context)

    def take(self, event: Event, job: JobTimes | None) -> None:
        if job is None:
            return
        if event.event == "quota_reserved":
            self._reserved(event, job.name)
        elif event.event in ("workload_created", "requeued"):
            self._queued(event, job)
        elif event.event != "pending" or event.reason in ("Inadmissible", "AdmissionGated"):
            self._waiting.pop(job.name, None)
            self._suspects.pop(job.name, None)

    def _is_waiting(self, entry: _Waiting) -> bool:
        return self._waiting.get(entry.job) is entry

    def _queued(self, event: Event, job: JobTimes) -> None:
        queued_at = self.context.queued_at(job)
        # A Workload whose place is not known can neither overtake nor be overtaken.
        if queued_at is None or job.reprioritized:
            return
        self._arrivals += 1
        entry = _Waiting(-(event.priority or 0), queued_at, self._arrivals, job.name)
        self._waiting[job.name] = entry
        heap = self._heaps[event.cluster_queue or ""]
        heapq.heappush(heap, entry)
        # Stale entries pile up behind a head that waits for long.
        if len(heap) > 2 * len(self._waiting) + _SPARE_ENTRIES:
            heap[:] = sorted(filter(self._is_waiting, heap))

    def _reserved(self, event: Event, job: str) -> None:
        for earlier in self._suspects.pop(job, ()):
            if (event.reported_at or 0) - (earlier.reported_at or 0) >= CLEAR_LEAD:
                self.overtakings.append((earlier, job))
        own = self._waiting.pop(job, None)
        heap = self._heaps[event.cluster_queue or ""]
        while heap and not self._is_waiting(heap[0]):
            heapq.heappop(heap)
        if own is None or not heap or not heap[0].outranks(own):
            return
        self.inversions += 1
        policy = self.context.queues.cluster_queues.get(event.cluster_queue or "")
        if policy and policy.strategy == "StrictFIFO" and self._noted < MAX_SUSPECTS:
            # Kueue must have known the other when it chose this one, which holds if the other was waiting first.
            for other in heap:
                if other.outranks(own) and other.arrival < own.arrival and self._is_waiting(other):
                    self._suspects.setdefault(other.job, []).append(event)
                    self._noted += 1

    def finish(self) -> None:
        for job, passed in self._suspects.items():
            for earlier in passed:
                if self.context.end - earlier.observed_at >= CLEAR_LEAD:
                    self.overtakings.append((earlier, job))
        self._waiting.clear()
        self._heaps.clear()
        self._suspects.clear()


class _ObservedOrder(Order):
    """At the start and around a gap, the log has the Workloads in the order of a list."""

    def take(self, event: Event, job: JobTimes | None) -> None:
        # Even StrictFIFO sets such a Workload aside.
        if event.event == "pending" and "namespace doesn't match" in (event.message or ""):
            event = event._replace(reason="Inadmissible")
        super().take(event, job)

    def _reserved(self, event: Event, job: str) -> None:
        assert self.context.coverage
        if not self.context.coverage.is_settled(event.observed_at):
            self._waiting.pop(job, None)
        super()._reserved(event, job)
