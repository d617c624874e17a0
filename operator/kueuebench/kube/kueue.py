"""Where Kueue's API is served. kueue_versions.py has what differs between its versions."""

from dataclasses import dataclass
from typing import Self

from kueuebench.api.names import KUEUE_GROUP, Json
from kueuebench.kube import kueue_versions
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError

VERSIONS = ("v1beta2", "v1beta1")
_ALPHA = "v1alpha1"


@dataclass(frozen=True)
class Kueue:
    version: str

    @classmethod
    async def discover(cls, client: Client) -> Self | None:
        """The newest version that is served; None if Kueue is not installed."""
        group = await client.get(f"/apis/{KUEUE_GROUP}")
        served = [entry["version"] for entry in group["versions"]] if group else []
        return next((cls(version) for version in VERSIONS if version in served), None)

    @property
    def api_version(self) -> str:
        return f"{KUEUE_GROUP}/{self.version}"

    def path(self, plural: str, namespace: str | None = None, name: str | None = None) -> str:
        return path(self.api_version, plural, namespace, name)

    async def late_items(self, client: Client, plural: str) -> list[Json]:
        """Of Cohorts or Topologies, which older releases serve only as v1alpha1, or not at all."""
        for version in (self.version, _ALPHA):
            try:
                return await client.items(Kueue(version).path(plural))
            except ApiError as error:
                if error.status != 404:
                    raise
        return []

    async def serving(self, client: Client, plural: str) -> "Kueue":
        """The version in which one of those two is written."""
        listing = await client.request("GET", f"/apis/{self.api_version}")
        return self if any(entry["name"] == plural for entry in listing["resources"]) else Kueue(_ALPHA)

    def manifest(self, kind: str, metadata: Json, spec: Json) -> Json:
        """`spec` is in the newest version."""
        obj = {"apiVersion": Kueue(kueue_versions.NEWEST).api_version, "kind": kind, "metadata": metadata, "spec": spec}
        return kueue_versions.as_version(obj, self.version)
