"""Things around a run break or are taken away. It still ends, says why, and states no wrong number."""

import http.server
import itertools
import os
import signal
import socket
import threading
import time

import pytest

from tests.e2e.harness import RBAC, assert_passed, check, condition, eventually, result

BACKLOG = {"type": "backlog", "counts": [6], "job": {"cpu": 2, "duration": "2s"}}
ONE = {"type": "control", "counts": [1]}
KUEUE_FIGURES = {"kueueCpuMillicores", "kueuePeakMemoryBytes", "kueueRestarts"}


def test_kueue_restarts(cluster, tenant):
    name = tenant.start(BACKLOG)
    tenant.wait_for_running_pods()
    cluster.sandbox.restart("kueue")
    run = tenant.wait(name)
    assert (run["status"]["verdict"], result(run)["completed"]) == ("Failed", 6)
    assert check(run, "NoKueueRestart")["outcome"] == check(run, "KueueStable")["outcome"] == "Failed"
    plane = result(run)["controlPlane"]
    assert plane["kueueRestarts"] == 1 and "kueueCpuMillicores" not in plane


def test_kueue_stays_down(cluster, tenant):
    with cluster.settings(cleanupTimeout="3s"):
        name = tenant.start(BACKLOG, policy={"stallTimeout": "3s"})
        tenant.wait(name, lambda run: run["status"].get("progress", {}).get("submitted") == 6)
        cluster.sandbox.stop("kueue")
        try:
            run = tenant.wait(name)
        finally:
            cluster.sandbox.restart("kueue")
    assert (run["status"]["phase"], run["status"]["verdict"], condition(run, "Stalled")["reason"]) == (
        "Failed",
        "Inconclusive",
        "Stalled",
    )
    assert "workloads could not be removed" in condition(run, "CleanedUp")["message"]
    assert not KUEUE_FIGURES & result(run)["controlPlane"].keys()
    eventually(lambda: not tenant.leftovers())


def test_the_apiserver_restarts(cluster, tenant):
    pid, name = cluster.pid("operator"), tenant.start(BACKLOG | {"arrivals": {"perSecond": 1}})
    tenant.wait_for_running_pods()
    cluster.sandbox.restart("apiserver")
    eventually(lambda: tenant.api.send("GET", tenant.runs).ok)
    run = tenant.wait(name)
    assert (run["status"]["phase"], run["status"]["verdict"]) == ("Completed", "Inconclusive"), condition(
        run, "Stalled"
    )
    assert result(run)["completed"] == 6 and "admissionLatency" not in result(run)
    assert not tenant.leftovers() and cluster.pid("operator") == pid
    assert_passed(tenant.run(ONE))


@pytest.mark.parametrize("fault", ["refuses", pytest.param("hangs", marks=pytest.mark.faults)])
def test_missing_telemetry_is_a_gap_and_never_a_pass(cluster, tenant, fault):
    with socket.socket() as endpoint:
        endpoint.bind(("127.0.0.1", 0))
        if fault == "hangs":
            endpoint.listen()
        with cluster.settings(kueue={"metricsUrl": f"http://127.0.0.1:{endpoint.getsockname()[1]}/metrics"}):
            run, excused = tenant.run(ONE), tenant.run(ONE, policy={"requireTelemetry": False})
    assert run["status"]["verdict"] == "Inconclusive" and check(run, "KueueMemory")["outcome"] == "NotCheckable"
    figures = result(run)
    assert (
        not KUEUE_FIGURES & figures["controlPlane"].keys() and figures["omitted"][0]["figures"] == "controlPlane.kueue*"
    )
    assert "admissionLatency" in figures and check(run, "RecorderKeptUp")["outcome"] == "Passed"
    assert {(row["name"], row["value"]) for row in tenant.rows(run, "metrics") if row["source"] == "kueue"} == {
        ("up", 0)
    }
    assert_passed(excused)


def test_counters_that_reset_are_not_subtracted(cluster, tenant):
    seconds = itertools.chain([500], itertools.count(1))

    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"process_start_time_seconds 1\nprocess_cpu_seconds_total {next(seconds)}\n".encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with cluster.settings(kueue={"metricsUrl": f"http://127.0.0.1:{server.server_port}/metrics"}):
            plane = result(tenant.run(ONE))["controlPlane"]
        server.shutdown()
    assert plane["kueueRestarts"] == 1 and "kueueCpuMillicores" not in plane


def test_a_stalled_recorder_is_inconclusive(cluster, tenant):
    name = tenant.start({"type": "control", "counts": [1], "job": {"duration": "4s"}})
    tenant.wait_for_running_pods()
    os.kill(cluster.pid("operator"), signal.SIGSTOP)
    time.sleep(2)
    os.kill(cluster.pid("operator"), signal.SIGCONT)
    run = tenant.wait(name)
    assert run["status"]["verdict"] == "Inconclusive" and check(run, "RecorderKeptUp")["outcome"] == "Failed"


def test_someone_deletes_a_job(tenant):
    name = tenant.start({"type": "control", "counts": [3], "job": {"duration": "5s"}})
    job = tenant.wait_for_running_pods()[0]["metadata"]["ownerReferences"][0]["name"]
    tenant.api.delete(f"{tenant.jobs}/{job}")
    run = tenant.wait(name)
    assert (run["status"]["verdict"], result(run)["completed"], result(run)["failed"]) == ("Failed", 2, 1)
    assert f"{job} was deleted by someone else" in check(run, "AllJobsAccounted")["message"]


def test_someone_deletes_the_local_queue(cluster, tenant):
    name = tenant.start(BACKLOG, policy={"stallTimeout": "3s"})
    tenant.wait_for_running_pods()
    cluster.admin.delete(f"{tenant.local_queues}/bench")
    run = tenant.wait(name)
    assert (run["status"]["phase"], run["status"]["verdict"]) == ("Failed", "Inconclusive")
    assert result(run)["partial"] and not tenant.leftovers()


@pytest.mark.faults
def test_someone_lowers_the_quota(cluster, tenant):
    name = tenant.start(BACKLOG)
    tenant.wait_for_running_pods()
    groups = cluster.admin.get(tenant.cluster_queue)["spec"]["resourceGroups"]
    groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = "3"
    cluster.admin.patch(tenant.cluster_queue, {"spec": {"resourceGroups": groups}})
    run = tenant.wait(name)
    assert run["status"]["verdict"] == "Inconclusive" and check(run, "QuotaRespected")["outcome"] == "NotCheckable"


def test_someone_deletes_the_runners_binding(cluster, tenant):
    name = tenant.start({"type": "control", "counts": [40], "arrivals": {"perSecond": 2}})
    tenant.wait_for_running_pods()
    cluster.admin.delete(f"{RBAC}/namespaces/{tenant.namespace}/rolebindings/benchmark-runner")
    run = tenant.wait(name)
    assert run["status"]["phase"] == "Failed" and "forbidden" in condition(run, "Stalled")["message"]
    assert run["status"]["verdict"] == "Inconclusive" and condition(run, "CleanedUp")["status"] == "False"
    tenant.api.delete(f"{tenant.runs}/{name}")
    eventually(lambda: not tenant.leftovers())


def test_a_run_that_is_created_again_under_its_name_starts_afresh(tenant):
    tenant.start({"type": "control", "counts": [3], "job": {"duration": "10m"}}, name="again")
    tenant.wait_for_running_pods(3)
    old = tenant.api.patch(f"{tenant.runs}/again", {"metadata": {"labels": {"old": "yes"}}})
    tenant.api.delete(f"{tenant.runs}/again")
    tenant.api.send("PATCH", f"{tenant.runs}/again", {"metadata": {"finalizers": None}})
    eventually(lambda: tenant.get("again") is None)
    run = tenant.run(ONE, name="again")
    assert_passed(run)
    assert result(run)["submitted"] == 1 and not tenant.leftovers() and not tenant.folder(old).exists()


def test_a_volume_that_refuses_writes_keeps_results_in_status(cluster, tenant):
    """A link to /dev/full stands where the final file is written, so the write fails with ENOSPC even for root."""
    earlier = tenant.run(ONE)
    before = {path.name: path.read_bytes() for path in tenant.folder(earlier).iterdir()}
    name = tenant.start({"type": "control", "counts": [2], "job": {"duration": "3s"}})
    tenant.wait_for_running_pods()
    (tenant.folder(tenant.get(name)) / ".events.parquet.tmp").symlink_to("/dev/full")
    assert_passed(run := tenant.wait(name))
    stored = condition(run, "ArtifactsStored")
    assert (stored["status"], stored["reason"]) == ("False", "VolumeUnwritable") and "No space left" in stored[
        "message"
    ]
    assert result(run)["completed"] == 2 and "artifacts" not in run["status"]
    assert {path.name: path.read_bytes() for path in tenant.folder(earlier).iterdir()} == before


def test_a_volume_that_takes_nothing_at_all_still_gives_results(cluster, tenant):
    (cluster.sandbox.artifacts / tenant.namespace).write_text("a file where the namespace's folder should be")
    assert "the artifact volume cannot be written" in tenant.cli("preflight", "--queue=bench").stdout
    assert_passed(run := tenant.run({"type": "control", "counts": [2]}))
    assert "will keep no files" in condition(run, "PreflightPassed")["message"]
    assert condition(run, "ArtifactsStored")["status"] == "False" and "admissionLatency" in result(run)
    fetched = tenant.cli("fetch", run["metadata"]["name"], "-o", "unused")
    assert fetched.returncode == 2 and "results are in status only" in fetched.stderr
