"""What was last seen of one Job, its Workload and its pods, and how events about them are made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from kueuebench.api.log import Event, EventKind, Usage
from kueuebench.api.names import Json
from kueuebench.record.objects import ABSENT, reported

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
    waiting: str | None = None
    """Kueue's reason for not admitting it, once recorded."""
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
    finished: bool = False


@dataclass(slots=True)
class JobState:
    name: str
    job_class: str
    cluster_queue: str | None
    priority: int | None
    wave: int
    uid: str | None = None
    suspended: bool = True
    ever_admitted: bool = False
    ended: bool = False
    completed: bool = False
    oom_killed: bool = False
    workload: WorkloadState | None = None
    pods: dict[str, PodState] | None = None

    @property
    def running_pods(self) -> int:
        return sum(pod.running and not pod.finished for pod in (self.pods or {}).values())

    @property
    def is_evicted(self) -> bool:
        return self.suspended or bool(self.workload and self.workload.evicted)

    def unheard(self, *, bare: bool) -> str | None:
        """The watch that has yet to tell of something that this Job's completion implies."""
        if self.completed and self.cluster_queue and not (self.ever_admitted or (self.workload and self.workload.over)):
            return "workloads"
        succeeded = any(pod.finished for pod in (self.pods or {}).values())
        return "pods" if self.completed and not bare and not succeeded else None

    def is_settled(self, *, bare: bool) -> bool:
        """Nothing more is to come from any of the three watches."""
        pods_done = all(pod.finished for pod in (self.pods or {}).values())
        return self.ended and pods_done and (not self.workload or self.workload.over) and not self.unheard(bare=bare)


@dataclass(slots=True)
class Change:
    """One delivery of a watch, about one Job."""

    job: JobState
    obj: Json
    gone: bool
    at: int
    sink: Callable[[Event], None]

    def emit(
        self, kind: EventKind, condition: Json = ABSENT, *, when: str | None = None, explain: bool = False, **more: Any
    ) -> None:
        """`condition` gives the reason, the reported time and, with `explain`, the message."""
        job = self.job
        more.setdefault("reason", condition.get("reason"))
        if explain and condition.get("message"):
            more["message"] = condition["message"][:MAX_MESSAGE]
        self.sink(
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
