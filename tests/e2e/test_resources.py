import json

import pytest

from tests.e2e.harness import cli, condition, eventually

NODES = "/api/v1/nodes"


@pytest.fixture(scope="module")
def resources(cluster):
    """The command as an admin, with two GPU nodes beside the sandbox's, of which one is cordoned."""
    sizes = {"gpu-a": {"nvidia.com/gpu": "8"}, "gpu-b": {"nvidia.com/gpu": "1", "amd.com/gpu": "2"}}
    for name, gpus in sizes.items():
        cluster.admin.create(
            NODES,
            "Node",
            name,
            metadata={"labels": {"pool": "gpu"}},
            spec={"unschedulable": name == "gpu-b", "taints": [{"key": "gpu", "effect": "NoSchedule"}]},
            status={
                "capacity": {"cpu": "4", "memory": "16Gi"} | gpus,
                "allocatable": {"cpu": "3920m", "memory": "15000001Ki"} | gpus,
            },
        )
    eventually(lambda: all(condition(cluster.admin.get(f"{NODES}/{name}"), "Ready") for name in sizes))
    yield lambda *args: cli("resources", "--kubeconfig", cluster.sandbox.kubeconfig, *args)
    for name in sizes:
        cluster.admin.delete(f"{NODES}/{name}")


def quantities(done):
    assert done.returncode == 0, done.stderr
    return {name: entry["quantity"] for name, entry in json.loads(done.stdout)["resources"].items()}


def test_selected_nodes_are_summed_with_their_gpus(resources):
    assert json.loads(resources("--selector", "pool=gpu", "--json").stdout) == {
        "field": "allocatable",
        "scale": 1,
        "nodes": 2,
        "unschedulableNodes": 1,
        "resources": {
            "cpu": {"quantity": "7840m", "nodes": 2},
            "memory": {"quantity": "30000002Ki", "nodes": 2},
            "amd.com/gpu": {"quantity": "2", "nodes": 1},
            "nvidia.com/gpu": {"quantity": "9", "nodes": 2},
        },
    }


def test_a_share_of_the_capacity_of_schedulable_nodes_by_name(resources):
    done = resources("-p", "^gpu-", "-p", "^node-0$", "--schedulable", "--field=capacity", "--scale=50%", "--json")
    assert quantities(done) == {
        "cpu": "34",
        "memory": "136Gi",
        "ephemeral-storage": "512Gi",
        "pods": "55",
        "nvidia.com/gpu": "4",
    }


def test_the_table_covers_every_node_and_tells_of_cordoned_ones(resources, cluster):
    done = resources()
    assert f"Allocatable of {len(cluster.admin.items(NODES))} nodes" in done.stdout
    assert ["nvidia.com/gpu", "9", "2"] in [line.split() for line in done.stdout.splitlines()]
    assert "Cordoned or not Ready: 1 of them" in done.stderr


@pytest.mark.parametrize(
    ("args", "told"),
    [(["-l", "pool=none"], "no node matches"), (["-l", "pool in gpu"], "--selector: "), (["-p", "("], "--pattern '('")],
)
def test_bad_input_gets_an_error_and_no_sum(resources, args, told):
    done = resources(*args)
    assert (done.returncode, done.stdout) == (2, "") and told in done.stderr


def test_a_tenant_is_told_whom_to_ask(cluster):
    done = cluster.team("team-a").cli("resources")
    assert (done.returncode, done.stdout) == (2, "")
    assert "you may not list nodes" in done.stderr and "ask the platform team" in done.stderr
