"""With no kueue.metricsUrl, the operator finds the leader among Kueue's pods.

The pods are never scheduled, so they keep the address that they are given here, 127.0.0.1, and differ by port.
"""

import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import trustme

from tests.e2e.harness import result
from tests.e2e.installation import kueue_metrics_url

PODS = "/api/v1/namespaces/kueue-system/pods"
LABELS = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}
SERVER_NAME = "kueue-metrics.test"


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.headers["Authorization"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            b"process_start_time_seconds 1000\nprocess_resident_memory_bytes 4096\n"
            b'leader_election_master_status{name="kueue"} %d\n' % self.server.leads
        )

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def replica():
    """The metrics port of a second replica of Kueue."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Page)
    server.ca, server.asked, server.leads = trustme.CA(), [], False
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.ca.issue_cert(SERVER_NAME).configure_cert(context)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def measure(cluster, replica):
    """Runs one Job, and gives its control-plane figures and Kueue's samples."""
    admin, tenant = cluster.admin, cluster.tenant()
    assert not admin.items(PODS)
    # In the order of listing: one with no address yet, the replica, and the sandbox's real Kueue.
    ports = {
        "a-pending": None,
        "b-replica": replica.server_port,
        "c-real": urlsplit(kueue_metrics_url(cluster.sandbox)).port,
    }
    for name, port in ports.items():
        container = {"name": "manager", "image": "kueue", "ports": [{"name": "metrics", "containerPort": port or 1}]}
        spec = {"schedulerName": "nobody", "containers": [container]}
        admin.create(PODS, "Pod", name, metadata={"labels": LABELS}, spec=spec)
        if port:
            admin.patch(f"{PODS}/{name}/status", {"status": {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}})
    assert [pod["status"].get("podIP") for pod in admin.items(PODS)] == [None, "127.0.0.1", "127.0.0.1"]

    def measure(**kueue):
        replica.asked.clear()
        with cluster.settings(quietPeriod="0s", kueue={"metricsUrl": None} | kueue):
            run = tenant.run({"type": "control", "counts": [1]})
        assert result(run)["completed"] == 1
        return result(run).get("controlPlane", {}), [r for r in tenant.rows(run, "metrics") if r["source"] == "kueue"]

    yield measure
    for name in ports:
        admin.delete(f"{PODS}/{name}")


def pods_of(samples):
    return {sample["instance"].partition("@")[0] for sample in samples}


def test_the_first_pod_that_leads_is_measured_over_verified_tls(cluster, measure, replica, tmp_path):
    replica.leads = True
    replica.ca.cert_pem.write_to_path(tmp_path / "ca.crt")
    figures, samples = measure(caFile=str(tmp_path / "ca.crt"), serverName=SERVER_NAME)
    assert pods_of(samples) == {"b-replica"} and figures["kueuePeakMemoryBytes"] == 4096
    assert all(header.startswith("Bearer ") for header in replica.asked)
    cluster.write_kubeconfig(tmp_path / "stolen", replica.asked[0].removeprefix("Bearer "))

    def may(*request):
        return cluster.kubectl("auth", "can-i", *request, kubeconfig=tmp_path / "stolen").stdout.strip()

    assert may("get", "/metrics") == "yes"
    assert may("impersonate", "serviceaccounts/benchmark-runner") == may("list", "benchmarkruns", "-A") == "no"


def test_when_it_becomes_a_follower_the_new_leader_is_found_and_remembered(measure, replica):
    replica.leads = False
    figures, samples = measure()
    assert pods_of(samples) == {"c-real"} and figures["kueuePeakMemoryBytes"] > 2**20
    # The first scrape asks it as the known leader, and again in the search. Later ones pass it by.
    assert 1 <= len(replica.asked) <= 2 <= sum(sample["name"] == "up" for sample in samples)


def test_a_pod_that_fails_verification_gets_no_token_and_kueues_figures_are_absent(measure, replica, tmp_path):
    replica.leads = True
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.crt")
    figures, samples = measure(caFile=str(tmp_path / "ca.crt"), serverName=SERVER_NAME)
    assert not replica.asked
    assert not [name for name in figures if name.startswith("kueue")]
    assert {(sample["name"], sample["value"]) for sample in samples} == {("up", 0)}
    assert "certificate" in str(samples[0]["labels"]).lower()
