"""The sandbox's contract, on the shared sandbox, and its life cycle, on one of its own."""

import ipaddress
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from datetime import datetime

import psutil
import pytest
import yaml

from kueuebench.api import names
from kueuebench.api.errors import UserError
from kueuebench.api.settings import Settings
from kueuebench.sandbox import Options, Sandbox
from kueuebench.sandbox.folder import COMPONENTS

SIMULATE = "kueuebench.io/simulate"


def kubectl(sandbox, *arguments, config=None, send=None, check=True):
    line = [sandbox.kubectl, "--kubeconfig", config or sandbox.kubeconfig, "--cache-dir", sandbox.dir / "kubectl-cache"]
    done = subprocess.run([*line, *arguments], input=send and json.dumps(send), capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return (done.stdout or done.stderr).strip()


def get(sandbox, *arguments):
    return json.loads(kubectl(sandbox, "get", *arguments, "-o", "json"))


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


def pod_spec(image="busybox", memory="64Mi", **more):
    resources = {"limits": {"cpu": "10m", "memory": memory}}
    return {"restartPolicy": "Never", "containers": [{"name": "main", "image": image, "resources": resources}], **more}


def pod(name, duration=None, **spec):
    metadata = {"name": name, "annotations": {names.DURATION_ANNOTATION: duration} if duration else {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(**spec)}


def outcome(item):
    """The phase, and the container's reason and exit code."""
    state = next(iter(item["status"].get("containerStatuses", [{"state": {"": {}}}])[0]["state"].values()))
    return item["status"]["phase"], state.get("reason"), state.get("exitCode")


def scrape(url, kubeconfig):
    token = yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]["token"]
    # Kueue signs its own metrics certificate.
    https = urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
    with opener.open(urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"}), timeout=20) as answer:
        return answer.read().decode()


def settings(sandbox):
    return Settings.model_validate(yaml.safe_load(sandbox.settings_file.read_text()))


def processes_in(folder):
    """Found without the pid files: every component runs in the sandbox's folder."""
    return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(folder)]


def with_children(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children()]


def test_everything_is_ready_private_and_on_loopback(sandbox):
    # Other tests leave extra components in this sandbox, some of them stopped.
    running = [status for status in sandbox.status() if status.pid]
    assert {status.name for status in running if status.ready} >= set(COMPONENTS)
    for status in running:
        assert int((sandbox.dir / "pids" / f"{status.name}.pid").read_text()) == status.pid
        sockets = [each for process in with_children(status.pid) for each in process.net_connections()]
        assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {"127.0.0.1"}, status.name
    secrets = [*sandbox.dir.rglob("*kubeconfig"), *sandbox.dir.glob("pki/*")]
    assert {file.stat().st_mode & 0o777 for file in secrets} == {0o600}
    assert (sandbox.dir / "artifacts-url").read_text().strip() == sandbox.artifacts_url
    runner = get(sandbox, "serviceaccount", names.RUNNER, "-n", "team-b")
    assert runner["metadata"]["annotations"][names.URL_ANNOTATION] == sandbox.artifacts_url


def test_tenants_and_the_operator_have_their_rights_and_no_more(sandbox):
    def may(config, *request):
        return kubectl(sandbox, "auth", "can-i", *request, config=config, check=False) == "yes"

    tenant, operator = sandbox.tenant_kubeconfig("team-a"), sandbox.operator_kubeconfig
    assert may(tenant, "create", names.RUNS)
    assert not may(tenant, "create", names.RUNS, "-n", "team-b")
    assert not may(tenant, "list", "clusterqueues")
    assert not may(operator, "create", "jobs", "-n", "team-a")
    assert may(operator, "create", "jobs", "-n", "team-a", "--as", names.runner_user("team-a"))
    assert not may(operator, "create", "clusterqueues", "--as", names.runner_user("team-a"))
    assert may(operator, "create", "clusterqueues", "--as", names.runner_user("platform"))
    refusal = kubectl(sandbox, "create", "--dry-run=server", "-f-", config=tenant, send=pod("lax"), check=False)
    assert 'violates PodSecurity "restricted' in refusal


def test_metrics_open_to_the_operator_and_not_to_tenants(sandbox):
    config = settings(sandbox)
    for url, series in (
        (config.kueue.metrics_url, "kueue_cluster_queue_nominal_quota"),
        (config.scheduler.metrics_url, "scheduler_pending_pods"),
    ):
        assert series in scrape(url, sandbox.operator_kubeconfig)
        with pytest.raises(urllib.error.HTTPError, match="403"):
            scrape(url, sandbox.tenant_kubeconfig("team-a"))


def test_pods_run_and_fail_as_documented(sandbox, request):
    namespace = ("-n", "sandbox-pods")
    kubectl(sandbox, "create", "namespace", "sandbox-pods")
    request.addfinalizer(lambda: kubectl(sandbox, "delete", "namespace", "sandbox-pods", "--wait=false"))
    until(lambda: get(sandbox, "serviceaccounts", *namespace)["items"])
    done, running = ("Succeeded", "Completed", 0), ("Running", None, None)
    killed, stuck = ("Failed", "OOMKilled", 137), ("Pending", "ImagePullBackOff", None)
    cases = [
        (pod("timed", "2s"), done),
        (pod("endless"), running),
        (pod("no-image", "1ms", image="example.test/does-not-exist:1"), stuck),
        *((pod(f"small-{n}", "1ms", memory=size), killed) for n, size in enumerate(["4Mi", "8M", "8388607", "1e6"])),
        *((pod(f"enough-{n}", "1ms", memory=size), done) for n, size in enumerate(["8Mi", "9M", "1Gi", "1e9", "0"])),
        *((pod(name, "1h"), running) for name in ("oomkilled", "error", "imagepullbackoff")),
    ]
    expected = {item["metadata"]["name"]: end for item, end in cases}
    everything = {"apiVersion": "v1", "kind": "List", "items": [item for item, _ in cases]}
    kubectl(sandbox, "create", *namespace, "-f-", send=everything)

    def outcomes():
        return {item["metadata"]["name"]: outcome(item) for item in get(sandbox, "pods", *namespace)["items"]}

    def settles():
        deadline = time.monotonic() + 20
        while (seen := outcomes()) != expected and time.monotonic() < deadline:
            time.sleep(0.2)
        assert seen == expected

    settles()
    status = get(sandbox, "pod", "timed", *namespace)["status"]
    ended = status["containerStatuses"][0]["state"]["terminated"]
    assert (datetime.fromisoformat(ended["finishedAt"]) - datetime.fromisoformat(ended["startedAt"])).seconds >= 2
    assert all(ipaddress.ip_address(status[field]).is_loopback for field in ("podIP", "hostIP"))

    for fault, end in (("OOMKilled", killed), ("Error", ("Failed", "Error", 1)), ("ImagePullBackOff", stuck)):
        kubectl(sandbox, "annotate", "pod", fault.lower(), f"{SIMULATE}={fault}", *namespace)
        expected[fault.lower()] = end
    settles()

    kubectl(sandbox, "delete", "pods", "--all", "--timeout=20s", *namespace)
    assert outcomes() == {}


def test_life_cycle(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    own = Sandbox("a folder, it's relative")
    command = [sys.executable, "-m", "kueuebench", "sandbox"]
    folder = ["--dir", own.dir.name]
    request.addfinalizer(own.down)

    broken = tmp_path / "broken-kueue"
    broken.write_text("#!/bin/sh\necho this patch panics\nexit 1\n")
    broken.chmod(0o755)
    failed = subprocess.run([*command, "up", *folder, "--kueue-binary", broken.name], capture_output=True, text=True)
    assert (failed.returncode, failed.stdout) == (2, "false\n")
    assert "kueue ended while starting" in failed.stderr
    assert "this patch panics" in failed.stderr
    assert processes_in(own.dir) == []
    assert own.options == Options()

    with subprocess.Popen([*command, "up", *folder], stderr=subprocess.DEVNULL) as interrupted:
        until((own.dir / "pids/apiserver.pid").exists)
        interrupted.send_signal(signal.SIGTERM)
    assert interrupted.returncode != 0
    assert processes_in(own.dir) == []

    own.settings_file.write_text(own.settings_file.read_text() + "scrapeInterval: 7s\n")
    (own.artifacts / "kept").write_text("a result")
    options = Options(nodes=4, kueue_qps=100)
    # A proxy that refuses every connection: the port is bound, and nobody listens.
    with monkeypatch.context() as patch, socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        for variable in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            patch.setenv(variable, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        own.up(options)
    assert settings(own).scrape_interval == "7s"
    nodes = get(own, "nodes")["items"]
    assert len(nodes) == 4
    assert len({node["metadata"]["labels"]["topology.kubernetes.io/zone"] for node in nodes}) == 3

    def pids():
        return {status.name: status.pid for status in own.status()}

    before = pids()
    own.up(options)
    with pytest.raises(UserError, match="already up with --nodes 4"):
        own.up(Options())
    with pytest.raises(UserError, match="choose from etcd"):
        own.restart("kubelet")
    assert pids() == before

    os.kill(before["kueue"], signal.SIGKILL)
    assert subprocess.run([*command, "status", *folder], stdout=subprocess.DEVNULL).returncode == 1
    subprocess.run([*command, "restart", "kueue", "--kueue-qps", "30", *folder], check=True)
    assert {name for name, pid in pids().items() if pid != before[name]} == {"kueue"}
    assert '"qps":30,"burst":60' in (own.dir / "logs/kueue.log").read_text()
    assert (settings(own).kueue.client_qps, settings(own).scrape_interval) == (30, "7s")

    second = own.start_apiserver()
    own.start_scheduler("second")
    template = {"metadata": pod("", "100ms")["metadata"], "spec": pod_spec(schedulerName="second")}
    metadata = {"name": "queued", "namespace": "platform", "labels": {names.QUEUE_LABEL: "bench"}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}}
    kubectl(own, "--server", second, "create", "-f-", send=job)
    kubectl(own, "wait", "--for=condition=Complete", "job/queued", "-n", "platform")
    kubectl(own, "wait", "--for=condition=Admitted", "workloads", "--all", "-n", "platform")
    kubectl(own, "delete", "job/queued", "-n", "platform")
    until(lambda: not get(own, "workloads,pods", "-n", "platform")["items"], seconds=10)

    started = processes_in(own.dir)
    assert set(started) == {process for pid in pids().values() for process in with_children(pid)}
    subprocess.run([*command, "down", *folder], check=True)
    assert processes_in(own.dir) == []
    assert (own.artifacts / "kept").read_text() == "a result"
    with pytest.raises(UserError, match="is down"):
        own.restart("kueue")

    config = own.dir / "config/kueue.yaml"
    config.write_text(config.read_text() + "waitForPodsReady: {timeout: 77s}\n")
    kubectl(own, "config", "set-context", "--current", "--namespace", "platform")
    again = subprocess.run([*command, "up", *folder, "--no-operator"], capture_output=True, text=True, check=True)
    assert "Keeping --nodes 4" in again.stderr and "Keeping --kueue-qps 30" in again.stderr
    assert len(get(own, "nodes")["items"]) == 4
    assert "timeout: 1m17s" in (own.dir / "logs/kueue.log").read_text()
    assert [queue["metadata"]["namespace"] for queue in get(own, "localqueues")["items"]] == ["platform"]
