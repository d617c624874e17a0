"""The batch/v1 Job."""

from typing import TYPE_CHECKING

from kueuebench.api import names
from kueuebench.api.names import Json
from kueuebench.api.resources import Resource
from kueuebench.api.workload_kind import WorkloadKind

if TYPE_CHECKING:
    from kueuebench.api.request import JobRequest
    from kueuebench.record.state import Change
    from kueuebench.scenarios.manifests import Manifests


class Job(WorkloadKind):
    """Kueue makes its Workload, and the Job controller its pods."""

    name = "Job"
    resource = Resource("batch", "jobs", "v1")
    role = names.RUNNER_ROLE
    kueue_bytes = 60 * 2**10

    def build(self, request: "JobRequest", manifests: "Manifests") -> Json:
        shape = request.shape
        labels = {}
        if request.local_queue:
            labels[names.QUEUE_LABEL] = request.local_queue
            if shape.priority_class_name:
                labels[names.PRIORITY_LABEL] = shape.priority_class_name
        return {
            "apiVersion": "batch/v1",
            "kind": self.name,
            "metadata": manifests.metadata(request.name, labels),
            "spec": {
                # Suspended from the start, so that a missing webhook cannot let it run.
                "suspend": request.local_queue is not None,
                "parallelism": shape.pods,
                "completions": shape.pods,
                "backoffLimit": 0,
                # These two remove the Job even if the operator never comes back, but never within the run's timeout.
                "activeDeadlineSeconds": shape.duration_milliseconds // 1000 + 1 + manifests.keep_seconds,
                "ttlSecondsAfterFinished": manifests.keep_seconds,
                "template": manifests.pod_template(request),
            },
        }

    def track(self, change: "Change") -> None:
        job = change.job
        suspended = bool(change.obj["spec"].get("suspend"))
        if suspended != job.suspended:
            job.suspended = suspended
            change.emit("job_suspended" if suspended else "job_resumed")
        if job.ended:
            return
        if change.is_true("Complete"):
            change.emit("completed", change.conditions["Complete"])
        elif change.is_true("Failed"):
            failed = change.conditions["Failed"]
            reason = "OOMKilled" if job.oom_killed else failed.get("reason")
            change.emit("failed", failed, explain=True, reason=reason)


KIND = Job()
