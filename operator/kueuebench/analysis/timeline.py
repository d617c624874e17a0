"""Each Job's times, folded from a step's events."""

from collections.abc import Iterable
from dataclasses import dataclass, field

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
    pods_running_at: int | None = None
    pods_finished_at: int | None = None
    all_running_at: int | None = None
    """When all its pods first ran at once."""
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
    quota_wait: int = 0
    """Set by the replay."""

    def since_submit(self, at: int | None) -> int | None:
        return None if at is None else at - self.submitted_at

    @property
    def turnaround(self) -> int | None:
        return self.since_submit(self.finished_at) if self.outcome == "completed" else None


@dataclass(slots=True)
class PodTimes:
    created_at: int
    scheduled_at: int | None = None
    running_at: int | None = None


@dataclass
class Timeline:
    jobs: dict[str, JobTimes] = field(default_factory=dict)
    pods: list[PodTimes] = field(default_factory=list)
    gaps: list[Event] = field(default_factory=list)
    times_to_free: list[int] = field(default_factory=list)
    times_to_readmit: list[int] = field(default_factory=list)
    lost_cpu: int = 0
    """Millicores times microseconds."""

    @property
    def span(self) -> tuple[int, int] | None:
        """From the first send to the last ending."""
        last = max((job.finished_at for job in self.jobs.values() if job.finished_at), default=None)
        return (min(job.submitted_at for job in self.jobs.values()), last) if last else None


def _later(known: int | None, new: int | None) -> int | None:
    return new if known is None or (new is not None and new > known) else known


class _Folder:
    def __init__(self, step: Step) -> None:
        self.timeline = Timeline()
        self._step = step
        self._live_pods: dict[str, dict[str, PodTimes]] = {}
        self._holding_since: dict[str, int] = {}
        self._preempted_at: dict[str, int] = {}
        self._freed_at: dict[str, int] = {}

    def take(self, event: Event) -> None:
        name = event.job or ""
        if event.event == "watch_gap":
            self.timeline.gaps.append(event)
        elif event.event == "submitted" and name not in self.timeline.jobs:
            job_class, at = event.job_class or "", event.observed_at
            shape = self._step.shapes[job_class]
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
                starts = [pod.running_at for pod in self._live_pods.get(job.name, {}).values()]
                if self._step.bare:
                    starts = [self._holding_since.get(job.name)] * job.shape.pods
                timeline.lost_cpu += job.shape.requests.get("cpu", 0) * sum(at - start for start in starts if start)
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
            live[name] = PodTimes(at)
            self.timeline.pods.append(live[name])
            job.first_pod_at = job.first_pod_at or at
        pod = live[name]
        match event.event:
            case "pod_scheduled":
                pod.scheduled_at = at
                job.scheduling_latency = _later(job.scheduling_latency, at - pod.created_at)
            case "pod_running":
                pod.running_at, job.ever_ran = at, True
                if (
                    len(live) >= job.shape.pods
                    and sum(other.running_at is not None for other in live.values()) >= job.shape.pods
                ):
                    job.all_running_at = job.all_running_at or at
            case "pod_finished":
                del live[name]
                job.oom_killed = job.oom_killed or event.reason == "OOMKilled"
                if event.reason == "Succeeded":
                    job.pods_created_at = _later(job.pods_created_at, pod.created_at)
                    job.pods_scheduled_at = _later(job.pods_scheduled_at, pod.scheduled_at)
                    job.pods_running_at = _later(job.pods_running_at, pod.running_at)
                    job.pods_finished_at = at


def fold(step: Step, events: Iterable[Event]) -> Timeline:
    folder = _Folder(step)
    for event in events:
        folder.take(event)
    return folder.timeline
