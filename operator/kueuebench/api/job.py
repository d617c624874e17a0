"""The Job that a scenario sends. It is closed on purpose: a run never supplies a pod spec."""

from typing import Annotated, Literal, Self

from pydantic import Field

from kueuebench.api.base import Duration, Input, LabelName, Quantity, Rule
from kueuebench.api.metadata import ResourceName

Text = Annotated[str, Field(max_length=317)]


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
    """Pods per Job, all at once."""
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

    def overridden_by(self, other: "JobSpec | None") -> Self:
        if other is None:
            return self.model_copy()
        return self.model_copy(update={name: value for name, value in other if value is not None})
