"""What a workload kind must say about itself. Each module of kueuebench.kinds is one kind, and is found by itself."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Protocol

from kueuebench.api.names import Json
from kueuebench.api.resources import PODS, WORKLOADS, Resource

if TYPE_CHECKING:
    from kueuebench.api.request import JobRequest
    from kueuebench.record.state import Change
    from kueuebench.scenarios.manifests import Manifests

DEFAULT = "Job"
_PACKAGE = "kueuebench.kinds"


@dataclass(frozen=True)
class DriverTools:
    """What the recorder lends to a kind that has no controller in the cluster."""

    now: Callable[[], int]
    patch_status: Callable[[str, str, Json], Awaitable[bool]]
    """Takes a namespace, a name and a merge patch. False if the object has changed or gone."""
    on_reaction: Callable[[int], None]
    """Takes how many microseconds late a write was."""
    waits_for_pods_ready: bool
    patch: Callable[[str, str, Json], Awaitable[bool]]
    """As `patch_status`, for the object itself."""
    send_part: Callable[["JobRequest", int], Awaitable[None]]
    """Creates the part with that number of a job that has been sent."""


class Driver(Protocol):
    """Plays the controller of a kind's objects during one step."""

    def changed(self, change: "Change") -> None:
        """Of a job's own object, its Workload or one of its pods."""

    async def run(self) -> None:
        """Until cancelled. Raises if a write is refused."""


class WorkloadKind(ABC):
    """The object that stands for a job: how it is built, found again, and seen to end."""

    name: str
    """Its `kind`, and the value of a scenario's workloadKind."""
    resource: Resource
    has_pods: bool = True
    role: str
    """The ClusterRole that lets a runner send it."""
    kueue_bytes: int
    """What one takes of Kueue's memory, with its Workload and without its pods."""
    integration: str | None = None
    """Its entry in Kueue's integrations.frameworks, if preflight must see that Kueue has it on."""
    finalizer: str | None = None
    """One of Kueue's that stays on an object that is deleted before its job has ended. Clean-up takes it off."""
    children: tuple[Resource, ...] = ()
    """What its controller makes between it and its pods. Clean-up waits for those too."""
    is_replaced: bool = False
    """Whether an eviction deletes it, so that the job may get another Workload."""

    @abstractmethod
    def build(self, request: "JobRequest", manifests: "Manifests") -> Json:
        """The object to create."""

    def parts(self, request: "JobRequest") -> int:
        """How many objects a job is sent as. Each is built from the request, with its number as `part`."""
        return 1

    def name_of_job(self, metadata: Json) -> str:
        """Of the kind's own object."""
        return str(metadata["name"])

    def for_trial(self, obj: Json) -> Json:
        """The object as a dry run sends it, so that `is_held` can tell whether Kueue took charge of it."""
        return obj

    def is_held(self, reply: Json) -> bool:
        return True

    @abstractmethod
    def track(self, change: "Change") -> None:
        """Emits the events of a change to the kind's own object, among them `completed` or `failed`."""

    def job_of(self, metadata: Json) -> Json | None:
        """The name of the job of this kind that a Workload or pod belongs to, and its UID where it has one."""
        owners: list[Json] = metadata.get("ownerReferences") or []
        for owner in owners:
            if owner["kind"] == self.name:
                return owner
        return None

    def rights(self) -> dict[str, list[str]]:
        """The verbs that sending it takes, by resource or subresource of its API group."""
        return {self.resource.plural: ["get", "list", "watch", "create", "delete"]}

    def driver(self, tools: DriverTools) -> Driver | None:
        """None where the cluster has a controller for the kind."""
        return None

    @property
    def dependents(self) -> list[Resource]:
        """What the cluster makes for each object, and removes with it."""
        resources = [WORKLOADS, PODS] if self.has_pods else [WORKLOADS]
        return [resource for resource in resources if resource != self.resource]


@cache
def kinds() -> dict[str, WorkloadKind]:
    """By name."""
    found = {}
    for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__):
        kind: WorkloadKind = importlib.import_module(f"{_PACKAGE}.{module.name}").KIND
        found[kind.name] = kind
    return found
