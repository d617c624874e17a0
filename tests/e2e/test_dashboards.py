"""The operator's /metrics and the files in manifests/dashboards, with a real Prometheus."""

import json
import re
import socket
import subprocess
from datetime import datetime
from pathlib import Path

import pytest
import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from kueuebench.controller.server.series import GAUGES
from kueuebench.sandbox import conda_tool
from tests import debian
from tests.e2e.harness import RBAC, eventually, result
from tests.e2e.scheduling import Schedule, sweep

DASHBOARDS = Path(__file__).parents[2] / "manifests" / "dashboards"
ALERTS = DASHBOARDS / "alerts.yaml"
HTTP = requests.Session()
HTTP.trust_env = False


@pytest.fixture(scope="module")
def promtool():
    program, _ = debian.program(["promtool"], ["promtool", "prometheus"], "usr/bin/promtool")

    def run(*args, stdin=None):
        done = subprocess.run([program, *args], input=stdin, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.fixture(scope="module")
def reader(cluster):
    """A service account that may get /metrics, and nothing else."""
    admin, name = cluster.admin, cluster.tenant().namespace
    admin.create(f"/api/v1/namespaces/{name}/serviceaccounts", "ServiceAccount", "prometheus")
    admin.create(
        f"{RBAC}/clusterroles", "ClusterRole", name, rules=[{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]
    )
    admin.create(
        f"{RBAC}/clusterrolebindings",
        "ClusterRoleBinding",
        name,
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        subjects=[{"kind": "ServiceAccount", "name": "prometheus", "namespace": name}],
    )
    return lambda **spec: cluster.token(name, "prometheus", **spec)


def page(cluster, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return HTTP.get(f"{cluster.sandbox.artifacts_url}/metrics", headers=headers, timeout=60)


@pytest.fixture(scope="module")
def prometheus(cluster, reader, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    job = {
        "job_name": "kueuebench",
        "honor_labels": True,
        "authorization": {"credentials": reader()},
        "static_configs": [{"targets": [cluster.sandbox.artifacts_url.removeprefix("http://")]}],
    }
    every = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    (folder / "config.yaml").write_text(
        yaml.safe_dump({"global": every, "rule_files": [str(ALERTS)], "scrape_configs": [job]})
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    line = [conda_tool("prometheus", "prometheus"), "--config.file=config.yaml", f"--web.listen-address={address}"]

    def query(expression):
        try:
            reply = HTTP.get(f"http://{address}/api/v1/query", params={"query": expression}, timeout=60)
        except requests.ConnectionError:
            assert process.poll() is None, (folder / "log").read_text()
            return []
        assert reply.status_code in (200, 503), f"{expression}: {reply.text}"
        return [row for row in reply.json()["data"]["result"] if row["value"][1] != "NaN"] if reply.ok else []

    with (folder / "log").open("w") as log, subprocess.Popen(line, cwd=folder, stderr=log) as process:
        try:
            eventually(lambda: query("up == 1"))
            yield query
        finally:
            process.kill()


@pytest.fixture(scope="module")
def measured(cluster, prometheus):
    """A schedule and its one run, which Prometheus has watched."""
    schedule = Schedule(cluster.tenant(), sweep(count=4, duration="2s"))
    schedule.run_now()
    run = schedule.tenant.get(schedule.wait_for_history(1)["lastRun"]["name"])
    assert run["status"]["verdict"] == "Passed"
    yield schedule, run
    schedule.remove()


def test_every_panel_has_data_after_a_run(prometheus, measured):
    schedule, run = measured
    dashboard = json.loads((DASHBOARDS / "grafana.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])]
    queries += [annotation["expr"] for annotation in dashboard["annotations"]["list"]]
    assert len(queries) > 15
    for query in queries:
        query = query.replace("$namespace", schedule.tenant.namespace).replace("$schedule", schedule.name)
        eventually(lambda query=query: prometheus(query.replace("$__rate_interval", "1m")))

    def value(name, more=""):
        (row,) = prometheus(f'kueuebench_schedule_{name}{{schedule="{schedule.name}"{more}}}')
        return float(row["value"][1])

    figures = result(run)
    assert (
        value("admission_latency_seconds", ',percentile="95"') == figures["admissionLatency"]["p95Milliseconds"] / 1e3
    )
    assert value("completions_per_second") == figures["completedPerHour"] / 3600
    assert value("kueue_cpu_cores") == figures["controlPlane"]["kueueCpuMillicores"] / 1e3
    assert prometheus('increase(kueuebench_scrapes_total{source="kueue", outcome="ok"}[5m]) > 0')
    assert not prometheus(f'kueuebench_schedule_last_regressed{{schedule="{schedule.name}"}}')
    assert not prometheus(f'ALERTS{{namespace="{schedule.tenant.namespace}"}}')


def test_only_a_reader_of_metrics_sees_tenants(cluster, reader, measured, promtool):
    schedule, run = measured
    tenant, everything, anonymous = schedule.tenant, page(cluster, reader()).text, page(cluster).text
    promtool("check", "metrics", stdin=everything)
    assert f'namespace="{tenant.namespace}"' in everything and run["metadata"]["name"] not in everything
    assert schedule.name in page(cluster, reader(audiences=["kueuebench"])).text
    samples = [sample for family in text_string_to_metric_families(anonymous) for sample in family.samples]
    labels = {label for sample in samples for label in sample.labels}
    assert labels == {"phase", "verdict", "source", "outcome", "reason", "le", "version", "resource"}
    (passed,) = (s for s in samples if s.name == "kueuebench_runs" and s.labels["verdict"] == "Passed")
    assert passed.value >= 1
    runner = cluster.token(tenant.namespace, "benchmark-runner", audiences=["kueuebench"])
    assert [page(cluster, token).status_code for token in (tenant.api.token, runner, "stale")] == [403, 403, 401]


def resolve(obj, path):
    for key in path:
        obj = obj[key]
    return obj


def test_every_kube_state_metrics_path_resolves(measured):
    objects = {obj["kind"]: obj for obj in (measured[0].get(), measured[1])}
    resources = yaml.safe_load((DASHBOARDS / "kube-state-metrics.yaml").read_text())["spec"]["resources"]
    assert [resource["groupVersionKind"]["kind"] for resource in resources] == ["BenchmarkRun", "BenchmarkSchedule"]
    for resource in resources:
        kind = resource["groupVersionKind"]
        obj = objects[kind["kind"]]
        assert obj["apiVersion"] == f"{kind['group']}/{kind['version']}"
        assert all(resolve(obj, path) for path in resource["labelsFromPath"].values())
        for metric in resource["metrics"]:
            each = metric["each"][{"Gauge": "gauge", "StateSet": "stateSet", "Info": "info"}[metric["each"]["type"]]]
            found = resolve(obj, each.get("path", []))
            assert found != []
            for item in found if isinstance(found, list) else [found]:
                assert all(
                    isinstance(resolve(item, path), str | int) for path in each.get("labelsFromPath", {}).values()
                )
                value = resolve(item, each.get("valueFrom", []))
                if "list" in each:
                    assert value in each["list"]
                elif "gauge" in metric["each"]:
                    assert isinstance(value, int) or value in ("True", "False") or datetime.fromisoformat(value)


# For each alert: series on which it must fire after 20 minutes, and the nearest on which it must not.
S = 'namespace="team-a",schedule="nightly"'
FAILED, REGRESSED = f'schedule_last_verdict{{{S},verdict="Failed"}}', f"schedule_last_regressed{{{S}}}"
STREAK, SUSPENDED = f"schedule_inconclusive_streak{{{S}}}", f"schedule_suspended{{{S}}}"
SCRAPES = 'scrapes_total{{source="kueue",outcome="{}"}}'.format
LAG = 'recorder_lag_seconds_bucket{{le="{}"}}'.format
CASES = {
    "Regression": ({REGRESSED: "1+0", FAILED: "1+0"}, {REGRESSED: "0+0"}),
    "RunFailed": ({FAILED: "1+0"}, {FAILED: "0+0"}),
    "NotMeasuring": ({STREAK: "3+0", SUSPENDED: "0+0"}, {STREAK: "3+0", SUSPENDED: "1+0"}),
    "ScheduleStalled": ({f"schedule_ready{{{S}}}": "0+0"}, {f"schedule_ready{{{S}}}": "1+0"}),
    "SlotMissed": tuple({f"schedule_last_missed_timestamp_seconds{{{S}}}": at} for at in ("60+0", "-30000+0")),
    "HistoryNotStored": tuple({f"schedule_history_stored{{{S}}}": stored} for stored in ("0+0", "1+0")),
    "OperatorDown": ({"build_info": None}, {}),
    "ScrapesFailing": tuple({SCRAPES("failed"): "0+1", SCRAPES("ok"): ok} for ok in ("0+0", "0+9")),
    "WatchGaps": tuple({'watch_gaps_total{reason="Silent"}': gaps} for gaps in ("0+1", "5+0")),
    "RecorderLate": tuple({LAG(0.25): quick, LAG(1): "0+60", LAG("+Inf"): "0+60"} for quick in ("0+50", "0+60")),
    "VolumeAlmostFull": tuple({"volume_free_bytes": free, "volume_size_bytes": "100+0"} for free in ("9+0", "11+0")),
    "NamespaceAlmostFull": tuple(
        {"namespace_volume_used_bytes": used, "namespace_volume_limit_bytes": "100+0"} for used in ("91+0", "89+0")
    ),
}


def test_each_alert_fires_on_its_cause_alone(promtool, tmp_path):
    rules = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
    assert {rule["alert"] for rule in rules} == {f"Kueuebench{name}" for name in CASES}

    def case(series, alerts):
        inputs = [
            {"series": f"kueuebench_{name}", "values": f"{values}x20"}
            for name, values in ({"build_info": "1+0"} | series).items()
            if values
        ]
        firing = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "20m",
            "exp_samples": [{"labels": f'{{alertname="Kueuebench{name}"}}', "value": 1} for name in alerts],
        }
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}

    tests = [one for name, (bad, good) in CASES.items() for one in (case(bad, [name]), case(good, []))]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "tests.yaml")


def test_the_alerts_read_only_series_that_the_operator_has(cluster, reader, measured):
    served = set(re.findall(r"^kueuebench_\w+", page(cluster, reader()).text, re.MULTILINE))
    conditional = {"schedule_last_regressed", "schedule_last_missed_timestamp_seconds"}
    assert conditional <= GAUGES.keys()
    assert set(re.findall(r"kueuebench_\w+", ALERTS.read_text())) - served <= {f"kueuebench_{n}" for n in conditional}
