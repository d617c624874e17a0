"""The scenario types and options that go beyond one queue of plain Jobs."""

import gzip

import pytest
import yaml

from tests.e2e.harness import KUEUE, assert_passed, check, cli, eventually, result
from tests.e2e.witness import Witness
from tests.kueue_perf import generator

LENDING = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
COHORT = [
    {"name": "a", "cohort": "c", "quota": {"cpu": 4}, "borrowingLimit": {"cpu": 3}, "preemption": LENDING},
    {"name": "b", "cohort": "c", "quota": {"cpu": 4}, "lendingLimit": {"cpu": 3}, "preemption": LENDING},
    {"name": "strict", "quota": {"cpu": 1}, "strategy": "StrictFIFO"},
]
MIX = {
    "type": "mix",
    "workloadKind": "Workload",
    "queues": COHORT,
    "classes": [
        {"name": "borrower", "count": 9, "queue": "a", "priority": 5, "job": {"cpu": 1, "duration": "6s"}},
        # A closed loop pauses first, so the lender comes when the borrowers' admissions have all been written.
        {
            "name": "lender",
            "count": 1,
            "queue": "b",
            "priority": 1,
            "job": {"cpu": 4, "duration": "3s"},
            "arrivals": {"perSecond": 0.25, "pattern": "ClosedLoop"},
        },
        {
            "name": "line",
            "count": 4,
            "queue": "strict",
            "job": {"cpu": 1, "duration": "2200ms"},
            "arrivals": {"perSecond": 0.9},
        },
    ],
}


def temporary_objects(cluster):
    kinds = ("clusterqueues", "resourceflavors", "localqueues")
    return [
        obj for kind in kinds for obj in cluster.admin.items(f"{KUEUE}/{kind}", labelSelector="kueuebench.io/run-uid")
    ]


def test_a_mix_of_bare_workloads_on_temporary_queues(cluster):
    platform = cluster.platform
    with Witness(platform) as witness:
        run = platform.run(MIX, thresholds=[{"metric": "admissionLatency.p50", "className": "lender", "max": "1m"}])
    assert_passed(run)
    assert not temporary_objects(cluster) and not platform.leftovers()
    assert {c["outcome"] for c in run["status"]["checks"]} == {"Passed"}
    figures, events = result(run), platform.rows(run, "events")
    assert [(c["name"], c["completed"]) for c in figures["classes"]] == [("borrower", 9), ("lender", 1), ("line", 4)]
    preemptions = [row for row in events if row["event"] == "preempted"]
    assert [(row["job"], row["preemptor"]) for row in preemptions] == witness.preemptions()
    assert {row["reason"] for row in preemptions} == {"InCohortReclamation"}
    assert [row["job"] for row in events if row["event"] == "completed"] == witness.finished_workloads()
    assert figures["overhead"]["p50Milliseconds"] >= 0 and "reactionP95Milliseconds" in figures


def test_cancel_removes_temporary_queues_that_jobs_still_hold(cluster):
    queues = [{"name": "small", "quota": {"cpu": 1, "memory": "1Gi", "ephemeral-storage": "2Gi"}}]
    name = cluster.platform.start({"type": "backlog", "queues": queues, "job": {"duration": "10m"}})
    cluster.platform.wait_for_running_pods(4)
    assert len(temporary_objects(cluster)) == 3
    cluster.platform.cancel(name)
    figures = result(cluster.platform.wait(name))
    assert (figures["count"], figures["admitted"]) == (8, 4)
    assert not temporary_objects(cluster) and not cluster.platform.leftovers()


@pytest.fixture(scope="module")
def second_scheduler(cluster):
    url = cluster.sandbox.start_scheduler("second")
    with cluster.settings(scheduler={"metricsUrl": f"{url}/metrics"}):
        yield "second"
    cluster.sandbox.stop("scheduler-second")


def test_affinity_rules_are_obeyed_and_costed_on_a_second_scheduler(cluster, tenant, second_scheduler):
    run = tenant.run({"type": "affinity", "counts": [6], "job": {"schedulerName": second_scheduler}})
    assert_passed(run)
    zones = {
        node["metadata"]["name"]: node["metadata"]["labels"]["topology.kubernetes.io/zone"]
        for node in cluster.admin.items("/api/v1/nodes")
    }
    placed = {}
    for row in tenant.rows(run, "events"):
        if row["event"] == "pod_scheduled":
            placed.setdefault(row["variant"], []).append(row["node"])
    assert len(placed) == 6 and len({zones[node] for node in placed["topologySpread"]}) == 3
    for figures in run["status"]["results"]:
        assert ("versusPlainBasisPoints" in figures["pods"]) == (figures["variant"] != "none")
        assert (
            figures["pods"]["scheduledPerMinute"] > 0
            and figures["controlPlane"]["schedulerAttemptMeanMicroseconds"] > 0
        )
    profiles = {
        dict(row["labels"]).get("profile") for row in tenant.rows(run, "metrics") if row["source"] == "scheduler"
    }
    assert profiles == {None, second_scheduler}


def test_a_gang_gets_the_pod_group_that_the_cluster_serves(cluster, tenant, second_scheduler):
    """The CRD is a stand-in for coscheduling's; the pods are placed by a plain kube-scheduler."""
    crds, group = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "scheduling.x-k8s.io"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    cluster.admin.create(crds, "CustomResourceDefinition", f"podgroups.{group}", spec=spec)
    groups = f"/apis/{group}/v1alpha1/namespaces/{tenant.namespace}/podgroups"
    try:
        eventually(lambda: cluster.admin.send("GET", groups).ok and group in str(cluster.admin.get("/apis")))
        name = tenant.start(
            {"type": "gang", "counts": [2], "job": {"pods": 3, "duration": "4s", "schedulerName": second_scheduler}}
        )
        pods = tenant.wait_for_running_pods(6)
        sizes = {g["metadata"]["name"]: g["spec"]["minMember"] for g in cluster.admin.items(groups)}
        assert {pod["metadata"]["labels"][f"{group}/pod-group"]: 3 for pod in pods} == sizes and len(sizes) == 2
        assert_passed(run := tenant.wait(name))
        assert result(run)["pods"]["partlyStartedGangs"] == 0 and "gangStart" in result(run)["pods"]
        assert not cluster.admin.items(groups)
    finally:
        cluster.admin.delete(f"{crds}/podgroups.{group}")


def test_a_gang_that_the_nodes_cannot_hold_at_once_is_partly_started(cluster):
    node = cluster.admin.items("/api/v1/nodes")[-1]["metadata"]["name"]
    job = {"pods": 2, "cpu": 40, "nodeSelector": {"kubernetes.io/hostname": node}}
    run = cluster.platform.run({"type": "gang", "counts": [1], "job": job})
    assert result(run)["pods"]["partlyStartedGangs"] == 1 and "gangStart" not in result(run)["pods"]
    assert (run["status"]["verdict"], check(run, "ScenarioHappened")["outcome"]) == ("Inconclusive", "Failed")


def test_a_capacity_search_brackets_what_the_quota_can_serve(cluster):
    """Four slots of 1 s serve a little under 4 Workloads a second, so a backlog builds from there on."""
    scenario = {
        "type": "capacity",
        "workloadKind": "Workload",
        "queues": [{"name": "q", "quota": {"cpu": 4}, "strategy": "StrictFIFO"}],
        "job": {"cpu": 1},
        "search": {"minPerSecond": 2, "window": "3s", "refinements": 1},
    }
    run = cluster.platform.run(
        scenario, thresholds=[{"scenario": "capacity", "metric": "admissionLatency.p95", "max": "1500ms"}]
    )
    assert_passed(run)
    (bracket,) = run["status"]["capacity"]
    assert 120 <= bracket["passedPerMinute"] < bracket["failedPerMinute"] <= 480
    for figures in run["status"]["results"]:
        kept = float(figures["variant"].removeprefix("rate-")) * 60 <= bracket["passedPerMinute"]
        assert kept == (figures["admissionLatency"]["p95Milliseconds"] <= 1500)


def test_kueues_own_generator_runs_with_results_per_class_and_profiles(cluster, tmp_path):
    (tmp_path / "generator.yaml").write_text(yaml.safe_dump(generator(cohorts=1, queues=2, scale=0.04)))
    (tmp_path / "ranges.yaml").write_text(
        "cmd: {maxWallMs: 425_000}\nwlClassesMaxAvgTimeToAdmissionMs: {large: 1, small: 260_000}"
    )
    manifest = yaml.safe_load(cli("import", "kueue-perf", tmp_path / "generator.yaml", tmp_path / "ranges.yaml").stdout)
    with Witness(cluster.platform) as witness:
        cluster.admin.call("POST", cluster.platform.runs, manifest | {"spec": manifest["spec"] | {"pprof": True}})
        run = cluster.platform.wait("kueue-perf")
    assert [(c["name"], c["completed"]) for c in result(run)["classes"]] == [("small", 28), ("medium", 8), ("large", 4)]
    # Kueue 0.17.0 can write an admission after it has preempted that Workload, and so exceed the cohort's 40 CPUs.
    assert witness.peak_cpus() >= 20
    assert check(run, "QuotaRespected")["outcome"] == ("Failed" if witness.peak_cpus() > 40 else "Passed")
    (failure,) = (c for c in run["status"]["checks"] if c["outcome"] == "Failed" and c["name"] != "QuotaRespected")
    assert failure["name"] == "Threshold" and "class large" in failure["message"]
    for kind, sample_type in (("cpu", b"nanoseconds"), ("heap", b"inuse_space")):
        assert sample_type in gzip.decompress(
            (cluster.platform.folder(run) / f"kueue-{kind}-kueue-perf.pprof").read_bytes()
        )
