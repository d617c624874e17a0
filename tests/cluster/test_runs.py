"""A tenant's runs with real containers, held against what containerd saw."""

import json
import re
import statistics

import pytest

from kueuebench.api.settings import Images
from kueuebench.api.workload_kind import kinds
from tests.cluster import manual
from tests.e2e.harness import KUEUE, assert_passed, check, condition, eventually, result
from tests.e2e.installation import output
from tests.real_times import assert_true_to_containerd, errors
from tests.unit.builders import Trace

SMALL = {"cpu": "100m", "memory": "64Mi", "ephemeralStorage": "16Mi"}
# Four fill both the quota and the node, so a preemptor has to wait for its victim's room.
QUARTER = {"cpu": "300m"}
TWO_CLASSES = {"type": "preemption", "priorityClasses": ["bench-low", "bench-high"], "counts": [2]}
SCENARIOS = [
    {"name": "short", "type": "control", "counts": [4], "compareDirect": True, "job": {"duration": "100ms"}},
    {"name": "long", "type": "control", "counts": [4], "job": {"duration": "5s"}},
    {"name": "backlog", "type": "backlog", "job": QUARTER | {"duration": "2s"}},
    {"name": "evict", "job": QUARTER | {"duration": "20s"}} | TWO_CLASSES,
    {"name": "evict-stress", "job": QUARTER | {"duration": "20s", "load": "stress"}} | TWO_CLASSES,
    {"name": "gang", "type": "gang", "counts": [2], "job": {"duration": "15s"}},
]
BRIEF_GANGS = {"name": "brief-gang", "type": "gang", "counts": [3], "job": {"duration": "100ms"}}


@pytest.fixture(scope="module")
def tenant(cluster):
    with manual.installed(cluster) as tenant:
        yield tenant


def fetched(tenant, containers, name, folder):
    """Through the service proxy. containerd's times go beside the files, as tests/fixtures/real-node has them."""
    done = tenant.cli("fetch", name, "-o", folder)
    assert done.returncode == 0 and (folder / "report.html").exists(), done.stderr
    trace, truth = Trace(folder), containers.times()
    pods = {event.pod for counted in trace.record.counted() for event in trace.events(*counted)}
    (folder / "containers.json").write_text(json.dumps({pod: truth[pod] for pod in sorted(pods & truth.keys())}))
    return trace, truth


@pytest.fixture(scope="module")
def run(tenant, containers):
    return tenant.run(*SCENARIOS, job=SMALL, timeout_seconds=900)


@pytest.fixture(scope="module")
def files(tenant, containers, run, tmp_path_factory):
    return fetched(tenant, containers, run["metadata"]["name"], tmp_path_factory.mktemp("real-node"))


def test_the_manuals_first_run_passes_and_its_files_come_by_fetch_and_by_curl(tenant, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tenant.kubeconfig))
    first_run, by_curl = manual.commands("tenants.md", "A first run")
    wait = "kubectl wait brun/trial -n my-team --for=condition=Ready --timeout=600s"
    manual.shell(re.sub(r"kubectl get .* --watch", wait, first_run), tmp_path)
    patient = by_curl.replace("kubectl proxy &", "kubectl proxy >/dev/null 2>&1 &\ntrap 'kill $!' EXIT")
    both = patient.replace("/jobs.parquet", "/'{jobs.parquet,report.html}'")
    manual.shell(both.replace("curl ", "curl --retry 10 --retry-connrefused "), tmp_path)
    assert (tmp_path / "jobs.parquet").read_bytes() == (tmp_path / "trial/jobs.parquet").read_bytes()
    # The proxy rewrites the links of whatever it takes for HTML.
    page = (tmp_path / "report.html").read_text()
    assert "<h1>Passed</h1>" in page and "Where the time went" in page and "/proxy/" not in page


def test_every_scenario_passes_with_kueues_leader_measured(tenant, run):
    assert_passed(run)
    assert not tenant.leftovers()
    environment = run["status"]["environment"]
    assert (environment["simulatedNodes"], environment["kueueMemoryLimitBytes"]) == (False, 512 * 2**20)
    assert "80% of its limit of 512Mi" in check(run, "KueueMemory", "backlog")["message"]
    assert all(each["controlPlane"]["kueuePeakMemoryBytes"] > 2**24 for each in run["status"]["results"])
    log = manual.operator_log()
    assert "has the Lease" in log and "Traceback" not in log and "ERROR" not in log


def test_the_times_and_proofs_are_true_to_containerd(files):
    assert_true_to_containerd(*files)
    for name, found in zip(("start", "exit"), errors(*files), strict=True):
        mean, worst = statistics.fmean(found) / 1000, max(map(abs, found)) / 1000
        print(f"{name} of {len(found)} containers: off by {mean:+.0f} ms on average, and {worst:.0f} ms at most")


def test_short_jobs_are_held_up_by_the_node(run):
    split = result(run, scenario="short", variant="kueue")["timeSplit"]
    assert split["startMilliseconds"] > 0 and split["exitReportMilliseconds"] > 0 and split["runMilliseconds"] < 1100
    assert {finding["scenario"]: finding["cause"] for finding in run["status"]["findings"]}["short"] == "Nodes"


@pytest.mark.parametrize("scenario", ["evict", "evict-stress"])
def test_victims_ran_are_recorded_as_evicted_and_take_time_to_stop(run, files, scenario):
    figures = result(run, scenario=scenario)
    cost = figures["preemptionCost"]
    assert (figures["preemptions"], cost["victimsNotStarted"]) == (2, 0)
    assert cost["timeToStop"]["maxMilliseconds"] > cost["timeToFreeQuota"]["p50Milliseconds"]
    # sleep ignores SIGTERM. stress-ng may well be gone before the preemptor has a pod.
    log = files[0].log(scenario)
    had_to_wait = scenario == "evict" or any(event.reason == "Unschedulable" for event in log)
    assert ("victimStopMilliseconds" in figures["timeSplit"]) == had_to_wait
    endings = sorted(event.reason for event in log if event.event == "pod_finished")
    assert endings == ["Evicted"] * 2 + ["Succeeded"] * 6


def test_each_image_is_warmed_up_once_outside_the_results(run, files):
    record = files[0].record
    warm_ups = [record.step(attempt).warm_up for attempt in record.attempts if attempt.attempt == 0]
    assert [step.shapes[step.batches[0].job_class].image for step in warm_ups] == [Images().sleep, Images().stress]
    assert run["status"]["progress"]["finished"] == sum(step.jobs for step in record.steps)


def test_gangs_too_brief_to_overlap_are_not_proven(tenant, containers, tmp_path_factory):
    ended = tenant.run(BRIEF_GANGS, job=SMALL, timeout_seconds=300)
    assert (ended["status"]["verdict"], check(ended, "ScenarioHappened")["outcome"]) == ("Inconclusive", "Failed")
    folder = tmp_path_factory.mktemp("real-node-brief")
    assert_true_to_containerd(*fetched(tenant, containers, ended["metadata"]["name"], folder))


def test_preflight_refuses_a_step_that_stock_kueue_has_no_memory_for(tenant):
    done = tenant.cli("preflight", "--queue=bench", "--counts=10000")
    assert done.returncode == 2 and "KueueMemoryShort" in done.stdout and "limit of 512Mi" in done.stdout, done
    assert tenant.cli("preflight", "--queue=bench", "--counts=100").returncode == 0


def start_measuring(tenant, duration):
    name = tenant.start({"type": "control", "counts": [2]}, job=SMALL | {"duration": duration})
    tenant.wait(name, lambda run: condition(run, "Reconciling").get("reason") == "Measuring")
    tenant.wait_for_running_pods(2)
    return name


def test_a_run_outlives_the_operators_pod(cluster, tenant, containers, tmp_path):
    name = start_measuring(tenant, "20s")
    manual.replace_operator_pod(cluster)
    assert_passed(tenant.wait(name))
    attempts = fetched(tenant, containers, name, tmp_path)[0].record.attempts
    assert [(each.attempt, each.state) for each in attempts] == [(0, "Finished"), (1, "Interrupted"), (2, "Finished")]
    assert not tenant.leftovers()


def test_the_loss_of_kueues_leader_fails_the_run_and_the_next_finds_the_new_one(cluster, tenant):
    name, old = start_measuring(tenant, "20s"), manual.kueue_leader()
    output("kubectl", "-n", "kueue-system", "delete", "pod", old)
    ended = tenant.wait(name)
    assert (ended["status"]["verdict"], check(ended, "NoKueueRestart")["outcome"]) == ("Failed", "Failed")
    assert result(ended)["completed"] == 2 and manual.kueue_leader() != old
    manual.wait_for_kueue(cluster)
    assert_passed(tenant.run({"type": "control", "counts": [1]}))


def test_while_kueue_is_down_runs_can_be_paused_and_the_operator_upgraded_and_replaced(cluster, tenant):
    pause, resume = manual.commands("operating.md", "Pausing every run")[0].splitlines()
    scale = "kubectl -n kueue-system scale deploy/kueue-controller-manager --replicas="
    manual.shell(f"{scale}0; kubectl -n kueue-system wait pod --all --for=delete --timeout=120s")
    try:
        refused = cluster.kubectl("run", "trial", "--image=none", "-n", "default", "--dry-run=server")
        assert "mpod.kb.io" in refused.stderr
        manual.shell(pause)
        manual.shell(f"helm upgrade kueuebench charts/kueuebench -n {manual.SYSTEM} --reuse-values --set podLabels.a=b")
        manual.replace_operator_pod(cluster)
        assert "All runs are paused" in manual.operator_log()
    finally:
        manual.shell(f"{scale}2")
        manual.wait_for_kueue(cluster)
    name = tenant.start({"type": "control", "counts": [1]})
    tenant.wait(name, lambda run: condition(run, "Reconciling").get("reason") == "Paused")
    manual.shell(resume)
    assert_passed(tenant.wait(name))


def test_a_missing_image_ends_the_run_early_with_the_leaders_log_of_it(cluster, tenant, tmp_path):
    limits = "--set settings.limits.kueueLogs=true --set 'settings.limits.allowedImages={localhost/*}'"
    manual.shell(f"helm upgrade kueuebench charts/kueuebench -n {manual.SYSTEM} --reuse-values {limits}")
    manual.replace_operator_pod(cluster)  # sooner than the kubelet would bring the settings
    ended = tenant.run({"type": "control", "counts": [2]}, job=SMALL | {"image": "localhost/missing:1"})
    stalled = condition(ended, "Stalled")
    assert stalled["reason"] == "ImageUnavailable" and "localhost/missing:1" in stalled["message"]
    assert ended["status"]["findings"][0]["cause"] == "Image" and not tenant.leftovers()
    done = tenant.cli("fetch", ended["metadata"]["name"], "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    observations = json.loads((tmp_path / "evidence.json").read_text())["observations"]
    logged = [seen["at"][:19] for seen in observations if seen["kind"] == "KueueLog"]
    assert logged and min(logged) >= ended["status"]["startedAt"][:19]


def test_a_deep_backlog_takes_no_more_of_stock_kueues_memory_than_preflight_reckons(cluster, tenant):
    """Only four of the Jobs get a pod, so the pods' share is left out of the reckoning."""
    count = 2000
    manual.shell("kubectl -n kueue-system rollout restart deploy/kueue-controller-manager")
    manual.wait_for_kueue(cluster)
    idle = result(tenant.run({"type": "control", "counts": [1]}))["controlPlane"]["kueuePeakMemoryBytes"]
    name = tenant.start({"type": "backlog", "counts": [count]}, job=SMALL | QUARTER | {"duration": "20m"})

    def all_wait():
        return (
            cluster.admin.get(f"{KUEUE}/clusterqueues/bench-{manual.TEAM}")["status"]["pendingWorkloads"] == count - 4
        )

    eventually(all_wait, timeout=900, every=2)
    tenant.cancel(name)
    grown = result(tenant.wait(name, timeout=900))["controlPlane"]["kueuePeakMemoryBytes"] - idle
    print(f"Kueue grew by {grown / count / 1024:.0f} KiB for each waiting Job, from {idle / 2**20:.0f} MiB")
    assert 0 < grown <= count * kinds()["Job"].kueue_bytes and not tenant.leftovers()
