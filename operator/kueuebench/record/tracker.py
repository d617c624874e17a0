"""Turns what the submitter and the watches see during one step into events, for that step's Jobs alone."""

from collections.abc import Callable
from typing import Literal

from kueuebench.api.log import SECOND, TEARDOWN, Event
from kueuebench.api.names import Json
from kueuebench.record import jobs, objects, pods, workloads
from kueuebench.record.state import MAX_MESSAGE, Change, JobState

Resource = Literal["jobs", "workloads", "pods"]
_ENDINGS = ("completed", "failed", "deleted")
# Each of these is the write that delivered it, so its age tells how far behind the watch is.
_FRESH = ("workload_created", "admitted", "completed", "pod_created", "pod_running")


class Tracker:
    def __init__(self, run_uid: str, sink: Callable[[Event], None], *, bare: bool = False) -> None:
        self.jobs: dict[str, JobState] = {}
        self.blocked: dict[str, JobState] = {}
        """The Jobs of which a pod has met an obstacle on its node."""
        self.job_of_workload: dict[str, str] = {}
        self.admitted = self.ended = 0
        self.has_failures = False
        self.last_progress = 0
        self.watch_delay = 0
        """The most that a delivery is known to have been late since this was last reset, in microseconds."""
        self._run_uid = run_uid
        self._sink = sink
        self._bare = bare
        self._closed = False
        self._clock_offset: int | None = None
        self._delivered: Json = objects.ABSENT

    def _emit(self, event: Event) -> None:
        job = self.jobs[event.job or ""]
        if event.event == "admitted" and not job.ever_admitted:
            job.ever_admitted = True
            self.admitted += 1
        elif event.event in _ENDINGS and not job.ended:
            job.ended, job.completed = True, event.event == "completed"
            self.ended += not self._closed
            self.has_failures |= event.event != "completed" and not self._closed
        elif event.event == "pod_blocked" and event.node:
            self.blocked[job.name] = job
        elif event.event == "job_suspended":
            for pod in (job.pods or {}).values():
                pod.evicted = True
        if event.event not in ("pending", "pod_blocked"):
            self.last_progress = event.observed_at
        if (
            event.event in _FRESH
            and self._clock_offset is not None
            and (written := objects.last_write(self._delivered))
        ):
            self.watch_delay = max(self.watch_delay, event.observed_at - written - SECOND - self._clock_offset)
        self._sink(event)

    def submitted(self, job: JobState, at: int, due: int) -> None:
        self.jobs[job.name] = job
        self._emit(Event("submitted", at, job.name, job.job_class, job.cluster_queue, job.priority, due_at=due))

    def accepted(self, created: Json, at: int) -> None:
        metadata = created["metadata"]
        job = self.jobs[metadata["name"]]
        job.uid = metadata["uid"]
        if stamped := objects.reported(metadata.get("creationTimestamp")):
            # Our clock is ahead of the apiserver's by no more than this.
            self._clock_offset = min(at - stamped, at - stamped if self._clock_offset is None else self._clock_offset)
        Change(job, created, False, at, self._emit).emit("accepted", when=metadata.get("creationTimestamp"))

    def refused(self, name: str, at: int, message: str) -> None:
        job = self.jobs[name]
        self._emit(
            Event(
                "failed",
                at,
                name,
                job.job_class,
                job.cluster_queue,
                job.priority,
                reason="CreateFailed",
                message=message[:MAX_MESSAGE],
            )
        )

    def close(self) -> None:
        """From here on only deletions are recorded: what else teardown sets off is no part of the measurement."""
        self._closed = True

    def _job_of(self, resource: Resource, obj: Json) -> JobState | None:
        metadata = obj["metadata"]
        if resource == ("workloads" if self._bare else "jobs"):
            reference = metadata if objects.owned_by_run(obj, self._run_uid) else None
        else:
            reference = objects.owner(obj, "Job")
        job = self.jobs.get(reference["name"]) if reference else None
        # A watch can deliver a Job's Workload before the create request's reply has given us the Job's UID.
        return job if job and reference and job.uid in (None, reference["uid"]) else None

    def observe(self, resource: Resource, obj: Json, gone: bool, at: int) -> JobState | None:
        """Records a delivery, and gives the Job that it was about, if that is one of this step's."""
        job = self._job_of(resource, obj)
        if job is None:
            return None
        self._delivered = objects.ABSENT if gone else obj
        change = Change(job, obj, gone, at, self._emit)
        if self._closed:
            pass
        elif resource == "workloads":
            self.job_of_workload[obj["metadata"]["uid"]] = job.name
            workloads.track(change, self.job_of_workload, bare=self._bare)
        else:
            (jobs if resource == "jobs" else pods).track(change)
        if gone and resource == ("workloads" if self._bare else "jobs"):
            change.emit("deleted", reason=TEARDOWN if self._closed else "DeletedByOthers")
        return job

    def vanished(self, resource: Resource, name: str, at: int) -> None:
        """An object went away during a gap in its watch."""
        job = self.jobs.get(name)
        if job and resource == ("workloads" if self._bare else "jobs"):
            Change(job, {"metadata": {}}, True, at, self._emit).emit(
                "deleted", reason=TEARDOWN if self._closed else "DeletedByOthers"
            )
