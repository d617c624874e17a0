"""Set-ups as people have them: exports, GitOps folders, both API versions, and their mistakes."""

import json

import pytest
import yaml

from kueuebench.analysis import differences
from kueuebench.api.errors import UserError
from kueuebench.kube import kueue_versions
from kueuebench.setups import reading, rules
from tests.unit.setups.files import EXPORTED, TEAM, configuration, entry, group, kueue, sandbox, setup_of, written


def test_an_export_loses_what_tied_it_to_its_cluster():
    setup = reading.read([EXPORTED])
    assert entry(setup, "Namespace vision").obj == {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "vision", "labels": {"team": "vision", "cost-centre": "1e3"}},
    }
    queue = entry(setup, "ClusterQueue vision")
    assert queue.obj["metadata"] == {"name": "vision"} and "status" not in queue.obj
    node = entry(setup, "Node cpu-1.example.com").obj
    assert node["spec"] == {} and set(node["status"]) == {"capacity", "allocatable"}
    assert setup.of("PriorityClass") == []
    assert setup.notes == [f"Skipped in {EXPORTED}, as a set-up has no use for them: 1 Service"]
    assert (setup.configuration["namespace"], setup.configuration["clientConnection"]["qps"]) == ("batch-system", 64)


def test_objects_go_between_the_api_versions_and_back():
    written_as = entry(reading.read([EXPORTED]), "ClusterQueue vision").obj
    newest = kueue_versions.newest(written_as)["spec"]
    assert (newest["cohortName"], newest["flavorFungibility"]["whenCanBorrow"]) == ("lab", "MayStopSearch")
    assert newest["admissionChecksStrategy"] == {"admissionChecks": [{"name": "autoscaler"}]}
    assert not {"cohort", "admissionChecks"} & newest.keys()
    old = kueue_versions.as_version(kueue_versions.newest(written_as), "v1beta1")
    assert (old["spec"]["cohort"], old["spec"]["flavorFungibility"]["whenCanBorrow"]) == ("lab", "Borrow")
    cohort = kueue("Cohort", "child", parentName="root")
    assert kueue_versions.as_version(cohort, "v1alpha1")["spec"] == {"parent": "root"}
    assert kueue_versions.newest(kueue_versions.as_version(cohort, "v1alpha1")) == cohort


def test_a_configuration_means_the_same_in_the_other_version():
    """blockAdmission is on by default in v1beta1, and off in v1beta2."""
    old = configuration("v1beta1", waitForPodsReady={"enable": True}, fairSharing={"enable": False})
    assert kueue_versions.newest_configuration(old) == configuration(
        waitForPodsReady={"timeout": "5m", "blockAdmission": True}
    )
    new = configuration(waitForPodsReady={"timeout": "1m"})
    assert kueue_versions.configuration_as_v1beta1(new) == configuration(
        "v1beta1", waitForPodsReady={"enable": True, "timeout": "1m", "blockAdmission": False}
    )
    assert new == configuration(waitForPodsReady={"timeout": "1m"})


def test_a_later_path_replaces_objects_whole_and_a_sandbox_field_by_field(tmp_path):
    first = written(
        tmp_path / "first.yaml", sandbox(nodePools=[{"name": "p", "count": 1}], kueue={"version": "v0.1.0"})
    )
    last = written(
        tmp_path / "arm/last.yaml",
        kueue("ClusterQueue", "research", stopPolicy="Hold"),
        configuration(),
        sandbox(kueue={"binary": "bin/kueue"}),
    )
    setup = reading.read([TEAM, first, last])
    assert entry(setup, "ClusterQueue research").spec == {"stopPolicy": "Hold"}
    assert (setup.configuration, setup.notes) == (configuration(), [])
    assert setup.sandbox.kueue.wire() == {"binary": str(tmp_path / "arm/bin/kueue")}
    assert [pool.name for pool in setup.sandbox.node_pools] == ["p"]


def test_a_gitops_folder(tmp_path):
    flavor = kueue("ResourceFlavor", "spot")
    written(tmp_path / "base/flavor.yml", flavor)
    (tmp_path / "prod").mkdir()
    (tmp_path / "prod/flavor.json").write_text(json.dumps(flavor | {"spec": {"nodeLabels": {"a": "b"}}}, indent="\t"))
    written(tmp_path / "kustomization.yaml", {"resources": ["base"]})
    written(tmp_path / "chart/Chart.yaml", {"apiVersion": "v2", "name": "queues"})
    written(tmp_path / ".git/flavor.yaml", kueue("ResourceFlavor", "hidden"))
    (tmp_path / "README.md").write_text("{{ not yaml")
    labels = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}
    pod = {"containers": [{"name": "manager", "args": ["--feature-gates=PartialAdmission=false,X=true"]}]}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "k", "labels": labels}}
    written(tmp_path / "kueue.yaml", deployment | {"spec": {"template": {"spec": pod}}}, configuration())
    setup = reading.read([tmp_path])
    assert [(each.name, each.spec) for each in setup.entries] == [("spot", {"nodeLabels": {"a": "b"}})]
    assert setup.configuration["featureGates"] == {"PartialAdmission": False, "X": True}
    assert setup.notes == [
        f"ResourceFlavor spot of {tmp_path}/prod/flavor.json replaces that of {tmp_path}/base/flavor.yml",
        f"Skipped in {tmp_path}, as a set-up has no use for them: 2 of no kind",
    ]


def test_kueues_deployment_gives_the_release_and_gates_that_a_later_path_may_overrule(tmp_path):
    labels = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}
    manager = {"name": "manager", "image": "k.example/kueue:v0.18.3", "args": ["--feature-gates=A=true,B=true"]}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "k", "labels": labels}}
    deployment["spec"] = {"template": {"spec": {"containers": [manager]}}}
    values = {"managerConfig": {"controllerManagerConfigYaml": yaml.safe_dump(configuration())}}
    shared = [written(tmp_path / "kueue.yaml", deployment), written(tmp_path / "values.yaml", values)]
    assert reading.read(shared).configuration == configuration(featureGates={"A": True, "B": True})
    assert reading.read(shared).sandbox.kueue.version == "v0.18.3"
    arm = written(
        tmp_path / "arm.yaml", configuration(featureGates={"A": False}), sandbox(kueue={"version": "v0.19.2"})
    )
    setup = reading.read(shared, [arm])
    assert (setup.configuration["featureGates"], setup.sandbox.kueue.version) == ({"A": False, "B": True}, "v0.19.2")
    assert "are not used without its Configuration" in reading.read(shared[:1]).notes[0]


def test_patches_and_templates_are_not_taken_for_objects(tmp_path):
    written(tmp_path / "base/queue.yaml", kueue("ClusterQueue", "q", cohortName="lab"))
    written(tmp_path / "prod/kustomization.yaml", {"resources": ["../base"], "patches": [{"path": "patch.yaml"}]})
    assert "kubectl kustomize" in reading.read([tmp_path]).notes[0]
    written(tmp_path / "prod/patch.yaml", kueue("ClusterQueue", "q", stopPolicy="Hold"))
    (tmp_path / "template.yaml").write_text("{{- if .Values.queues }}\nkind: Cohort\n{{- end }}\n")
    with pytest.raises(UserError, match=r"(?s)helm template.*patch\.yaml replaces .*kubectl kustomize"):
        reading.read([tmp_path])


def test_a_name_that_leads_nowhere_stands_only_if_it_did_so_in_a_live_cluster(tmp_path):
    flavor = kueue("ResourceFlavor", "f", topologyName="deleted")
    queues = kueue("ClusterQueue", "q", resourceGroups=[group("cpu", f=1)]), kueue("LocalQueue", "l", clusterQueue="q")
    (mistake,) = rules.mistakes(setup_of(tmp_path, flavor, *queues))
    assert "ResourceFlavor f: spec.topologyName: the set-up has no Topology 'deleted'" in mistake
    flavor["metadata"]["uid"] = "1"
    live = setup_of(tmp_path, flavor, *queues)
    assert list(rules.mistakes(live)) == []
    assert rules.unusable(live) == {"ResourceFlavor f", "ClusterQueue q", "LocalQueue default/l"}


def test_the_order_of_flavors_is_a_difference(tmp_path):
    orders = group("cpu", spot=1, reserved=1), group("cpu", reserved=1, spot=1)
    setups = [setup_of(tmp_path, kueue("ClusterQueue", "q", resourceGroups=[one])).comparable() for one in orders]
    assert differences.of_documents(*setups) == [
        differences.FieldChange("ClusterQueue q.flavorOrder", ["spot", "reserved"], ["reserved", "spot"])
    ]


def test_an_export_of_many_nodes_may_pass_the_limit_of_a_runs_file(tmp_path):
    node = {"apiVersion": "v1", "kind": "Node", "status": {"images": [{"names": ["x" * 6000]}]}}
    nodes = [node | {"metadata": {"name": f"n{index}"}} for index in range(200)]
    (tmp_path / "nodes.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes}))
    assert (tmp_path / "nodes.json").stat().st_size > 2**20
    assert len(reading.read([tmp_path]).of("Node")) == 200


POOL = {"name": "p", "count": 4}


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (kueue("ClusterQeue", "a"), "kind: ClusterQeue is unknown; did you mean ClusterQueue?"),
        (kueue("Cohort", "a") | {"apiVersion": "kueue.k8s.io/v1beta2"}, "that of a Cohort is kueue.x-k8s.io/v1beta2"),
        (kueue("Cohort", "a") | {"apiVersion": "kueue.x-k8s.io/v2"}, "apiVersion: kueue.x-k8s.io/v2 is unknown"),
        ({"apiVersion": "kueue.x-k8s.io/v1beta2", "metadata": {"name": "a"}}, "kind: this field is missing"),
        (kueue("Cohort", None), "metadata.name: this Cohort has none"),
        (kueue("Cohort", "Not/A Name"), "metadata.name: 'Not/A Name' is not a name"),
        (configuration(clientConnection=50), "clientConnection: must be a mapping"),
        (configuration(integrations={"frameworks": "pod"}), "integrations.frameworks: must be a list"),
        (sandbox(nodePool=[]), "spec.nodePool: unknown field; did you mean nodePools?"),
        (sandbox() | {"nodePools": []}, "nodePools: unknown field; put it under spec"),
        (sandbox(nodePools=[POOL | {"count": 5001}]), "spec.nodePools[0].count: must be less than or equal to 5000"),
        (sandbox(nodePools=[POOL | {"allocatable": {"cpu": "lots"}}]), "allocatable.cpu: 'lots' is not a quantity"),
        (sandbox(nodePools=[POOL | {"topology": [{"label": "rack", "count": 5}]}]), "topology has 5 domains"),
        (sandbox(nodePools=[POOL, POOL]), "two nodePools have one name"),
        (sandbox(kueue={"version": "latest"}), "spec.kueue.version: 'latest' is not a release"),
        (sandbox(kueue={"version": "v0.17.0", "binary": "k"}), "version and binary each choose"),
        (sandbox(admissionChecks={"delay": 5}), "spec.admissionChecks.delay: '5' is not a duration"),
        (
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}},
            "holds nothing of a set-up (only 1 Secret)",
        ),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, document, said):
    with pytest.raises(UserError) as refusal:
        setup_of(tmp_path, document)
    assert str(refusal.value).startswith(str(tmp_path / "setup.yaml")) and said in str(refusal.value)


def test_the_mistakes_of_all_files_come_at_once(tmp_path):
    (tmp_path / "a.yaml").write_text("a: [")
    written(tmp_path / "b.yaml", kueue("Cohort", "fine"), kueue("Cohorts", "b"))
    with pytest.raises(UserError) as refusal:
        reading.read([tmp_path, tmp_path / "absent"])
    first, second, third = str(refusal.value).splitlines()
    assert "a.yaml, line" in first and "b.yaml, document 2" in second and "absent: No such file" in third


def test_only_an_arm_may_be_empty(tmp_path):
    (tmp_path / "same.yaml").write_text("# no change\n")
    assert reading.read([TEAM], [tmp_path]).entries == reading.read([TEAM]).entries
    with pytest.raises(UserError, match="holds nothing of a set-up"):
        reading.read([tmp_path])


def test_a_key_may_repeat_one_that_it_merges_in_and_no_other(tmp_path):
    head = yaml.safe_dump(kueue("ResourceFlavor", "a")).replace("spec: {}", "")
    (tmp_path / "a.yaml").write_text(head + "x: &x {<<: {a: b}, a: c}\nspec: {nodeLabels: {<<: *x, a: d}}")
    assert reading.read([tmp_path]).entries[0].spec == {"nodeLabels": {"a": "d"}}
    (tmp_path / "a.yaml").write_text(head + "spec: {nodeLabels: {a: c, a: d}}")
    with pytest.raises(UserError, match="a is set twice"):
        reading.read([tmp_path])
