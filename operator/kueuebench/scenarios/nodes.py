"""Where a shape's pods could run."""

from typing import TYPE_CHECKING

from kueuebench.api.plan import Shape
from kueuebench.scenarios.site import Flavor

if TYPE_CHECKING:
    from kueuebench.scenarios.context import Context

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


def room_by_node(context: "Context", local_queue: str, shape: Shape) -> dict[str, int]:
    """Pods that each node holds when empty, under the best of the queue's flavors."""
    names = {name for group in context.cluster_queue(local_queue).groups for name in group.flavors}
    flavors = [flavor for flavor in map(context.site.flavor, names) if flavor.takes(shape)] or [Flavor()]
    return {node.name: max(node.slots(shape, flavor) for flavor in flavors) for node in context.site.nodes}
