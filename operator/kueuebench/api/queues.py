"""Queue policy, in one form for every version of Kueue's API. Amounts are Kueue's integers (see `units.amount`)."""

from collections.abc import Iterable
from itertools import pairwise

from pydantic import Field

from kueuebench.api.base import Model
from kueuebench.api.names import Json


class Quota(Model):
    """What one queue or cohort has of one resource in one flavor."""

    flavor: str
    resource: str
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(Model):
    """Resources that a Job takes from one and the same flavor."""

    resources: list[str]
    flavors: list[str]


class Cohort(Model):
    """A Cohort object. A cohort that queues only name has none."""

    parent: str | None = None
    quotas: list[Quota] = Field(default_factory=list)
    weight: float | None = None
    """None is Kueue's default of 1, here and for a queue."""


class ClusterQueue(Model):
    """What of a ClusterQueue decides when a Job is admitted or evicted."""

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
    weight: float | None = None

    def covers(self, resource: str) -> bool:
        return any(resource in group.resources for group in self.groups)

    def nominal(self, resource: str) -> int:
        return sum(quota.nominal for quota in self.quotas if quota.resource == resource)


class Queues(Model):
    """Queues and their cohorts: those of a whole cluster, or those `around` a run."""

    local_queues: dict[str, str] = Field(default_factory=dict)
    """The ClusterQueue of each LocalQueue that the run may use, by its `names.queue_key`."""
    cluster_queues: dict[str, ClusterQueue] = Field(default_factory=dict)
    cohorts: dict[str, Cohort] = Field(default_factory=dict)

    def targets(self, local_queues: Iterable[str]) -> dict[str, str]:
        """The name of each one's ClusterQueue."""
        return {name: self.local_queues[name] for name in local_queues}

    def behind(self, local_queues: Iterable[str]) -> list[str]:
        """The names of their ClusterQueues, each once, in order."""
        return sorted({self.local_queues[name] for name in local_queues})

    def cluster_queue_of(self, local_queue: str) -> ClusterQueue:
        return self.cluster_queues[self.local_queues[local_queue]]

    def lineage(self, cohort: str | None) -> list[str]:
        """The cohort and those above it. A cycle, which Kueue refuses to use, ends the list."""
        found: list[str] = []
        while cohort and cohort not in found:
            found.append(cohort)
            cohort = self.cohorts[cohort].parent if cohort in self.cohorts else None
        return found

    def ancestors(self, cluster_queue: str) -> list[str]:
        """Its cohorts, nearest first."""
        return self.lineage(self.cluster_queues[cluster_queue].cohort)

    def lineages(self, cluster_queues: Iterable[str]) -> list[list[str]]:
        """One for each cohort in the trees of these queues. A Cohort with no queue below it still lends its quota."""
        found = {line[0]: line for line in map(self.ancestors, cluster_queues) if line}
        roots = {line[-1] for line in found.values()}
        for line in map(self.lineage, self.cohorts):
            if line[-1] in roots:
                found[line[0]] = line
        return list(found.values())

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

    def _own_cohorts(self) -> set[str]:
        return {cohort for name in self.own for cohort in self.ancestors(name)}

    def _policy(self) -> list[str]:
        """The trees of cohorts and queues, as text that holds only the own names."""
        named = self.own
        named_cohorts = self._own_cohorts()
        paths = {name: self.ancestors(name)[::-1] for name in self.cluster_queues}
        children: dict[str, set[str]] = {}
        for line in self.lineages(self.cluster_queues):
            for child, parent in pairwise(line):
                children.setdefault(parent, set()).add(child)

        def describe(members: list[str], cohorts: set[str], depth: int) -> list[str]:
            described = []
            below: dict[str, list[str]] = {name: [] for name in cohorts}
            for name in members:
                if len(paths[name]) > depth:
                    below.setdefault(paths[name][depth], []).append(name)
                else:
                    rules = self.cluster_queues[name].model_dump_json(exclude={"cohort"})
                    described.append(f"{name if name in named else ''}{rules}")
            for name, queues in below.items():
                quotas = self.cohorts.get(name, Cohort()).model_dump_json(exclude={"parent"})
                # Taking the children out ends a cycle.
                inner = ",".join(describe(queues, children.pop(name, set()), depth + 1))
                described.append(f"{name if name in named_cohorts else ''}{quotas}[{inner}]")
            return sorted(described)

        return describe(list(paths), set(), 0)

    def has_policy_of(self, other: "Queues") -> bool:
        """Whether the same rules apply, whatever other people's queues and cohorts are called."""
        return self._policy() == other._policy()

    def merged(self, other: "Queues") -> "Queues":
        return Queues(
            local_queues=self.local_queues | other.local_queues,
            cluster_queues=self.cluster_queues | other.cluster_queues,
            cohorts=self.cohorts | other.cohorts,
        )

    def aliases(self, local_queues: set[str]) -> tuple[dict[str, str], dict[str, str]]:
        """What the users of these LocalQueues know each ClusterQueue and each cohort of their trees as."""
        own = {queue for name, queue in self.local_queues.items() if name in local_queues} & self.cluster_queues.keys()
        peers = sorted(set(self.sharing_with(own)) - own)
        queues = {name: name for name in sorted(own)}
        queues |= {name: f"(peer {number})" for number, name in enumerate(peers, start=1)}
        cohorts = {cohort: cohort for name in own for cohort in self.ancestors(name)}
        foreign = sorted({cohort for line in self.lineages([*own, *peers]) for cohort in line} - cohorts.keys())
        return queues, cohorts | {name: f"(cohort {number})" for number, name in enumerate(foreign, start=1)}

    def around(self, local_queues: set[str]) -> "Queues":
        """Only what bears on these LocalQueues, which is also all that their users may learn.

        Other queues and cohorts of their trees lose their names, and keep only the quota that these could borrow.
        """
        local = {name: queue for name, queue in self.local_queues.items() if name in local_queues}
        queue_aliases, aliases = self.aliases(local_queues)
        own = {name: self.cluster_queues[name] for name, alias in queue_aliases.items() if alias == name}
        peers = {name: alias for name, alias in queue_aliases.items() if alias != name}
        usable = {(quota.flavor, quota.resource) for queue in own.values() for quota in queue.quotas}

        found = Queues(local_queues=local, cluster_queues=own)
        for name, alias in peers.items():
            peer = self.cluster_queues[name]
            visible = {
                "cohort": aliases.get(peer.cohort or ""),
                "quotas": _among(usable, peer.quotas),
                "groups": _groups_among(usable, peer.groups),
            }
            found.cluster_queues[alias] = peer.model_copy(update=visible)
        for name, cohort in self.cohorts.items():
            if name in aliases:
                parent = aliases.get(cohort.parent or "")
                found.cohorts[aliases[name]] = cohort.model_copy(
                    update={"parent": parent, "quotas": _among(usable, cohort.quotas)}
                )
        return found


def _among(usable: set[tuple[str, str]], quotas: list[Quota]) -> list[Quota]:
    return [quota for quota in quotas if (quota.flavor, quota.resource) in usable]


def _groups_among(usable: set[tuple[str, str]], groups: list[ResourceGroup]) -> list[ResourceGroup]:
    kept = []
    for group in groups:
        flavors = [flavor for flavor in group.flavors if any((flavor, name) in usable for name in group.resources)]
        resources = [name for name in group.resources if any((flavor, name) in usable for flavor in flavors)]
        if flavors:
            kept.append(ResourceGroup(resources=resources, flavors=flavors))
    return kept
