"""Logins and lost replies against a real apiserver."""

import json

import pytest
import yaml

from tests.e2e.harness import RBAC, cli, condition, eventually, result
from tests.e2e.proxy import Proxy, status
from tests.issuer import CLIENT_ID, Issuer
from tests.loopback import CA, kubeconfig, write


@pytest.fixture
def oidc(cluster, tmp_path):
    """An issuer, and the address of an apiserver that trusts it."""
    CA.cert_pem.write_to_path(tmp_path / "issuer.crt")
    with Issuer() as issuer:
        flags = {
            "oidc-issuer-url": issuer.url,
            "oidc-client-id": CLIENT_ID,
            "oidc-ca-file": str(tmp_path / "issuer.crt"),
            "oidc-username-prefix": "oidc:",
            "oidc-groups-claim": "groups",
            "oidc-groups-prefix": "oidc:",
        }
        try:
            yield issuer, cluster.sandbox.start_apiserver("apiserver-oidc", flags)
        finally:
            cluster.sandbox.stop("apiserver-oidc")


def test_a_tenant_whose_rights_come_from_an_oidc_group(cluster, tenant, oidc, tmp_path):
    issuer, server = oidc
    cluster.admin.create(
        f"{RBAC}/namespaces/{tenant.namespace}/rolebindings",
        "RoleBinding",
        "researchers",
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"},
        subjects=[{"kind": "Group", "name": "oidc:researchers"}],
    )

    def login(name, **claims):
        trust = cluster.admin.config["clusters"][0]["cluster"] | {"server": server}
        return write(
            tmp_path / name, kubeconfig(server, issuer.user(name, **claims), trust, {"namespace": tenant.namespace})
        )

    def expire(file):
        config = yaml.safe_load(file.read_text())
        config["users"][0]["user"]["auth-provider"]["config"]["id-token"] = issuer.id_token({}, lifetime=-60)
        write(file, config)

    ada, stranger = login("ada", groups=["researchers"]), login("eve", groups=["visitors"], lifetime=3600)
    # The apiserver fetches the issuer's keys in the background.
    eventually(lambda: cluster.kubectl("auth", "whoami", kubeconfig=stranger).returncode == 0)
    done = cli("run", "--queue", "bench", "--counts", "1", "-o", tmp_path / "run", "--json", "--kubeconfig", ada)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "run/jobs.parquet").exists() and issuer.refreshes == 1
    name = json.loads(done.stdout)["metadata"]["name"]

    # Each refresh token works once, so each program must find the one that the other was given.
    expire(ada)
    listed = cluster.kubectl("get", "benchmarkruns", "-o", "name", kubeconfig=ada)
    assert listed.stdout.strip().endswith(f"/{name}") and issuer.refreshes == 2, listed.stderr
    expire(ada)
    fetched = cli("fetch", name, "-o", tmp_path / "fetched", "--kubeconfig", ada)
    assert (fetched.returncode, issuer.refreshes) == (0, 3), fetched.stderr
    assert (tmp_path / "fetched/jobs.parquet").read_bytes() == (tmp_path / "run/jobs.parquet").read_bytes()
    assert "oidc:researchers" in cluster.kubectl("auth", "whoami", kubeconfig=ada).stdout and issuer.refreshes == 3

    for command in (["run", "--queue", "bench"], ["fetch", name, "-o", tmp_path / "denied"]):
        refused = cli(*command, "--kubeconfig", stranger)
        assert refused.returncode == 2 and 'User "oidc:eve" cannot' in refused.stderr
        assert "ask for that right; `kubectl auth whoami` shows your user and groups" in refused.stderr
    assert len(tenant.api.items(tenant.runs)) == 1 and not (tmp_path / "denied").exists()


def test_as_narrows_an_admin_to_that_users_rights(cluster, tenant, tmp_path):
    config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "team-b"
    refused = cli(
        "preflight", "--queue", "bench", "-n", tenant.namespace, "--kubeconfig", write(tmp_path / "b", config)
    )
    assert refused.returncode == 2 and 'User "team-b" cannot' in refused.stderr + refused.stdout, refused


def test_a_504_to_a_run_that_was_made_makes_no_second(tenant, tmp_path):
    async def time_out(request, forward):
        if request.method != "POST":
            return None
        proxy.rules.clear()
        await forward(request)
        return status(504)

    proxy = Proxy(tenant.api)
    try:
        proxy.rules.append(time_out)
        (tmp_path / "config").write_text(proxy.kubeconfig(tenant.kubeconfig))
        # With no such queue the run ends at once.
        done = cli("run", "--queue", "absent", "--json", "--kubeconfig", tmp_path / "config")
    finally:
        proxy.close()
    (run,) = tenant.api.items(tenant.runs)
    assert json.loads(done.stdout)["metadata"]["uid"] == run["metadata"]["uid"]
    assert sum(seen.method == "POST" for seen in proxy.log) == 2


@pytest.mark.faults
def test_the_apiserver_restarts_while_jobs_are_being_sent(cluster, tenant):
    pid, count = cluster.pid("operator"), 20
    name = tenant.start({"type": "control", "counts": [count], "arrivals": {"perSecond": 5}, "job": {"cpu": "50m"}})
    eventually(lambda: tenant.api.items(tenant.jobs), every=0.05)
    cluster.sandbox.restart("apiserver")
    eventually(lambda: tenant.api.send("GET", tenant.runs).ok)
    run = tenant.wait(name)
    ending = (run["status"]["phase"], run["status"]["verdict"])
    assert ending == ("Completed", "Inconclusive"), condition(run, "Stalled")
    assert result(run)["submitted"] == result(run)["completed"] == count and result(run)["retries"] > 0
    assert not tenant.leftovers() and cluster.pid("operator") == pid
