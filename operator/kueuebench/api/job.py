"""The Job that a scenario sends. A run never supplies a pod spec: it can only name a Job that has one."""

from typing import Annotated, Literal, Self

from pydantic import Field

from kueuebench.api.base import Duration, Input, LabelName, Quantity, Rule
from kueuebench.api.metadata import ResourceName
from kueuebench.api.variation import Variation

Text = Annotated[str, Field(max_length=317)]
NodeLabel = Annotated[str, Field(min_length=1, max_length=317)]
IN_A_TEMPLATE = ("cpu", "memory", "ephemeral_storage", "extended_resources", "load", "image")
"""The fields whose place `from` takes."""


class Toleration(Input):
    """A toleration of the Job's pods."""

    key: Text | None = None
    """The taint's key."""
    operator: Literal["Equal", "Exists"] | None = None
    """Equal (the default) or Exists."""
    value: Text | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect; any, if absent."""
    toleration_seconds: int | None = None
    """How long a NoExecute taint is tolerated."""


class TopologyRequest(Input):
    """Where a Job's pods must be, by a level of the queue's Topology."""

    rules = (
        Rule(
            "!(has(self.required) && has(self.preferred)) && "
            "(has(self.required) || has(self.preferred) || has(self.sliceRequired))",
            lambda t: not (t.required and t.preferred) and bool(t.required or t.preferred or t.slice_required),
            "set required or preferred, and not both, to a node label such as example.com/rack",
        ),
        Rule(
            "has(self.sliceRequired) == has(self.sliceSize)",
            lambda t: (t.slice_required is None) == (t.slice_size is None),
            "sliceRequired and sliceSize go together; set both or neither",
        ),
    )

    required: NodeLabel | None = None
    """A topology level's node label. The Job waits until all its pods fit in one domain of that level."""
    preferred: NodeLabel | None = None
    """A topology level's node label. The pods go in one domain of that level if there is room, else in a wider one."""
    slice_required: NodeLabel | None = None
    """A topology level's node label. Each group of sliceSize pods must fit in one domain of that level."""
    slice_size: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """The number of pods in each group of sliceRequired."""

    @property
    def levels(self) -> list[str]:
        return [level for level in (self.required, self.preferred, self.slice_required) if level]


def _not_milli(attribute: str, field: str) -> Rule:
    return Rule(
        f"!has(self.{field}) || type(self.{field}) != string || !self.{field}.endsWith('m')",
        lambda job: not str(getattr(job, attribute)).endswith("m"),
        f"{field} ends in m, which means thousandths of a byte; for mebibytes write Mi, as in 100Mi",
    )


class JobSpec(Input):
    """The size and load of each Job. What is absent comes from the level above, and last from the profile."""

    rules = (_not_milli("memory", "memory"), _not_milli("ephemeral_storage", "ephemeralStorage"))

    cpu: Quantity | None = None
    """CPU per pod, as request and limit: 100m, "0.1" or 2."""
    memory: Quantity | None = None
    """Memory per pod, as request and limit."""
    ephemeral_storage: Quantity | None = None
    """Ephemeral storage per pod, as request and limit. 0 asks for none."""
    extended_resources: Annotated[dict[ResourceName, Quantity], Field(max_length=8)] | None = None
    """Other resources per pod, such as nvidia.com/gpu: 1."""
    duration: Duration | None = None
    """How long each pod runs."""
    pods: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Pods per Job. They run in parallel."""
    load: Literal["sleep", "stress"] | None = None
    """sleep, or stress to use the requested CPU and memory with stress-ng."""
    priority_class_name: LabelName | None = None
    """A WorkloadPriorityClass. Without one, Jobs get the lowest priority that the cluster offers."""
    image: Annotated[str, Field(min_length=1, max_length=255)] | None = None
    """An image from the platform's allow-list. It must hold `sleep` or `stress-ng`."""
    node_selector: Annotated[dict[str, Text], Field(max_length=16)] | None = None
    """Labels that the pods' nodes must have."""
    tolerations: Annotated[list[Toleration], Field(max_length=16)] | None = None
    """Taints that the pods tolerate."""
    scheduler_name: LabelName | None = None
    """The scheduler that places the pods."""
    stop_delay: Duration | None = None
    """How long a Job takes to stop when it is evicted."""
    topology: TopologyRequest | None = None
    """Asks a topology-aware queue to place the pods together, such as in one rack."""
    from_: LabelName | None = Field(None, alias="from")
    """A suspended Job of the namespace. Its pod template replaces the sizes, load and image."""
    vary: Variation | None = None
    """Draws each Job's duration, size or pod count at random, in place of the fixed value."""

    @property
    def has_duration(self) -> bool:
        return self.duration is not None or bool(self.vary and self.vary.duration)

    def overridden_by(self, other: "JobSpec | None") -> Self:
        """What `other` sets also ends whatever stood for it here: a distribution, or the fields of a template."""
        if other is None:
            return self.model_copy()
        stated = {name: value for name, value in other if value is not None}
        ended = dict.fromkeys(IN_A_TEMPLATE if other.from_ else ())
        if self.vary:
            fixed = (stated.keys() | ended.keys()) & Variation.model_fields.keys()
            ended["vary"] = self.vary.model_copy(update=dict.fromkeys(fixed))
        return self.model_copy(update=ended | stated)
