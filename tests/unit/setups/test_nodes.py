"""The nodes that a set-up comes to."""

import itertools
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kueuebench.api import units
from kueuebench.api.errors import UserError
from kueuebench.setups import nodes, reading
from kueuebench.setups.setup import Setup
from kueuebench.setups.spec import SandboxSpec
from tests.unit.setups.files import EXPORTED, configuration, group, kueue, sandbox, setup_of

GPU = "nvidia.com/gpu"
TAINT = {"key": GPU, "effect": "NoSchedule"}


def labels(node):
    return node["metadata"]["labels"]


def test_nodes_and_pools_stand_side_by_side():
    own, *pool = nodes.given(reading.read([EXPORTED]))
    assert own["status"]["allocatable"] == {"cpu": "15890m", "memory": "62000Mi", "pods": "58"}
    assert len(pool) == 8 and all(node["spec"]["taints"] == [TAINT] for node in pool)
    size = {"cpu": "64", "memory": "512Gi", "ephemeral-storage": "1Ti", "pods": "110", GPU: "8"}
    assert all(node["status"]["allocatable"] == size for node in pool)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(1, 4), st.integers(1, 5), st.integers(0, 30))
def test_racks_are_even_and_each_is_in_one_block(blocks, racks, more):
    levels = [{"label": "x.io/block", "count": blocks}, {"label": "x.io/rack", "count": racks}]
    pool = {"name": "p", "count": blocks * racks + more, "topology": levels}
    made = nodes.given(Setup(sandbox=SandboxSpec.model_validate({"nodePools": [pool]})))
    sizes = Counter((labels(node)["x.io/block"], labels(node)["x.io/rack"]) for node in made)
    assert len(sizes) == len({rack for _, rack in sizes}) == blocks * racks
    assert set(Counter(block for block, _ in sizes).values()) == {racks}
    assert max(sizes.values()) - min(sizes.values()) <= 1
    assert len({labels(node)[nodes.HOSTNAME] for node in made}) == pool["count"]


def test_too_many_nodes_are_refused(tmp_path):
    pools = [{"name": name, "count": 3000} for name in "ab"]
    with pytest.raises(UserError, match="6,000 nodes; the limit is 5,000"):
        nodes.given(setup_of(tmp_path, sandbox(nodePools=pools)))


def test_a_pod_finds_a_node_for_whichever_flavors_it_gets(tmp_path):
    """It takes a flavor from each resource group, and Kueue adds the node labels of all of them to it."""
    flavors = {
        "spot": {"nodeLabels": {"price": "spot"}},
        "reserved": {"nodeLabels": {"price": "reserved"}},
        "a100": {"nodeLabels": {"gpu": "a100"}, "nodeTaints": [TAINT], "topologyName": "racks"},
    }
    setup = setup_of(
        tmp_path,
        *(kueue("ResourceFlavor", name, **spec) for name, spec in flavors.items()),
        kueue("Topology", "racks", levels=[{"nodeLabel": "rack"}, {"nodeLabel": nodes.HOSTNAME}]),
        kueue("ClusterQueue", "q", resourceGroups=[group("cpu", spot=500_000, reserved=4), group(GPU, a100=8)]),
        kueue("Cohort", "c", resourceGroups=[group(GPU, a100=24)]),
        configuration(resources={"transformations": [{"input": "nvidia.com/mig-1g"}]}),
    )
    made = nodes.fitted(setup)
    for price, gpu in itertools.product(["spot", "reserved"], ["a100", None]):
        own = [node for node in made if (labels(node).get("price"), labels(node).get("gpu")) == (price, gpu)]
        assert len({labels(node)["topology.kubernetes.io/zone"] for node in own}) == 3
        for node in own:
            room = units.amounts(node["status"]["allocatable"])
            assert room["cpu"] >= (500_000_000 if price == "spot" else 4000) and room["nvidia.com/mig-1g"] > 0
            assert (room.get(GPU), node["spec"].get("taints")) == ((32, [TAINT]) if gpu else (None, None))
            assert ("rack" in labels(node)) == bool(gpu)
    assert len({node["metadata"]["name"] for node in made}) == len(made)
    assert nodes.flavors_without_nodes(setup, made) == []
    assert nodes.flavors_without_nodes(setup, nodes.stock(1)) == list(flavors)
