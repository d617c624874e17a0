"""Each Job's times, folded from a step's events."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kueuebench.analysis import pods
from kueuebench.analysis.pods import PodTimes
from kueuebench.analysis.spans import covered, first_overlap, merged
from kueuebench.api.log import TEARDOWN, Event
from kueuebench.api.plan import Shape, Step


@dataclass(slots=True)
class JobTimes:
    """All in microseconds. The pod times are the latest among the Job's pods that succeeded."""

    name: str
    job_class: str
    shape: Shape
    cluster_queue: str | None
    priority: int | None
    due_at: int
    submitted_at: int
    accepted_at: int | None = None
    workload_created_at: int | None = None
    reserved_at: int | None = None
    admitted_at: int | None = None
    last_admitted_at: int | None = None
    resumed_at: int | None = None
    released_at: int | None = None
    first_pod_at: int | None = None
    pods_created_at: int | None = None
    pods_scheduled_at: int | None = None
    pods_started_at: int | None = None
    pods_exited_at: int | None = None
    """These two are the containers' own, and None if a node did not tell them."""
    pods_finished_at: int | None = None
    ran_together: bool | None = False
    """Whether all its containers ran at once. None if their times are too coarse to tell."""
    all_running_at: int | None = None
    """When they first did."""
    finished_at: int | None = None
    outcome: str = "unfinished"
    reason: str | None = None
    admissions: int = 0
    preemptions: int = 0
    oom_killed: bool = False
    ever_ran: bool = False
    scheduling_latency: int | None = None
    lost_hold: int = 0
    """Time holding quota that an eviction took away."""
    victim_wait: int = 0
    """Time that its last pod was unschedulable while evicted pods were still on their nodes."""
    quota_wait: int = 0
    """Set by the replay."""

    def since_submit(self, at: int | None) -> int | None:
        return None if at is None else at - self.submitted_at

    @property
    def turnaround(self) -> int | None:
        return self.since_submit(self.finished_at) if self.outcome == "completed" else None


@dataclass
class Timeline:
    jobs: dict[str, JobTimes] = field(default_factory=dict)
    pods: list[PodTimes] = field(default_factory=list)
    gaps: list[Event] = field(default_factory=list)
    times_to_free: list[int] = field(default_factory=list)
    times_to_readmit: list[int] = field(default_factory=list)
    times_to_stop: list[int] = field(default_factory=list)
    lost_cpu: int = 0
    """Millicores times microseconds."""
    victims_not_started: int = 0
    untimed: str | None = None
    """Why the times of some containers are not known."""

    @property
    def span(self) -> tuple[int, int] | None:
        """From the first send to the last ending."""
        last = max((job.finished_at for job in self.jobs.values() if job.finished_at), default=None)
        return (min(job.submitted_at for job in self.jobs.values()), last) if last else None


def _later(known: int | None, new: int | None) -> int | None:
    return new if known is None or (new is not None and new > known) else known


def _shape(event: Event, planned: Shape | None) -> Shape:
    shape = planned or Shape(requests={}, duration_milliseconds=0, image="")
    if event.pod_sets:
        shape = shape.model_copy(update={"pods": event.pod_sets[0].pods, "requests": dict(event.pod_sets[0].requests)})
    if event.duration_milliseconds is not None:
        shape = shape.model_copy(update={"duration_milliseconds": event.duration_milliseconds})
    return shape


class _Folder:
    def __init__(self, step: Step) -> None:
        self.timeline = Timeline()
        self._step = step
        self._live_pods: dict[str, dict[str, PodTimes]] = {}
        self._victims: list[tuple[JobTimes, int, list[PodTimes]]] = []
        """For each preemption: the Job, the time, and the pods that it had."""
        self._holding_since: dict[str, int] = {}
        self._preempted_at: dict[str, int] = {}
        self._freed_at: dict[str, int] = {}

    def take(self, event: Event) -> None:
        name = event.job or ""
        if event.event == "watch_gap":
            self.timeline.gaps.append(event)
        elif event.event == "submitted" and name not in self.timeline.jobs:
            job_class, at = event.job_class or "", event.observed_at
            shape = _shape(event, self._step.shapes.get(job_class))
            self.timeline.jobs[name] = JobTimes(
                name, job_class, shape, event.cluster_queue, event.priority, event.due_at or at, at
            )
        elif job := self.timeline.jobs.get(name):
            if event.pod:
                self._pod(job, event.pod, event)
            elif event.event in ("completed", "failed", "deleted"):
                self._ending(job, event)
            else:
                self._queueing(job, event)

    def _ending(self, job: JobTimes, event: Event) -> None:
        if job.finished_at is None and event.reason != TEARDOWN:
            job.finished_at, job.outcome = event.observed_at, event.event
            job.reason = None if event.event == "completed" else event.reason

    def _queueing(self, job: JobTimes, event: Event) -> None:
        at, timeline = event.observed_at, self.timeline
        match event.event:
            case "accepted":
                job.accepted_at = at
            case "workload_created":
                job.workload_created_at, job.priority = job.workload_created_at or at, event.priority
            case "quota_reserved":
                job.reserved_at, job.cluster_queue = job.reserved_at or at, event.cluster_queue
                self._holding_since[job.name] = at
            case "admitted":
                job.admitted_at, job.last_admitted_at = job.admitted_at or at, at
                job.admissions += 1
                if job.name in self._freed_at:
                    timeline.times_to_readmit.append(at - self._freed_at.pop(job.name))
            case "job_resumed":
                job.resumed_at = at
            case "preempted":
                job.preemptions += 1
                self._preempted_at[job.name] = at
                if self._step.bare:
                    timeline.lost_cpu += job.shape.demand.get("cpu", 0) * (at - self._holding_since.get(job.name, at))
                else:
                    live = self._live_pods.get(job.name, {}).values()
                    self._victims.append((job, at, [pod for pod in live if pod.evicted_at is None]))
            case "evicted":
                for pod in self._live_pods.get(job.name, {}).values():
                    pod.evicted_at = pod.evicted_at or at
            case "quota_released":
                job.released_at, held_since = at, self._holding_since.pop(job.name, at)
                if event.reason == "Evicted":
                    job.lost_hold += at - held_since
                if job.name in self._preempted_at:
                    timeline.times_to_free.append(at - self._preempted_at.pop(job.name))
                    self._freed_at[job.name] = at

    def _pod(self, job: JobTimes, name: str, event: Event) -> None:
        at, live = event.observed_at, self._live_pods.setdefault(job.name, {})
        if name not in live:
            live[name] = PodTimes(job.name, job.shape.duration_milliseconds * 1000, at)
            self.timeline.pods.append(live[name])
            job.first_pod_at = job.first_pod_at or at
        pod = live[name]
        pod.take(event.event, at, event.reported_at, event.reason, event.node)
        if event.event == "pod_scheduled":
            job.scheduling_latency = _later(job.scheduling_latency, at - pod.created_at)
        elif event.event == "pod_finished":
            del live[name]
            job.oom_killed = job.oom_killed or event.reason == "OOMKilled"

    def finish(self, end: int, simulated: bool) -> Timeline:
        """A container's times are known only once its pod has ended, so all that rests on them comes last."""
        timeline = self.timeline
        timeline.untimed = pods.settle(timeline.pods, end, simulated=simulated)
        stopping = _stopping(timeline.pods, end)
        by_job: dict[str, list[PodTimes]] = {}
        for pod in timeline.pods:
            by_job.setdefault(pod.job, []).append(pod)
        for name, own in by_job.items():
            _note_running(timeline.jobs[name], own)
            _note_succeeded(timeline.jobs[name], [pod for pod in own if pod.succeeded], stopping)
        for job, at, victims in self._victims:
            lifetimes = [pod.lifetime for pod in victims if pod.lifetime and pod.lifetime.started_at < at]
            ran = sum(min(at, lifetime.exited_at) - lifetime.started_at for lifetime in lifetimes)
            timeline.lost_cpu += job.shape.requests.get("cpu", 0) * ran
            timeline.victims_not_started += not lifetimes
            ends = [pod.finished_at for pod in victims if pod.scheduled_at]
            if ends and None not in ends:
                timeline.times_to_stop.append(max(filter(None, ends)) - at)
        return timeline


def _stopping(all_pods: list[PodTimes], end: int) -> list[tuple[int, int]]:
    """The times during which an evicted pod still took up room on a node, in order and merged."""
    return merged((pod.evicted_at, pod.finished_at or end) for pod in all_pods if pod.evicted_at and pod.scheduled_at)


def _note_running(job: JobTimes, own: list[PodTimes]) -> None:
    lifetimes = [pod.lifetime for pod in own if pod.lifetime]
    job.ever_ran, size = bool(lifetimes), job.shape.pods
    if surely := first_overlap(((each.start.latest, each.exit.earliest) for each in lifetimes), size):
        job.ran_together = True
        job.all_running_at = max(each.started_at for each in lifetimes if each.start.latest <= surely)
    elif first_overlap(((each.start.earliest, each.exit.latest) for each in lifetimes), size):
        job.ran_together = None


def _note_succeeded(job: JobTimes, succeeded: list[PodTimes], stopping: list[tuple[int, int]]) -> None:
    if not succeeded:
        return
    last = max(succeeded, key=lambda pod: pod.scheduled_at or 0)
    job.pods_created_at, job.pods_scheduled_at = max(pod.created_at for pod in succeeded), last.scheduled_at
    job.pods_finished_at = max(pod.finished_at or 0 for pod in succeeded)
    lifetimes = [pod.lifetime for pod in succeeded if pod.lifetime and pod.is_timed]
    if len(lifetimes) == len(succeeded):
        job.pods_started_at = max(lifetime.started_at for lifetime in lifetimes)
        job.pods_exited_at = max(lifetime.exited_at for lifetime in lifetimes)
    if last.was_unschedulable and last.scheduled_at:
        job.victim_wait = covered(stopping, job.pods_created_at, last.scheduled_at)


def fold(step: Step, events: Iterable[Event], end: int, *, simulated: bool) -> Timeline:
    folder = _Folder(step)
    for event in events:
        folder.take(event)
    return folder.finish(end, simulated)
