"""`export` on the simulated cluster: what it asks for, and what it says that it could not read."""

import pytest
import yaml

from kueuebench.api import names
from kueuebench.api.errors import UserError
from kueuebench.setups import export, reading
from tests.unit.setups.files import configuration, kueue


def install(cluster, *, changed_at="2026-01-01T00:00:00Z", **fields):
    """As Helm would, with a ConfigMap that is named after its release. Kueue started on the second of January."""
    (pod,) = cluster.store.list("pods", "kueue-system")
    manager = pod["spec"]["containers"][0] | {
        "image": "k.example/kueue:v0.18.3@sha256:00",
        "args": ["--feature-gates=A=true"],
    }
    running = [{"name": "manager", "state": {"running": {"startedAt": "2026-01-02T00:00:00Z"}}}]
    spec = {"containers": [manager], "volumes": [{"name": "config", "configMap": {"name": "rel-config"}}]}
    cluster.store.patch("pods", pod, {"spec": spec, "status": {"containerStatuses": running}})
    writers = [{"time": changed_at, "fieldsV1": {"f:data": {}}}, {"time": "2026-06-01T00:00:00Z", "fieldsV1": {}}]
    metadata = {"namespace": "kueue-system", "name": "rel-config"}
    data = {"controller_manager_config.yaml": yaml.safe_dump(configuration(**fields))}
    cluster.store.create("configmaps", {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    cluster.store.get("configmaps", "kueue-system", "rel-config")["metadata"]["managedFields"] = writers


async def exported(cluster, folder):
    found = await export.read(cluster.client(), "team", "kueue-system")
    for name, data in found.files().items():
        (folder / name).write_bytes(data)
    return found, reading.read([folder])


async def test_it_only_reads_and_leaves_out_credentials_and_temporary_queues(cluster, tmp_path):
    install(cluster, multiKueue={"origin": "here", "clusterProfile": {"env": "hunter2"}})
    temporary = kueue("ResourceFlavor", "kb-1")
    temporary["metadata"]["labels"] = {names.RUN_LABEL: "1"}
    cluster.store.create("resourceflavors", temporary)
    cluster.store.create(
        "resourceflavors", kueue("ResourceFlavor", "odd", nodeLabels={"a": "1e3", "b": "010", "c": "no"})
    )
    found, setup = await exported(cluster, tmp_path)
    assert {request.method for request in cluster.apiserver.log} == {"GET"}
    assert not cluster.apiserver.requests(resource="secrets")
    assert setup.configuration == configuration(multiKueue={"origin": "here"}, featureGates={"A": True})
    assert setup.sandbox.kueue.version == "v0.18.3"
    assert {each.name: each.spec for each in setup.of("ResourceFlavor")} == {
        "default": {},
        "odd": {"nodeLabels": {"a": "1e3", "b": "010", "c": "no"}},
    }
    assert [len(setup.of(kind)) for kind in ("Namespace", "ClusterQueue", "LocalQueue", "Node")] == [1, 1, 1, 3]
    assert len(found.not_read) == 1 and "clusterProfile" in (tmp_path / "not-read.txt").read_text()


async def test_what_is_forbidden_is_listed_and_the_rest_is_kept(cluster, tmp_path):
    install(cluster)
    cluster.add_tenant("other")
    for resource in ("nodes", "configmaps", "limitranges"):
        cluster.apiserver.deny(resource=resource)
    cluster.apiserver.deny(resource="localqueues", namespace=None)
    found, setup = await exported(cluster, tmp_path)
    assert [line.partition(":")[0] for line in found.not_read] == [
        "localqueues outside namespace team",
        "nodes",
        "limitranges of namespace team",
        "Kueue's Configuration",
    ]
    assert (setup.queue_namespaces, len(setup.of("ClusterQueue")), setup.configuration) == (["team"], 2, None)


async def test_a_config_map_that_kueue_has_not_read_is_said_to_be_so(cluster, tmp_path):
    install(cluster, changed_at="2026-01-03T00:00:00Z")
    found, _ = await exported(cluster, tmp_path)
    assert found.not_read == ["The Configuration that Kueue runs with: its ConfigMap has changed since it started"]


async def test_a_cluster_without_kueue(cluster):
    del cluster.apiserver.discovery.served["kueue.x-k8s.io/v1beta2"]
    with pytest.raises(UserError, match=r"does not serve kueue\.x-k8s\.io"):
        await export.read(cluster.client(), "team", "kueue-system")
