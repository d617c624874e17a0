"""Splits a Job's turnaround into parts that add up to it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.spans import covered
from kueuebench.analysis.stats import to_ms
from kueuebench.analysis.timeline import JobTimes
from kueuebench.analysis.waits import Wait
from kueuebench.api.log import SECOND
from kueuebench.api.results import TimeSplit

ON_NODE = "on_node"
"""From the binding to the report of the exit. It stands for three parts where the containers' times are not known."""
UNSENT = "unsent"
"""From being due until being sent."""
# The time from a Job's last reservation to its release, and those parts of it in which the Job did no work.
HELD = "held"
IN_CHECKS = "in_checks"
FOR_KUEUE = "for_kueue"
STARTING = "starting"
UNSCHEDULABLE = "unschedulable"
BEYOND_THE_NODES = "beyond_the_nodes"
"""The whole hold of Jobs that found no node at first. While they do, more quota would start nothing sooner."""
_NEED_CPU = ("submit", "workload_creation", "admission", "pod_creation", "scheduling", "start")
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


@dataclass
class ClassTime:
    """Where the time of one class's Jobs went, in microseconds summed over them."""

    jobs: int = 0
    by_completed: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    by_others: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    """These two are by part."""
    refined: Counter[str] = field(default_factory=Counter)
    """What the findings add to each part, or take from it: they tell more waits apart than the time split does."""
    saturated: Counter[str] = field(default_factory=Counter)
    """How much of each part passed while a sandbox's host was out of CPU."""

    def by_part(self) -> Counter[str]:
        found = Counter(self.by_completed)
        found.update(self.by_others)
        found.update(self.refined)
        return found

    def tell_waits_apart(self, job: JobTimes, found: dict[str, int]) -> None:
        for wait, time in (job.waits or {}).items():
            for part in ("preempted", "admission") if wait in (Wait.TIMEOUT, Wait.CHECK) else ("admission",):
                moved = min(time, found.get(part, 0))
                time -= moved
                found[part] = found.get(part, 0) - moved
                self.refined.update({part: -moved, wait: moved})

    def note_saturation(self, job: JobTimes, found: dict[str, int], until: int, spans: list[tuple[int, int]]) -> None:
        started_at = job.pods_started_at or job.last_admitted_at or until
        share = covered(spans, job.due_at, started_at) / max(1, started_at - job.due_at)
        self.saturated[UNSENT] += round(share * (job.submitted_at - job.due_at))
        was_unschedulable = any(pod.was_unschedulable for pod in job.pods)
        for part in _NEED_CPU:
            if not (part == "scheduling" and was_unschedulable):
                self.saturated[part] += round(share * found.get(part, 0))


class TimeSpent(Reducer):
    """Where the time of a step's Jobs went, except for the background's."""

    observed_rows = "explained"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.classes: dict[str, ClassTime] = {}
        self._holds: dict[str | None, Counter[str]] = defaultdict(Counter)
        """By ClusterQueue."""

    def holds_around(self, job_class: str) -> Counter[str]:
        """Of the completed Jobs that shared quota with the class, by the names HELD and so on."""
        queues = self.context.queues
        own = {
            queues.local_queues[batch.queue]
            for batch in self.context.step.batches
            if batch.queue and batch.job_class == job_class
        }
        found: Counter[str] = Counter()
        for name in queues.sharing_with(own):
            found.update(self._holds.get(name, {}))
        return found

    def _note_hold(self, job: JobTimes, found: dict[str, int], until: int) -> None:
        if not (job.last_admitted_at and job.released_at and job.outcome == "completed"):
            return
        holds = self._holds[job.cluster_queue]
        checked = job.waits.get(Wait.CHECK, 0) if job.waits else 0
        holds[HELD] += job.released_at - job.last_admitted_at + checked
        if checked:
            holds[IN_CHECKS] += checked
        if job.resumed_at:
            holds[FOR_KUEUE] += max(0, job.resumed_at - job.last_admitted_at) + max(0, job.released_at - until)
            holds[STARTING] += max(0, (job.pods_started_at or 0) - job.last_admitted_at)
            if any(pod.was_unschedulable for pod in job.pods):
                unschedulable = found.get("scheduling", 0)
                holds[UNSCHEDULABLE] += unschedulable
                holds[BEYOND_THE_NODES] += job.released_at - job.last_admitted_at if unschedulable >= SECOND // 2 else 0

    def take_rows(self, jobs: list[JobTimes]) -> None:
        has_pods = self.context.step.has_pods
        unmeasured = self.context.step.unmeasured
        saturated = self.context.surroundings.host_saturated
        for job in (job for job in jobs if job.job_class not in unmeasured):
            spent = self.classes.get(job.job_class) or self.classes.setdefault(job.job_class, ClassTime())
            spent.jobs += 1
            until = job.finished_at or self.context.end or job.submitted_at
            found = parts(job, until, has_pods=has_pods)
            totals = spent.by_completed if job.outcome == "completed" else spent.by_others
            for part, time in found.items():
                totals[part] += time
            if ON_NODE in found:
                duration = job.shape.known_duration
                spent.refined[ON_NODE] -= found[ON_NODE] if duration is None else min(found[ON_NODE], duration * 1000)
            spent.refined[UNSENT] += job.submitted_at - job.due_at
            if job.waits:
                spent.tell_waits_apart(job, found)
            if saturated:
                spent.note_saturation(job, found, until, saturated)
            self._note_hold(job, found, until)


def mean_split(steps: list[TimeSpent], completed: int) -> TimeSplit | None:
    if not completed:
        return None
    totals: Counter[str] = Counter()
    for step in steps:
        for spent in step.classes.values():
            totals.update(spent.by_completed)
    unknown = (ON_NODE, *_OF_CONTAINERS) if ON_NODE in totals else ()
    means = {name: to_ms(total / completed) for name, total in totals.items() if name not in unknown}
    return TimeSplit(**{f"{name}_milliseconds": mean for name, mean in means.items()})
