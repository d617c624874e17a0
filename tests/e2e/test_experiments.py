"""The how-to pages' experiments, cut to one round. `make bench` runs them until the answer is clear."""

import json
import re
import signal

import psutil
import pytest

from kueuebench.sandbox import install
from tests.e2e import how_to


def apiservers(folder):
    found = psutil.process_iter(["name", "cwd"])
    return [each for each in found if each.info["name"] == "kube-apiserver" and str(folder) in (each.info["cwd"] or "")]


def test_compare_two_configurations_until_ctrl_c(tmp_path):
    (command,) = how_to.blocks("compare-configurations.md")
    process = how_to.shell(f"exec {command.rstrip()} {how_to.BUSY_MACHINE}", tmp_path)
    said, running = [], set()
    for line in process.stderr:
        said.append(line)
        running.add(len(apiservers(tmp_path)))
        if "Round 2" in line:
            process.send_signal(signal.SIGINT)
            break
    shown, rest = process.communicate(timeout=120)
    assert process.returncode == 3, "".join(said) + rest
    assert re.findall(r"Round (\d), (\S+): starting", "".join(said)) == [
        ("1", "strict"),
        ("1", "best-effort"),
        ("2", "best-effort"),
    ]
    assert max(running) == 1 and not apiservers(tmp_path) and not list((tmp_path / "tmp").iterdir())

    found = json.loads((tmp_path / "order/comparison.json").read_text())
    assert (found["rounds"], found["stopped"], found["outcome"]) == (1, "Interrupted", "CannotTell")
    (comparison,) = found["comparisons"]
    changes = {row["className"]: row["change"] for row in comparison["byClass"] if row["metric"] == "meanAdmission"}
    assert changes["narrow"] < 0 < changes["wide"]
    strategy = {"path": "ClusterQueue research.spec.queueingStrategy", "base": "StrictFIFO", "new": "BestEffortFIFO"}
    assert comparison["changes"] == [strategy]
    assert found["summary"] in shown and (tmp_path / "order/comparison.md").read_text().startswith(found["summary"])
    assert (tmp_path / "order/strict/round-1/events.parquet").exists()
    assert "HostKeptUp" not in (tmp_path / "order/strict/round-1/run.json").read_text()


@pytest.mark.faults
def test_check_an_upgrade(tmp_path):
    """To the one release that every build machine has, and with one Job, since no change is to be found."""
    script = "".join(how_to.blocks("check-an-upgrade.md")).replace("v0.19.2", install.KUEUE.version)
    spec = {
        "queueName": "main",
        "job": {"duration": "1ms"},
        "scenarios": [{"name": "one", "type": "control", "counts": [1]}],
    }
    run = {"apiVersion": "kueuebench.io/v1alpha1", "kind": "BenchmarkRun", "metadata": {"name": "one"}, "spec": spec}
    (tmp_path / "one.json").write_text(json.dumps(run))
    process = how_to.shell(f"{script.rstrip()} --rounds 1 -f one.json {how_to.BUSY_MACHINE}", tmp_path)
    shown, said = process.communicate(timeout=600)
    assert process.returncode == 3 and "run 3 rounds or more" in shown, shown + said
    found = json.loads((tmp_path / "upgrade/comparison.json").read_text())
    assert (found["arms"], found["stopped"], found["comparisons"][0]["changes"]) == (["current", "next"], "Rounds", [])
    record = json.loads((tmp_path / "upgrade/next/round-1/run.json").read_text())
    assert (record["environment"]["kueueVersion"], record["results"][0]["completed"]) == (install.KUEUE.version, 1)
