"""Verdicts, exit codes and the named bottleneck, through the command line."""

import json

import yaml

from tests.e2e.harness import assert_passed, check, condition, result


def run_file(tenant, tmp_path, *scenarios, args=(), **spec):
    spec = {
        "queueName": "bench",
        "job": {"duration": "1s"},
        "scenarios": [{"name": s["type"]} | s for s in scenarios],
    } | spec
    manifest = {
        "apiVersion": "kueuebench.io/v1alpha1",
        "kind": "BenchmarkRun",
        "metadata": {"name": "given"},
        "spec": spec,
    }
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(manifest))
    return tenant.cli("run", "-f", tmp_path / "run.yaml", *args)


def test_a_passed_run_exits_0_and_leaves_its_files_and_report(tenant, tmp_path):
    thresholds = [{"metric": "completionRatio", "min": "99%"}, {"metric": "controlPlane.kueuePeakMemory", "max": "2Gi"}]
    scenario = {"type": "control", "counts": [2], "job": {"cpu": 0.1}}
    done = run_file(tenant, tmp_path, scenario, thresholds=thresholds, args=("-o", tmp_path / "out"))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "given: Passed" in done.stdout and "2/2" in done.stdout and "simulated" in done.stdout
    assert {"events.parquet", "jobs.parquet", "metrics.parquet", "run.json", "summary.md", "report.html"} <= {
        p.name for p in (tmp_path / "out").iterdir()
    }
    again = run_file(tenant, tmp_path, scenario, thresholds=thresholds)
    assert again.returncode == 2 and "has already run" in again.stderr
    other = run_file(tenant, tmp_path, scenario, args=("--name", "other", "-o", tmp_path / "out"))
    assert other.returncode == 2 and "holds the files of another run" in other.stderr and tenant.get("other") is None


def test_a_broken_threshold_or_policy_exits_1(tenant, tmp_path):
    thresholds = [{"scenario": "control", "metric": "turnaround.p50", "max": "900ms"}]
    done = run_file(
        tenant,
        tmp_path,
        {"type": "control", "counts": [2]},
        thresholds=thresholds,
        policy={"maxKueueMemory": "1Mi"},
        args=["--json"],
    )
    run = json.loads(done.stdout)
    assert (done.returncode, run["status"]["phase"], run["status"]["verdict"]) == (1, "Completed", "Failed")
    assert {c["name"] for c in run["status"]["checks"] if c["outcome"] == "Failed"} == {"Threshold", "KueueMemory"}
    assert "above the max of 900ms" in condition(run, "Stalled")["message"]


def test_a_backlog_that_never_queued_exits_3(tenant):
    done = tenant.cli("run", "--queue", "bench", "--scenario", "backlog", "--counts", "2")
    assert done.returncode == 3 and "Inconclusive" in done.stdout and "no Workload waited for quota" in done.stdout


def test_a_refused_run_exits_2(tenant):
    done = tenant.cli("run", "--queue", "nope")
    assert done.returncode == 2 and "LocalQueue nope does not exist" in done.stdout


def test_a_direct_arm_that_kueue_captured_is_inconclusive(cluster, tenant):
    cluster.admin.create(tenant.local_queues, "LocalQueue", "default", spec={"clusterQueue": tenant.namespace})
    run = tenant.run({"type": "control", "counts": [2], "compareDirect": True})
    assert (
        run["status"]["verdict"] == "Inconclusive"
        and "captured 2 direct Jobs" in check(run, "ScenarioHappened")["message"]
    )
    assert "versusDirect" not in result(run, variant="kueue")


def test_competing_with_other_peoples_workloads_is_inconclusive(tenant):
    tenant.other_job("secret-project", cpu="3")
    tenant.wait_for_running_pods()
    run = tenant.run(
        {"type": "control", "counts": [2], "job": {"cpu": 1}},
        thresholds=[{"metric": "admissionLatency.max", "max": "1ms"}],
    )
    assert run["status"]["verdict"] == "Inconclusive"
    assert (check(run, "QueueUndisturbed")["outcome"], check(run, "Threshold")["outcome"]) == ("Failed", "NotCheckable")
    assert "secret-project" not in str(
        [run["status"], tenant.record(run), tenant.rows(run, "events"), tenant.rows(run, "metrics")]
    )


def test_control_plane_figures_that_overlapped_are_marked_and_not_compared(cluster):
    tenants = [cluster.tenant() for _ in range(2)]
    names = [tenant.start({"type": "control", "counts": [1], "job": {"duration": "3s"}}) for tenant in tenants]
    for tenant, name in zip(tenants, names, strict=True):
        run = tenant.wait(name)
        assert result(run)["controlPlane"]["overlapped"] is True
        (repeat,) = tenant.record(run)["repeats"]
        assert "turnaround.p50" in repeat["figures"] and not [
            name for name in repeat["figures"] if name.startswith("controlPlane")
        ]


def test_a_slow_kueue_is_told_from_a_short_quota(cluster, tenant):
    short = tenant.run({"type": "backlog", "counts": [12], "job": {"cpu": 2, "duration": "2s"}})
    assert_passed(short)
    assert short["status"]["findings"][0]["cause"] == "Quota"
    cluster.sandbox.restart("kueue", kueue_qps=10)
    try:
        slow = tenant.run({"type": "control", "counts": [20]})
    finally:
        cluster.sandbox.restart("kueue", kueue_qps=1000)
    finding = slow["status"]["findings"][0]
    assert finding["cause"] == "KueueThroughput" and "Kueue's client QPS is 10" in finding["evidence"]
    assert "raise its clientConnection.qps" in finding["message"]
