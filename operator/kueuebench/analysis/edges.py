"""How observed Workloads lie in their window: who was there before, who was not done, and who was missed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields

from kueuebench.analysis.distribution import Distribution
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.sightings import sighting_of
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event

# The latencies that a Workload may not have got to the end of, with the time that ends each.
_ENDS = {"admissionLatency": "admitted_at", "queueWait": "reserved_at", "turnaround": "finished_at"}


@dataclass
class Tally:
    """Of one class, or of all."""

    arrived: int = 0
    running_at_start: int = 0
    waiting_at_start: int = 0
    running_at_end: int = 0
    waiting_at_end: int = 0
    withdrawn: int = 0
    deleted: int = 0
    in_gaps: int = 0
    seen_arriving: int = 0
    seen_completing: int = 0
    """These two leave out the gaps."""
    longest_wait: int | None = None
    unended: dict[str, Distribution] = field(default_factory=lambda: defaultdict(Distribution))
    """By latency: how long it had lasted for those that arrived, and were last seen before its end."""

    @classmethod
    def pooled(cls, parts: Iterable["Tally"]) -> "Tally":
        listed = list(parts)
        whole = cls()
        for counted in (each.name for each in fields(cls) if each.type is int):
            setattr(whole, counted, sum(getattr(part, counted) for part in listed))
        whole.longest_wait = max((part.longest_wait for part in listed if part.longest_wait is not None), default=None)
        for name in _ENDS:
            whole.unended[name] = Distribution.pooled(part.unended[name] for part in listed)
        return whole


class Edges(Reducer):
    """Takes part only in the pass over a step that observes."""

    kinds = ("workload_created", "requeued", "quota_reserved", "evicted", "workload_deleted", "watch_resumed")

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        assert context.coverage
        self.by_class: dict[str, Tally] = defaultdict(Tally)
        self.peak_pending = 0
        self.in_unknown_queues = 0
        self.explained_completions = 0
        """The Workloads that the time split is of."""
        self._coverage = context.coverage
        self._pending: set[str | None] = set()
        self._is_past_start = False

    @property
    def total(self) -> Tally:
        return Tally.pooled(self.by_class.values())

    def take(self, event: Event, job: JobTimes | None) -> None:
        if not self._is_past_start and event.observed_at > self._coverage.start:
            self.finish()
        if event.event in ("workload_created", "requeued"):
            self._pending.add(event.job)
        else:
            self._pending.discard(event.job)
        # Late events come in no order, so only the count after the last of them is one that there was.
        if event.event == "watch_resumed" or not self._coverage.is_late(event.observed_at):
            self.peak_pending = max(self.peak_pending, len(self._pending))

    def finish(self) -> None:
        if not self._is_past_start:
            self._is_past_start = True
            self.peak_pending = len(self._pending)

    def take_rows(self, jobs: list[JobTimes]) -> None:
        for job in jobs:
            self._count(job, self.by_class[job.job_class])
            self.explained_completions += job.outcome == "completed" and sighting_of(job).is_explained
            self.in_unknown_queues += job.cluster_queue not in self.context.queues.cluster_queues

    def _count(self, job: JobTimes, tally: Tally) -> None:
        seen = sighting_of(job)
        coverage = self._coverage
        is_unfinished = job.finished_at is None
        tally.arrived += seen.at_start is None
        tally.running_at_start += seen.at_start == "Running"
        tally.waiting_at_start += seen.at_start == "Waiting"
        tally.running_at_end += is_unfinished and seen.is_running
        tally.waiting_at_end += is_unfinished and not seen.is_running
        tally.withdrawn += not is_unfinished and job.admitted_at is None and not seen.in_gap
        tally.deleted += job.outcome == "deleted" and job.admitted_at is not None
        tally.in_gaps += seen.in_gap
        tally.seen_completing += job.outcome == "completed" and not coverage.is_late(job.finished_at or 0)
        last_seen = seen.lost_at or job.finished_at or coverage.last_seen
        is_timed = not coverage.is_late(job.submitted_at)
        if is_unfinished and job.admitted_at is None:
            waited = last_seen - (job.submitted_at if is_timed else job.created_stamp or job.submitted_at)
            tally.longest_wait = max(tally.longest_wait or 0, waited)
        if is_timed:
            tally.seen_arriving += 1
            self._note_unended(job, tally, last_seen)

    def _note_unended(self, job: JobTimes, tally: Tally, last_seen: int) -> None:
        """An end that fell into a gap came no sooner than that gap began."""
        late_from = sighting_of(job).late_from
        if late_from:
            last_seen = min(last_seen, self._coverage.gap_start(late_from))
        for name, end in _ENDS.items():
            at = getattr(job, end)
            if at is None or (late_from and at >= late_from):
                tally.unended[name].extend([max(0, last_seen - job.submitted_at)])
