"""Each cause is provoked on real Kueue, and the change that its finding recommends makes the wait fall."""

import json
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
import yaml

from kueuebench.api.names import RUN_LABEL
from kueuebench.record import assignments
from kueuebench.sandbox import Options, Sandbox, components
from tests.e2e import lab
from tests.e2e.harness import KUEUE, Cluster, assert_passed, check, eventually, result
from tests.e2e.how_to import ROOT

BUGS = ROOT / "manifests/examples/known-bugs"
QUICK_BUGS = ("flavor-passed-by", "shared-nodes", "excluded-resource")
ADVICE = {
    lab.own_quota: ("Quota", "Raise the nominalQuota of ClusterQueue a for cpu"),
    lab.cohort_quota: ("Quota", "its cohort can lend was in use, so raise the nominalQuota of ClusterQueue a"),
    lab.borrowing_limit: ("Quota", "raise the borrowingLimit of ClusterQueue a"),
    lab.lending_limit: ("Quota", "raise its lendingLimit"),
    lab.lent_quota: ("Quota", "set its preemption.reclaimWithinCohort to Any"),
    lab.own_head: ("HeadOfLine", "class wide that did not fit, at the head of ClusterQueue a"),
    lab.siblings_head: ("HeadOfLine", "or its preemption.reclaimWithinCohort to Any"),
    lab.slow_victims: ("Preemption", "a lendingLimit keeps quota at hand"),
    lab.one_rack: ("Topology", "make example.com/rack preferred"),
    lab.nodes_left_by_another_cohort: ("Topology", "put queues that share nodes in one cohort"),
    lab.too_few_nodes: ("Scheduler", "the nodes have room for what the quota admits"),
    lab.victims_on_the_node: ("Nodes", "keep some room on the nodes"),
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("advice"))
    setup = (*(BUGS / name / "setup.yaml" for name in QUICK_BUGS), ROOT / "tests/e2e/setups/advice.yaml")
    sandbox.up(Options(setup=setup), print)
    Cluster(sandbox).ignore_the_host()
    yield Cluster(sandbox)
    sandbox.down(grace=0)


def start(cluster, scenario, **spec):
    return cluster.platform.start(scenario, **({"job": None, "queueName": None} | spec))


def run(cluster, scenario, **spec):
    return cluster.platform.wait(start(cluster, scenario, **spec))


def start_bug(cluster, name):
    return start(cluster, yaml.safe_load((BUGS / name / "run.yaml").read_text())["spec"]["scenarios"][0])


def assert_helps(before, after, cause, words, job_class="subject"):
    finding = lab.finding_for(before, job_class)
    assert finding["cause"] == cause and words in finding["message"], finding
    assert lab.delay(after, job_class) < lab.delay(before, job_class) / 2


@pytest.fixture(scope="module")
def bugs(cluster):
    """The slowest does nothing for half a minute, so they are applied first and read last."""
    return {name: start_bug(cluster, name) for name in QUICK_BUGS}


@pytest.fixture(scope="module")
def provoked(cluster, bugs):
    """They mostly wait, so all run at once. The cured runs then have the machine to themselves."""
    started = {case: start(cluster, case(fixed=False)) for case in ADVICE}
    return {case: cluster.platform.wait(name) for case, name in started.items()}


@pytest.fixture(scope="module")
def cured(cluster, provoked):
    return {case: start(cluster, case(fixed=True)) for case in ADVICE}


@pytest.mark.parametrize("case", ADVICE, ids=lambda case: case.__name__)
def test_advice_on_queues_and_nodes(cluster, provoked, cured, case):
    assert_passed(provoked[case])
    assert_helps(provoked[case], cluster.platform.wait(cured[case]), *ADVICE[case])


def test_each_class_is_told_its_own_cause_and_its_own_shortage(cluster):
    classes = [
        lab.jobs("checked", 2, 1, "1s", "checked"),
        lab.jobs("many", 8, 1, "1s"),
        lab.jobs("few", 2, 1, "5s", "b"),
    ]
    ended = run(cluster, lab.mix([lab.queue("a", 2), lab.queue("b", 1)], *classes))
    assert lab.finding_for(ended, "checked")["cause"] == "AdmissionCheck"
    assert "ClusterQueue a " in lab.finding_for(ended, "many")["message"]
    assert "ClusterQueue b " in lab.finding_for(ended, "few")["message"]


def test_an_admission_check(cluster):
    scenario = {"type": "mix", "workloadKind": "Workload", "classes": [lab.jobs("subject", 2, 1, "1s", "checked")]}
    before = run(cluster, scenario)
    assert check(before, "AdmissionChecksKept")["message"] == "all 2 admissions came after their checks were Ready"
    only_scaled = {"admissionChecks": [{"name": "slow", "onFlavors": ["scaled"]}]}
    cluster.admin.patch(f"{KUEUE}/clusterqueues/checked", {"spec": {"admissionChecksStrategy": only_scaled}})
    assert_helps(before, run(cluster, scenario), "AdmissionCheck", "limit it with onFlavors")


def test_the_log_tells_when_kueue_replaces_a_node(cluster):
    platform = cluster.platform
    name = start(cluster, lab.mix([lab.queue_on_two_racks("a")], lab.jobs("subject", 1, 1, "2m"), **lab.TWO_RACKS))
    selector = f"{RUN_LABEL}={platform.get(name)['metadata']['uid']}"

    def nodes():
        statuses = [each.get("status", {}) for each in platform.api.items(platform.workloads, labelSelector=selector)]
        return [node for status in statuses for node, _ in assignments.domains(status.get("admission", {}))]

    (first,) = eventually(nodes)
    cluster.admin.patch(f"/api/v1/nodes/{first}", {"spec": {"taints": [{"key": "broken", "effect": "NoExecute"}]}})
    eventually(lambda: nodes() != [first])
    cluster.admin.patch(f"/api/v1/nodes/{first}", {"spec": {"taints": None}})
    platform.cancel(name)
    ended = platform.wait(name)

    events = [row for row in platform.rows(ended, "events") if row["event"] in ("placed", "node_unhealthy")]
    assert [row["event"] for row in events] == ["placed", "node_unhealthy", "placed"] and events[1]["node"] == first
    assert check(ended, "TopologyKept")["outcome"] == "Passed"


def test_transformed_and_excluded_resources_are_sized_as_kueue_sizes_them(cluster):
    asks = {"extendedResources": {"nvidia.com/gpu": 1, "example.com/nic": 1}}
    queue = {"name": "a", "quota": {"cpu": 100, "accounting.example/credits": 10}}
    ended = run(cluster, lab.mix([queue], lab.jobs("subject", 4, 1, "1s", job=asks)))
    assert_passed(ended)
    assert "nominalQuota of ClusterQueue a for accounting.example/credits" in lab.finding_for(ended)["message"]
    assert result(ended)["scarcestResource"] == "accounting.example/credits"


@pytest.mark.parametrize("name", ["shared-nodes", "excluded-resource"])
def test_an_overbooked_node_is_caught(cluster, bugs, name):
    ended = cluster.platform.wait(bugs[name])
    assert ended["status"]["verdict"] == "Failed" and "it was booked for" in check(ended, "TopologyKept")["message"]


def test_a_stall(cluster, bugs):
    before = cluster.platform.wait(bugs["flavor-passed-by"])
    assert (check(before, "NoStall")["outcome"], before["status"]["findings"][0]["cause"]) == ("Failed", "KueueStalled")
    cluster.admin.patch(f"{KUEUE}/clusterqueues/team", {"spec": {"flavorFungibility": {"preference": None}}})
    after = cluster.platform.wait(start_bug(cluster, "flavor-passed-by"))
    assert_passed(after)
    assert_helps(before, after, "KueueStalled", "Remove flavorFungibility.preference from ClusterQueue team", "team")


def test_the_limit_on_sending(cluster):
    with cluster.limits(cluster.platform, jobsPerSecond=2):
        before = run(cluster, lab.burst(10, "Workload"))
    finding = lab.finding_for(before)
    assert finding["cause"] == "Generator" and "have the platform team raise it" in finding["message"]
    assert result(run(cluster, lab.burst(10, "Workload")))["sentPerMinute"] > 2 * result(before)["sentPerMinute"]


def configure(cluster, **changes):
    file = cluster.sandbox.dir / "config/kueue.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | changes))
    cluster.sandbox.restart("kueue")


def test_the_pods_ready_gate(cluster):
    ungated = run(cluster, lab.burst(6))
    configure(cluster, waitForPodsReady={"timeout": "1m", "blockAdmission": True})
    try:
        gated = run(cluster, lab.burst(6))
    finally:
        configure(cluster, waitForPodsReady=None)
    assert check(gated, "PodsReadyKept")["outcome"] == "Passed" and "QPS" not in str(gated["status"]["findings"])
    assert_helps(gated, ungated, "PodsReadyGate", "set waitForPodsReady.blockAdmission to false")


@pytest.mark.faults
def test_kueues_rate_limit(cluster):
    try:
        cluster.sandbox.restart("kueue", kueue_qps=10)
        before = run(cluster, lab.burst(20))
    finally:
        cluster.sandbox.restart("kueue", kueue_qps=1000)
    assert_helps(before, run(cluster, lab.burst(20)), "KueueThroughput", "at its limit of 10 requests a second")


@pytest.mark.faults
def test_the_job_controllers_rate_limit(cluster, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(components, "CLIENT_QPS", 5)
        cluster.sandbox.restart("controller-manager")
    before = run(cluster, lab.burst(2, pods=30))
    cluster.sandbox.restart("controller-manager")
    assert_helps(before, run(cluster, lab.burst(2, pods=30)), "JobController", "--kube-api-qps")


class SlowWebhook(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(3)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": {"uid": review["request"]["uid"], "allowed": True}}).encode())


@pytest.mark.faults
def test_a_slow_webhook(cluster):
    hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    kueues = cluster.admin.get(f"{hooks}/kueue-validating-webhook-configuration")["webhooks"][0]
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.sandbox.dir / "pki/tls.crt", cluster.sandbox.dir / "pki/tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowWebhook) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hook = {
            "name": "slow.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": kueues["clientConfig"] | {"url": f"https://127.0.0.1:{server.server_port}"},
            "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"], "operations": ["CREATE"]}],
        }
        cluster.admin.create(hooks, "ValidatingWebhookConfiguration", "slow", webhooks=[hook])
        before = run(cluster, lab.burst(2))
        cluster.admin.delete(f"{hooks}/slow")
        after = eventually(lambda: result(found := run(cluster, lab.burst(2))).get("startLatency") and found)
        server.shutdown()
    assert_helps(before, after, "ApiServer", "slow admission webhooks")


@pytest.mark.faults
def test_a_busy_host(cluster):
    spin = [sys.executable, "-c", "while True: pass"]
    # Linux shares the CPU out between sessions first.
    spinners = [subprocess.Popen(spin, start_new_session=True) for _ in range(6 * psutil.cpu_count())]
    with cluster.settings(host={"recordCpu": True}):
        try:
            before = run(cluster, lab.burst(60), thresholds=[{"metric": "admissionLatency.p95", "max": "1ms"}])
        finally:
            for spinner in spinners:
                spinner.kill()
                spinner.wait()
        after = run(cluster, lab.burst(60))
    assert (before["status"]["verdict"], check(before, "HostKeptUp")["outcome"]) == ("Inconclusive", "Failed")
    assert_passed(after)
    assert_helps(before, after, "HostSaturated", "stop the other programs")
