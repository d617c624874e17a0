"""Takes stock of the nodes that the run's flavors lead to."""

from collections.abc import Mapping

from kueuebench.api.inventory import Inventory, NodeGroup
from kueuebench.api.names import HOSTNAME_LABEL
from kueuebench.api.plan import Step, node_digest
from kueuebench.scenarios.nodes import Flavor, Node


def of_run(steps: list[Step], flavors: Mapping[str, Flavor], nodes: list[Node], salt: str) -> Inventory | None:
    """None where no placement could be wrong: without a Topology, that takes pods and two flavors with labels."""
    labelled = {name: flavor for name, flavor in sorted(flavors.items()) if flavor.node_labels}
    levels = {name: flavor.levels for name, flavor in labelled.items() if flavor.levels}
    if not levels and not (len(labelled) > 1 and any(step.has_pods for step in steps)):
        return None
    resources = sorted({"pods", *(name for step in steps for shape in step.shapes.values() for name in shape.requests)})
    found = Inventory(salt=salt, labelled=list(labelled), levels=levels)
    groups: dict[object, NodeGroup] = {}
    for node in nodes:
        matched = [name for name, flavor in labelled.items() if flavor.node_labels.items() <= node.labels.items()]
        if not matched:
            continue
        wanted = {level for name in matched for level in levels.get(name, ())}
        domains = {
            level: node_digest(salt, node.labels[level])
            for level in sorted(wanted & node.labels.keys() - {HOSTNAME_LABEL})
        }
        # A cordoned node offers nothing now, and that says nothing of its size.
        sizes = {name: node.allocatable.get(name, 0) for name in resources} if wanted and node.allocatable else {}
        is_tainted = bool(wanted and node.taints) or None
        alike = (is_tainted, *matched, *domains.items(), *sizes.items())
        if alike not in groups:
            groups[alike] = NodeGroup(flavors=matched, domains=domains, allocatable=sizes, is_tainted=is_tainted)
        name = node_digest(salt, node.name)
        groups[alike].nodes.append(name)
        hostname = node.labels.get(HOSTNAME_LABEL, node.name)
        if HOSTNAME_LABEL in wanted and hostname != node.name:
            found.hostnames[name] = node_digest(salt, hostname)
    found.groups = list(groups.values())
    return found
