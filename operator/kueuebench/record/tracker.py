"""Turns what the submitter and the watches see during one step into events, for that step's jobs alone."""

from collections import Counter, deque
from collections.abc import Callable

from kueuebench.api import workload_kind
from kueuebench.api.log import SECOND, Event
from kueuebench.api.names import Json
from kueuebench.api.request import JobRequest
from kueuebench.api.resources import PODS, WORKLOADS
from kueuebench.api.workload_kind import WorkloadKind
from kueuebench.record import objects, pods, workloads
from kueuebench.record.state import MAX_MESSAGE, Change, JobState

REMEMBERED_JOBS = 10_000
"""How many settled jobs are kept, so that what should not come any more, such as a second Workload, is still seen."""

_ENDINGS = frozenset({"completed", "failed", "deleted"})
# Each of these is the write that delivered it, so its age tells how far behind the watch is.
_FRESH = frozenset({"workload_created", "admitted", "completed", "pod_created", "pod_running"})
_NO_PROGRESS = frozenset({"pending", "pod_blocked"})


class Tracker:
    """Holds the last seen state of each job in flight, as an event is the difference between two states."""

    def __init__(self, run_uid: str, sink: Callable[[Event], None], kind: WorkloadKind | None = None) -> None:
        self.kind = kind or workload_kind.kinds()[workload_kind.DEFAULT]
        self.jobs: dict[str, JobState] = {}
        """Those that are not settled, and the last to settle."""
        self.unsettled: dict[str, JobState] = {}
        self.blocked: dict[str, JobState] = {}
        """The jobs of which a pod has met an obstacle on its node."""
        self.job_of_workload: dict[str, str] = {}
        self.sent = 0
        self.workloads = 0
        self.admitted = 0
        self.ended = 0
        self.ended_by_wave: Counter[int] = Counter()
        self.awaited_sent = 0
        self.awaited_ended = 0
        """These two leave out the background."""
        self.has_failures = False
        self.last_progress = 0
        self.last_awaited_progress = 0
        self._run_uid = run_uid
        self._sink = sink
        self._settled: deque[JobState] = deque()
        self._watch_delay = 0
        self._clock_offset: int | None = None

    def take_watch_delay(self) -> int:
        """The most that a delivery is known to have been late since this was last asked, in microseconds."""
        delay = self._watch_delay
        self._watch_delay = 0
        return delay

    def _emit(self, event: Event) -> None:
        job = self.jobs[event.job or ""]
        kind = event.event
        if kind == "admitted" and not job.ever_admitted:
            job.ever_admitted = True
            self.admitted += 1
        elif kind == "workload_created" and not job.past_workloads:
            self.workloads += 1
        elif kind in _ENDINGS and not job.ended:
            job.ended = True
            job.completed = kind == "completed"
            self.ended += 1
            self.ended_by_wave[job.wave] += 1
            self.awaited_ended += not job.is_background
            self.has_failures = self.has_failures or not job.completed
        elif kind == "pod_blocked" and event.node:
            self.blocked[job.name] = job
        elif kind == "job_suspended":
            for pod in (job.pods or {}).values():
                pod.evicted = True
        if kind not in _NO_PROGRESS:
            self.last_progress = event.observed_at
            if not job.is_background:
                self.last_awaited_progress = event.observed_at
        self._sink(event)

    def requested(self, request: JobRequest, at: int) -> None:
        """A job is about to be sent."""
        job = JobState(
            request.name,
            request.job_class,
            request.cluster_queue,
            request.priority,
            request.wave,
            suspended=request.local_queue is not None,
            duration_milliseconds=request.shape.longest_milliseconds,
            request=request,
        )
        self.submitted(job, at, request.due_at, request)

    def submitted(self, job: JobState, at: int, due: int, request: JobRequest | None = None) -> None:
        self.jobs[job.name] = job
        self.unsettled[job.name] = job
        self.sent += 1
        self.awaited_sent += not job.is_background
        event = Event(
            "submitted",
            at,
            job.name,
            job.job_class,
            job.cluster_queue,
            job.priority,
            due_at=due,
            namespace=request.namespace if request else None,
            local_queue=request.local_queue if request else None,
            pod_sets=request.pod_sets if request else None,
            duration_milliseconds=request.shape.known_duration if request else None,
        )
        self._emit(event)

    def accepted(self, created: Json, at: int) -> None:
        metadata = created["metadata"]
        job = self.jobs.get(self.kind.name_of_job(metadata))
        if job is None:  # the reply took so long that the job is forgotten
            return
        job.uid = metadata["uid"]
        job.accepted_at = at
        stamped = objects.reported(metadata.get("creationTimestamp"))
        # Our clock is ahead of the apiserver's by no more than this.
        if stamped and (self._clock_offset is None or at - stamped < self._clock_offset):
            self._clock_offset = at - stamped
        Change(job, created, False, at, self._emit).emit("accepted", when=metadata.get("creationTimestamp"))

    def refused(self, name: str, at: int, message: str) -> None:
        if name in self.jobs:
            change = Change(self.jobs[name], {"metadata": {}}, False, at, self._emit)
            change.emit("failed", reason="CreateFailed", message=message[:MAX_MESSAGE])
            self._note_settling(change.job)

    def preempted_other(self, workload_uid: str, at: int) -> None:
        """One of the step's Workloads has preempted somebody else's, of which the log must say nothing more."""
        job = self.jobs.get(self.job_of_workload[workload_uid])
        if job:
            Change(job, {"metadata": {}}, False, at, self._emit).emit("preempted_other")

    def _job_of(self, plural: str, obj: Json) -> JobState | None:
        metadata = obj["metadata"]
        is_sent = plural == self.kind.resource.plural
        reference = metadata if is_sent else self.kind.job_of(metadata)
        if reference is None:
            return None
        job = self.jobs.get(self.kind.name_of_job(metadata) if is_sent else reference["name"])
        if job is None:
            return None
        request = job.request
        if request and metadata.get("namespace", request.namespace) != request.namespace:
            return None
        # Abroad there is no owner, and the watch has selected by the run's label.
        if is_sent and not (request and request.is_abroad) and not objects.owned_by_run(obj, self._run_uid):
            return None
        # A watch can deliver a job's Workload before the create request's reply has given us the job's UID.
        if not self.kind.is_replaced and job.uid not in (None, reference.get("uid", job.uid)):
            return None
        return job

    def observe(self, plural: str, obj: Json, gone: bool, at: int) -> Change | None:
        """Records a delivery. Gives None unless it was about one of this step's jobs."""
        job = self._job_of(plural, obj)
        if job is None:
            return None
        change = Change(job, obj, gone, at, self._emit)
        if plural == WORKLOADS.plural:
            self.job_of_workload[obj["metadata"]["uid"]] = job.name
            workloads.track(change, self.job_of_workload)
        elif plural == PODS.plural:
            pods.track(change)
        if plural == self.kind.resource.plural:
            self.kind.track(change)
            if gone and not self.kind.is_replaced:
                change.emit("deleted", reason="DeletedByOthers")
        if not gone and not _FRESH.isdisjoint(change.emitted):
            self._note_delay(obj, at)
        self._note_settling(job)
        return change

    def relisted(self, plural: str, uids: set[str], began: int, at: int, namespace: str | None = None) -> None:
        """After a gap in a watch, a list of the namespace that was asked for at `began` had just these objects."""
        if plural != self.kind.resource.plural or self.kind.is_replaced:
            return
        for job in list(self.unsettled.values()):
            if job.request and namespace not in (None, job.request.namespace):
                continue
            was_there = job.accepted_at is not None and job.accepted_at < began
            if was_there and not job.ended and job.uid not in uids:
                Change(job, {"metadata": {}}, True, at, self._emit).emit("deleted", reason="DeletedByOthers")
                self._note_settling(job)

    def _note_delay(self, obj: Json, at: int) -> None:
        written = objects.last_write(obj)
        if written and self._clock_offset is not None:
            self._watch_delay = max(self._watch_delay, at - written - SECOND - self._clock_offset)

    def _note_settling(self, job: JobState) -> None:
        if not job.is_settled(has_pods=self.kind.has_pods):
            self.unsettled[job.name] = job
        elif self.unsettled.pop(job.name, None):
            self.blocked.pop(job.name, None)
            self._settled.append(job)
            if len(self._settled) > REMEMBERED_JOBS:
                self._forget(self._settled.popleft())

    def _forget(self, job: JobState) -> None:
        if job.name in self.unsettled:
            return
        self.jobs.pop(job.name, None)
        if job.workload:
            self.job_of_workload.pop(job.workload.uid, None)
