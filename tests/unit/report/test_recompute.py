"""`report --recompute` believes the tables, and leaves the stored files alone."""

import csv
import json
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from kueuebench import report
from kueuebench.api.errors import UserError
from kueuebench.api.evidence import EVIDENCE, Evidence, Observation
from kueuebench.artifacts import files
from kueuebench.cli.main import app
from tests.unit.builders import FIXTURES
from tests.unit.report import runs


@pytest.fixture(autouse=True)
def chartless(monkeypatch):
    monkeypatch.setattr(report, "can_draw", lambda: False)


def recompute(folder, *flags):
    before = {path: path.read_bytes() for path in folder.iterdir() if path.suffix == ".parquet" or path.stem == "run"}
    done = CliRunner().invoke(app, ["report", str(folder), "--recompute", *flags], catch_exceptions=False)
    assert {path: path.read_bytes() for path in before} == before
    return done


def as_json(folder):
    done = recompute(folder, "--json")
    return done.exit_code, json.loads(done.stdout)


@pytest.mark.parametrize(
    "run",
    [runs.FIXTURE, runs.KINDS, runs.CANCELLED, FIXTURES / "cohort", FIXTURES / "real-node-brief"],
    ids=lambda f: f.name,
)
def test_a_stored_run_gives_its_verdict_again_whatever_that_is(tmp_path, run):
    code, said = as_json(runs.copy(tmp_path, run))
    assert code == 0
    assert said["storedVerdict"] == said["recomputedVerdict"] == json.loads((run / "run.json").read_text())["verdict"]


def test_a_run_that_agrees_says_so_and_gives_the_same_sheets(tmp_path):
    runs.conclude_again(runs.copy(tmp_path))
    sheets = {path: path.read_bytes() for path in report.write(tmp_path) if path.suffix in (".csv", ".json", ".xml")}
    assert "are those in run.json" in recompute(tmp_path).stdout
    assert {path: path.read_bytes() for path in sheets} == sheets


def test_a_doctored_verdict_is_found_out(tmp_path):
    runs.edit_record(runs.conclude_again(runs.copy(tmp_path)), lambda document: document.update(verdict="Failed"))
    done = recompute(tmp_path)
    assert done.exit_code == 1
    assert done.stdout.splitlines()[:2] == [
        "Recomputed from the tables: Passed. run.json says Failed, and differs in 1 field.",
        '  verdict: stored "Failed", recomputed "Passed"',
    ]
    assert (tmp_path / "report.md").read_text().splitlines()[0].endswith(": Passed")
    assert all("run.json says Failed" in (tmp_path / name).read_text() for name in ("report.md", "report.html"))


def test_a_doctored_figure_is_named_and_the_report_has_the_true_one(tmp_path):
    runs.conclude_again(runs.copy(tmp_path))
    runs.edit_record(tmp_path, lambda document: document["results"][0]["turnaround"].update(p95Milliseconds=1))
    code, said = as_json(tmp_path)
    with (tmp_path / "results.csv").open() as file:
        true = int(next(csv.DictReader(file))["turnaround.p95Milliseconds"])
    assert code == 0 and true > 1
    assert said["changes"] == [
        {"path": "results[sweep/kueue/4].turnaround.p95Milliseconds", "stored": 1, "recomputed": true}
    ]


def test_a_fault_in_the_events_fails_a_run_that_is_stored_as_passed(tmp_path):
    def release_last(rows):
        release = next(row for row in rows if (row["scenario"], row["event"]) == ("deep", "quota_released"))
        return [*(row for row in rows if row is not release), release]

    runs.edit_table(runs.copy(tmp_path), "events.parquet", release_last)
    code, said = as_json(tmp_path)
    assert (code, said["storedVerdict"], said["recomputedVerdict"]) == (1, "Passed", "Failed")
    assert {"path": "checks[deep/QuotaRespected].outcome", "stored": "Passed", "recomputed": "Failed"} in said[
        "changes"
    ]
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().attrib["failures"] == "2"


def test_the_findings_are_diagnosed_from_the_evidence_which_must_be_whole(tmp_path):
    step = json.loads((runs.CANCELLED / "run.json").read_text())["attempts"][-1]["step"]
    seen = [
        Observation(step=step, kind="LocalQueue", state="Inactive", reason="Stopped", message="it is stopped"),
        Observation(step=step, kind="Workload", state="Pending", count=2),
        Observation(step=step, kind="Ending", reason="Stalled"),
    ]
    (runs.copy(tmp_path, runs.CANCELLED) / EVIDENCE).write_bytes(Evidence(observations=seen).dump())
    listed = {"name": EVIDENCE, "bytes": 1, "sha256": files.sha256(tmp_path / EVIDENCE)}
    runs.edit_record(tmp_path, lambda document: document["artifacts"].append(listed))
    assert any("QueueMissingOrStopped" in change["path"] for change in as_json(tmp_path)[1]["changes"])
    (tmp_path / EVIDENCE).unlink()
    with pytest.raises(UserError, match=r"evidence\.json is missing"):
        recompute(tmp_path)


def test_it_needs_a_run_with_its_tables(tmp_path):
    (tmp_path / "history.parquet").touch()
    with pytest.raises(UserError, match="--recompute needs a run's folder"):
        recompute(tmp_path)
    runs.edit_record(runs.copy(tmp_path), lambda document: document.update(artifacts=[]))
    (tmp_path / "events.parquet").unlink()
    with pytest.raises(UserError, match="cannot read the tables"):
        recompute(tmp_path)
