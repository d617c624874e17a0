"""Queue policy, in one form for every version of Kueue's API. Amounts are Kueue's integers (see `units.amount`)."""

from pydantic import Field

from kueuebench.api.base import Model
from kueuebench.api.names import Json


class Quota(Model):
    flavor: str
    resource: str
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(Model):
    resources: list[str]
    flavors: list[str]


class Cohort(Model):
    parent: str | None = None
    quotas: list[Quota] = Field(default_factory=list)


class ClusterQueue(Model):
    cohort: str | None = None
    quotas: list[Quota] = Field(default_factory=list)
    groups: list[ResourceGroup] = Field(default_factory=list)
    strategy: str = "BestEffortFIFO"
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: str = "Never"
    max_priority_threshold: int | None = None
    stopped: bool = False
    namespace_selector: Json | None = Field(None, exclude=True)
    """For preflight alone. It names other tenants, so it is never stored."""
    admission_check_names: set[str] = Field(default_factory=set, exclude=True)
    """For preflight alone."""
    admission_checks: bool = False
    usage_based_order: bool = False
    topology_aware: bool = False

    def covers(self, resource: str) -> bool:
        return any(resource in group.resources for group in self.groups)

    def nominal(self, resource: str) -> int:
        return sum(quota.nominal for quota in self.quotas if quota.resource == resource)


class Queues(Model):
    local_queues: dict[str, str] = Field(default_factory=dict)
    """The ClusterQueue of each LocalQueue of the run's namespace."""
    cluster_queues: dict[str, ClusterQueue] = Field(default_factory=dict)
    cohorts: dict[str, Cohort] = Field(default_factory=dict)

    def ancestors(self, cluster_queue: str) -> list[str]:
        """Its cohorts, nearest first. A cycle, which Kueue refuses to use, ends the list."""
        found: list[str] = []
        cohort = self.cluster_queues[cluster_queue].cohort
        while cohort and cohort not in found:
            found.append(cohort)
            cohort = self.cohorts.get(cohort, Cohort()).parent
        return found

    def pool(self, cluster_queue: str) -> str:
        """A name for all the quota that the queue could ever touch: its root cohort, or itself."""
        ancestors = self.ancestors(cluster_queue)
        return f"cohort/{ancestors[-1]}" if ancestors else f"queue/{cluster_queue}"

    @property
    def own(self) -> set[str]:
        """The ClusterQueues that the LocalQueues point at."""
        return set(self.local_queues.values()) & self.cluster_queues.keys()

    @property
    def pools(self) -> frozenset[str]:
        return frozenset(map(self.pool, self.own))

    def sharing_with(self, cluster_queues: set[str]) -> list[str]:
        """These ClusterQueues and all that are in a pool with one of them."""
        pools = {self.pool(name) for name in cluster_queues}
        return [name for name in self.cluster_queues if self.pool(name) in pools]

    def has_policy_of(self, other: "Queues") -> bool:
        """Whether the same rules apply, whatever the peers are called."""

        def policy(queues: Queues) -> object:
            named = [
                (name if name in queues.own else "", queue.model_dump_json())
                for name, queue in queues.cluster_queues.items()
            ]
            return sorted(named), queues.cohorts

        return policy(self) == policy(other)

    def merged(self, other: "Queues") -> "Queues":
        return Queues(
            local_queues=self.local_queues | other.local_queues,
            cluster_queues=self.cluster_queues | other.cluster_queues,
            cohorts=self.cohorts | other.cohorts,
        )

    def around(self, local_queues: set[str]) -> "Queues":
        """Only what bears on these LocalQueues. Other members of their cohorts keep their quota but not their name."""
        local = {name: queue for name, queue in self.local_queues.items() if name in local_queues}
        own = set(local.values()) & set(self.cluster_queues)
        members = sorted(self.sharing_with(own))
        cohorts = {cohort for name in members for cohort in self.ancestors(name)}
        peers = [name for name in members if name not in own]
        return Queues(
            local_queues=local,
            cluster_queues={name: self.cluster_queues[name] for name in members if name in own}
            | {f"(peer {number})": self.cluster_queues[name] for number, name in enumerate(peers, start=1)},
            cohorts={name: cohort for name, cohort in self.cohorts.items() if name in cohorts},
        )
