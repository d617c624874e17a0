"""What planning knows about the cluster."""

from dataclasses import dataclass, field

from kueuebench.api.job import Toleration
from kueuebench.api.names import Json
from kueuebench.api.plan import Shape
from kueuebench.api.queues import Queues
from kueuebench.api.settings import Images, Limits, PodSettings


@dataclass(frozen=True)
class Problem:
    reason: str
    message: str
    """What is wrong, and its mend."""
    transient: bool = False
    """Whether the run that is ahead in the queue may be the cause."""


class RefusedError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.problem = Problem(reason, message)


def _tolerates(toleration: Toleration, taint: Json) -> bool:
    if toleration.effect and toleration.effect != taint.get("effect"):
        return False
    if toleration.operator == "Exists":
        return toleration.key in (None, "", taint.get("key"))
    return toleration.key == taint.get("key") and (toleration.value or "") == taint.get("value", "")


def _all_tolerated(taints: list[Json], tolerations: list[Toleration]) -> bool:
    hard = (taint for taint in taints if taint.get("effect") != "PreferNoSchedule")
    return all(any(_tolerates(toleration, taint) for toleration in tolerations) for taint in hard)


@dataclass(frozen=True)
class Flavor:
    node_labels: dict[str, str] = field(default_factory=dict)
    taints: list[Json] = field(default_factory=list)
    tolerations: list[Toleration] = field(default_factory=list)

    def takes(self, shape: Shape) -> bool:
        agrees = all(self.node_labels.get(key, value) == value for key, value in shape.node_selector.items())
        return agrees and _all_tolerated(self.taints, shape.tolerations + self.tolerations)


@dataclass(frozen=True)
class Node:
    name: str
    labels: dict[str, str]
    allocatable: dict[str, int]
    taints: list[Json] = field(default_factory=list)

    def slots(self, shape: Shape, flavor: Flavor) -> int:
        """How many of the shape's pods the node holds when empty."""
        wanted = flavor.node_labels | shape.node_selector
        if not wanted.items() <= self.labels.items():
            return 0
        if not _all_tolerated(self.taints, shape.tolerations + flavor.tolerations):
            return 0
        return min(self.allocatable.get(name, 0) // amount for name, amount in (shape.requests | {"pods": 1}).items())


@dataclass(frozen=True)
class Site:
    namespace: str
    queues: Queues
    limits: Limits = field(default_factory=Limits)
    images: Images = field(default_factory=Images)
    pod_settings: PodSettings = field(default_factory=PodSettings)
    simulated_nodes: bool = False
    dispatching: frozenset[str] = frozenset()
    """ClusterQueues that send their Workloads to other clusters, by MultiKueue."""
    inactive: dict[str, str] = field(default_factory=dict)
    """Why each inactive LocalQueue of the namespace is so."""
    used_by_others: frozenset[str] = frozenset()
    """ClusterQueues that a LocalQueue of another namespace points at."""
    flavors: dict[str, Flavor] = field(default_factory=dict)
    priority_classes: dict[str, int] = field(default_factory=dict)
    default_priority: int = 0
    """What a Workload gets when nothing names a priority."""
    nodes: list[Node] = field(default_factory=list)
    pod_group_apis: list[str] = field(default_factory=list)
    resource_quotas: list[Json] = field(default_factory=list)
    limit_ranges: list[Json] = field(default_factory=list)

    def flavor(self, name: str) -> Flavor:
        return self.flavors.get(name, Flavor())

    def is_shared(self, queues: Queues, cluster_queue: str) -> bool:
        return not self.used_by_others.isdisjoint(queues.sharing_with({cluster_queue}))
