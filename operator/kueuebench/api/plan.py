"""A spec resolved against a cluster: exactly what is sent. It is stored with the results."""

import hashlib
import math
import random
from typing import Literal

from pydantic import Field, field_validator

from kueuebench.api import names, units
from kueuebench.api.arrivals import Arrivals
from kueuebench.api.base import Model
from kueuebench.api.captions import DIRECT as DIRECT
from kueuebench.api.captions import KUEUE as KUEUE
from kueuebench.api.captions import OBSERVED as OBSERVED
from kueuebench.api.captions import caption
from kueuebench.api.charging import Charging
from kueuebench.api.job import Toleration, TopologyRequest
from kueuebench.api.scenario_type import ScenarioType, scenario_types
from kueuebench.api.settings import PodSettings
from kueuebench.api.variation import Variation
from kueuebench.api.workload_kind import DEFAULT, WorkloadKind, kinds

_KIND_OF_BARE = "Workload"

Placement = Literal[
    "none", "podAffinity", "podAntiAffinity", "preferredPodAffinity", "preferredPodAntiAffinity", "topologySpread"
]


class Source(Model):
    """The earlier step, and class of it, that holds a value which a stored step leaves out (see stored_steps.py)."""

    step: int = Field(ge=0)
    job_class: str | None = None


def whole_duration(milliseconds: int, load: str) -> int:
    """stress-ng counts whole seconds."""
    return milliseconds + -milliseconds % 1000 if load == "stress" else milliseconds


class Template(Model):
    """The Job that `job.from` names. Its template may hold secrets, so it is read for each step and never stored."""

    job: str
    digest: str
    container: str
    """Its first, whose times are the pod's."""
    is_indexed: bool = False
    has_duration: bool = False
    """Only a simulated node runs a pod for a time of our choosing."""
    simulated_milliseconds: int | None = None
    """How long a simulated node runs it, if neither the run nor the template says."""
    most_milliseconds: int
    """The limit jobDuration, at which it is stopped."""


class Shape(Model):
    """One class of Job. If its Jobs vary, this is the largest and longest of them."""

    requests: dict[str, int]
    """Per pod, in Kueue's integers."""
    pods: int = 1
    duration_milliseconds: int
    """0 where it is not known."""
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
    ruled_out_by_topology: list[str] | None = None
    """Those among them that would suit it, but for their Topology or their lack of one."""
    stop_delay_milliseconds: int | None = None
    topology: TopologyRequest | None = None
    template: Template | None = None
    vary: Variation | None = None
    charging: Charging | None = None

    @property
    def known_duration(self) -> int | None:
        return self.duration_milliseconds if self.template is None or self.template.has_duration else None

    @property
    def has_own_scheduler(self) -> bool:
        return self.scheduler_name not in (None, "default-scheduler")

    @property
    def longest_milliseconds(self) -> int:
        return self.template.most_milliseconds if self.template else self.duration_milliseconds

    def drawn(self, dice: random.Random) -> "Shape":
        """One Job of a class that varies. All three ranks are always drawn, so no distribution moves another."""
        return self._at(dice.random(), dice.random(), dice.random()) if self.vary else self

    def median(self) -> "Shape":
        return self._at(0.5, 0.5, 0.5)

    def _at(self, of_size: float, of_pods: float, of_duration: float) -> "Shape":
        if self.vary is None:
            return self
        requests = self.requests | self.vary.requests_at(of_size)
        changes: dict[str, object] = {"requests": {name: amount for name, amount in requests.items() if amount}}
        if self.vary.pods:
            changes["pods"] = self.vary.pods.at(of_pods, int)
        if self.vary.duration:
            duration = self.vary.duration.at(of_duration, units.milliseconds)
            changes["duration_milliseconds"] = whole_duration(duration, self.load)
        return self.model_copy(update=changes)

    def smallest(self) -> "Shape":
        if self.vary is None:
            return self
        requests = {name: amount for name, amount in (self.requests | self.vary.requests_at(0)).items() if amount}
        pods = self.vary.pods.at(0, int) if self.vary.pods else self.pods
        return self.model_copy(update={"requests": requests, "pods": pods, "vary": None})

    def typical(self) -> "Shape":
        """One pod that takes as much of a quota as the mean Job does."""
        if self.vary is None or not self.vary.changes_size:
            return self
        pods = self.vary.pods.mean(int) if self.vary.pods else self.pods
        means = self.requests | self.vary.mean_requests()
        requests = {name: math.ceil(mean * pods) for name, mean in means.items()}
        return self.model_copy(update={"requests": requests, "pods": 1, "vary": None})

    @property
    def demand(self) -> dict[str, int]:
        """What the whole Job asks for."""
        return {resource: amount * self.pods for resource, amount in self.requests.items()} | {"pods": self.pods}

    @property
    def pod_charge(self) -> dict[str, int]:
        """What Kueue takes from a quota for one pod."""
        return self.charging.of_pod(self.requests) if self.charging else self.requests

    @property
    def charge(self) -> dict[str, int]:
        """The same for the whole Job."""
        if self.charging is None:
            return self.demand
        return {resource: amount * self.pods for resource, amount in self.pod_charge.items()} | {"pods": self.pods}


class Batch(Model):
    """Jobs of one class for one queue."""

    job_class: str
    count: int
    queue: str | None = None
    """The LocalQueue, as `names.queue_key` has it. None for direct Jobs."""
    arrivals: Arrivals | None = None
    wave: int = 0
    """A wave is sent once the wave before it holds the quota."""

    @property
    def namespace(self) -> str | None:
        """None for the run's own."""
        return names.queue_namespace(self.queue or "")

    @property
    def closed_loop(self) -> bool:
        return self.arrivals is not None and self.arrivals.pattern == "ClosedLoop"


class Stage(Model):
    """When a class is sent, and whether the step waits for it."""

    wait_for: str | None = None
    start_after_milliseconds: int = 0
    background: bool = False


_AT_ONCE = Stage()


class Shares(Model):
    """How the classes of a step should divide what they contend for."""

    resource: str
    due_basis_points: dict[str, int]
    """By class. Empty where nothing promises them a share."""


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


class Watched(Model):
    """What a step records that sends nothing."""

    namespaces: list[str]
    local_queues: list[str]
    """Those that the namespaces had at the start, as `names.queue_key` has them."""
    hashes_names: bool = False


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
    stages: dict[str, Stage] | None = None
    """Of the classes that have one."""
    window_milliseconds: int | None = None
    """How long the step measures, once every class is sent and holds all that it can get, and after a lead-in."""
    shares: Shares | None = None
    watched: Watched | None = None
    """Set if it only observes. It then has no shapes and no batches, and its count is 0."""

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

    def stage(self, job_class: str) -> Stage:
        return (self.stages or {}).get(job_class, _AT_ONCE)

    @property
    def background(self) -> set[str]:
        return {name for name, stage in (self.stages or {}).items() if stage.background}

    @property
    def unmeasured(self) -> set[str]:
        """The classes that the step's overall figures leave out: the background, unless that is all there is."""
        return set() if self.window_milliseconds else self.background

    @property
    def lead_in_milliseconds(self) -> int:
        """Before the window, for the first Jobs to end. They got their quota in a race, and not by any policy."""
        return min(max(shape.duration_milliseconds for shape in self.shapes.values()), self.window_milliseconds or 0)

    @property
    def awaited_jobs(self) -> int:
        """Those that must end."""
        return sum(batch.count for batch in self.batches if not self.stage(batch.job_class).background)

    def by_namespace(self) -> dict[str | None, "Step"]:
        """The part that goes to each namespace. None is the run's own."""
        batches: dict[str | None, list[Batch]] = {}
        for batch in self.batches:
            batches.setdefault(batch.namespace, []).append(batch)
        parts = {}
        for namespace, own in batches.items():
            shapes = {batch.job_class: self.shapes[batch.job_class] for batch in own}
            parts[namespace] = self.model_copy(update={"batches": own, "shapes": shapes})
        return parts

    def namespaces(self, own: str) -> list[str]:
        """Those that it sends to."""
        return sorted({batch.namespace or own for batch in self.batches})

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
        if self.watched:
            return set(self.watched.local_queues)
        return {batch.queue for batch in self.batches if batch.queue}

    @property
    def group(self) -> tuple[str, str, int]:
        """Steps with the same group are repeats of each other."""
        return self.scenario, self.variant, self.count

    @property
    def caption(self) -> str:
        return caption(self.variant, self.jobs) + (f", repeat {self.repeat}" if self.repeat > 1 else "")

    @property
    def title(self) -> str:
        return f"{self.scenario}: {self.caption}"
