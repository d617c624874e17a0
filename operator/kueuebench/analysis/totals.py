"""What a step's rows add up to: counts, and the first and last time of things."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from kueuebench.analysis.latencies import by_class
from kueuebench.analysis.pods import Untimed
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.spans import Extent
from kueuebench.analysis.timeline import JobTimes


@dataclass(frozen=True)
class Counts:
    """How many Jobs each of these holds for. Only the last two can count a Job twice."""

    submitted: int = 0
    with_workload: int = 0
    waited_for_quota: int = 0
    reserved: int = 0
    admitted: int = 0
    completed: int = 0
    failed: int = 0
    oom_killed: int = 0
    preemptions: int = 0
    admissions: int = 0

    @classmethod
    def of(cls, jobs: list[JobTimes]) -> "Counts":
        outcomes = Counter(job.outcome for job in jobs)
        return cls(
            submitted=len(jobs),
            with_workload=sum(job.workload_created_at is not None for job in jobs),
            waited_for_quota=sum(job.waited_for_quota for job in jobs),
            reserved=sum(job.reserved_at is not None for job in jobs),
            admitted=sum(job.admitted_at is not None for job in jobs),
            completed=outcomes["completed"],
            failed=outcomes["failed"] + outcomes["deleted"],
            oom_killed=sum(job.oom_killed for job in jobs),
            preemptions=sum(job.preemptions for job in jobs),
            admissions=sum(job.admissions for job in jobs),
        )

    @classmethod
    def pooled(cls, parts: Iterable["Counts"]) -> "Counts":
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))


class Totals(Reducer):
    """Sums a step's rows, so that results and checks need not go through them again."""

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.by_class: dict[str, Counts] = defaultdict(Counts)
        self.reasons: Counter[str] = Counter()
        """Why Jobs did not complete."""
        self.sends = Extent()
        self.endings = Extent()
        """These two leave out the background."""
        self.bindings = Extent()
        """The creations and the bindings of the pods that were bound."""
        self.untimed: set[Untimed] = set()

    def take_rows(self, jobs: list[JobTimes]) -> None:
        for job_class, members in by_class(jobs).items():
            self.by_class[job_class] = Counts.pooled([self.by_class[job_class], Counts.of(members)])
        self.reasons.update(job.reason for job in jobs if job.reason)
        unmeasured = self.context.step.unmeasured
        measured = [job for job in jobs if job.job_class not in unmeasured]
        self.sends.include([job.submitted_at for job in measured])
        self.endings.include([job.finished_at for job in measured if job.finished_at])
        bound = [pod for job in jobs for pod in job.all_pods or () if pod.scheduled_at]
        self.bindings.include([pod.schedulable_at for pod in bound] + [pod.scheduled_at or 0 for pod in bound])
        self.untimed.update(job.untimed for job in jobs if job.untimed)

    def without(self, classes: set[str]) -> Counts:
        return Counts.pooled(counts for name, counts in self.by_class.items() if name not in classes)

    @property
    def makespan(self) -> int | None:
        """From the first send to the last ending."""
        if self.sends.first is None or self.endings.last is None:
            return None
        return self.endings.last - self.sends.first
