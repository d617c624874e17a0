"""Our own runs, from evidence alone. tests/e2e/test_diagnosis.py causes the failures for real."""

import json
from pathlib import Path

import pytest

from kueuebench.api.errors import UserError
from kueuebench.api.evidence import Evidence, Observation
from kueuebench.api.record import Ending
from kueuebench.api.results import Check, Finding
from kueuebench.artifacts.reader import read_record
from kueuebench.diagnose import observing, runs
from tests.unit.diagnose.trees import causes, diagnose

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format-1"
HOOK = 'failed calling webhook "mjob.kb.io": connection refused'
UNSCHEDULABLE = {"kind": "Pod", "state": "Unschedulable", "message": "0/2 nodes are available"}
FULL = {"kind": "Workload", "state": "Pending", "message": "insufficient unused quota for cpu"}
IDLE = {"kind": "Progress", "state": "IdleSeconds", "count": 30}
FITS = {"kind": "Queueing", "state": "Fits", "names": ["q"]}


def ended(reason, *seen, message="it ended"):
    record = read_record(FIXTURE)
    record.ending = Ending(
        phase=reason if reason in ("Cancelled", "Completed") else "Failed", reason=reason, message=message
    )
    record.findings = []
    rows = [{"kind": "Ending", "reason": reason, "message": message}, *seen]
    return record, Evidence(observations=[Observation(step=0, **row) for row in rows]).dump()


def stored(folder, record, evidence):
    (folder / "run.json").write_text(json.dumps(record.wire(), indent=2))
    if evidence:
        (folder / "evidence.json").write_bytes(evidence)
    return folder


@pytest.mark.parametrize(
    ("reason", "seen", "expected"),
    [
        (
            "Stalled",
            [UNSCHEDULABLE, FULL, {"kind": "Workload", "state": "Admitted"}],
            ["PodDoesNotFitANode", "Stalled"],
        ),
        ("Braked", [UNSCHEDULABLE], ["Braked"]),
        ("Cancelled", [UNSCHEDULABLE], []),
        ("Cancelled", [UNSCHEDULABLE, IDLE], ["PodDoesNotFitANode"]),
        ("TimedOut", [FULL, {"kind": "Workload", "state": "Admitted"}], ["TimedOut"]),
        ("Completed", [{"kind": "Pod", "state": "NeverStarted", "reason": "ImagePullBackOff"}], ["Image"]),
        ("Completed", [{"kind": "Pod", "state": "NeverStarted", "reason": "Unschedulable"}], ["PodDoesNotFitANode"]),
        (
            "Stalled",
            [{"kind": "Pod", "state": "Waiting", "reason": "CreateContainerError"}],
            ["StartFailure", "Stalled"],
        ),
        ("Stalled", [FULL | {"message": "resource gpu unavailable in ClusterQueue"}], ["CanNeverFit", "Stalled"]),
        ("Stalled", [FULL | {"message": "Exceeded the PodsReady timeout"}], ["EvictedOrBlocked", "Stalled"]),
        ("Stalled", [IDLE, {"kind": "Job", "state": "AdmittedButSuspended"}], ["AdmittedNotStarted", "Stalled"]),
        ("Stalled", [IDLE, FITS, {"kind": "Neighbours", "state": "Waiting"}], ["HeadOfLine", "Stalled"]),
        ("TimedOut", [FITS, {"kind": "Neighbours", "state": "Waiting", "count": 0}], ["TimedOut"]),
        ("Stalled", [{"kind": "Webhook", "state": "Failed", "message": HOOK.replace("kb.io", "corp")}], ["Stalled"]),
    ],
)
def test_status_and_the_command_agree(tmp_path, reason, seen, expected):
    record, evidence = ended(reason, *seen)
    assert [finding.cause for finding in runs.findings(record, evidence)] == expected
    assert causes(diagnose(stored(tmp_path, record, evidence))) == (
        ["Undetermined"] if expected == ["Stalled"] else expected
    )


def test_only_a_contradicted_bottleneck_is_dropped():
    record, evidence = ended("Stalled", UNSCHEDULABLE)
    here = record.steps[0].scenario
    record.findings = [
        Finding(cause=cause, scenario=where, message="")
        for cause, where in [("Quota", here), ("Scheduler", here), ("Quota", "elsewhere")]
    ]
    found = [(finding.cause, finding.scenario) for finding in runs.findings(record, evidence)]
    assert found == [("PodDoesNotFitANode", here), ("Stalled", None), ("Scheduler", here), ("Quota", "elsewhere")]


def test_without_evidence_the_record_is_cited(tmp_path):
    assert causes(diagnose(stored(tmp_path, ended("CreateFailed", message=HOOK)[0], None))) == [
        "WebhookUnreachable",
        "CreateFailed",
    ]
    (found,) = diagnose(stored(tmp_path, ended("Stalled")[0], None))["findings"]
    assert (found["cause"], found["missing"]) == ("Undetermined", ["evidence.json"])


@pytest.mark.parametrize(
    ("seen", "why"),
    [([], "the platform's limit kueueLogs"), ([{"kind": "Gap", "state": "kueue_log", "message": "cut"}], "cut")],
)
def test_it_says_why_kueues_log_is_missing(tmp_path, seen, why):
    (found,) = diagnose(stored(tmp_path, *ended("Stalled", *seen)))["findings"]
    assert found["missing"] == [f"Kueue's log ({why})"]


def test_a_missed_threshold_is_named(tmp_path):
    record, _ = ended("Completed")
    record.checks.append(Check(name="Threshold", kind="Policy", scenario="s", outcome="Failed", message="p95 was 3 s"))
    (found,) = diagnose(stored(tmp_path, record, None))["findings"]
    assert found["cause"] == "ThresholdMissed" and "p95 was 3 s" in found["evidence"][0]["text"]


def test_a_missed_threshold_comes_with_what_limited_its_scenario(tmp_path):
    record, _ = ended("Completed")
    record.checks.append(Check(name="Threshold", kind="Policy", scenario="s", outcome="Failed", message="p95 was 3 s"))
    record.findings = [Finding(cause="Quota", scenario=name, message="Raise it.") for name in ("s", "other")]
    diagnosis = diagnose(stored(tmp_path, record, None))
    assert diagnosis["notes"] == ["The run's finding for s is Quota. Raise it."]
    assert "p95" not in diagnosis["subjects"][-1]["observed"]


@pytest.mark.parametrize("outcome", ["Passed", "Failed"])
def test_a_run_that_has_not_ended_is_said_to_have_no_verdict(tmp_path, outcome):
    record = read_record(FIXTURE)
    record.ending = record.verdict = None
    record.checks.append(Check(name="Threshold", kind="Policy", scenario="s", outcome=outcome, message="p95 was 3 s"))
    diagnosis = diagnose(stored(tmp_path, record, None))
    (said,) = diagnosis.get("notes") or [subject["observed"] for subject in diagnosis["subjects"]]
    assert "no verdict yet" in said


def test_a_run_that_passed_has_no_findings():
    assert diagnose(FIXTURE)["findings"] == []


def test_damaged_evidence_is_refused(tmp_path):
    record, evidence = ended("Stalled", UNSCHEDULABLE)
    with pytest.raises(UserError, match="fetch the run again"):
        diagnose(stored(tmp_path, record, evidence[:-20]))


def test_a_preemptor_stays_unnamed():
    message = "Preempted to accommodate a workload (UID: 7, JobUID: 8) due to priority; preemptor path: /payroll"
    condition = {"type": "Evicted", "status": "True", "reason": "Preempted", "message": message}
    seen = observing.workload(0, {"metadata": {"name": "w"}, "spec": {}, "status": {"conditions": [condition]}})
    assert (seen.state, seen.message) == ("Evicted", "Preempted to accommodate a workload")
