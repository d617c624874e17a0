"""Whether the generator held the rate that it was asked for."""

from collections import defaultdict
from itertools import groupby, pairwise
from operator import attrgetter

from kueuebench.analysis.distribution import Distribution
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.spans import Extent
from kueuebench.analysis.timeline import JobTimes

MIN_ALLOWANCE = 250_000
SHARE_OF_SPAN = 0.05


class Pacing(Reducer):
    """How late the Jobs left that were promised a rate. Bursts and closed loops promise none."""

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._classes = {batch.job_class for batch in context.step.batches if batch.arrivals and not batch.closed_loop}
        self._lateness = Distribution()
        self._due = Extent()
        self.gaps: dict[str | None, Distribution] = defaultdict(Distribution)
        """The times from one send to the next, by namespace."""
        self._last_sent: dict[str | None, int] = {}

    def take_rows(self, jobs: list[JobTimes]) -> None:
        paced = [job for job in jobs if job.job_class in self._classes]
        self._lateness.extend(job.submitted_at - job.due_at for job in paced)
        self._due.include([job.due_at for job in paced])
        for namespace, members in groupby(jobs, attrgetter("namespace")):
            earlier = [self._last_sent[namespace]] if namespace in self._last_sent else []
            times = earlier + [job.submitted_at for job in members]
            self.gaps[namespace].extend(later - sooner for sooner, later in pairwise(times))
            self._last_sent[namespace] = times[-1]

    @property
    def paced(self) -> bool:
        return bool(self._lateness)

    def lateness(self) -> int:
        """The p95, in microseconds. Some Job must have been paced."""
        return self._lateness.percentile(95)

    def allowance(self) -> int:
        return max(MIN_ALLOWANCE, round(self._due.length * SHARE_OF_SPAN))

    def fell_behind(self) -> bool:
        return self.paced and self.lateness() > self.allowance()
