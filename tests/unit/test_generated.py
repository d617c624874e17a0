"""Generated files are current, and the chart's values are as strict as the operator's settings."""

import subprocess

import pytest
import yaml

from kueuebench.api import loading, rbac
from kueuebench.api.errors import UserError
from kueuebench.api.settings import Settings
from tools import chart, generate


@pytest.fixture(scope="module")
def generated():
    return generate.generated()


def template(values):
    command = [chart.helm(), "template", chart.CHART, "--namespace=elsewhere", "--values=-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)


def rendered(**values):
    done = template(values)
    assert done.returncode == 0, done.stderr
    return {
        (item["kind"], item["metadata"]["name"]): item for item in yaml.load_all(done.stdout, yaml.CSafeLoader) if item
    }


def test_every_generated_file_is_current(generated):
    stale = [str(path) for path, text in generated.items() if not path.exists() or path.read_text() != text]
    assert not stale, "run `make generate`"


def test_no_file_is_left_from_an_earlier_generation(generated):
    folders = [chart.ROOT / "crds", chart.CHART / "files", chart.MANIFESTS / "kept", chart.MANIFESTS / "operator"]
    assert {path for folder in folders for path in folder.iterdir()} <= generated.keys()


def test_the_image_gets_no_sandbox_plotting_or_test_library(generated):
    pinned = {line.partition("==")[0] for line in generated[chart.ROOT / "requirements/operator.txt"].splitlines()}
    assert {"kopf", "pyarrow", "yarl"} <= pinned
    assert not pinned & {"matplotlib", "numpy", "py-rattler", "trustme", "pytest"}


def test_helm_lints_the_chart():
    done = subprocess.run([chart.helm(), "lint", "--strict", chart.CHART], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_charts_cluster_roles_are_the_packages():
    roles = {name: item["rules"] for (kind, name), item in rendered().items() if kind == "ClusterRole"}
    assert roles == {role["metadata"]["name"]: role["rules"] for role in rbac.cluster_roles()}


def test_settings_reach_the_operator_unchanged():
    limits = {"jobsPerRun": 20_000_000, "artifactBytes": 5 * 10**9, "jobResources": {"cpu": 0.5, "nvidia.com/gpu": 0}}
    settings = {
        "limits": limits | {"allowedImages": ["*", "a: {{ b }}"], "jobsPerSecond": 0},
        "namespaces": {"123": {"brake": {"enabled": False}}, "no": {"sharedQuotaShare": "100%"}},
    }
    text = rendered(settings=settings)["ConfigMap", "kueuebench"]["data"]["settings.yaml"]
    own = {"artifactsDir": "/var/lib/kueuebench", "leaseNamespace": "elsewhere", "listen": {"host": "0.0.0.0"}}
    assert loading.validate(Settings, yaml.safe_load(text)) == loading.validate(Settings, settings | own)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"limits": {"jobsPerRnu": 5}}, "jobsPerRnu"),
        ({"limits": {"jobsPerRun": 0}}, "jobsPerRun"),
        ({"limits": {"runDuration": "2 hours"}}, "runDuration"),
        ({"limits": {"runDuration": "0s"}}, "runDuration"),
        ({"limits": {"artifactBytes": "1GB"}}, "artifactBytes"),
        ({"limits": {"artifactBytes": -1}}, "artifactBytes"),
        ({"namespaces": {"a": {"sharedQuotaShare": 25}}}, "sharedQuotaShare"),
        ({"paused": "yes"}, "paused"),
    ],
)
def test_helm_refuses_the_settings_that_the_operator_would(settings, named):
    with pytest.raises(UserError, match=named):
        loading.validate(Settings, settings)
    done = template({"settings": settings})
    assert done.returncode and named in done.stderr


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 2}, "replicas"),
        ({"settings": {"listen": {"port": 1}}}, "listen"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
    ],
)
def test_helm_refuses_values_that_cannot_work(values, named):
    done = template(values)
    assert done.returncode and named in done.stderr


@pytest.mark.parametrize(
    ("settings", "logs"),
    [({}, False), ({"limits": {"kueueLogs": True}}, True), ({"namespaces": {"a": {"kueueLogs": True}}}, True)],
)
def test_kueues_log_may_be_read_only_where_a_limit_asks_for_it(settings, logs):
    role = rendered(settings=settings | {"kueue": {"namespace": "batch"}})["Role", "kueuebench-kueue-reader"]
    assert (role["metadata"]["namespace"], role["rules"]) == ("batch", rbac.kueue_namespace_rules(logs=logs))


def test_parts_can_be_left_to_the_platform():
    objects = rendered(
        crds={"install": False},
        rbac={"aggregate": False, "downloadSubjects": []},
        persistence={"existingClaim": "ours"},
    )
    assert not {kind for kind, _ in objects} & {"CustomResourceDefinition", "PersistentVolumeClaim"}
    assert ("Role", "kueuebench-download") not in objects
    assert "aggregate-to" not in str(objects) and "aggregate-to" in str(rendered())
    volumes = objects["Deployment", "kueuebench"]["spec"]["template"]["spec"]["volumes"]
    assert {"name": "artifacts", "persistentVolumeClaim": {"claimName": "ours"}} in volumes


def test_the_pod_takes_an_environment_and_can_leave_its_user_to_openshift():
    proxy, secret = {"name": "HTTPS_PROXY", "value": "http://proxy.test"}, {"secretRef": {"name": "proxy"}}
    unset = dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"])
    deployment = rendered(extraEnv=[proxy], extraEnvFrom=[secret], podSecurityContext=unset)["Deployment", "kueuebench"]
    pod = deployment["spec"]["template"]["spec"]
    assert pod["containers"][0]["env"][1:] == [proxy] and pod["containers"][0]["envFrom"] == [secret]
    assert pod["securityContext"]["runAsNonRoot"] and not pod["securityContext"].keys() & unset.keys()


def test_dashboards_and_alerts_arrive_as_they_were_written():
    on, source = {"enabled": True}, chart.MANIFESTS / "dashboards"
    objects = rendered(dashboards=on, alerts=on, kubeStateMetrics=on)
    dashboard = objects["ConfigMap", "kueuebench-dashboard"]
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert dashboard["data"] == {"kueuebench.json": (source / "grafana.json").read_text()}
    assert objects["PrometheusRule", "kueuebench"]["spec"] == yaml.safe_load((source / "alerts.yaml").read_text())
    assert objects["ConfigMap", "kueuebench-kube-state-metrics"]["data"] == {
        "config.yaml": (source / "kube-state-metrics.yaml").read_text()
    }
