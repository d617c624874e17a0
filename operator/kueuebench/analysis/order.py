"""Reservations against each ClusterQueue's order: higher priority first, then the earlier second."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from kueuebench.api.log import SECOND, Event
from kueuebench.api.queues import Queues

# Kueue writes admissions concurrently, so only a lead this long, on its own clock, shows the order of its decisions.
CLEAR_LEAD = 2 * SECOND
MAX_SUSPECTS = 10_000


class _Waiting(NamedTuple):
    rank: tuple[int, int]
    """Lower goes first. Workloads of one priority and second are tied."""
    position: int
    job: str


@dataclass
class Order:
    inversions: int = 0
    overtakings: list[tuple[Event, str]] = field(default_factory=list)
    """In StrictFIFO queues: a reservation, and the Job that provably should have come first."""


def examine(queues: Queues, events: Iterable[Event], end: int) -> Order:
    order = Order()
    since: dict[str, int] = {}
    waiting: dict[str, _Waiting] = {}
    heaps: dict[str, list[_Waiting]] = {}
    suspects: dict[str, list[Event]] = {}
    noted = 0
    for position, event in enumerate(events):
        job, queue = event.job or "", event.cluster_queue or ""
        if event.event == "workload_created" or (
            event.event == "evicted" and event.reason in ("PodsReadyTimeout", "AdmissionCheck")
        ):
            since[job] = event.reported_at or 0
        if event.event in ("workload_created", "requeued"):
            waiting[job] = _Waiting((-(event.priority or 0), since.get(job, 0)), position, job)
            heapq.heappush(heaps.setdefault(queue, []), waiting[job])
        elif event.event in ("evicted", "workload_deleted") or (
            event.event == "pending" and event.reason in ("Inadmissible", "AdmissionGated")
        ):
            waiting.pop(job, None)
            suspects.pop(job, None)
        elif event.event == "quota_reserved":
            for earlier in suspects.pop(job, ()):
                if (event.reported_at or 0) - (earlier.reported_at or 0) >= CLEAR_LEAD:
                    order.overtakings.append((earlier, job))
            own, heap = waiting.pop(job, None), heaps.get(queue, [])
            while heap and waiting.get(heap[0].job) is not heap[0]:
                heapq.heappop(heap)
            if own is None or not heap or heap[0].rank >= own.rank:
                continue
            order.inversions += 1
            policy = queues.cluster_queues.get(queue)
            if policy and policy.strategy == "StrictFIFO" and noted < MAX_SUSPECTS:
                # Kueue must have known the other when it chose this one, which holds if the other was waiting first.
                for other in heap:
                    if other.rank < own.rank and other.position < own.position and waiting.get(other.job) is other:
                        suspects.setdefault(other.job, []).append(event)
                        noted += 1
    order.overtakings += [
        (earlier, job)
        for job, passed in suspects.items()
        for earlier in passed
        if end - earlier.observed_at >= CLEAR_LEAD
    ]
    return order
