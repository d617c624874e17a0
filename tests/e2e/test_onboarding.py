"""manifests/tenant, applied as docs/tenants.md says."""

import uuid

import pytest
import yaml

from tests.e2e.harness import KUEUE, RBAC, Tenant, assert_passed, check, condition, eventually, result
from tests.e2e.installation import ROOT

TENANT = ROOT / "manifests" / "tenant"
CAPSULE_CRDS = ROOT.parent / "shared" / "samples" / "capsule"


@pytest.fixture
def kubectl(cluster):
    """Whatever it applies is deleted afterwards: the priority classes would become other tests' default."""
    applied = []

    def apply(text, *args):
        applied.append((text, args))
        done = cluster.kubectl("apply", "--server-side", "--validate=strict", *args, "-f", "-", stdin=text)
        assert done.returncode == 0, done.stderr

    yield apply
    for text, args in reversed(applied):
        cluster.kubectl("delete", "--ignore-not-found", "--wait=false", *args, "-f", "-", stdin=text)
    assert not cluster.admin.get(f"{KUEUE}/workloadpriorityclasses/bench-low")
    eventually(lambda: not cluster.admin.get(f"{KUEUE}/resourceflavors/kueuebench"))


def plain_namespace(cluster, **labels):
    """A namespace and its admin, with nothing of ours."""
    name = f"t-{uuid.uuid4().hex[:8]}"
    labels["pod-security.kubernetes.io/enforce"] = "restricted"
    cluster.admin.create("/api/v1/namespaces", "Namespace", name, metadata={"labels": labels})
    cluster.admin.create(f"/api/v1/namespaces/{name}/serviceaccounts", "ServiceAccount", "owner")
    cluster.bind(name, "owner", "admin", "owner")
    kubeconfig = cluster.sandbox.dir / f"{name}.kubeconfig"
    cluster.write_kubeconfig(kubeconfig, cluster.token(name, "owner"))
    return Tenant(cluster, name, kubeconfig)


def wait_for_queue(cluster, tenant):
    eventually(lambda: condition(cluster.admin.get(f"{tenant.local_queues}/bench"), "Active").get("status") == "True")


def test_one_step_takes_a_namespace_from_refused_to_a_preemption_run_and_its_files(cluster, kubectl, tmp_path):
    tenant, neighbour = plain_namespace(cluster), plain_namespace(cluster)
    assert "apply manifests/tenant" in condition(tenant.run(), "PreflightPassed")["message"]
    for each in (tenant, neighbour):
        text = "".join(file.read_text() for file in sorted(TENANT.glob("*.yaml")))
        kubectl(text.replace("NAMESPACE", each.namespace), "-n", each.namespace)
        wait_for_queue(cluster, each)

    run = tenant.run({"type": "preemption", "priorityClasses": ["bench-low", "bench-high"]}, job={"duration": "4s"})

    assert_passed(run)
    assert result(run)["preemptions"] > 0 and check(run, "ScenarioHappened")["outcome"] == "Passed"
    done = tenant.cli("fetch", run["metadata"]["name"], "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "jobs.parquet").read_bytes() == (tenant.folder(run) / "jobs.parquet").read_bytes()
    done = tenant.cli("preflight", "--queue=bench", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "checked with your own rights" not in done.stdout


@pytest.mark.skipif(not CAPSULE_CRDS.is_dir(), reason="Capsule's CRDs are not in ../shared")
def test_capsules_crds_take_the_example_and_what_it_replicates_is_enough_for_a_run(cluster, kubectl):
    for file in CAPSULE_CRDS.glob("*.yaml"):
        kubectl(file.read_text())
    # kubectl gives up, instead of waiting, on a CRD whose conditions are still null.
    eventually(lambda: cluster.kubectl("wait", "--for=condition=Established", "-f", CAPSULE_CRDS).returncode == 0)
    kubectl((TENANT / "common.yaml").read_text())
    kubectl((TENANT / "capsule" / "tenant.yaml").read_text())

    # Capsule's controller does not run here, so the test makes what the stored objects ask of it.
    (owner,) = cluster.admin.items("/apis/capsule.clastix.io/v1beta2/tenants")
    (replication,) = cluster.admin.items("/apis/capsule.clastix.io/v1beta2/globaltenantresources")
    assert replication["spec"]["tenantSelector"]["matchLabels"].items() <= owner["metadata"]["labels"].items()
    tenant = plain_namespace(cluster, **{"capsule.clastix.io/tenant": owner["metadata"]["name"]})
    kubectl(yaml.safe_dump_all(replication["spec"]["resources"][0]["rawItems"]), "-n", tenant.namespace)
    (binding,) = owner["spec"]["additionalRoleBindings"]
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": binding["clusterRoleName"]}
    bindings = f"{RBAC}/namespaces/{tenant.namespace}/rolebindings"
    cluster.admin.create(bindings, "RoleBinding", "capsule", roleRef=role, subjects=binding["subjects"])
    wait_for_queue(cluster, tenant)
    assert_passed(tenant.run({"type": "control", "counts": [2]}))
