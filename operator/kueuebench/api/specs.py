"""What a run keeps of its queues and of Kueue's Configuration, in Kueue's own words and in v1beta2."""

from pydantic import Field

from kueuebench.api.base import Model
from kueuebench.api.names import Json


class Specs(Model):
    """Each object's spec by its name. Other tenants' queues and cohorts have the aliases that `Queues.around` gives."""

    local_queues: dict[str, Json] = Field(default_factory=dict)
    cluster_queues: dict[str, Json] = Field(default_factory=dict)
    cohorts: dict[str, Json] = Field(default_factory=dict)
    resource_flavors: dict[str, Json] = Field(default_factory=dict)
    topologies: dict[str, Json] = Field(default_factory=dict)
    admission_checks: dict[str, Json] = Field(default_factory=dict)
    priority_classes: dict[str, int] = Field(default_factory=dict)
    """The values of those that the run's Jobs name."""
    configuration: Json | None = None
    configuration_omitted: str | None = None
    """Why there is none."""
