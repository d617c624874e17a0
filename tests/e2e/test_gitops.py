"""What Argo CD, Flux and kubectl rely on, and the files in manifests/gitops."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from kueuebench.api.schedule import spec_digest
from kueuebench.sandbox import conda_tool
from tests.e2e.harness import condition, eventually
from tests.e2e.scheduling import ENDLESS, REFUSED, Schedule, sweep

MANIFESTS = Path(__file__).parents[2] / "manifests"
GITOPS = MANIFESTS / "gitops"
EXAMPLE = MANIFESTS / "examples" / "schedule.yaml"
TRACKING = {
    "labels": {"app.kubernetes.io/instance": "benchmarks", "kustomize.toolkit.fluxcd.io/name": "benchmarks"},
    "annotations": {"argocd.argoproj.io/tracking-id": "benchmarks:kueuebench.io/BenchmarkSchedule:team-a/nightly"},
}


def lua(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"[{lua(key)}]={lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ",".join(map(lua, value)) + "}"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:03}" for byte in value.encode()) + '"'
    return "nil" if value is None else json.dumps(value)


@pytest.fixture(scope="module")
def health(cluster, tmp_path_factory):
    """Runs the scripts as kustomize puts them into argocd-cm, in Lua 5.1 without the libraries that Argo CD hides."""
    folder = tmp_path_factory.mktemp("argocd")
    (folder / "health").symlink_to(GITOPS / "argocd" / "health")
    (folder / "cm.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: x}}")
    (folder / "kustomization.yaml").write_text("{resources: [cm.yaml], components: [health]}")
    built = cluster.kubectl("kustomize", folder)
    assert built.returncode == 0, built.stderr
    settings = yaml.safe_load(built.stdout)
    assert (settings["metadata"]["name"], settings["data"]["url"]) == ("argocd-cm", "x")
    interpreter = conda_tool("lua==5.1.5", "lua")

    def judge(obj):
        script = settings["data"][f"resource.customizations.health.kueuebench.io_{obj['kind']}"]
        program = f"""
            local result = setfenv(assert(loadstring({lua(script)})), {{obj = {lua(obj)}, ipairs = ipairs}})()
            io.write(result.status, "\\n", result.message)"""
        done = subprocess.run([interpreter, "-"], input=program, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0 and not done.stderr, done.stderr
        return tuple(done.stdout.split("\n", 1))

    return judge


def test_argo_cd_and_kubectl_wait_read_every_state(cluster, tenant, health):
    busy = cluster.tenant()
    running = busy.start(**ENDLESS)
    too_slow = [{"metric": "admissionLatency.p95", "max": "1ms"}]
    failed, refused = tenant.start(**sweep(thresholds=too_slow)), tenant.start(**REFUSED)
    passed, unjudged = tenant.start(**sweep()), tenant.start(**sweep(), baseline={"run": failed})
    schedule, suspended = Schedule(tenant, REFUSED), Schedule(tenant, REFUSED, suspend=True)
    broken = Schedule(tenant, REFUSED, schedule="never")
    schedule.run_now()
    busy.wait(running, lambda run: run["status"].get("phase") == "Running")
    pending = busy.api.create(busy.runs, "BenchmarkRun", "pending", spec=sweep())
    runs = [pending, busy.wait("pending", lambda run: "phase" in run["status"]), busy.get(running)]
    for name in ("pending", running):
        busy.cancel(name)
    runs += [busy.wait(running), *map(tenant.wait, (refused, failed, unjudged, passed))]
    assert [(run["status"].get("phase"), run["status"].get("verdict"), health(run)[0]) for run in runs] == [
        (None, None, "Progressing"),
        ("Pending", None, "Progressing"),
        ("Running", None, "Progressing"),
        ("Cancelled", "Inconclusive", "Degraded"),
        ("Failed", "Inconclusive", "Degraded"),
        ("Completed", "Failed", "Degraded"),
        ("Completed", "Inconclusive", "Degraded"),
        ("Completed", "Passed", "Healthy"),
    ]
    assert health(runs[5])[1] == condition(runs[5], "Stalled")["message"]
    assert health({key: value for key, value in pending.items() if key != "status"})[0] == "Progressing"

    last = schedule.wait_for_history(1)["lastRun"]["name"]
    suspended.wait()
    broken.wait()
    state, message = health(schedule.get())
    assert state == "Healthy" and message.endswith(f"last run {last}: Inconclusive")
    assert [health(obj)[0] for obj in (schedule.created, suspended.get(), broken.get())] == [
        "Progressing",
        "Suspended",
        "Degraded",
    ]
    assert health(tenant.api.patch(broken.path, {"spec": {"schedule": "nor now"}}))[0] == "Progressing"

    def is_ready(name):
        line = ["wait", "--for=condition=Ready", "--timeout=0", name]
        return cluster.kubectl(*line, kubeconfig=tenant.kubeconfig).returncode == 0

    assert is_ready(f"brun/{passed}") and is_ready(f"bsched/{schedule.name}")
    assert not is_ready(f"brun/{failed}") and not is_ready(f"bsched/{broken.name}")


def test_applying_again_changes_nothing(cluster):
    """Both kinds, by both ways of applying, after the operator has done its work on them."""
    schedule = yaml.safe_load(EXAMPLE.read_text())
    schedule["metadata"] |= TRACKING | {"annotations": TRACKING["annotations"] | {"kueuebench.io/run-now": "1"}}
    schedule["spec"] |= {"suspend": True, "failedRunsHistoryLimit": 1, "runTemplate": {"spec": REFUSED}}
    run = {"apiVersion": schedule["apiVersion"], "kind": "BenchmarkRun", "metadata": {"name": "once"}, "spec": REFUSED}
    ways = {"--server-side=true": cluster.tenant(), "--server-side=false": cluster.tenant()}

    def kubectl(tenant, *args):
        stdin = yaml.safe_dump_all([schedule, run])
        done = cluster.kubectl(*args, kubeconfig=tenant.kubeconfig, stdin=stdin)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def objects(tenant):
        return json.loads(kubectl(tenant, "get", "bsched,brun", "-o", "json", "--show-managed-fields"))["items"]

    def is_settled(live, *runs):
        have_ended = all("finishedAt" in run["status"] and "finalizers" not in run["metadata"] for run in runs)
        return have_ended and "active" not in live["status"]

    for way, tenant in ways.items():
        kubectl(tenant, "apply", way, "-f", "-")
    for tenant in ways.values():
        kubectl(tenant, "wait", "--for=jsonpath={.status.historyRuns}=1", "bsched/nightly", "--timeout=60s")
        eventually(lambda tenant=tenant: is_settled(*objects(tenant)))
    before = {way: objects(tenant) for way, tenant in ways.items()}
    for way, tenant in ways.items():
        kubectl(tenant, "apply", way, "-f", "-")
        assert kubectl(tenant, "diff", way, "-f", "-") == ""
    for way, tenant in ways.items():
        assert objects(tenant) == before[way]
        live, made, once = before[way]
        for applied, found in ((schedule, live), (run, once)):
            assert (found["spec"], found["metadata"]["generation"]) == (applied["spec"], 1)
            writers = {
                entry["manager"] for entry in found["metadata"]["managedFields"] if "f:spec" in entry["fieldsV1"]
            }
            assert all(writer.startswith("kubectl") for writer in writers)
        assert made["metadata"]["labels"] == {"kueuebench.io/schedule": "nightly"}
        assert "annotations" not in made["metadata"]


def test_the_upgrade_gate_runs_the_example_schedules_load(cluster):
    gate = GITOPS / "flux" / "gate" / "run.yaml"
    for file in (EXAMPLE, gate):
        assert cluster.kubectl("apply", "--dry-run=server", "-f", file).returncode == 0
    schedule, run = (yaml.safe_load(file.read_text()) for file in (EXAMPLE, gate))
    assert spec_digest(run["spec"]) == spec_digest(schedule["spec"]["runTemplate"]["spec"])
    assert run["spec"]["baseline"]["schedule"] == schedule["metadata"]["name"]


def test_runs_of_one_sync_go_in_order_and_wait_for_their_baselines(cluster, tenant):
    """`early` names a baseline that is created after it, in its own line. `far` names one in another queue."""
    apart = cluster.tenant()
    cluster.admin.create(tenant.local_queues, "LocalQueue", "apart", spec={"clusterQueue": apart.namespace})
    eventually(lambda: condition(cluster.admin.get(f"{tenant.local_queues}/apart"), "Active").get("status") == "True")
    specs = {
        "early": sweep(1, baseline={"run": "c"}),
        "c": sweep(1),
        "b": sweep(1, baseline={"run": "c"}),
        "a": sweep(1),
        "far": sweep(1, baseline={"run": "b"}, queueName="apart"),
        "hen": sweep(1, baseline={"run": "egg"}, queueName="apart"),
        "egg": sweep(1, baseline={"run": "hen"}, queueName="apart"),
    }
    for name, spec in specs.items():
        tenant.start(**spec, name=name)
    ended = {name: tenant.wait(name) for name in specs}
    circle = [condition(ended.pop(name), "PreflightPassed") for name in ("hen", "egg")]
    assert {each["reason"] for each in circle} == {"BaselineMissing"} and "form a circle" in str(circle)
    assert {run["status"]["phase"] for run in ended.values()} == {"Completed"}
    began = {name: tenant.record(run)["attempts"][0]["startedAt"] for name, run in ended.items()}
    assert began["c"] < began["b"] < began["a"] and began["c"] < began["early"] and began["b"] < began["far"]
    assert tenant.record(ended["far"])["baseline"]["description"] == "run b"
