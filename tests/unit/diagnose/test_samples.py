"""Real failed jobs of Kueue's CI, kept outside the repository. The expected answers are model-labelled."""

from pathlib import Path

import pytest

from tests.unit.diagnose.server import JOB, serving
from tests.unit.diagnose.trees import causes, diagnose

SAMPLES = Path(__file__).parents[4] / "shared" / "samples"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared is absent")


def places(finding):
    return {("/".join(cited["file"].split("/")[-2:]), cited["line"]) for cited in finding["evidence"]}


def test_a_slow_pod_exit():
    document = diagnose(SAMPLES / "slow-pod-exit")
    assert causes(document) == ["SlowExit", "SlowExit", "Undetermined"]
    first, second, untraced = document["findings"]
    kubelet = "kind-worker1-worker/kubelet.log"
    assert places(first) == {("c/0.log", 6), (kubelet, 757), (kubelet, 771), (kubelet, 886), (kubelet, 889)}
    assert "37 s later" in first["message"] and "5 s after" in first["message"]
    assert {(kubelet, 760), (kubelet, 894)} <= places(second)
    assert "kind-manager-worker/kubelet.log" in untraced["missing"]


def test_the_report_alone_gives_the_same_causes():
    assert causes(diagnose(SAMPLES / "slow-pod-exit" / "artifacts")) == ["SlowExit", "SlowExit", "Undetermined"]


def test_timeouts_alone_name_no_cause():
    assert causes(diagnose(SAMPLES / "slow-pod-exit" / "build-log.txt")) == ["Undetermined"] * 3


def test_a_webhook_timeout():
    (found,) = diagnose(SAMPLES / "webhook-timeout")["findings"]
    assert found["cause"] == "WebhookUnreachable"
    assert places(found) == {("build-log.txt", 986), ("build-log.txt", 995), ("kube-apiserver/0.log", 349)}
    assert causes(diagnose(SAMPLES / "webhook-timeout" / "build-log.txt")) == ["WebhookUnreachable"]


@pytest.mark.parametrize("name", ["slow-pod-exit", "webhook-timeout"])
@pytest.mark.parametrize("route", ["view/gs", "gcs"])
def test_a_download_gives_the_same_findings(tmp_path, name, route):
    with serving(SAMPLES / name) as server:
        document = diagnose(f"{server.url}/{route}/{JOB}", into=tmp_path)
    assert document["findings"] == diagnose(SAMPLES / name)["findings"]
