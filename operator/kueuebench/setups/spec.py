"""The document `kind: Sandbox`: what a set-up says that Kubernetes has no object for."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kueuebench.api.base import Duration, Input, Quantity, ShortName, distinct, text, text_schema
from kueuebench.api.metadata import LabelKey, LabelValue, ResourceName
from kueuebench.kube.kueue_configuration import RELEASE

MAX_NODES = 5000
KIND = "Sandbox"

NodeCount = Annotated[int, Field(ge=1, le=MAX_NODES)]
_VERSION = f"v?{RELEASE[1:]}"
Version = Annotated[str, text(_VERSION, "a release of Kueue; write it like v0.17.0", 80), text_schema(_VERSION, 80)]


class KueueChoice(Input):
    """Which Kueue runs."""

    version: Version | None = None
    """A release, built as a Go module."""
    binary: str | None = None
    """A build of your own. A relative path starts at this file's folder."""
    manifests: str | None = None
    """With binary: its manifests.yaml, or the output of helm template."""

    @model_validator(mode="after")
    def _one_of(self) -> Self:
        if self.version and self.binary:
            raise ValueError("version and binary each choose a build of Kueue; remove one")
        if self.manifests and not self.binary:
            raise ValueError("manifests goes with binary; add that, or remove manifests")
        return self

    def starting_at(self, folder: Path) -> Self:
        given = {"binary": self.binary, "manifests": self.manifests}
        paths = {name: str((folder / Path(file).expanduser()).resolve()) for name, file in given.items() if file}
        return self.model_copy(update=paths)


class Taint(Input):
    """A node's taint."""

    key: LabelKey
    """Its key."""
    value: LabelValue | None = None
    """Its value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    """Its effect."""


class Level(Input):
    """One level of a pool's topology."""

    label: LabelKey
    """The nodes' label that names their domain."""
    count: NodeCount
    """Domains in each domain of the level before."""


class NodePool(Input):
    """Nodes that are alike."""

    name: ShortName
    """What its nodes' names start with."""
    count: Annotated[int, Field(ge=0, le=MAX_NODES)]
    """The number of nodes."""
    allocatable: dict[ResourceName, Quantity] = Field(default_factory=dict)
    """What each node offers. cpu, memory, ephemeral-storage and pods default to those of the sandbox's default
    nodes."""
    labels: dict[LabelKey, LabelValue] = Field(default_factory=dict)
    """Each node's labels."""
    taints: list[Taint] = Field(default_factory=list)
    """Each node's taints."""
    topology: list[Level] = Field(default_factory=list)
    """Levels such as block and rack, widest first. The nodes are spread evenly over the last."""

    @model_validator(mode="after")
    def _fills_its_domains(self) -> Self:
        domains = math.prod(level.count for level in self.topology)
        if 0 < self.count < domains:
            raise ValueError(f"topology has {domains} domains, and count is only {self.count}; raise count")
        return self


class StandIn(Input):
    """What answers the set-up's AdmissionChecks."""

    delay: Duration = "0s"
    """The time from a Workload's quota reservation to the answer Ready."""


class SandboxSpec(Input):
    """A later Sandbox document replaces only those of these fields that it has."""

    kueue: KueueChoice | None = None
    """Which Kueue runs; the sandbox's own build by default."""
    node_pools: list[NodePool] | None = None
    """Pools of simulated nodes, in addition to any Node objects."""
    admission_checks: StandIn | None = None
    """The simulated controller that answers admission checks."""
    record_cpu: bool | None = None
    """The operator's setting host.recordCpu. With false, a busy machine does not make a run Inconclusive."""

    @model_validator(mode="after")
    def _pools_differ(self) -> Self:
        if not distinct([pool.name for pool in self.node_pools or []]):
            raise ValueError("two nodePools have one name; rename one")
        return self
