"""Preflight names each problem and its fix, and changes nothing."""

import json

import pytest
import requests

from tests.e2e.harness import RBAC, condition, eventually

CONTROL = {"type": "control", "counts": [2]}


def assert_refused(tenant, run, reason, *words):
    refusal = condition(run, "PreflightPassed")
    assert (run["status"]["phase"], refusal["status"], refusal["reason"]) == ("Failed", "False", reason), refusal
    assert [word for word in words if word not in refusal["message"]] == [], refusal["message"]
    assert not tenant.leftovers() and not tenant.folder(run).exists()


@pytest.fixture(scope="module")
def plain(cluster):
    return cluster.tenant(preemption={})


@pytest.mark.parametrize(
    ("scenario", "spec", "expected"),
    [
        (CONTROL, {"queueName": "benhc"}, ["LocalQueueMissing", "benhc", "use one of: bench"]),
        (CONTROL, {"job": {"priorityClassName": "urgent"}}, ["PriorityClassMissing", "urgent", "high, low, medium"]),
        (CONTROL, {"job": {"cpu": "2500m", "pods": 2}}, ["JobNeverFits", "5 cpu", "at most 4"]),
        (
            CONTROL,
            {"job": {"extendedResources": {"nvidia.com/gpu": 1}}},
            ["JobNeverFits", "no quota for nvidia.com/gpu"],
        ),
        ({"type": "preemption"}, {}, ["QueueCannotPreempt", "withinClusterQueue", "LowerPriority"]),
        (
            CONTROL | {"workloadKind": "Workload"},
            {},
            ["RightMissing", "create workloads", "kueuebench-platform-runner"],
        ),
        (
            CONTROL | {"queues": [{"name": "q", "quota": {"cpu": 1}}]},
            {},
            ["RightMissing", "create clusterqueues", "kueuebench-queue-manager"],
        ),
        ({"type": "affinity", "counts": [21]}, {}, ["PlacementImpossible", "podAntiAffinity", "at most 20"]),
        (CONTROL, {"job": {"nodeSelector": {"not a label": "x"}}}, ["JobRefused", "nodeSelector"]),
        ({"type": "control", "counts": [10_001]}, {}, ["LimitExceeded", "jobsPerRun of 10000"]),
        (CONTROL | {"arrivals": {"perSecond": 51}}, {}, ["LimitExceeded", "jobsPerSecond of 50"]),
        (CONTROL, {"job": {"image": "miner"}}, ["LimitExceeded", "allowedImages"]),
    ],
)
def test_a_problem_is_named_with_its_fix(plain, scenario, spec, expected):
    assert_refused(plain, plain.run(scenario, **spec), *expected)


def test_a_stopped_queue(cluster, tenant):
    cluster.admin.patch(tenant.cluster_queue, {"spec": {"stopPolicy": "Hold"}})
    assert_refused(tenant, tenant.run(CONTROL), "LocalQueueInactive", "bench", "stopPolicy")


@pytest.mark.parametrize("selector", [None, {"matchLabels": {"kubernetes.io/metadata.name": "other"}}])
def test_a_cluster_queue_that_does_not_select_the_namespace(cluster, selector):
    tenant = cluster.tenant(namespaceSelector=selector)
    assert_refused(tenant, tenant.run(CONTROL), "LocalQueueInactive", "namespaceSelector")


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"job": {"duration": "9" * 30 + "h"}}, "spec.job.duration"),
        ({"job": {"cpu": "1e17"}}, "spec.job.cpu"),
        ({"policy": {"maxKueueMemory": "1e99"}}, "spec.policy.maxKueueMemory"),
        ({"thresholds": [{"metric": "failed", "max": "1e99"}]}, "spec.thresholds[0].max"),
    ],
)
def test_a_huge_value_is_refused_by_a_run_and_by_the_route(cluster, plain, spec, field):
    assert_refused(plain, plain.run(CONTROL, **spec), "InvalidSpec", field, "over the limit")
    token = cluster.kubectl("create", "token", "benchmark-runner", "-n", plain.namespace, "--audience=kueuebench")
    with requests.Session() as session:
        session.trust_env = False
        reply = session.post(
            f"{cluster.sandbox.artifacts_url}/namespaces/{plain.namespace}/preflight",
            json={"queueName": "bench"} | spec,
            headers={"X-Kueuebench-Token": token.stdout.strip()},
            timeout=30,
        )
    assert reply.status_code == 400 and field in reply.text


def test_a_namespace_without_a_runner_is_told_what_to_apply(cluster):
    tenant = cluster.tenant(runner=False)
    assert_refused(tenant, tenant.run(CONTROL), "RunnerMissing", "benchmark-runner", "manifests/tenant")
    told = tenant.cli("preflight", "--queue", "bench")
    assert told.returncode == 2 and "manifests/tenant" in told.stdout


def test_a_right_that_the_runner_lacks(cluster, tenant):
    cluster.admin.delete(f"{RBAC}/namespaces/{tenant.namespace}/rolebindings/benchmark-runner")
    cluster.bind(tenant.namespace, "less", "view", "benchmark-runner")
    assert_refused(tenant, tenant.run(CONTROL), "RightMissing", "create jobs", "kueuebench-runner")


def test_a_resource_quota_in_the_way(cluster, tenant):
    quotas = f"/api/v1/namespaces/{tenant.namespace}/resourcequotas"
    cluster.admin.create(quotas, "ResourceQuota", "small", spec={"hard": {"requests.cpu": "500m"}})
    eventually(lambda: cluster.admin.get(f"{quotas}/small").get("status"))
    run = tenant.run({"type": "control", "counts": [6]})
    assert_refused(tenant, run, "ResourceQuotaExceeded", "ResourceQuota small", "600m of requests.cpu")


def test_kueue_that_is_down(cluster, tenant):
    cluster.sandbox.stop("kueue")
    try:
        assert_refused(tenant, tenant.run(CONTROL), "KueueNotReady", "check that its controller is running")
    finally:
        cluster.sandbox.restart("kueue")


def test_the_command_prints_the_plan_for_a_tenant_and_changes_nothing(tenant):
    plan = tenant.cli("preflight", "--queue", "bench", "--scenario", "backlog", "--scenario", "preemption", "--json")
    assert plan.returncode == 0, plan.stderr
    backlog, preemption = json.loads(plan.stdout)["steps"]
    assert backlog["count"] == 80
    assert [(batch["jobClass"], batch["count"]) for batch in preemption["batches"]] == [
        ("low", 8),
        ("medium", 8),
        ("high", 8),
    ]
    scale = tenant.cli("preflight", "--queue", "bench", "--profile", "cluster-scale")
    assert scale.returncode == 0 and "preemption" in scale.stdout and "can run: 20 steps" in scale.stdout
    refused = tenant.cli("preflight", "--queue", "nope")
    assert refused.returncode == 2 and "LocalQueue nope does not exist" in refused.stdout
    assert not tenant.leftovers() and not tenant.api.items(tenant.runs)
