"""The API resources that runs create and watch."""

from dataclasses import dataclass

from kueuebench.api.names import KUEUE_GROUP


@dataclass(frozen=True)
class Resource:
    """A namespaced resource, as RBAC and URLs name it."""

    group: str
    plural: str
    version: str | None = None
    """None for Kueue's own, which have the version that the cluster serves."""

    def api_version(self, kueue_version: str) -> str:
        version = self.version or kueue_version
        return f"{self.group}/{version}" if self.group else version

    def path(self, namespace: str, kueue_version: str) -> str:
        root = "/apis" if self.group else "/api"
        return f"{root}/{self.api_version(kueue_version)}/namespaces/{namespace}/{self.plural}"

    @property
    def quota_key(self) -> str:
        """What a ResourceQuota calls the number of such objects."""
        return f"count/{self.plural}.{self.group}" if self.group else f"count/{self.plural}"


EVENTS = Resource("", "events", "v1")
JOBS = Resource("batch", "jobs", "v1")
PODS = Resource("", "pods", "v1")
WORKLOADS = Resource(KUEUE_GROUP, "workloads")
