"""One tenant against another, with the rights that the sandbox's tenants have."""

import json
import sys

import pytest
import requests
import yaml
from aiohttp import web

from tests.e2e.harness import Api, assert_passed, cli, eventually
from tests.e2e.proxy import Proxy

ONE = {"type": "control", "counts": [1]}


@pytest.fixture(scope="module")
def teams(cluster):
    a, b = cluster.team("team-a"), cluster.team("team-b")
    names = [team.start(ONE, name="isolated") for team in (a, b)]
    return a, b, a.wait(names[0]), b.wait(names[1])


def download(cluster, path, token):
    """Sends the path as it is, without normalising it."""
    session = requests.Session()
    session.trust_env = False
    request = session.prepare_request(
        requests.Request("GET", cluster.sandbox.artifacts_url, headers={"X-Kueuebench-Token": token})
    )
    request.url = cluster.sandbox.artifacts_url + path
    return session.send(request, timeout=30)


def test_a_tenant_fetches_its_own_files(teams, tmp_path):
    a, _, run, _ = teams
    done = a.cli("fetch", "isolated", "-o", tmp_path / "new folder")
    assert done.returncode == 0, done.stderr
    for artifact in run["status"]["artifacts"]:
        assert (tmp_path / "new folder" / artifact["name"]).read_bytes() == (
            a.folder(run) / artifact["name"]
        ).read_bytes()


def test_no_name_or_path_reaches_another_tenants_files(cluster, teams, tmp_path):
    a, b, _, theirs = teams
    token, uid = cluster.token("team-a", "benchmark-runner", audiences=["kueuebench"]), theirs["metadata"]["uid"]
    own = "/namespaces/team-a/benchmarkruns/isolated"
    assert download(cluster, f"{own}/run.json", token).json()["namespace"] == "team-a"
    for name in ("isolated", "no-such-run"):
        assert download(cluster, f"/namespaces/team-b/benchmarkruns/{name}/run.json", token).status_code == 403
    for path in (
        f"/namespaces/team-a/benchmarkruns/{uid}/run.json",
        f"{own}/..%2F..%2Fteam-b%2F{uid}%2Frun.json",
        f"{own}/../../team-b/{uid}/run.json",
        f"{own}/{str(b.folder(theirs) / 'run.json').replace('/', '%2F')}",
        "/namespaces/team-a/benchmarkruns/..%2F..%2Fteam-b%2Fbenchmarkruns%2Fisolated/run.json",
        f"/team-b/{uid}/run.json",
    ):
        assert download(cluster, path, token).status_code == 404, path
    refused = cli("fetch", "isolated", "-o", tmp_path / "x", "-n", "team-b", "--kubeconfig", a.kubeconfig)
    assert refused.returncode == 2 and not (tmp_path / "x").exists()
    preflight = requests.post(
        f"{cluster.sandbox.artifacts_url}/namespaces/team-b/preflight",
        json={"queueName": "bench"},
        headers={"X-Kueuebench-Token": token},
    )
    assert preflight.status_code == 403


def test_only_a_token_for_our_audience_is_taken(cluster, teams):
    for token in ("", "nonsense", teams[0].api.token, cluster.admin.token, cluster.token("team-a", "benchmark-runner")):
        assert download(cluster, "/namespaces/team-a/benchmarkruns/isolated/run.json", token).status_code == 401


def test_a_tenant_sees_no_other_status_or_series_and_writes_no_status(cluster, teams):
    a, b, run, _ = teams
    assert a.api.send("GET", f"{b.runs}/isolated").status_code == 403
    assert a.api.send("GET", "/apis/kueuebench.io/v1alpha1/benchmarkruns").status_code == 403
    assert "team-b" not in str([run["status"], a.record(run), a.rows(run, "metrics"), a.rows(run, "events")])
    assert (
        "team-b"
        not in download(cluster, "/metrics", cluster.token("team-a", "benchmark-runner", audiences=["kueuebench"])).text
    )
    forged = {"status": {"verdict": "Failed"}}
    assert a.api.send("PATCH", f"{a.runs}/isolated/status", forged).status_code == 403
    assert a.api.patch(f"{a.runs}/isolated", forged)["status"] == run["status"]


def test_a_spec_cannot_name_another_namespace_account_or_pod_spec(teams):
    a = teams[0]
    for extra in (
        {"namespace": "team-b"},
        {"queueName": "team-b/bench"},
        {"job": {"serviceAccountName": "x"}},
        {"job": {"template": {}}},
    ):
        manifest = {
            "apiVersion": "kueuebench.io/v1alpha1",
            "kind": "BenchmarkRun",
            "metadata": {"name": "x"},
            "spec": {"queueName": "bench"} | extra,
        }
        assert a.api.send("POST", a.runs, manifest, params={"fieldValidation": "Strict"}).status_code in (400, 422)


def test_the_operator_itself_may_not_create_jobs_or_be_anyone_but_a_runner(cluster, teams):
    operator, a = Api(cluster.sandbox.operator_kubeconfig), teams[0]
    for path in (a.jobs, a.workloads, a.pods, a.local_queues):
        assert operator.send("POST", path, {}).status_code == 403
    for user, expected in (
        ("team-a:benchmark-runner", 200),
        ("team-b:benchmark-runner", 403),
        ("kube-system:job-controller", 403),
    ):
        reply = operator.session.get(
            operator.server + a.jobs, headers={"Impersonate-User": f"system:serviceaccount:{user}"}
        )
        assert reply.status_code == expected


def test_a_damaged_file_is_not_kept(tenant, tmp_path):
    assert_passed(run := tenant.run(ONE))
    (tenant.folder(run) / "events.parquet").write_bytes(b"PAR1")
    done = tenant.cli("fetch", run["metadata"]["name"], "-o", tmp_path)
    assert done.returncode == 2 and "events.parquet does not match its checksum" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_namespace_can_be_deleted_mid_run(cluster, tenant):
    name = tenant.start({"type": "backlog", "counts": [6], "job": {"cpu": 1, "duration": "10m"}})
    tenant.wait_for_running_pods(4)
    folder = tenant.folder(tenant.get(name))
    cluster.admin.delete(f"/api/v1/namespaces/{tenant.namespace}")
    eventually(lambda: cluster.admin.get(f"/api/v1/namespaces/{tenant.namespace}") is None, timeout=120)
    eventually(lambda: not folder.exists())
    eventually(lambda: cluster.admin.get(tenant.cluster_queue)["status"]["reservingWorkloads"] == 0)


def test_fetch_goes_through_the_service_proxy_by_default(cluster, tenant, tmp_path):
    """Endpoints cannot be loopback, so this stands in for the apiserver's proxy, and like it drops Authorization."""
    run = tenant.run(ONE)
    cluster.admin.patch(
        f"/api/v1/namespaces/{tenant.namespace}/serviceaccounts/benchmark-runner", {"metadata": {"annotations": None}}
    )
    prefix, proxy = "/api/v1/namespaces/kueuebench-system/services/kueuebench:http/proxy", Proxy(cluster.admin)

    async def service(request, forward):
        if request.path.startswith(prefix):
            reply = download(cluster, request.path.removeprefix(prefix), request.headers["X-Kueuebench-Token"])
            return web.Response(status=reply.status_code, body=reply.content)
        return None

    proxy.rules.append(service)
    (tmp_path / "config").write_text(proxy.kubeconfig(tenant.kubeconfig))
    done = cli("fetch", run["metadata"]["name"], "-o", tmp_path / "out", "--kubeconfig", tmp_path / "config")
    proxy.close()
    assert done.returncode == 0, done.stderr
    assert sum(seen.path.startswith(prefix) for seen in proxy.log) == len(run["status"]["artifacts"])


PLUGIN = """
import json, pathlib, sys, time
calls = pathlib.Path(sys.argv[1])
count = len(calls.read_text()) if calls.exists() else 0
calls.write_text("x" * (count + 1))
expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + (2 if count else 3600)))
status = {"token": sys.argv[2] if count else "revoked", "expirationTimestamp": expiry}
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


def test_an_exec_plugin_is_asked_again_when_its_token_is_rejected_or_expires(tenant, tmp_path):
    config, calls = yaml.safe_load(tenant.kubeconfig.read_text()), tmp_path / "calls"
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", PLUGIN, str(calls), tenant.api.token],
    }
    config["users"][0]["user"] = {"exec": plugin}
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    where = ("--kubeconfig", tmp_path / "config")
    done = cli("run", "--queue", "bench", "--counts", "1", "--name", "oidc", "-o", tmp_path / "out", "--json", *where)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["metadata"]["namespace"] == tenant.namespace and len(calls.read_text()) >= 3
    assert cli("preflight", "--queue", "bench", *where).returncode == 0
    plugin["args"] = ["-c", "raise SystemExit('the login has expired')"]
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    broken = cli("fetch", "oidc", "-o", tmp_path / "out", *where)
    assert broken.returncode == 2 and "the login has expired" in broken.stderr and "Traceback" not in broken.stderr
