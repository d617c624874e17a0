"""The queues, flavors, Cohorts and Topologies that exist only while a scenario runs, in Kueue's own field names."""

from typing import Annotated, Literal

from pydantic import Field

from kueuebench.api.base import Input, Quantity, Rule, ShortName
from kueuebench.api.job import NodeLabel, Text, Toleration
from kueuebench.api.metadata import ResourceName

Resources = Annotated[dict[ResourceName, Quantity], Field(max_length=16)]
_Search = Literal["MayStopSearch", "TryNextFlavor"]


class QueuePreemption(Input):
    """A temporary queue's preemption policy, in Kueue's terms. Each part defaults to Never."""

    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] | None = None
    """Whom a Workload may preempt in its own queue."""
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] | None = None
    """Whom it may preempt to get back quota that its queue lent."""
    borrow_within_cohort: Literal["Never", "LowerPriority"] | None = None
    """Whom it may preempt in order to borrow."""


class ResourceQuota(Input):
    """The quota of one resource."""

    name: ResourceName
    """The resource."""
    nominal_quota: Quantity
    """The quota that it has without borrowing."""
    borrowing_limit: Quantity | None = None
    """The most that it borrows."""
    lending_limit: Quantity | None = None
    """The most that it lends."""


class FlavorQuotas(Input):
    """The quotas in one flavor."""

    name: ShortName
    """One of the scenario's flavors. If the scenario lists none, any name makes a plain flavor."""
    resources: Annotated[list[ResourceQuota], Field(min_length=1, max_length=16)]
    """One for each covered resource."""


class TemporaryGroup(Input):
    """Resources that a Job takes from one and the same flavor."""

    covered_resources: Annotated[list[ResourceName], Field(min_length=1, max_length=16)]
    """The resources."""
    flavors: Annotated[list[FlavorQuotas], Field(min_length=1, max_length=16)]
    """In the order in which Kueue tries them."""


ResourceGroups = Annotated[list[TemporaryGroup], Field(min_length=1, max_length=4)]


class FairSharing(Input):
    """It has an effect where Kueue's Configuration has fairSharing."""

    weight: Quantity
    """Its share of what can be borrowed, relative to its siblings' weights; 1 by default."""


class FlavorFungibility(Input):
    """When Kueue goes on to the next flavor."""

    when_can_borrow: _Search | None = None
    """MayStopSearch (the default) or TryNextFlavor."""
    when_can_preempt: _Search | None = None
    """TryNextFlavor (the default) or MayStopSearch."""


class TemporaryQueue(Input):
    """A ClusterQueue and LocalQueue that exist only while the scenario runs."""

    rules = (
        Rule(
            "has(self.cohort) || has(self.cohortName) || !(has(self.borrowingLimit) || has(self.lendingLimit))",
            lambda q: q.parent is not None or (q.borrowing_limit is None and q.lending_limit is None),
            "borrowingLimit and lendingLimit need a cohort; add one or remove them",
        ),
        Rule(
            "has(self.quota) != has(self.resourceGroups)",
            lambda q: (q.quota is None) != (q.resource_groups is None),
            "set exactly one of quota and resourceGroups",
        ),
    )

    name: ShortName
    """The name by which classes refer to this queue."""
    quota: Annotated[dict[ResourceName, Quantity], Field(min_length=1, max_length=16)] | None = None
    """Nominal quota by resource, such as cpu: 20, in the first of the scenario's flavors."""
    resource_groups: ResourceGroups | None = None
    """As in a ClusterQueue. Use it in place of quota, borrowingLimit and lendingLimit."""
    cohort: ShortName | None = None
    """Queues of the scenario with the same cohort lend to each other."""
    cohort_name: ShortName | None = None
    """The same as cohort, under Kueue's field name."""
    borrowing_limit: Resources | None = None
    """The most that it borrows, by resource."""
    lending_limit: Resources | None = None
    """The most that it lends, by resource."""
    strategy: Literal["BestEffortFIFO", "StrictFIFO"] | None = None
    """BestEffortFIFO (the default) or StrictFIFO."""
    queueing_strategy: Literal["BestEffortFIFO", "StrictFIFO"] | None = None
    """The same as strategy, under Kueue's field name."""
    preemption: QueuePreemption | None = None
    """Its preemption policy."""
    fair_sharing: FairSharing | None = None
    """Its weight."""
    flavor_fungibility: FlavorFungibility | None = None
    """When Kueue goes on to the next flavor."""

    @property
    def parent(self) -> str | None:
        return self.cohort or self.cohort_name


class TemporaryCohort(Input):
    """A Cohort. One with no parent, weight or quota need not be listed."""

    name: ShortName
    """The name by which queues and other cohorts refer to it."""
    parent_name: ShortName | None = None
    """The cohort above it."""
    resource_groups: ResourceGroups | None = None
    """The cohort's own quota, and its limits on borrowing from and lending to its parent."""
    fair_sharing: FairSharing | None = None
    """Its weight."""


class Taint(Input):
    """A taint of a flavor's nodes."""

    key: NodeLabel
    """Its key."""
    value: Text | None = None
    """Its value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    """Its effect."""


class TemporaryFlavor(Input):
    """A ResourceFlavor."""

    name: ShortName
    """The name by which resourceGroups refer to it."""
    node_labels: Annotated[dict[str, Text], Field(max_length=8)] | None = None
    """The labels of its nodes."""
    node_taints: Annotated[list[Taint], Field(max_length=8)] | None = None
    """Taints that a Job must tolerate to get it."""
    tolerations: Annotated[list[Toleration], Field(max_length=8)] | None = None
    """Added to the pods that get it."""
    topology_name: ShortName | None = None
    """One of the scenario's topologies. It needs nodeLabels."""


class Level(Input):
    """One level of a topology."""

    node_label: NodeLabel
    """Nodes with the same value of this label form one domain of the level."""


class TemporaryTopology(Input):
    """A Topology."""

    name: ShortName
    """The name by which flavors refer to it."""
    levels: Annotated[list[Level], Field(min_length=1, max_length=8)]
    """The widest first."""
