"""The tests' own view of a sandbox. It shares no client code with the product."""

import base64
import copy
import json
import ssl
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import psutil
import pyarrow.parquet as pq
import requests
import yaml

from kueuebench.sandbox import Sandbox
from tests.e2e.operator_logs import LOGS

KUEUE = "/apis/kueue.x-k8s.io/v1beta2"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
TERMINAL = ("Completed", "Failed", "Cancelled")
LOWER_PRIORITY = {"withinClusterQueue": "LowerPriority"}


def eventually(probe, timeout=60, every=0.2):
    """The probe's first true answer. The timeout is a guard against hanging, not a measure of speed."""
    give_up = time.monotonic() + timeout
    while not (answer := probe()):
        assert time.monotonic() < give_up, f"not true after {timeout} s: {probe}"
        time.sleep(every)
    return answer


def cli(*args, **options):
    command = [sys.executable, "-m", "kueuebench", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def condition(obj, kind):
    return next((c for c in obj.get("status", {}).get("conditions", []) if c["type"] == kind), {})


def check(run, name, scenario=None):
    (found,) = (c for c in run["status"]["checks"] if c["name"] == name and scenario in (None, c["scenario"]))
    return found


def result(run, **key):
    assert "results" in run["status"], condition(run, "Stalled") or run["status"]
    (found,) = (r for r in run["status"]["results"] if key.items() <= r.items())
    return found


def assert_invariants(run):
    """What kstatus and dashboards rely on, in every status that a test sees."""
    status = run["status"]
    if "phase" not in status:
        assert status["observedGeneration"] == -1
        return
    states = {c["type"]: c["status"] for c in status["conditions"]}
    assert len(json.dumps(status)) < 64 * 1024
    assert "kopf.zalando.org" not in json.dumps(run["metadata"].get("annotations", {}))
    if status["phase"] in TERMINAL:
        passed = status["verdict"] == "Passed"
        assert not passed or status["phase"] == "Completed"
        assert states["Ready"] == str(passed)
        assert states.get("Stalled") == (None if passed else "True")
        assert "Reconciling" not in states
    else:
        assert (states["Ready"], states["Reconciling"]) == ("Unknown", "True")
        assert "Stalled" not in states and "verdict" not in status


def assert_passed(run):
    assert run["status"]["verdict"] == "Passed", condition(run, "Stalled")["message"]


class Api:
    def __init__(self, kubeconfig):
        self.config = yaml.safe_load(kubeconfig.read_text())
        cluster = self.config["clusters"][0]["cluster"]
        self.server, self.token = cluster["server"], self.config["users"][0]["user"]["token"]
        self.ca = kubeconfig.with_name(f"{kubeconfig.name}.test-ca")
        self.ca.write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
        self.session = requests.Session()
        self.session.trust_env, self.session.verify = False, str(self.ca)
        self.session.headers["Authorization"] = f"Bearer {self.token}"

    def tls(self):
        return ssl.create_default_context(cafile=self.ca)

    def send(self, method, path, body=None, **options):
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        return self.session.request(method, self.server + path, json=body, headers=headers, timeout=60, **options)

    def call(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert response.ok, response.text
        return response.json()

    def get(self, path):
        response = self.send("GET", path)
        assert response.ok or response.status_code == 404, response.text
        return response.json() if response.ok else None

    def items(self, path, **params):
        return self.call("GET", path, params=params)["items"]

    def create(self, path, kind, name, **body):
        version = "v1" if path.startswith("/api/") else "/".join(path.split("/")[2:4])
        metadata = {"name": name} | body.pop("metadata", {})
        return self.call("POST", path, {"apiVersion": version, "kind": kind, "metadata": metadata} | body)

    def patch(self, path, body):
        return self.call("PATCH", path, body)

    def delete(self, path):
        return self.call("DELETE", path, {"propagationPolicy": "Background"})


class Tenant:
    """A namespace, used with no more than its tenant's rights."""

    def __init__(self, cluster, namespace, kubeconfig):
        self.cluster, self.namespace, self.kubeconfig = cluster, namespace, kubeconfig
        self.api = Api(kubeconfig)
        self.runs = f"/apis/kueuebench.io/v1alpha1/namespaces/{namespace}/benchmarkruns"
        self.jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"
        self.pods = f"/api/v1/namespaces/{namespace}/pods"
        self.workloads = f"{KUEUE}/namespaces/{namespace}/workloads"
        self.local_queues = f"{KUEUE}/namespaces/{namespace}/localqueues"
        self.cluster_queue = f"{KUEUE}/clusterqueues/{namespace}"

    def cli(self, *args, **options):
        return cli(*args, "--kubeconfig", self.kubeconfig, "-n", self.namespace, **options)

    def start(self, *scenarios, name=None, **spec):
        """Applies a run on the queue `bench`, with 1 s Jobs unless told otherwise, and gives its name."""
        # The floor keeps a busy machine from deciding a verdict.
        spec = {"queueName": "bench", "job": {"duration": "1s"}, "policy": {"apiserverFloor": "1m"}} | spec
        if scenarios:
            spec["scenarios"] = [{"name": scenario["type"]} | scenario for scenario in scenarios]
        name = name or f"run-{uuid.uuid4().hex[:8]}"
        self.api.create(self.runs, "BenchmarkRun", name, spec=spec)
        return name

    def get(self, name):
        run = self.api.get(f"{self.runs}/{name}")
        if run:
            assert_invariants(run)
        return run

    def wait(self, name, test=lambda run: run["status"].get("phase") in TERMINAL, timeout=180):
        """Status is written at most every 2 s, so looking twice a second misses none."""
        return eventually(lambda: (run := self.get(name)) and test(run) and run, timeout, every=0.5)

    def run(self, *scenarios, timeout_seconds=180, **spec):
        return self.wait(self.start(*scenarios, **spec), timeout=timeout_seconds)

    def cancel(self, name):
        self.api.patch(f"{self.runs}/{name}", {"spec": {"cancel": True}})

    def wait_for_running_pods(self, count=1):
        return eventually(
            lambda: len(pods := self.api.items(self.pods, fieldSelector="status.phase=Running")) >= count and pods
        )

    def leftovers(self):
        admin = self.cluster.admin
        return [obj["metadata"]["name"] for path in (self.jobs, self.workloads, self.pods) for obj in admin.items(path)]

    def folder(self, run):
        return self.cluster.sandbox.artifacts / self.namespace / run["metadata"]["uid"]

    def rows(self, run, table):
        return pq.read_table(self.folder(run) / f"{table}.parquet").to_pylist()

    def record(self, run):
        return json.loads((self.folder(run) / "run.json").read_text())

    def other_job(self, name, cpu="100m", queue="bench", labels=None, duration=None):
        """Somebody's real work. Without a duration it runs until it is deleted."""
        container = {"name": "work", "image": "busybox", "resources": {"requests": {"cpu": cpu}}}
        template = {
            "metadata": {
                "labels": labels or {},
                "annotations": {"kueuebench.io/duration": duration} if duration else {},
            },
            "spec": {
                "restartPolicy": "Never",
                "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [
                    container
                    | {"securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}}
                ],
            },
        }
        metadata = {"labels": {"kueue.x-k8s.io/queue-name": queue} | (labels or {})}
        return self.api.create(self.jobs, "Job", name, metadata=metadata, spec={"suspend": True, "template": template})


def _merge(base, changes):
    return base | {k: _merge(base.get(k, {}), v) if isinstance(v, dict) else v for k, v in changes.items()}


class Cluster:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        if isinstance(sandbox, Sandbox):  # the real node's operator logs to its pod
            LOGS.watch(sandbox.log("operator"))
        self.admin = Api(sandbox.kubeconfig)
        self.platform = Tenant(self, "platform", sandbox.kubeconfig)

    def team(self, namespace):
        return Tenant(self, namespace, self.sandbox.tenant_kubeconfig(namespace))

    def kubectl(self, *args, kubeconfig=None, stdin=None):
        command = [self.sandbox.kubectl, "--kubeconfig", kubeconfig or self.sandbox.kubeconfig, *args]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, input=stdin, timeout=300)

    def bind(self, namespace, name, role, account):
        self.admin.create(
            f"{RBAC}/namespaces/{namespace}/rolebindings",
            "RoleBinding",
            name,
            roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            subjects=[{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
        )

    def token(self, namespace, account, **spec):
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.admin.call("POST", path, request)["status"]["token"]

    def write_kubeconfig(self, file, token, **context):
        config = copy.deepcopy(self.admin.config)
        config["users"][0]["user"] = {"token": token}
        config["contexts"][0]["context"] |= context
        file.touch(0o600)
        file.write_text(yaml.safe_dump(config))

    def tenant(self, *, quota=None, runner=True, cluster_queue=None, **policy):
        """A new namespace like team-a, so that tests do not meet. `policy` goes into its ClusterQueue's spec."""
        admin, name = self.admin, f"t-{uuid.uuid4().hex[:8]}"
        admin.create(
            "/api/v1/namespaces",
            "Namespace",
            name,
            metadata={"labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
        )
        accounts = f"/api/v1/namespaces/{name}/serviceaccounts"
        admin.create(accounts, "ServiceAccount", "owner")
        self.bind(name, "owner", "admin", "owner")
        if runner:
            annotations = {"kueuebench.io/url": self.sandbox.artifacts_url}
            admin.create(accounts, "ServiceAccount", "benchmark-runner", metadata={"annotations": annotations})
            self.bind(name, "benchmark-runner", "kueuebench-runner", "benchmark-runner")
        if cluster_queue is None:
            quota = quota or {"cpu": 4, "memory": "64Gi", "ephemeral-storage": "64Gi"}
            resources = [
                {"name": key} | (value if isinstance(value, dict) else {"nominalQuota": value})
                for key, value in quota.items()
            ]
            groups = [{"coveredResources": list(quota), "flavors": [{"name": "default", "resources": resources}]}]
            spec = {"namespaceSelector": {}, "preemption": LOWER_PRIORITY, "resourceGroups": groups} | policy
            admin.create(f"{KUEUE}/clusterqueues", "ClusterQueue", name, spec=spec)
        kubeconfig = self.sandbox.dir / f"{name}.kubeconfig"
        self.write_kubeconfig(kubeconfig, self.token(name, "owner"), namespace=name)
        tenant = Tenant(self, name, kubeconfig)
        admin.create(tenant.local_queues, "LocalQueue", "bench", spec={"clusterQueue": cluster_queue or name})
        eventually(
            lambda: condition(admin.get(f"{tenant.local_queues}/bench"), "Active").get("status") == "True", every=0.05
        )
        eventually(lambda: admin.get(f"{accounts}/default"), every=0.05)
        return tenant

    def write_settings(self, text):
        draft = self.sandbox.settings_file.with_suffix(".draft")
        draft.write_text(text)
        draft.replace(self.sandbox.settings_file)

    def ignore_the_host(self):
        """The tests run several sandboxes at once, and each would rightly call the others a busy machine."""
        present = yaml.safe_load(self.sandbox.settings_file.read_text())
        self.write_settings(yaml.safe_dump(_merge(present, {"host": {"recordCpu": False}})))

    @contextmanager
    def settings(self, **changes):
        before = self.sandbox.settings_file.read_text()
        self.write_settings(yaml.safe_dump(_merge(yaml.safe_load(before), changes)))
        try:
            yield
        finally:
            self.write_settings(before)

    def limits(self, tenant, **limits):
        return self.settings(namespaces={tenant.namespace: limits})

    def pid(self, component):
        return int((self.sandbox.dir / "pids" / f"{component}.pid").read_text().split()[0])

    def processes(self, component):
        """The operator has two: the recorder, whose pid the sandbox keeps, and its child, the controller."""
        parent = psutil.Process(self.pid(component))
        return [parent, *parent.children(recursive=True)]

    def lanes(self, namespaces):
        """For runs that need not take turns: new namespaces with three ClusterQueues each, as (tenant, queue)."""
        admin, found = self.admin, []
        for tenant in (self.tenant() for _ in range(namespaces)):
            spec = admin.get(tenant.cluster_queue)["spec"]
            for queue in ("b", "c"):
                name = f"{tenant.namespace}-{queue}"
                admin.create(f"{KUEUE}/clusterqueues", "ClusterQueue", name, spec=spec)
                admin.create(tenant.local_queues, "LocalQueue", queue, spec={"clusterQueue": name})
            found += [(tenant, queue) for queue in ("bench", "b", "c")]
        eventually(
            lambda: all(
                condition(admin.get(f"{t.local_queues}/{q}"), "Active").get("status") == "True" for t, q in found
            )
        )
        return found
