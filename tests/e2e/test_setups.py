"""A set-up on the real apiserver and Kueue: what is refused, what is made, and the round trip through `export`."""

import functools
import json
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import yaml

from kueuebench.api.errors import UserError
from kueuebench.sandbox import Options, Sandbox, conda_tool, control, install
from kueuebench.sandbox.client import Client, RequestError
from kueuebench.sandbox.contents import Contents
from kueuebench.sandbox.folder import Folder
from kueuebench.sandbox.release import Release
from kueuebench.setups import reading
from tests.e2e import how_to
from tests.e2e.harness import KUEUE, Api, cli, eventually
from tests.unit.setups.files import EXPORTED, TEAM, configuration, group, kueue, written

HOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/kueue-mutating-webhook-configuration"
read_release = functools.cache(Release.read)


def queue(**spec):
    return kueue("ClusterQueue", "research", **{"resourceGroups": [group("cpu", standard=8)]} | spec)


def limited(**resource):
    resources = [{"name": "cpu", "nominalQuota": 8} | resource]
    return [{"coveredResources": ["cpu"], "flavors": [{"name": "standard", "resources": resources}]}]


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (queue(cohort="lab"), "ClusterQueue research: spec.cohort: unknown field; did you mean cohortName?"),
        (queue(queueingStrategy="StrictFifo"), "spec.queueingStrategy: 'StrictFifo' is not allowed"),
        (queue(resourceGroups={"flavors": []}), "spec.resourceGroups: must be a list"),
        (
            queue(resourceGroups=[{"coveredResources": ["cpu"]}]),
            "spec.resourceGroups[0].flavors: this field is missing",
        ),
        (
            queue(resourceGroups=limited(nominalQuota="8 cores")),
            "resources[0].nominalQuota: '8 cores' is not a quantity",
        ),
        (queue(resourceGroups=limited(nominalQuota=0.5)), 'write "0.5" in quotes'),
        (queue(resourceGroups=limited(borrowingLimit=1)), "resources[0].borrowingLimit: this needs spec.cohortName"),
        (queue(resourceGroups=limited(name="memory")), "must be the group's coveredResources"),
        (
            queue(resourceGroups=[group("cpu", standart=8)]),
            "no ResourceFlavor 'standart'; add it, or did you mean standard?",
        ),
        ({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "spec": {"taints": [{"key": "k"}]}}, "effect"),
        ({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Topology", "metadata": {"name": "t"}}, "spec.levels"),
        (configuration(clientConection={"qps": 5}), 'unknown field "clientConection"'),
        (configuration(integrations={"frameworks": ["batch/jobs"]}), "integrations.frameworks[0]"),
        (configuration(featureGates={"NoSuchGate": True}), "NoSuchGate"),
    ],
)
def test_a_bad_set_up_is_refused_in_a_line_before_anything_starts(tmp_path, monkeypatch, document, said):
    monkeypatch.setattr(Release, "read", read_release)
    file = written(tmp_path / "bad.yaml", document)
    with pytest.raises(UserError) as refusal:
        Sandbox(tmp_path / "sandbox").up(Options(setup=(TEAM, file)))
    (line,) = str(refusal.value).splitlines()
    assert line.startswith(f"{file}: ") and said in line
    assert not (tmp_path / "sandbox").exists()


def test_the_shared_case_is_taken_as_it_is():
    case = how_to.ROOT.parent / "shared/cases/research-cluster"
    if not case.exists():
        pytest.skip("../shared is absent")
    drawn = control.plan(Options(setup=(case,)), reading.read([case]))
    gpus = [node["status"]["allocatable"].get("nvidia.com/gpu") for node in drawn.nodes]
    assert (len(drawn.entries), len(gpus), gpus.count("8")) == (15, 9, 3)


def test_a_change_to_a_stock_queue_keeps_the_stock_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(Release, "read", read_release)
    file = written(tmp_path / "a.yaml", kueue("ClusterQueue", "team-a", resourceGroups=[group("cpu", default=2)]))
    said = []
    drawn = control.plan(Options(setup=(file,)), reading.read([file]), said.append)
    assert drawn.nodes == control.plan(Options(), reading.read([])).nodes
    assert drawn.setup.queue_namespaces == ["platform", "team-a", "team-b"]
    assert said == [
        "The set-up has no Configuration, so Kueue runs with the sandbox's: batch Jobs only, and a QPS of 1000"
    ]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """From an export with v1beta1 objects, on a binary with Helm's manifests for another name and namespace."""
    folder = tmp_path_factory.mktemp("own")
    chart = install.module_folder(install.KUEUE, print) / "charts/kueue"
    helm = [conda_tool("kubernetes-helm", "helm"), "template", "batch", chart, "--namespace", "batch-system"]
    (folder / "helm.yaml").write_bytes(subprocess.run(helm, capture_output=True, check=True).stdout)
    build = ["--kueue-binary", install.programs(None, print).kueue, "--kueue-manifests", folder / "helm.yaml"]
    done = cli("sandbox", "up", "--dir", folder / "sandbox", "--setup", EXPORTED, "--no-operator", *build)
    assert done.returncode == 0, done.stderr
    sandbox = Sandbox(folder / "sandbox")
    yield SimpleNamespace(sandbox=sandbox, said=done.stderr, api=Api(sandbox.kubeconfig))
    sandbox.down(grace=0)


def hooked(api):
    return {hook["rules"][0]["resources"][0] for hook in api.get(HOOKS)["webhooks"]}


def test_kueue_runs_with_the_configuration_and_each_change_is_printed(own):
    for change in ("leaderElection.leaderElect: true -> false", "namespace: batch-system -> kueue-system"):
        assert change in own.said
    assert "clientConnection" not in own.said and "LocalQueue vision/forgotten is inactive" in own.said
    assert '"qps":64,"burst":100' in (own.sandbox.dir / "logs/kueue.log").read_text()
    assert hooked(own.api) == {"jobs", "pods", "rayjobs", "clusterqueues", "resourceflavors", "workloads"}
    assert [queue["metadata"]["name"] for queue in own.api.items(f"{KUEUE}/clusterqueues")] == ["vision"]
    runner = own.api.get("/api/v1/namespaces/vision/serviceaccounts/benchmark-runner")
    assert runner["metadata"]["annotations"]["kueuebench.io/allow-from"] == "platform"


def test_try_your_own_queues(own, tmp_path, request):
    """The page's commands, with `own` as the reader's cluster, and a second export before the sandbox stops."""
    *steps, last = how_to.blocks("try-your-queues.md")
    script = "".join([*steps, "kueuebench export -o again\n", last])
    flags = f"--setup my-setup {how_to.BUSY_MACHINE} --admission-check-delay 1500ms"
    script = script.replace("--setup my-setup)", f"{flags})")
    request.addfinalizer(lambda: cli("sandbox", "down", "--dir", tmp_path / ".sandbox"))
    process = how_to.shell(script, tmp_path, KUBECONFIG=str(own.sandbox.kubeconfig))
    shown, said = process.communicate(timeout=600)
    assert process.returncode == 0, shown + said

    # A binary has no version to export, and the stock Kueue of the second sandbox has.
    first, second = ({f.name: f.read_text() for f in (tmp_path / name).iterdir()} for name in ("my-setup", "again"))
    assert "version" in first.pop("not-read.txt") and "v0.17.0" in second.pop("sandbox.yaml")
    assert first == second and len(first) == 10
    assert yaml.safe_load(first["configuration.yaml"]) == reading.read([EXPORTED]).configuration
    assert "kueue.x-k8s.io/multikueue" in first["admissionchecks.yaml"] and "kueuebench" not in "".join(first.values())

    assert "A stand-in answered the admission checks after 1500ms" in shown
    jobs = pq.read_table(tmp_path / "gpus/jobs.parquet").to_pylist()
    assert len(jobs) == 6 and all((job["admitted_at"] - job["quota_reserved_at"]).total_seconds() > 1 for job in jobs)
    events = pq.read_table(tmp_path / "gpus/events.parquet").to_pylist()
    assert {event["node"].rpartition("-")[0] for event in events if event["node"]} == {"a100"}
    record = json.loads((tmp_path / "gpus/run.json").read_text())
    assert record["specs"]["clusterQueues"]["vision"]["fairSharing"] == {"weight": "2"}
    assert "fairSharing" in record["specs"]["configuration"] and record["environment"]["kueueClientQps"] == 64


def test_another_set_up_replaces_the_queues_and_nodes_of_the_last(own, monkeypatch):
    """What `up` does in a folder that has held another, without the half minute of a restart."""
    monkeypatch.setattr(Release, "read", read_release)
    folder = Folder(own.sandbox.dir)
    drawn = control.plan(Options(setup=(TEAM,)), reading.read([TEAM]))
    contents = Contents(Client(folder, folder.load()), folder, drawn)

    def has_removed():
        with suppress(RequestError):
            return contents.remove_last_queues()

    assert contents.add_namespaces() and contents.add_nodes() and eventually(has_removed) and contents.add_queues()
    eventually(contents.queues_settled)
    left = [f"{KUEUE}/{plural}" for plural in ("localqueues", "clusterqueues", "resourceflavors", "topologies")]
    left += [f"{KUEUE}/admissionchecks", "/api/v1/limitranges", "/api/v1/nodes"]
    names = [item["metadata"]["name"] for path in left for item in own.api.items(path)]
    assert names == ["main", "research", "standard", "standard-0-0", "standard-0-1", "standard-0-2"]
    assert own.api.get("/api/v1/namespaces/vision")["status"]["phase"] == "Active"


def test_the_webhooks_follow_an_edit_and_a_kueue_that_will_not_start_says_why(own):
    file = own.sandbox.dir / "config/kueue.yaml"
    edited = yaml.safe_load(file.read_text()) | {"integrations": {"frameworks": ["batch/job"]}}
    file.write_text(yaml.safe_dump(edited | {"waitForPodsRedy": {}}))
    with pytest.raises(
        UserError, match=r'^the sandbox\'s kueue ended while starting: .*unknown field "waitForPodsRedy"'
    ):
        own.sandbox.restart("kueue")
    assert not hooked(own.api) & {"pods", "rayjobs"}

    file.write_text(yaml.safe_dump(edited))
    own.api.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kueue-manager-rolebinding")
    with pytest.raises(
        UserError, match=r"^the sandbox's kueue cannot start with these CRDs and roles: .* is forbidden"
    ):
        own.sandbox.restart("kueue")
