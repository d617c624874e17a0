"""Splits a Job's turnaround into parts that add up to it."""

from collections import Counter, defaultdict

from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.stats import to_ms
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.results import TimeSplit

ON_NODE = "on_node"
"""From the binding to the report of the exit. It stands for three parts where the containers' times are not known."""
_OF_CONTAINERS = ("start", "run", "exit_report")


def _marks(job: JobTimes, until: int, has_pods: bool) -> list[tuple[str, int | None]]:
    """Each part of the Job's way, and when it ended."""
    answered = min(filter(None, (job.accepted_at, job.workload_created_at, job.first_pod_at)), default=None)
    marks = [("submit", answered)]
    if job.cluster_queue is not None and has_pods:
        marks += [("workload_creation", job.workload_created_at), ("admission", job.resumed_at)]
    elif job.cluster_queue is not None:
        marks.append(("admission", job.last_admitted_at))
    if job.outcome != "completed" or not has_pods:
        return [*marks, ("run", until)]
    marks.append(("pod_creation", job.pods_created_at))
    # A plain pod's gate is lifted with its admission.
    if job.pods_ungated_at and job.pods_ungated_at > (job.resumed_at or 0):
        marks.append(("ungating", job.pods_ungated_at))
    marks.append(("scheduling", job.pods_scheduled_at))
    if job.pods_started_at:
        marks += zip(_OF_CONTAINERS, (job.pods_started_at, job.pods_exited_at, job.pods_finished_at), strict=True)
    else:
        marks.append((ON_NODE, job.pods_finished_at))
    return [*marks, ("finish", until)]


def _carve(found: dict[str, int], name: str, known: int, out_of: str) -> None:
    found[name] = min(known, found[out_of])
    found[out_of] -= found[name]


def parts(job: JobTimes, until: int, *, has_pods: bool) -> dict[str, int]:
    """Microseconds by part, up to `until`. The watches are independent, so each mark is kept after the one before it.

    For a Job that has not completed, the time since its last mark goes to the part that it was in.
    """
    found: dict[str, int] = {}
    reached = job.submitted_at
    for name, mark in _marks(job, until, has_pods):
        if mark is None:
            mark = reached if job.outcome == "completed" else until
        if mark < reached:
            mark = reached
        if mark > until:
            mark = until
        found[name] = mark - reached
        reached = mark
    if "admission" in found:
        _carve(found, "preempted", job.lost_hold, "admission")
        _carve(found, "quota_wait", job.quota_wait, "admission")
    if job.victim_wait and "scheduling" in found:
        _carve(found, "victim_stop", job.victim_wait, "scheduling")
    return found


class TimeSpent(Reducer):
    """Where the time of a step's Jobs went, in microseconds summed over them."""

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.by_completed: dict[str, int] = defaultdict(int)
        self.by_others: dict[str, int] = defaultdict(int)
        """These two are by part."""
        self.durations_on_node = 0
        """How much of ON_NODE the Jobs were meant to run for."""
        self.unsent = 0
        """From being due until being sent."""
        self.held = 0
        """Completed Jobs with pods holding quota, since their last admission."""
        self.held_by_kueue = 0
        """How much of that was before Kueue resumed them, or after they had ended."""

    def take_rows(self, jobs: list[JobTimes]) -> None:
        has_pods = self.context.step.has_pods
        unmeasured = self.context.step.unmeasured
        for job in (job for job in jobs if job.job_class not in unmeasured):
            until = job.finished_at or self.context.end or job.submitted_at
            found = parts(job, until, has_pods=has_pods)
            totals = self.by_completed if job.outcome == "completed" else self.by_others
            for part, time in found.items():
                totals[part] += time
            if ON_NODE in found:
                duration = job.shape.known_duration
                self.durations_on_node += found[ON_NODE] if duration is None else min(found[ON_NODE], duration * 1000)
            self.unsent += job.submitted_at - job.due_at
            if job.resumed_at and job.last_admitted_at and job.released_at and job.outcome == "completed":
                self.held += job.released_at - job.last_admitted_at
                self.held_by_kueue += max(0, job.resumed_at - job.last_admitted_at) + max(0, job.released_at - until)


def mean_split(steps: list[TimeSpent], completed: int) -> TimeSplit | None:
    if not completed:
        return None
    totals: Counter[str] = Counter()
    for spent in steps:
        totals.update(spent.by_completed)
    unknown = (ON_NODE, *_OF_CONTAINERS) if ON_NODE in totals else ()
    means = {name: to_ms(total / completed) for name, total in totals.items() if name not in unknown}
    return TimeSplit(**{f"{name}_milliseconds": mean for name, mean in means.items()})
