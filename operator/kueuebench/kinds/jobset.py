"""The JobSet, with one child Job."""

from typing import TYPE_CHECKING

from kueuebench.api import names
from kueuebench.api.names import Json
from kueuebench.api.resources import JOBS, Resource
from kueuebench.api.workload_kind import WorkloadKind

if TYPE_CHECKING:
    from kueuebench.api.request import JobRequest
    from kueuebench.record.state import Change
    from kueuebench.scenarios.manifests import Manifests

_NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"


class JobSet(WorkloadKind):
    """Kueue makes its Workload, JobSet's controller its Job, and the Job controller its pods."""

    name = "JobSet"
    resource = Resource("jobset.x-k8s.io", "jobsets", "v1alpha2")
    role = names.RUNNER_ROLE
    kueue_bytes = 120 * 2**10
    children = (JOBS,)
    integration = "jobset.x-k8s.io/jobset"

    def build(self, request: "JobRequest", manifests: "Manifests") -> Json:
        (pod_set,) = request.pod_sets
        labels = manifests.metadata(request.name)["labels"]
        child = {"metadata": {"labels": labels}, "spec": manifests.job_spec(request)}
        return {
            "apiVersion": self.resource.api_version(""),
            "kind": self.name,
            "metadata": manifests.metadata(request.name, manifests.queue_labels(request)),
            "spec": {
                "suspend": request.local_queue is not None,
                "ttlSecondsAfterFinished": manifests.keep_seconds,
                # By default each JobSet gets a Service, which tenants often may have only a few of.
                "network": {"enableDNSHostnames": False},
                "replicatedJobs": [{"name": pod_set.name, "replicas": 1, "template": child}],
            },
        }

    def for_trial(self, obj: Json) -> Json:
        return obj | {"spec": obj["spec"] | {"suspend": False}}

    def is_held(self, reply: Json) -> bool:
        return bool(reply["spec"].get("suspend"))

    def job_of(self, metadata: Json) -> Json | None:
        """A pod's owner is the child Job, so it is known by a label."""
        name = metadata.get("labels", {}).get(_NAME_LABEL)
        return super().job_of(metadata) or ({"name": name} if name else None)

    def track(self, change: "Change") -> None:
        change.follow_suspension()
        change.follow_ending("Completed")


KIND = JobSet()
