"""The rows of observed Workloads: how they are marked, and what of them each reducer may go by."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from kueuebench.analysis.coverage import Coverage
from kueuebench.analysis.timeline import ENDINGS, WRITERS, JobTimes, Sighting
from kueuebench.api.log import UNWATCHED, Event, EventKind
from kueuebench.api.queues import Queues

View = Literal["all", "timed", "explained"]

# For each event that a row has a time of: its attribute there, and its column in jobs.parquet.
_MARKS: dict[EventKind, tuple[str, str]] = {
    "workload_created": ("workload_created_at", "workload_created_at"),
    "quota_reserved": ("reserved_at", "quota_reserved_at"),
    "admitted": ("admitted_at", "admitted_at"),
    **dict.fromkeys(ENDINGS, ("finished_at", "finished_at")),
}
_CHANGES: tuple[EventKind, ...] = (*_MARKS, "preempted", "evicted", "quota_released", "workload_deleted")
_TIMES = ("reserved_at", "admitted_at", "last_admitted_at", "finished_at")
_OF_KUEUE = ("Preempted", "PodsReadyTimeout", "AdmissionCheck")
"""The evictions whose waits the replay tells apart."""


def sighting_of(job: JobTimes) -> Sighting:
    assert job.sighting
    return job.sighting


class Sightings:
    """Takes the place of the plain writers in the fold of a step that observes."""

    def __init__(self, coverage: Coverage, queues: Queues) -> None:
        self._coverage = coverage
        self._queues = queues
        self.writers: dict[EventKind, Callable[[JobTimes, Event], None]] = WRITERS | dict.fromkeys(
            _CHANGES, self._write
        )

    def begin(self, job: JobTimes, submitted: Event) -> None:
        seen = job.sighting = Sighting(submitted.local_queue, submitted.priority_class, len(submitted.pod_sets or ()))
        seen.is_explained = submitted.cluster_queue in self._queues.cluster_queues
        if submitted.observed_at <= self._coverage.start:
            seen.at_start = "Waiting"
        if self._coverage.is_late(submitted.observed_at):
            self._mark(seen, submitted, "submitted_at")

    def _mark(self, seen: Sighting, late: Event, column: str | None) -> None:
        seen.late_from = seen.late_from or late.observed_at
        seen.in_gap |= late.observed_at > self._coverage.start
        seen.is_explained = False
        if column:
            seen.stamps = (seen.stamps or {}) | {column: late.reported_at}

    def _write(self, job: JobTimes, event: Event) -> None:
        seen = sighting_of(job)
        kind, at = event.event, event.observed_at
        is_late = self._coverage.is_late(at)
        if is_late:
            attribute, column = _MARKS.get(kind, ("", None))
            self._mark(seen, event, column if column and getattr(job, attribute) is None else None)
        if kind in WRITERS:
            WRITERS[kind](job, event)
        if event.reason == UNWATCHED:
            seen.lost_at = at
        elif kind == "quota_reserved":
            seen.held_since = event.reported_at if is_late else None
            seen.is_explained &= not self._coverage.has_gap(job.submitted_at, at)
        elif kind == "admitted":
            seen.is_running = True
            seen.at_start = "Running" if at <= self._coverage.start else seen.at_start
        elif kind == "workload_deleted" and not job.admitted_at:
            seen.is_explained &= not self._coverage.has_gap(job.submitted_at, at)
        elif kind == "quota_released":
            seen.is_running = False
        elif kind == "evicted":
            seen.is_explained &= event.reason in _OF_KUEUE
        elif kind == "preempted" and seen.held_since:
            job.preempted[-1].held_since = min(seen.held_since, job.preempted[-1].held_since)

    def leave_unfinished(self, job: JobTimes) -> None:
        """What one that never ended did in a last gap is not known."""
        seen = sighting_of(job)
        end = self._coverage.end
        if job.finished_at is None:
            seen.in_gap |= self._coverage.last_seen < end
            seen.is_explained &= seen.is_running or not self._coverage.has_gap(job.submitted_at, end)

    def views(self, jobs: list[JobTimes]) -> dict[View, list[JobTimes]]:
        """`timed` has only times that were seen as they came. `explained` has only Workloads whose waits all were."""
        return {
            "all": jobs,
            "timed": [row for row in map(timed, jobs) if row],
            "explained": [job for job in jobs if sighting_of(job).is_explained],
        }


def timed(job: JobTimes) -> JobTimes | None:
    """The row without the times that are late. None if its arrival was not seen."""
    late_from = sighting_of(job).late_from
    if late_from is None:
        return job
    if late_from <= job.submitted_at:
        return None
    row = replace(job)
    for name in _TIMES:
        if (getattr(row, name) or 0) >= late_from:
            setattr(row, name, None)
    return row
