"""What planning knows about the cluster."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from kueuebench.api.names import Json
from kueuebench.api.queues import Queues
from kueuebench.api.quota import Ledger
from kueuebench.api.settings import Images, Limits, PodSettings
from kueuebench.api.specs import Specs
from kueuebench.scenarios.nodes import Flavor, Node, NodeIndex

__all__ = ["ClusterSnapshot", "Flavor", "Node", "Problem", "RefusedError", "Site"]


@dataclass(frozen=True)
class Problem:
    """One reason why a run cannot start."""

    reason: str
    message: str
    """What is wrong, and its fix."""
    transient: bool = False
    """Whether the run that is ahead in the queue may be the cause."""


class RefusedError(Exception):
    """A problem that ends the planning of a scenario."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.problem = Problem(reason, message)


@dataclass(frozen=True)
class ClusterSnapshot:
    """The cluster as one namespace's run finds it. It holds much that the tenant may not read, so it is not stored."""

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
    lowest_pod_priority: int | None = None
    """Of the pod PriorityClasses. A Workload with no WorkloadPriorityClass has the priority of its pods."""
    nodes: list[Node] = field(default_factory=list)
    pod_group_apis: list[str] = field(default_factory=list)
    resource_quotas: list[Json] = field(default_factory=list)
    limit_ranges: list[Json] = field(default_factory=list)
    specs: Specs = field(default_factory=Specs)
    """Of the whole cluster, except for LocalQueues, which are the namespace's."""
    stand_in_delays: dict[str, int] = field(default_factory=dict)
    """In milliseconds, of the AdmissionChecks that a sandbox's stand-in answers."""
    pod_priority_classes: dict[str, int] = field(default_factory=dict)
    jobs: dict[str, Json] = field(default_factory=dict)
    """Those of the namespace that the run's `job.from` names, where they exist."""
    has_fair_sharing: bool | None = None
    """None where Kueue's Configuration cannot be read."""
    resource_rules: Json = field(default_factory=dict)
    """The `resources` of that Configuration."""
    abroad: dict[str, "ClusterSnapshot"] = field(default_factory=dict)
    """The cluster as a run of each other namespace would find it, for those that this run may send to."""

    def of(self, namespace: str | None) -> "ClusterSnapshot":
        """None is the run's own namespace."""
        return self.abroad[namespace] if namespace else self

    def charged_by(self, rules: Json) -> "ClusterSnapshot":
        abroad = {name: other.charged_by(rules) for name, other in self.abroad.items()}
        return replace(self, resource_rules=rules, abroad=abroad)

    @cached_property
    def all_queues(self) -> Queues:
        """With the LocalQueues of the other namespaces too."""
        queues = self.queues
        for other in self.abroad.values():
            queues = queues.merged(Queues(local_queues=other.queues.local_queues))
        return queues

    def flavor(self, name: str) -> Flavor:
        return self.flavors.get(name, Flavor())

    @cached_property
    def own_flavors(self) -> list[str]:
        """Those of the ClusterQueues that the namespace's LocalQueues lead to."""
        queues = [self.queues.cluster_queues[name] for name in self.queues.own]
        return sorted({flavor for queue in queues for group in queue.groups for flavor in group.flavors})

    @cached_property
    def lowest_priority(self) -> int:
        """The lowest that someone else's Workload can have."""
        priorities = [self.default_priority, *self.priority_classes.values()]
        if self.lowest_pod_priority is not None:
            priorities.append(self.lowest_pod_priority)
        return min(priorities)

    @cached_property
    def node_index(self) -> NodeIndex:
        return NodeIndex(self.nodes)

    @cached_property
    def ledger(self) -> Ledger:
        """With no usage."""
        return Ledger(self.queues)

    @cached_property
    def _used_by_pool(self) -> dict[str, set[str]]:
        used: dict[str, set[str]] = {}
        for name in self.used_by_others & self.queues.cluster_queues.keys():
            used.setdefault(self.queues.pool(name), set()).add(name)
        return used

    def others_in_pool(self, cluster_queue: str) -> set[str]:
        """The ClusterQueues of its pool, itself included, that other namespaces use."""
        return self._used_by_pool.get(self.queues.pool(cluster_queue), set())


Site = ClusterSnapshot
"""Its name in the first release."""
