"""What an observation must know to go on. All of it follows from the log, so a new operator can read it back."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kueuebench.api.log import UNWATCHED, Event, PodSet
from kueuebench.api.refusals import Refusal
from kueuebench.record.state import JobState, WorkloadState


@dataclass(slots=True)
class Followed:
    """A Workload that has not ended."""

    job: JobState
    namespace: str
    request: tuple[str | None, tuple[PodSet, ...] | None]
    """Its LocalQueue and its pod sets."""
    is_queued: bool = False
    """Whether the log has it waiting for quota."""
    reserved_stamp: int | None = None
    """Kueue's time of the reservation that it holds. Another after a gap means that it was evicted meanwhile."""
    generation: int | None = None
    key: str = ""
    """NAMESPACE/NAME. These two are not in the log, and come with the next delivery."""


@dataclass(slots=True)
class Newest:
    """The last second in which a recorded Workload of one namespace was created, and all such Workloads."""

    stamp: int
    uids: set[str] = field(default_factory=set)


@dataclass
class Memory:
    """It grows with the Workloads in flight, and not with the window."""

    followed: dict[str, Followed] = field(default_factory=dict)
    """By UID."""
    newest: dict[str, Newest] = field(default_factory=dict)
    classes: set[str] = field(default_factory=set)
    unwatched: set[str] = field(default_factory=set)
    last_at: int = 0
    recorded: int = 0
    admitted: int = 0
    ended: int = 0

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Memory":
        memory = cls()
        for event in events:
            followed = memory.followed.get(event.workload_uid or "")
            if followed:
                _restore(followed.job, event)
            memory.note(event)
        return memory

    def note(self, event: Event) -> None:
        """Of each event that is logged."""
        self.last_at = max(self.last_at, event.observed_at)
        uid = event.workload_uid or ""
        if event.event == "submitted":
            self._add(uid, event)
        elif event.event == "watch_gap" and event.reason == UNWATCHED:
            self.unwatched.add(event.namespace or "")
        elif uid in self.followed:
            self._update(uid, event)

    def _add(self, uid: str, event: Event) -> None:
        namespace = event.namespace or ""
        job = JobState(event.job or "", event.job_class or "", event.cluster_queue, event.priority, wave=0)
        self.followed[uid] = Followed(job, namespace, (event.local_queue, event.pod_sets))
        self.classes.add(job.job_class)
        self.recorded += 1
        stamp = event.reported_at or 0
        if namespace not in self.newest or stamp > self.newest[namespace].stamp:
            self.newest[namespace] = Newest(stamp)
        if stamp == self.newest[namespace].stamp:
            self.newest[namespace].uids.add(uid)

    def _update(self, uid: str, event: Event) -> None:
        followed = self.followed[uid]
        match event.event:
            case "workload_created" | "requeued":
                followed.is_queued = True
            case "workload_deleted" if event.reason == UNWATCHED:
                del self.followed[uid]
            case "evicted" | "workload_deleted":
                followed.is_queued = False
            case "quota_reserved":
                followed.is_queued = False
                followed.reserved_stamp = event.reported_at
            case "admitted" if not followed.job.ever_admitted:
                followed.job.ever_admitted = True
                self.admitted += 1
            case "completed" | "failed" | "deleted":
                del self.followed[uid]
                self.ended += 1


def _restore(job: JobState, event: Event) -> None:
    """Sets what `workloads.track` had set when it made this event, so that it does not make it again."""
    job.priority = event.priority
    job.cluster_queue = event.cluster_queue
    if job.workload is None:
        job.workload = WorkloadState(event.workload_uid or "")
    state = job.workload
    match event.event:
        case "pending":
            state.waiting = (event.reason, Refusal.of(event.reason, event.message))
        case "quota_reserved":
            state.reserved = True
            state.usage = event.usage
            state.admitted = state.evicted = state.awaits_requeue = False
            state.waiting = None
        case "quota_reclaimed":
            state.usage = event.usage
        case "check_changed":
            state.checks = (state.checks or {}) | {event.message or "": event.reason or ""}
        case "admitted":
            state.admitted = True
        case "pods_ready" | "pods_unready":
            state.pods_ready = event.event == "pods_ready"
        case "evicted":
            state.evicted = True
        case "quota_released":
            state.usage = None
            state.awaits_requeue = True
            if event.reason == "Evicted":
                state.reserved = state.admitted = False
        case "requeued":
            state.awaits_requeue = False
