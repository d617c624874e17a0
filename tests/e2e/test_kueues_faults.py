"""Kueue's real faults fail the right check, and random set-ups raise no false alarm."""

import json

import pytest
import yaml

from kueuebench.sandbox import Options, Sandbox
from tests.e2e.harness import Cluster, cli
from tests.e2e.how_to import ROOT
from tests.soak.cases import Case
from tests.soak.running import run_together

BUGS = ROOT / "manifests/examples/known-bugs"
CAUGHT_BY = {
    "counted-twice": "AdmissionChecksKept",
    "excluded-resource": "TopologyKept",
    "flavor-passed-by": "NoStall",
    "lost-eviction": "NoStall",
    "preemption-loop": "NoPreemptionLoop",
    "shared-nodes": "TopologyKept",
}
SEEDS = (0, 15, 30)


def test_a_few_seeds_of_the_soak(tmp_path):
    passed = set()
    for outcome in run_together([Case(seed) for seed in SEEDS], tmp_path, len(SEEDS)):
        if outcome.kueue_forgot_a_victim():
            assert [failure.partition(":")[0] for failure in outcome.failures] == ["NoStall"], outcome.case.seed
        else:
            assert outcome.failures + outcome.doubts() == [], outcome.case.seed
        passed |= {check["name"] for check in outcome.status["checks"] if check["outcome"] == "Passed"}
    assert passed >= {"QuotaRespected", "NoStall", "NoStarvation", "FlavorsMatch", "TopologyKept", "PodsReadyKept"}


def test_the_manual_lists_every_known_bug():
    page = (ROOT / "docs/checks.md").read_text().splitlines()
    assert {path.name for path in BUGS.iterdir()} == set(CAUGHT_BY)
    for name, check in CAUGHT_BY.items():
        assert any(line.startswith(f"| `{name}` |") and f"| `{check}` |" in line for line in page)


@pytest.mark.faults
@pytest.mark.parametrize("name", CAUGHT_BY)
def test_a_known_bug(name, tmp_path):
    done = cli(
        "run", "--sandbox", "--setup", BUGS / name / "setup.yaml", "-f", BUGS / name / "run.yaml", "-o", tmp_path
    )
    record = json.loads((tmp_path / "run.json").read_text())
    failed = {check["name"] for check in record["checks"] if check["outcome"] == "Failed"}
    assert done.returncode != 0 and record["verdict"] == "Failed" and CAUGHT_BY[name] in failed, done.stdout


@pytest.mark.faults
def test_the_crash_that_the_soak_found(tmp_path):
    case = ROOT / "tests/soak/found/crash-without-cohort"
    sandbox = Sandbox(tmp_path / "sandbox")
    sandbox.up(Options(setup=(case / "setup.yaml",)), lambda _: None)
    try:
        done = Cluster(sandbox).platform.cli("run", "-f", case / "run.yaml", "-o", tmp_path / "out")
    finally:
        sandbox.down(grace=0)
    assert done.returncode == 2 and "Kueue was down" in done.stdout
    log = (tmp_path / "sandbox/logs/kueue.log").read_text()
    assert "nil pointer dereference" in log and "fairsharing/ordering.go" in log


@pytest.mark.faults
@pytest.mark.parametrize(
    ("strategies", "outcome"),
    [({}, "Failed"), ({"strategy": "StrictFIFO"}, "Passed"), ({"strategy": "BestEffortFIFO"}, "Passed")],
    ids=["mixed", "strict", "best-effort"],
)
def test_the_unfair_shares_that_the_soak_found(strategies, outcome, tmp_path):
    case = ROOT / "tests/soak/found/strict-sibling"
    run = yaml.safe_load((case / "run.yaml").read_text())
    for queue in run["spec"]["scenarios"][0]["queues"]:
        queue.update(strategies)
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(run))
    done = cli("run", "--sandbox", "--setup", case / "setup.yaml", "-f", tmp_path / "run.yaml", "-o", tmp_path / "out")
    checks = json.loads((tmp_path / "out/run.json").read_text())["checks"]
    (shares,) = (check for check in checks if check["name"] == "SharesFair")
    assert shares["outcome"] == outcome, shares["message"]
    assert ("give the queues one queueingStrategy" in done.stdout) == (outcome == "Failed")
