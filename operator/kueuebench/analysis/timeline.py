"""A Job's row, and what each of its events writes there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from kueuebench.analysis.pods import PodTimes, Untimed
from kueuebench.analysis.waits import Wait
from kueuebench.api.log import ALTERED, GATED, TEARDOWN, Domains, Event, EventKind, Usage
from kueuebench.api.plan import Shape

ENDINGS: tuple[EventKind, ...] = ("completed", "failed", "deleted")
_WAIT_OF_EVICTION: dict[str | None, Wait] = {"PodsReadyTimeout": Wait.TIMEOUT, "AdmissionCheck": Wait.CHECK}


@dataclass(slots=True)
class Preemption:
    """One time that a Job was the victim."""

    at: int
    held_since: int
    pods: list[PodTimes]
    """Those that it had then."""
    freed_at: int | None = None
    readmitted_at: int | None = None


@dataclass(slots=True)
class Sighting:
    """What only the row of an observed Workload has."""

    local_queue: str | None
    priority_class: str | None
    pod_sets: int
    at_start: Literal["Running", "Waiting"] | None = None
    in_gap: bool = False
    """Whether it appeared, changed or went in a gap."""
    late_from: int | None = None
    """The time of its first late event. Its times from there on are only when they were noticed."""
    stamps: dict[str, int | None] | None = None
    """The apiserver's times of late events, by their columns in jobs.parquet."""
    held_since: int | None = None
    """The apiserver's time of the reservation that it holds, if that was late."""
    is_running: bool = False
    lost_at: int | None = None
    """When its namespace was given up."""
    is_explained: bool = True
    """Whether the ledger can tell what it waited for."""


@dataclass(slots=True)
class JobTimes:
    """All in microseconds. The pod times are the latest among the Job's pods that succeeded."""

    position: int
    """How many of the step's Jobs were sent before it."""
    name: str
    job_class: str
    shape: Shape
    cluster_queue: str | None
    priority: int | None
    due_at: int
    submitted_at: int
    namespace: str | None = None
    flavor: str | None = None
    """Of its last reservation. One with several resource groups has several, with commas between."""
    accepted_at: int | None = None
    workload_created_at: int | None = None
    created_stamp: int = 0
    """Its Workload's creationTimestamp, on the apiserver's clock."""
    last_eviction: tuple[str | None, int] | None = None
    """The reason and the apiserver's time, until it next reserves quota."""
    reprioritized: bool = False
    """Whether somebody changed its Workload's priority. `priority` stays the one that it was created with."""
    reserved_at: int | None = None
    holding_since: int | None = None
    """Set while it holds quota."""
    admitted_at: int | None = None
    last_admitted_at: int | None = None
    resumed_at: int | None = None
    released_at: int | None = None
    finished_at: int | None = None
    outcome: str = "unfinished"
    reason: str | None = None
    sends: int = 1
    workloads: int = 0
    endings: int = 0
    """Each of these three is 1 in a sound log. A deletion is not counted as an ending."""
    admissions: int = 0
    evictions: int = 0
    preempted: Sequence[Preemption] = ()
    lost_hold: int = 0
    """Time holding quota that an eviction took away."""
    quota_wait: int = 0
    """Time waiting while its queue had no room for it."""
    waited_for_quota: bool = False
    waits: dict[Wait, int] | None = None
    """Time that something else kept it from a lasting admission."""
    checking_since: int | None = None
    """Set from a reservation until its admission."""
    checked: int = 0
    """How long that took for its present, or last, reservation."""
    backoff: tuple[Wait, int] | None = None
    """Until it is requeued after an eviction with a backoff: why, and when the lost reservation began."""
    is_altered: bool = False
    domains: Domains | None = None
    """The topology assignment of its last reservation."""
    was_moved: bool = False
    """Whether Kueue changed that assignment, as it does for a node that fails."""
    all_pods: list[PodTimes] | None = None
    live_pods: dict[str, PodTimes] | None = None
    first_pod_at: int | None = None
    """When it first had a pod that Kueue had admitted."""
    ungated_at: int | None = None
    """When Kueue last lifted a gate of one of its pods, since its last eviction."""
    oom_killed: bool = False
    scheduling_latency: int | None = None
    sighting: Sighting | None = None
    # The rest is filled in from the pods when the row is read: see containers.py.
    pods_created_at: int | None = None
    pods_ungated_at: int | None = None
    pods_scheduled_at: int | None = None
    pods_started_at: int | None = None
    pods_exited_at: int | None = None
    """These two are the containers' own, and None if a node did not tell them."""
    pods_finished_at: int | None = None
    started_at: int | None = None
    """When all of its pods had first started."""
    untimed: Untimed | None = None
    ever_ran: bool = False
    ran_together: bool | None = False
    """Whether all its containers ran at once. None if their times are too coarse to tell."""
    all_running_at: int | None = None
    """When they first did."""
    victim_wait: int = 0
    """Time that its last pod was unschedulable while evicted pods were still on their nodes."""

    @property
    def pods(self) -> Sequence[PodTimes]:
        """Every pod that it had, in the order of their creation."""
        return self.all_pods or ()

    def last_pods(self) -> Sequence[PodTimes]:
        """Those that surely belong to its last reservation, as it was in the end."""
        if self.was_moved or self.workloads > 1:
            return ()
        if not self.evictions:
            return self.pods
        since = self.last_admitted_at or 0
        return [pod for pod in self.pods if pod.succeeded and not pod.evicted_at and (pod.scheduled_at or 0) > since]

    @property
    def preemptions(self) -> int:
        return len(self.preempted)

    def add_wait(self, wait: Wait, time: int) -> None:
        if time > 0:
            self.waits = self.waits or {}
            self.waits[wait] = self.waits.get(wait, 0) + time

    def end_backoff(self, at: int) -> None:
        if self.backoff:
            self.add_wait(self.backoff[0], at - self.backoff[1])
            self.backoff = None

    def stop_waiting(self, step_end: int) -> None:
        """Books the waits that no event has ended."""
        until = self.finished_at or step_end
        self.end_backoff(until)
        if self.checking_since:
            self.checked = until - self.checking_since
        self.add_wait(Wait.CHECK, self.checked)
        self.checking_since = None
        self.checked = 0

    def since_submit(self, at: int | None) -> int | None:
        return None if at is None else at - self.submitted_at

    @property
    def admission_latency(self) -> int | None:
        return self.since_submit(self.admitted_at)

    @property
    def turnaround(self) -> int | None:
        return self.since_submit(self.finished_at) if self.outcome == "completed" else None

    def is_settled(self, *, has_pods: bool) -> bool:
        """Whether no more events are expected. The watches are independent, so the ending may not come last."""
        if self.finished_at is None or self.holding_since is not None or self.live_pods:
            return False
        if self.outcome != "completed":
            return True
        if self.cluster_queue and self.admitted_at is None:
            return False
        return not has_pods or sum(pod.succeeded for pod in self.pods) >= self.shape.pods


@lru_cache(maxsize=256)
def _flavor(usage: Usage) -> str | None:
    return ",".join(sorted({flavor for flavor, _, _ in usage})) or None


def _sent_again(job: JobTimes, event: Event) -> None:
    job.sends += 1


def _accepted(job: JobTimes, event: Event) -> None:
    job.accepted_at = event.observed_at


def _workload_created(job: JobTimes, event: Event) -> None:
    job.workloads += 1
    job.workload_created_at = job.workload_created_at or event.observed_at
    job.priority = event.priority
    job.is_altered = event.reason == ALTERED
    job.created_stamp = event.reported_at or 0
    job.last_eviction = None


def _reprioritized(job: JobTimes, event: Event) -> None:
    job.reprioritized = True


def _quota_reserved(job: JobTimes, event: Event) -> None:
    job.last_eviction = None
    job.reserved_at = job.reserved_at or event.observed_at
    job.holding_since = job.checking_since = event.observed_at
    job.end_backoff(event.observed_at)
    job.domains = None
    job.cluster_queue = event.cluster_queue
    job.flavor = _flavor(event.usage or ())


def _placed(job: JobTimes, event: Event) -> None:
    job.was_moved |= job.domains is not None
    job.domains = event.domains


def _admitted(job: JobTimes, event: Event) -> None:
    job.admitted_at = job.admitted_at or event.observed_at
    job.last_admitted_at = event.observed_at
    job.admissions += 1
    job.checked = event.observed_at - (job.checking_since or event.observed_at)
    job.checking_since = None
    for preemption in reversed(job.preempted):
        if preemption.freed_at:
            preemption.readmitted_at = preemption.readmitted_at or event.observed_at
            break


def _resumed(job: JobTimes, event: Event) -> None:
    job.resumed_at = event.observed_at


def _preempted(job: JobTimes, event: Event) -> None:
    pods = [pod for pod in (job.live_pods or {}).values() if pod.evicted_at is None]
    job.preempted = (*job.preempted, Preemption(event.observed_at, job.holding_since or event.observed_at, pods))


def _evicted(job: JobTimes, event: Event) -> None:
    job.evictions += 1
    job.ungated_at = None
    job.last_eviction = (event.reason, event.reported_at or 0)
    for pod in (job.live_pods or {}).values():
        if pod.is_queued:  # Kueue leaves it as it is
            continue
        pod.evicted_at = pod.evicted_at or event.observed_at


def _quota_released(job: JobTimes, event: Event) -> None:
    job.released_at = event.observed_at
    if event.reason == "Evicted" and job.holding_since:
        job.lost_hold += event.observed_at - job.holding_since
        job.checking_since = None
        job.checked = 0
        wait = _WAIT_OF_EVICTION.get(job.last_eviction[0] if job.last_eviction else None)
        if wait:
            job.backoff = (wait, job.holding_since)
    job.holding_since = None
    if job.preempted and job.preempted[-1].freed_at is None:
        job.preempted[-1].freed_at = event.observed_at


def _requeued(job: JobTimes, event: Event) -> None:
    job.end_backoff(event.observed_at)


def _ended(job: JobTimes, event: Event) -> None:
    if event.event != "deleted":
        job.endings += 1
    if job.finished_at is None and event.reason != TEARDOWN:
        job.finished_at = event.observed_at
        job.outcome = event.event
        job.reason = None if event.event == "completed" else event.reason


def _pod_changed(job: JobTimes, event: Event) -> None:
    if not event.pod:
        return
    at = event.observed_at
    if job.all_pods is None or job.live_pods is None:
        job.all_pods = []
        job.live_pods = {}
    if job.first_pod_at is None and event.reason != GATED and event.event != "pod_finished":
        job.first_pod_at = at
    pod = job.live_pods.get(event.pod)
    if pod is None:
        pod = PodTimes(job.name, job.shape.duration_milliseconds * 1000, at, name=event.pod)
        pod.is_queued = event.reason == GATED
        job.live_pods[event.pod] = pod
        job.all_pods.append(pod)
    pod.take(event.event, at, event.reported_at, event.reason, event.node)
    if event.event == "pod_ungated":
        job.ungated_at = at
    elif event.event == "pod_scheduled":
        waited = at - pod.schedulable_at
        if job.scheduling_latency is None or waited > job.scheduling_latency:
            job.scheduling_latency = waited
    elif event.event == "pod_finished":
        del job.live_pods[event.pod]
        job.oom_killed = job.oom_killed or event.reason == "OOMKilled"


WRITERS: dict[EventKind, Callable[[JobTimes, Event], None]] = {
    "submitted": _sent_again,
    "accepted": _accepted,
    "workload_created": _workload_created,
    "reprioritized": _reprioritized,
    "quota_reserved": _quota_reserved,
    "placed": _placed,
    "admitted": _admitted,
    "job_resumed": _resumed,
    "preempted": _preempted,
    "evicted": _evicted,
    "quota_released": _quota_released,
    "requeued": _requeued,
    "pod_created": _pod_changed,
    "pod_ungated": _pod_changed,
    "pod_blocked": _pod_changed,
    "pod_scheduled": _pod_changed,
    "pod_running": _pod_changed,
    "pod_ran": _pod_changed,
    "pod_finished": _pod_changed,
    **dict.fromkeys(ENDINGS, _ended),
}
"""What each kind of event does to the row of a Job that already has one."""
