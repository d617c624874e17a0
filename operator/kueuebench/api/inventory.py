"""The nodes of a run's flavors as they were at its start. A tenant may not read nodes, so every name is a digest."""

from pydantic import Field

from kueuebench.api.base import Model


class NodeGroup(Model):
    """Nodes that differ only in their names."""

    flavors: list[str]
    """Those whose labels they have."""
    domains: dict[str, str] = Field(default_factory=dict)
    """Their value of each topology level but the hostname."""
    allocatable: dict[str, int] = Field(default_factory=dict)
    """Of the resources that the run asks for, if a flavor of theirs has a Topology."""
    is_tainted: bool | None = None
    nodes: list[str] = Field(default_factory=list)


class Inventory(Model):
    """What it takes to judge where Kueue put a Job."""

    salt: str
    """For `plan.node_digest`."""
    labelled: list[str]
    """The flavors that have node labels."""
    levels: dict[str, list[str]] = Field(default_factory=dict)
    """Of each flavor that has a Topology, widest first."""
    groups: list[NodeGroup] = Field(default_factory=list)
    hostnames: dict[str, str] = Field(default_factory=dict)
    """By node, where its hostname label is not its name."""
