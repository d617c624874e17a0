"""What other people's clusters hold: odd objects, MultiKueue, a memory limit on Kueue, nodes that pull images."""

import json
from contextlib import ExitStack

import pytest

from kueuebench.api.workload_kind import kinds
from kueuebench.scenarios import kueue_memory
from tests.e2e.harness import KUEUE, assert_passed, check, condition, eventually, result

ONE = {"type": "control", "counts": [1]}
KWOK = "kwok.x-k8s.io/node"


@pytest.fixture
def create(cluster):
    """Creates objects that are deleted after the test."""
    with ExitStack() as stack:

        def create(path, kind, name, **body):
            cluster.admin.create(path, kind, name, **body)
            stack.callback(cluster.admin.delete, f"{path}/{name}")

        yield create


def test_no_object_that_the_apiserver_accepts_breaks_a_run(cluster, tenant, create):
    other = cluster.tenant()
    for plural, kind in (
        ("clusterqueues", "ClusterQueue"),
        ("cohorts", "Cohort"),
        ("resourceflavors", "ResourceFlavor"),
    ):
        create(f"{KUEUE}/{plural}", kind, "empty")
    create(f"{KUEUE}/admissionchecks", "AdmissionCheck", "empty")
    resources = [{"name": "cpu", "nominalQuota": "1e200"}]
    groups = [{"coveredResources": ["cpu"], "flavors": [{"name": "empty", "resources": resources}]}]
    create(f"{KUEUE}/clusterqueues", "ClusterQueue", "huge", spec={"resourceGroups": groups})
    create("/api/v1/nodes", "Node", "empty", spec={"unschedulable": True})
    tainted = {"taints": [{"key": "odd", "effect": "NoSchedule"}]}
    create("/api/v1/nodes", "Node", "huge", spec=tainted, status={"allocatable": {"memory": "1e200"}})
    for owner in (other, tenant):
        create(owner.local_queues, "LocalQueue", "empty")
    core = f"/api/v1/namespaces/{tenant.namespace}"
    create(f"{core}/limitranges", "LimitRange", "empty")
    create(f"{core}/resourcequotas", "ResourceQuota", "empty")
    create(f"{core}/resourcequotas", "ResourceQuota", "huge", spec={"hard": {"count/secrets": "1e200"}})
    done = tenant.cli("preflight", "--queue=bench")
    assert done.returncode == 0 and "your own rights" not in done.stdout, done
    assert_passed(tenant.run(ONE))
    assert condition(tenant.run(ONE, queueName="empty"), "PreflightPassed")["reason"] == "LocalQueueInactive"


def test_a_multikueue_managers_queue_is_refused_by_name(cluster, tenant, create):
    create(f"{KUEUE}/admissionchecks", "AdmissionCheck", "remote", spec={"controllerName": "kueue.x-k8s.io/multikueue"})
    strategy = {"admissionChecksStrategy": {"admissionChecks": [{"name": "remote"}]}}
    cluster.admin.patch(tenant.cluster_queue, {"spec": strategy})
    refusal = condition(tenant.run(ONE), "PreflightPassed")
    cluster.admin.patch(tenant.cluster_queue, {"spec": {"admissionChecksStrategy": None}})
    assert refusal["reason"] == "MultiKueueUnsupported" and "worker cluster" in refusal["message"]


def test_kueues_pod_gives_the_limit_for_preflight_and_for_the_policy(cluster, tenant, create):
    labels = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}
    containers = [
        {"name": name, "image": name, "resources": {"limits": {"memory": limit}}}
        for name, limit in (("proxy", "10Mi"), ("manager", "900Mi"))
    ]
    spec = {"schedulerName": "nobody", "containers": containers}
    create("/api/v1/namespaces/kueue-system/pods", "Pod", "limited", metadata={"labels": labels}, spec=spec)
    (problem,) = json.loads(tenant.cli("preflight", "--queue=bench", "--counts=10000", "--json").stdout)["problems"]
    assert problem["reason"] == "KueueMemoryShort" and "80% of its memory limit of 900Mi" in problem["message"]
    assert_passed(run := tenant.run(ONE))
    assert run["status"]["environment"]["kueueMemoryLimitBytes"] == 900 * 2**20
    assert tenant.record(run)["spec"]["policy"]["maxKueueMemory"] == "900Mi"
    assert "80% of its limit of 900Mi" in check(run, "KueueMemory")["message"]


def test_runs_that_do_not_fit_in_kueues_memory_together_take_turns(cluster):
    """Each sends a Job a minute, so it is their plans that fill Kueue, and not their Jobs."""
    one, two, limit = cluster.tenant(), cluster.tenant(), 16 * 2**30
    count = int(0.6 * 0.8 * limit) // (kinds()["Job"].kueue_bytes + kueue_memory.BYTES_PER_POD)
    large = {"type": "control", "counts": [count], "arrivals": {"perSecond": 1 / 60}}
    long_enough = f"{count + 1}m"
    limits = {"jobsPerRun": count, "podsPerRun": count, "runDuration": long_enough}
    with cluster.settings(kueue={"memoryLimit": limit}, limits=limits):
        first, second = one.start(large, timeout=long_enough), two.start(large, timeout=long_enough)
        two.wait(second, lambda run: "Kueue's memory" in condition(run, "Reconciling").get("message", ""))
        assert_passed(cluster.tenant().run(ONE))
        assert (one.get(first)["status"]["phase"], two.get(second)["status"]["phase"]) == ("Running", "Pending")
        one.cancel(first)
        two.wait(second, lambda run: run["status"]["phase"] == "Running")
        two.cancel(second)
        assert [one.wait(first)["status"]["phase"], two.wait(second)["status"]["phase"]] == ["Cancelled"] * 2


def test_on_real_nodes_a_warm_up_comes_first_and_is_in_no_result(cluster, tenant):
    def mark_nodes(value):
        for node in cluster.admin.items("/api/v1/nodes"):
            cluster.admin.patch(
                f"/api/v1/nodes/{node['metadata']['name']}", {"metadata": {"annotations": {KWOK: value}}}
            )

    mark_nodes(None)
    try:
        with cluster.settings(simulatedNodes=False, pods={"labels": {"mesh": "off"}}):
            name = tenant.start({"type": "control", "counts": [3], "job": {"duration": "2s"}})
            assert {pod["metadata"]["labels"]["mesh"] for pod in tenant.wait_for_running_pods()} == {"off"}
            assert_passed(run := tenant.wait(name))
    finally:
        mark_nodes("fake")
    assert [row["attempt"] for row in tenant.rows(run, "events") if row["event"] == "completed"] == [0] * 3 + [1] * 3
    assert [row["attempt"] for row in tenant.rows(run, "jobs")] == [1] * 3
    assert (result(run)["submitted"], run["status"]["progress"]["summary"]) == (3, "3/3")


def test_an_annotation_on_the_lease_pauses_all_runs(cluster, tenant):
    def annotate(value):
        lease = "/apis/coordination.k8s.io/v1/namespaces/kueuebench-system/leases/kueuebench"
        cluster.admin.patch(lease, {"metadata": {"annotations": {"kueuebench.io/paused": value}}})

    name = tenant.start({"type": "control", "counts": [1], "job": {"duration": "10m"}})
    tenant.wait_for_running_pods()
    annotate("true")
    try:
        tenant.wait(name, lambda run: condition(run, "Reconciling")["reason"] == "Paused")
        assert not tenant.leftovers()
    finally:
        annotate(None)
    eventually(lambda: any("-0-2-" in job["metadata"]["name"] for job in tenant.api.items(tenant.jobs)))
    tenant.cancel(name)
    tenant.wait(name)
