"""Installs, upgrades and uninstalls with the real helm and kustomize, on a sandbox that has nothing of ours."""

import copy
import shutil
import sys
from contextlib import contextmanager

import pytest
import yaml

from kueuebench.api import crd, rbac
from kueuebench.cli.remote import DEFAULT_SERVICE
from kueuebench.sandbox import Options, Sandbox, conda_tool
from tests.e2e.harness import RBAC, Cluster, assert_passed, condition, eventually, result
from tests.e2e.installation import CHART, POD_NAME, ROOT, Pod, kueue_metrics_url, output
from tools import chart

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
OUR_CRDS = [definition["metadata"]["name"] for definition in crd.definitions()]
KINDS = "clusterroles,clusterrolebindings,roles,rolebindings,sa,secrets,cm,svc,deploy,leases,ingresses,netpol,pvc"
ONE_JOB = {"type": "control", "counts": [1]}


@pytest.fixture(scope="module")
def own_cluster(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("bare"))
    sandbox.up(Options(nodes=2, operator=False))
    yield Cluster(sandbox)
    sandbox.down()


@pytest.fixture
def cluster(own_cluster):
    roles = [role["metadata"]["name"] for role in rbac.cluster_roles()]
    for objects in (
        ["crd", *OUR_CRDS],
        ["clusterroles,clusterrolebindings", *roles],
        ["-n", "kueuebench-system", "sa,roles,rolebindings", "kueuebench"],
        ["-n", "kueuebench-system", "sa", "kueuebench-scraper"],
        ["-n", "kueue-system", "roles,rolebindings", "kueuebench"],
    ):
        kubectl(own_cluster, "delete", "--ignore-not-found", *objects)
    eventually(lambda: not may(own_cluster, "team-a", "create", "benchmarkruns"))
    return own_cluster


def kubectl(cluster, *args, stdin=None):
    done = cluster.kubectl(*args, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return done.stdout


def may(cluster, user, verb, resource, subresource=""):
    attributes = {"namespace": "team-a", "group": "kueuebench.io", "verb": verb, "resource": resource}
    review = {"spec": {"user": user, "resourceAttributes": attributes | {"subresource": subresource}}}
    return cluster.admin.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


def installed(cluster, namespace):
    """Our objects of the built-in kinds, in that namespace, in Kueue's and in none."""
    listing = kubectl(cluster, "get", KINDS, "-A", "-l", "app.kubernetes.io/name=kueuebench", "-o", "yaml")
    return {
        (item["kind"], item["metadata"]["name"]): item
        for item in yaml.safe_load(listing)["items"]
        if item["metadata"].get("namespace") in (None, namespace, "kueue-system")
    }


def assert_only_data_is_left(cluster, namespace):
    ((key, claim),) = installed(cluster, namespace).items()
    assert key == ("PersistentVolumeClaim", "kueuebench-artifacts")
    for item in (claim, *(cluster.admin.get(f"{CRDS}/{name}") for name in OUR_CRDS)):
        assert "deletionTimestamp" not in item["metadata"]


def assert_restricted(cluster, namespace, deployment):
    """The apiserver takes the pod, and refuses it once it may escalate: so the level is in force."""
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": POD_NAME}}
    pod["spec"] = copy.deepcopy(deployment["spec"]["template"]["spec"])
    pods, security = f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod["spec"]["containers"][0]["securityContext"]
    assert cluster.admin.call("POST", pods, pod) and security["readOnlyRootFilesystem"]
    security["allowPrivilegeEscalation"] = True
    assert "violates PodSecurity" in cluster.admin.send("POST", pods, pod).text


@contextmanager
def operator(cluster, namespace, folder):
    objects = installed(cluster, namespace)
    pod = Pod(objects["Deployment", "kueuebench"], folder)
    pod.project(objects["ConfigMap", "kueuebench"])
    cluster.write_kubeconfig(folder / "kubeconfig", cluster.token(namespace, pod.spec["serviceAccountName"]))
    args = [pod.outside(arg) if arg.startswith("/") else arg for arg in pod.args]
    eventually(lambda: may(cluster, "team-a", "create", "benchmarkruns"))
    with pod.running([sys.executable, "-m", "kueuebench", *args], {"KUBECONFIG": str(folder / "kubeconfig")}):
        yield pod
    assert "forbidden" not in pod.log.read_text()


def older_chart(folder):
    """The chart with a CRD that knows no field of a run's spec."""
    shutil.copytree(CHART, folder)
    definitions = list(yaml.safe_load_all((folder / "files/crds.yaml").read_text()))
    (runs,) = (each for each in definitions if each["spec"]["names"]["kind"] == "BenchmarkRun")
    runs["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = {"type": "object"}
    (folder / "files/crds.yaml").write_text(yaml.safe_dump_all(definitions))
    return folder


def knows_cancel(cluster):
    version = cluster.admin.get(f"{CRDS}/benchmarkruns.kueuebench.io")["spec"]["versions"][0]
    return "cancel" in version["schema"]["openAPIV3Schema"]["properties"]["spec"].get("properties", {})


def stand_in_for_prometheus_crds(cluster):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in ("ServiceMonitor", "PrometheusRule"):
        spec = {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        cluster.admin.create(CRDS, "CustomResourceDefinition", f"{kind.lower()}s.monitoring.coreos.com", spec=spec)


def test_helm_installs_upgrades_and_uninstalls(cluster, tmp_path):
    namespace, tenant, on = "benchmarks", cluster.team("team-a"), {"enabled": True}

    def helm(*args, **values):
        flags = ["--kubeconfig", cluster.sandbox.kubeconfig, "-n", namespace, *(["--values=-"] if values else [])]
        return output(chart.helm(), *args, *flags, input=yaml.safe_dump(values))

    stand_in_for_prometheus_crds(cluster)
    notes = helm("install", "kueuebench", older_chart(tmp_path / "older"), "--create-namespace")
    assert f"kueuebench.io/service={namespace}/kueuebench:http" in notes and not knows_cancel(cluster)

    helm(
        "upgrade",
        "kueuebench",
        CHART,
        settings={"paused": True, "quietPeriod": "0s", "kueue": {"metricsUrl": kueue_metrics_url(cluster.sandbox)}},
        ingress=on | {"host": "kueuebench.test", "tlsSecret": "tls", "className": "ours"},
        networkPolicy=on | {"ingressFrom": [{"podSelector": {}}], "egress": [{"ports": [{"port": 443}]}]},
        image={"pullSecrets": ["pull"], "digest": "sha256:" + "0" * 64},
        tolerations=[{"operator": "Exists"}],
        extraVolumes=[{"name": "ca", "secret": {"secretName": "ca"}}],
        extraVolumeMounts=[{"name": "ca", "mountPath": "/etc/kueue-ca"}],
        serviceMonitor=on,
        alerts=on,
        dashboards=on,
        kubeStateMetrics=on,
    )
    objects = installed(cluster, namespace)
    assert knows_cancel(cluster) and {("Ingress", "kueuebench"), ("NetworkPolicy", "kueuebench")} <= objects.keys()
    kubectl(cluster, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    assert_restricted(cluster, namespace, objects["Deployment", "kueuebench"])

    with operator(cluster, namespace, tmp_path / "pod") as pod:
        name = tenant.start(ONE_JOB)
        tenant.wait(name, lambda run: condition(run, "Reconciling").get("reason") == "Paused")
        helm("upgrade", "kueuebench", CHART, "--reuse-values", settings={"paused": False})
        upgraded = installed(cluster, namespace)
        assert upgraded["Deployment", "kueuebench"]["spec"] == objects["Deployment", "kueuebench"]["spec"]
        assert upgraded["Lease", "kueuebench"]["spec"]["holderIdentity"] == POD_NAME
        pod.project(upgraded["ConfigMap", "kueuebench"])
        run = tenant.wait(name)
        assert_passed(run)
        assert "kueueCpuMillicores" in result(run)["controlPlane"]
        assert (pod.artifacts / "team-a" / run["metadata"]["uid"] / "events.parquet").is_file()
        done = tenant.cli("fetch", name, "-o", tmp_path / "files", "--url", pod.url)
        assert done.returncode == 0, done.stderr

        monitor = cluster.admin.get(f"/apis/monitoring.coreos.com/v1/namespaces/{namespace}/servicemonitors/kueuebench")
        (endpoint,) = monitor["spec"]["endpoints"]
        secret = objects["Secret", endpoint["authorization"]["credentials"]["name"]]
        token = cluster.token(namespace, secret["metadata"]["annotations"]["kubernetes.io/service-account.name"])
        page = pod.url + endpoint["path"]
        eventually(
            lambda: 'namespace="team-a"' in pod.http.get(page, headers={"Authorization": f"Bearer {token}"}).text, 10
        )
        assert "team-a" not in pod.http.get(page).text
        eventually(lambda: not tenant.get(name)["metadata"].get("finalizers"))

    helm("uninstall", "kueuebench")
    assert_only_data_is_left(cluster, namespace)
    assert cluster.admin.get(f"{tenant.runs}/{name}")["status"] == run["status"]

    claim = objects["PersistentVolumeClaim", "kueuebench-artifacts"]["metadata"]["uid"]
    helm("install", "kueuebench", CHART)
    assert installed(cluster, namespace)["PersistentVolumeClaim", "kueuebench-artifacts"]["metadata"]["uid"] == claim
    helm("uninstall", "kueuebench")


@pytest.mark.faults
def test_kustomize_installs_upgrades_and_uninstalls(cluster, tmp_path):
    namespace, tenant, kustomize = "kueuebench-system", cluster.team("team-a"), conda_tool("kustomize", "kustomize")
    kubectl(cluster, "apply", "-f", "-", stdin=output(kustomize, "build", ROOT / "manifests"))
    assert_restricted(cluster, namespace, installed(cluster, namespace)["Deployment", "kueuebench"])

    # The overlay of docs/install.md.
    shutil.copytree(ROOT / "manifests", tmp_path / "manifests")
    (tmp_path / "overlay").mkdir()
    settings = yaml.safe_load(installed(cluster, namespace)["ConfigMap", "kueuebench"]["data"]["settings.yaml"])
    settings |= {"quietPeriod": "0s", "limits": {"jobsPerRun": 1}}
    settings["kueue"] = {"metricsUrl": kueue_metrics_url(cluster.sandbox)}
    (tmp_path / "overlay/settings.yaml").write_text(yaml.safe_dump(settings))
    blocks = (ROOT / "docs/install.md").read_text().split("```")
    (overlay,) = (block.removeprefix("yaml") for block in blocks if "configMapGenerator" in block)
    (tmp_path / "overlay/kustomization.yaml").write_text(overlay)
    kubectl(cluster, "apply", "-k", tmp_path / "overlay")

    with operator(cluster, namespace, tmp_path / "pod") as pod:
        assert pod.container["image"].startswith("registry.example.org/kueuebench:")
        assert_passed(tenant.run(ONE_JOB))
        assert "jobsPerRun" in condition(tenant.run({"type": "control", "counts": [2]}), "PreflightPassed")["message"]

    viewer = {"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "viewer"}
    view = viewer | {"kind": "ClusterRole", "name": "view"}
    cluster.admin.create(f"{RBAC}/namespaces/team-a/rolebindings", "RoleBinding", "v", roleRef=view, subjects=[viewer])
    eventually(lambda: may(cluster, "viewer", "list", "benchmarkruns"))
    assert not may(cluster, "viewer", "create", "benchmarkruns")
    assert not may(cluster, "team-a", "patch", "benchmarkruns", "status")

    # The Service has no endpoints here, so a request that RBAC lets through ends in 404.
    services = f"/api/v1/namespaces/{namespace}/services"
    service = DEFAULT_SERVICE.removeprefix(f"{namespace}/")
    name, port = service.split(":")
    assert [each["name"] for each in cluster.admin.get(f"{services}/{name}")["spec"]["ports"]] == [port]
    for method in ("GET", "POST"):
        assert tenant.api.send(method, f"{services}/{service}/proxy/healthz").status_code == 404
    assert tenant.api.send("GET", f"{services}/kueuebench/proxy/healthz").status_code == 403

    kubectl(cluster, "delete", "-k", ROOT / "manifests/operator")
    assert_only_data_is_left(cluster, namespace)
    assert len(cluster.admin.items(tenant.runs)) == 2
