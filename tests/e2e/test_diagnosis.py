"""Each failure is caused for real, and must be named in status and by `diagnose` on the run's files."""

import json
import os
import signal

import pytest

from tests.e2e.harness import cli, eventually

STALL = {"stallTimeout": "5s"}


def control(count=2):
    return {"type": "control", "counts": [count]}


def causes(run):
    return [finding["cause"] for finding in run["status"].get("findings", [])]


def diagnosed(folder):
    done = cli("diagnose", folder, "--json")
    assert done.returncode == 0, done.stderr
    findings = json.loads(done.stdout)["findings"]
    for finding in findings:
        assert finding["evidence"]
        for cited in finding["evidence"]:
            assert cited["text"] in (folder / cited["file"]).read_text().split("\n")[cited["line"] - 1]
    return findings


@pytest.fixture(scope="module")
def failed(cluster):
    """The runs that can share the sandbox."""
    names = ["queue", "node", "image", "oom", "cancelled"]
    tenants = {name: cluster.tenant() for name in names} | {"head": cluster.tenant(queueingStrategy="StrictFIFO")}
    tenants["quota"] = cluster.tenant()
    limits = {
        tenant.namespace: {"allowedImages": ["*does-not-exist*"], "kueueLogs": True} for tenant in tenants.values()
    }
    limits[tenants["oom"].namespace]["kueueLogs"] = False
    with cluster.settings(namespaces=limits):
        for name in ("head", "quota"):
            tenants[name].other_job("payroll", cpu="2")
            tenants[name].wait_for_running_pods()
        classes = [
            {"name": "big", "count": 1, "job": {"cpu": "3"}},
            {
                "name": "small",
                "count": 3,
                "job": {"cpu": "100m"},
                "arrivals": {"perSecond": 1},
            },
        ]
        runs = {
            "queue": tenants["queue"].start(control(4), job={"cpu": "4", "duration": "2s"}, policy=STALL),
            "node": tenants["node"].start(control(), job={"nodeSelector": {"disk": "none"}}, policy=STALL),
            "image": tenants["image"].start(control(), job={"image": "does-not-exist"}, policy=STALL),
            "oom": tenants["oom"].start(control(), job={"memory": "4Mi"}),
            "quota": tenants["quota"].start(control(), job={"cpu": "3"}, policy=STALL),
            "cancelled": tenants["cancelled"].start(control(3), job={"cpu": "3", "duration": "60s"}),
        }
        tenants["queue"].wait_for_running_pods()
        cluster.admin.patch(tenants["queue"].cluster_queue, {"spec": {"stopPolicy": "Hold"}})
        tenants["cancelled"].wait_for_running_pods()
        tenants["cancelled"].cancel(runs["cancelled"])
        ended = {name: (tenants[name], tenants[name].wait(run)) for name, run in runs.items()}
        # Kueue retries a blocked StrictFIFO head so often that the others' lines would leave the tail of its log.
        ended["head"] = (tenants["head"], tenants["head"].run({"type": "mix", "classes": classes}, policy=STALL))
    for name in ("head", "quota"):
        tenants[name].api.delete(f"{tenants[name].jobs}/payroll")
    return ended


@pytest.mark.parametrize(
    ("name", "cause", "quoted"),
    [
        ("queue", "QueueMissingOrStopped", "Inactive"),
        ("node", "PodDoesNotFitANode", "node affinity/selector"),
        ("image", "Image", "ImagePull"),
        ("oom", "OOMKilled", "OOMKilled"),
        ("head", "HeadOfLine", "StrictFIFO"),
        ("quota", "WaitingForQuotaOrTopology", "insufficient unused quota"),
    ],
)
def test_the_cause_is_named_first(failed, name, cause, quoted):
    tenant, run = failed[name]
    assert causes(run)[0] == cause, run["status"]
    assert ("Stalled" in causes(run)) == (name != "oom")
    assert "NoBottleneck" not in causes(run)
    best = diagnosed(tenant.folder(run))[0]
    assert best["cause"] == cause
    assert any(quoted in cited["text"] for cited in best["evidence"])
    assert cause in (tenant.folder(run) / "summary.md").read_text()


def test_a_download_holds_the_evidence(failed, tmp_path):
    tenant, run = failed["node"]
    fetched = tenant.cli("fetch", run["metadata"]["name"], "-o", tmp_path / "run")
    assert fetched.returncode == 0, fetched.stderr
    assert [finding["cause"] for finding in diagnosed(tmp_path / "run")] == ["PodDoesNotFitANode", "Stalled"]


def test_a_stopped_queue_is_not_blamed_on_its_quota(failed):
    assert causes(failed["queue"][1]) == ["QueueMissingOrStopped", "Stalled"]


def test_a_cancelled_healthy_run_has_nothing_to_explain(failed):
    tenant, run = failed["cancelled"]
    assert run["status"]["phase"] == "Cancelled"
    assert causes(run) == []
    assert diagnosed(tenant.folder(run)) == []


def test_evidence_names_nothing_of_others(failed):
    namespaces = {tenant.namespace for tenant, _ in failed.values()}
    for name, (tenant, run) in failed.items():
        text = (tenant.folder(run) / "evidence.json").read_text()
        assert not [word for word in {"payroll", *namespaces} - {tenant.namespace} if word in text]
        # How far back the tail of Kueue's log reaches depends on what else the sandbox does.
        kinds = {seen["kind"] for seen in json.loads(text)["observations"] if seen.get("state") != "kueue_log"}
        assert {"Job", "Workload", "Event", "LocalQueue"} <= kinds and "Gap" not in kinds
        assert ("KueueLog" in kinds) == (name != "oom")


@pytest.mark.parametrize("filler", [1, 40_000])
def test_a_gap_says_when_others_have_filled_the_tail_of_kueues_log(cluster, tenant, tmp_path, filler):
    log = tmp_path / "kueue.log"
    line = '{"level":"info","ts":"%d-01-01T00:00:00Z","msg":"Attempting to schedule workload"}\n'
    log.write_text(line % 2001 + line % 2201 * filler)
    with cluster.settings(kueue={"logFile": str(log)}, namespaces={tenant.namespace: {"kueueLogs": True}}):
        run = tenant.run(control(1), job={"memory": "4Mi"})
    observations = json.loads((tenant.folder(run) / "evidence.json").read_text())["observations"]
    gaps = [(seen["state"], "2201-01-01" in seen["message"]) for seen in observations if seen["kind"] == "Gap"]
    assert gaps == ([("kueue_log", True)] if log.stat().st_size > 2 << 20 else [])


def test_lines_of_kueues_log_from_before_the_run_are_not_kept(cluster, tenant, tmp_path):
    log = tmp_path / "kueue.log"
    line = '{"level":"info","ts":"%d-01-01T00:00:00Z","msg":"Reconcile LocalQueue","localQueue":"%s/bench"}\n'
    log.write_text(line % (2001, tenant.namespace) + line % (2201, tenant.namespace))
    with cluster.settings(kueue={"logFile": str(log)}, namespaces={tenant.namespace: {"kueueLogs": True}}):
        run = tenant.run(control(1), job={"memory": "4Mi"})
    observations = json.loads((tenant.folder(run) / "evidence.json").read_text())["observations"]
    assert [seen["at"][:4] for seen in observations if seen["kind"] == "KueueLog"] == ["2201"]


def test_a_killed_kueue_is_named(cluster):
    """One run is still sending Jobs when Kueue dies. The other has sent them all, and merely stalls."""
    sending, waiting = cluster.tenant(), cluster.tenant()
    with cluster.settings(retryFor="1s", cleanupTimeout="2s"):
        paced = {"type": "control", "counts": [60], "arrivals": {"perSecond": 1}}
        runs = {
            sending: sending.start(paced, policy=STALL),
            waiting: waiting.start(control(4), job={"cpu": "4", "duration": "3s"}, policy=STALL),
        }
        sending.wait_for_running_pods()
        waiting.wait_for_running_pods()
        os.kill(cluster.pid("kueue"), signal.SIGKILL)
        try:
            ended = {tenant: tenant.wait(name) for tenant, name in runs.items()}
        finally:
            cluster.sandbox.restart("kueue")
    for tenant, run in ended.items():
        assert causes(run)[0] == "WebhookUnreachable", run["status"]
        best = diagnosed(tenant.folder(run))[0]
        assert best["cause"] == "WebhookUnreachable" and "Kueue was down" in best["message"]
        tenant.api.delete(f"{tenant.runs}/{run['metadata']['name']}")
    eventually(lambda: not sending.leftovers() and not waiting.leftovers())
