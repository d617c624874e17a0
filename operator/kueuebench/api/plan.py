"""A spec resolved against a cluster: exactly what is sent. It is stored with the results."""

import hashlib
from typing import Literal

from pydantic import Field, field_validator

from kueuebench.api.arrivals import Arrivals
from kueuebench.api.base import Model
from kueuebench.api.job import Toleration
from kueuebench.api.scenario_type import ScenarioType, scenario_types
from kueuebench.api.settings import PodSettings
from kueuebench.api.workload_kind import DEFAULT, WorkloadKind, kinds

KUEUE = "kueue"
DIRECT = "direct"
_KIND_OF_BARE = "Workload"

Placement = Literal[
    "none", "podAffinity", "podAntiAffinity", "preferredPodAffinity", "preferredPodAntiAffinity", "topologySpread"
]


class Source(Model):
    """The earlier step, and class of it, that holds a value which a stored step leaves out (see stored_steps.py)."""

    step: int = Field(ge=0)
    job_class: str | None = None


class Shape(Model):
    """One class of Job."""

    requests: dict[str, int]
    """Per pod, in Kueue's integers."""
    pods: int = 1
    duration_milliseconds: int
    load: Literal["sleep", "stress"] = "sleep"
    image: str
    priority_class_name: str | None = None
    priority: int = 0
    node_selector: dict[str, str] = Field(default_factory=dict)
    node_selector_as: Source | None = None
    tolerations: list[Toleration] = Field(default_factory=list)
    tolerations_as: Source | None = None
    scheduler_name: str | None = None
    unusable_flavors: list[str] = Field(default_factory=list)
    """Flavors of the namespace's queues whose node labels or taints rule the Job out."""

    @property
    def demand(self) -> dict[str, int]:
        """What the whole Job takes from a quota."""
        return {resource: amount * self.pods for resource, amount in self.requests.items()} | {"pods": self.pods}


class Batch(Model):
    """Jobs of one class for one queue."""

    job_class: str
    count: int
    queue: str | None = None
    """The LocalQueue; None for direct Jobs."""
    arrivals: Arrivals | None = None
    wave: int = 0
    """A wave is sent once the wave before it holds the quota."""

    @property
    def closed_loop(self) -> bool:
        return self.arrivals is not None and self.arrivals.pattern == "ClosedLoop"


def node_digest(salt: str, node: str) -> str:
    return hashlib.sha256(f"{salt}/{node}".encode()).hexdigest()[:12]


class Spread(Model):
    """The placement rule of a step's pods, and what it takes to tell whether they obeyed it."""

    rule: Placement
    topology_key: str
    domains: dict[str, str]
    """The domain of each node that the pods may use. Empty for a rule that is only preferred."""
    domains_as: Source | None = None
    salt: str | None = None
    """A tenant may not read nodes, so domains are numbered, and nodes go by `node_digest`. Older plans have names."""

    def domain_of(self, node: str) -> str | None:
        return self.domains.get(node if self.salt is None else node_digest(self.salt, node))


class Step(Model):
    """One scenario, variant, count and repeat."""

    index: int = 0
    """Unique in the run, and part of each Job's name."""
    scenario: str
    type: str
    variant: str = KUEUE
    count: int
    repeat: int = 1
    shapes: dict[str, Shape]
    batches: list[Batch]
    workload_kind: str | None = None
    """The scenario's, which may leave it to the default."""
    bare: bool = False
    """Whether the kind has no pods. It is all that release 0.1.0 stored of the kind, and all that it reads."""
    refill: bool = False
    spread: Spread | None = None
    pod_group_api: str | None = None
    max_unfinished: int | None = None
    """Sending waits while this many Jobs are unfinished, to stay within the run's share of a shared quota."""
    pod_settings: PodSettings | None = None
    """The platform's, where they are not the defaults."""
    warm_up: "Step | None" = None
    """What is sent before it, unmeasured, to pull the scenario's images."""

    @field_validator("type")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in scenario_types():
            raise ValueError(f"{name[:40]!r} is not a scenario type; use one of: {', '.join(scenario_types())}")
        return name

    @property
    def scenario_type(self) -> ScenarioType:
        return scenario_types()[self.type]

    @field_validator("workload_kind")
    @classmethod
    def _is_known_kind(cls, name: str | None) -> str | None:
        if name is not None and name not in kinds():
            raise ValueError(f"{name[:40]!r} is not a workload kind; use one of: {', '.join(kinds())}")
        return name

    @property
    def kind(self) -> WorkloadKind:
        if self.workload_kind is None and self.bare:
            return kinds()[_KIND_OF_BARE]
        return kinds()[self.workload_kind or DEFAULT]

    @property
    def has_pods(self) -> bool:
        return self.kind.has_pods

    @property
    def jobs(self) -> int:
        return sum(batch.count for batch in self.batches)

    @property
    def pods(self) -> int:
        if not self.has_pods:
            return 0
        return sum(batch.count * self.shapes[batch.job_class].pods for batch in self.batches)

    @property
    def direct(self) -> bool:
        return self.variant == DIRECT

    @property
    def local_queues(self) -> set[str]:
        return {batch.queue for batch in self.batches if batch.queue}

    @property
    def group(self) -> tuple[str, str, int]:
        """Steps with the same group are repeats of each other."""
        return self.scenario, self.variant, self.count

    @property
    def title(self) -> str:
        return f"{self.scenario}/{self.variant}, count {self.count}, repeat {self.repeat}"
