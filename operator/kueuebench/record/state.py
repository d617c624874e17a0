"""What was last seen of one Job, its Workload and its pods, and how events about them are made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from kueuebench.api.log import Domains, Event, EventKind, Usage
from kueuebench.api.names import Json
from kueuebench.api.refusals import Refusal
from kueuebench.api.request import JobRequest
from kueuebench.record.objects import ABSENT, conditions, reported

MAX_MESSAGE = 500


@dataclass(slots=True)
class WorkloadState:
    uid: str
    reserved: bool = False
    """The QuotaReserved condition, which stays True after the Workload finishes."""
    usage: Usage | None = None
    """What it holds now."""
    admitted: bool = False
    evicted: bool = False
    waiting: tuple[str | None, Refusal] | None = None
    """Kueue's reason for not admitting it, once recorded."""
    domains: Domains = ()
    unhealthy_nodes: tuple[str, ...] = ()
    checks: dict[str, str] | None = None
    """The state of each admission check."""
    pods_ready: bool = False
    requeue_at: str | None = None
    is_turned_away: bool = False
    """Whether Kueue has looked at it, and found neither room nor anybody to preempt."""
    awaits_requeue: bool = False
    over: bool = False


class Obstacle(NamedTuple):
    reason: str
    message: str
    since: int
    is_on_node: bool


@dataclass(slots=True)
class PodState:
    scheduled: bool = False
    running: bool = False
    blocked: str | None = None
    """The last reason recorded for its not starting."""
    obstacle: Obstacle | None = None
    """What keeps it from starting now."""
    evicted: bool = False
    """Set when its Job loses its quota. The Job may be running again before this pod has stopped."""
    is_gated: bool = False
    """Whether it has one of Kueue's scheduling gates."""
    finished: bool = False
    ending: str | None = None


@dataclass(slots=True)
class JobState:
    """One job, with its Workload and pods."""

    name: str
    job_class: str
    cluster_queue: str | None
    priority: int | None
    wave: int
    uid: str | None = None
    suspended: bool = True
    duration_milliseconds: int = 0
    accepted_at: int | None = None
    ever_admitted: bool = False
    ended: bool = False
    completed: bool = False
    oom_killed: bool = False
    workload: WorkloadState | None = None
    past_workloads: tuple[str, ...] = ()
    """The UIDs of those that had ended when another took their place. One may still be on its way out."""
    pods: dict[str, PodState] | None = None
    request: JobRequest | None = None

    @property
    def is_background(self) -> bool:
        return self.request is not None and self.request.is_background

    @property
    def stop_delay_milliseconds(self) -> int:
        return (self.request.shape.stop_delay_milliseconds or 0) if self.request else 0

    @property
    def holds_quota(self) -> bool:
        return not self.ended and self.workload is not None and self.workload.reserved and not self.workload.evicted

    @property
    def running_pods(self) -> int:
        return sum(pod.running and not pod.finished for pod in (self.pods or {}).values())

    @property
    def is_evicted(self) -> bool:
        return self.suspended or bool(self.workload and self.workload.evicted)

    def is_at_work(self, *, has_pods: bool) -> bool:
        if self.ended:
            return False
        if has_pods:
            return self.running_pods > 0
        return self.workload is not None and self.workload.admitted

    def unheard(self, *, has_pods: bool) -> str | None:
        """The watch that has yet to tell of something that this job's completion implies."""
        if not self.completed:
            return None
        if self.cluster_queue and not self.ever_admitted and not (self.workload and self.workload.over):
            return "workloads"
        if has_pods and not any(pod.finished for pod in (self.pods or {}).values()):
            return "pods"
        return None

    def is_settled(self, *, has_pods: bool) -> bool:
        """Nothing more is to come from any watch."""
        if not self.ended or (self.workload and not self.workload.over):
            return False
        if self.pods and not all(pod.finished for pod in self.pods.values()):
            return False
        return self.unheard(has_pods=has_pods) is None


class Change:
    """One delivery of a watch, about one job."""

    __slots__ = ("_sink", "at", "conditions", "emitted", "gone", "job", "obj", "true")

    def __init__(self, job: JobState, obj: Json, gone: bool, at: int, sink: Callable[[Event], None]) -> None:
        self.job = job
        self.obj = obj
        self.gone = gone
        self.at = at
        self.conditions = conditions(obj)
        self.true = {kind for kind, condition in self.conditions.items() if condition.get("status") == "True"}
        """The types of the conditions that hold."""
        self.emitted: list[EventKind] = []
        self._sink = sink

    def is_true(self, condition: str) -> bool:
        return condition in self.true

    def follow_suspension(self) -> None:
        """For a kind that Kueue holds by `spec.suspend`."""
        suspended = bool(self.obj["spec"].get("suspend"))
        if suspended != self.job.suspended:
            self.job.suspended = suspended
            self.emit("job_suspended" if suspended else "job_resumed")

    def follow_ending(self, succeeded: str) -> None:
        """For a kind that ends with this condition, or with Failed."""
        if self.job.ended:
            return
        if self.is_true(succeeded):
            self.emit("completed", self.conditions[succeeded])
        elif self.is_true("Failed"):
            failed = self.conditions["Failed"]
            self.emit(
                "failed", failed, explain=True, reason="OOMKilled" if self.job.oom_killed else failed.get("reason")
            )

    def emit(
        self, kind: EventKind, condition: Json = ABSENT, *, when: str | None = None, explain: bool = False, **more: Any
    ) -> None:
        """`condition` gives the reason, the reported time and, with `explain`, the message."""
        job = self.job
        more.setdefault("reason", condition.get("reason"))
        if explain and condition.get("message"):
            more["message"] = condition["message"][:MAX_MESSAGE]
        self.emitted.append(kind)
        self._sink(
            Event(
                kind,
                self.at,
                job.name,
                job.job_class,
                job.cluster_queue,
                job.priority,
                job.workload.uid if job.workload else None,
                self.obj["metadata"].get("resourceVersion"),
                reported(when or condition.get("lastTransitionTime")),
                **more,
            )
        )
