"""The batch/v1 Job."""

from typing import TYPE_CHECKING

from kueuebench.api import names
from kueuebench.api.names import Json
from kueuebench.api.resources import JOBS
from kueuebench.api.workload_kind import WorkloadKind

if TYPE_CHECKING:
    from kueuebench.api.request import JobRequest
    from kueuebench.record.state import Change
    from kueuebench.scenarios.manifests import Manifests


class Job(WorkloadKind):
    """Kueue makes its Workload, and the Job controller its pods."""

    name = "Job"
    resource = JOBS
    role = names.RUNNER_ROLE
    kueue_bytes = 60 * 2**10

    def build(self, request: "JobRequest", manifests: "Manifests") -> Json:
        return {
            "apiVersion": "batch/v1",
            "kind": self.name,
            "metadata": manifests.metadata(request.name, manifests.queue_labels(request)),
            "spec": {
                # Suspended from the start, so that a missing webhook cannot let it run.
                "suspend": request.local_queue is not None,
                "ttlSecondsAfterFinished": manifests.keep_seconds,
                **manifests.job_spec(request),
            },
        }

    def track(self, change: "Change") -> None:
        change.follow_suspension()
        change.follow_ending("Complete")


KIND = Job()
