"""A damaged run.json is bad input to every command that reads a run, with the cause."""

import json

import pytest
from typer.testing import CliRunner

from kueuebench.api.errors import UserError
from kueuebench.api.record import Attempt
from kueuebench.artifacts.reader import read_record
from kueuebench.cli.main import app
from tests.unit.report.runs import FIXTURE, copy, edit_record


def invoke(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def queued_batch(run):
    return next(step for step in run["steps"] if step["variant"] == "kueue")["batches"][0]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda run: run.pop("steps"), "attempts[0]: steps has no index 0"),
        (lambda run: run.pop("queues"), "queues.localQueues has no 'bench'"),
        (lambda run: run["queues"].pop("clusterQueues"), "queues.clusterQueues has no"),
        (lambda run: run.pop("attempts"), "results[0]: steps and attempts have no measurement"),
        (lambda run: run.pop("uid"), "uid: this field is missing"),
        (lambda run: run["steps"][0].update(scenario="other"), "steps[0]: spec.scenarios has no 'other'"),
        (lambda run: run["attempts"][1].update(step=-1), "attempts[1]: steps has no index -1"),
        (lambda run: run["attempts"].append(run["attempts"][0]), "is listed twice"),
        (lambda run: run["steps"][1].update(index=0), "steps[1]: another step has the index 0"),
        (lambda run: run["steps"][0].update(batches=[]), "steps[0]: it has no batches"),
        (lambda run: queued_batch(run).update(jobClass="other"), "have no class 'other'"),
        (lambda run: queued_batch(run).update(queue="other"), "queues.localQueues has no 'other'"),
        (lambda run: queued_batch(run).pop("queue"), "it has no queue"),
        (lambda run: run.update(steps={}), "steps: must be a valid list"),
        (lambda run: run["steps"][0].update(count="many"), "steps[0].count: must be a valid integer"),
        (lambda run: run.update(formatVersion="1"), "formatVersion"),
    ],
)
def test_every_command_names_the_damage(tmp_path, damage, cause):
    folder = edit_record(copy(tmp_path), damage)
    for command in (["report", folder], ["compare", FIXTURE, folder], ["diagnose", folder]):
        with pytest.raises(UserError, match=r"run\.json is not the record of a run") as error:
            invoke(*command)
        assert cause in str(error.value)


@pytest.mark.parametrize("content", [b"", b"[]", b"null", b'{"formatVersion": 1', b"[" * 5000, b"\xff"])
def test_what_is_no_record_at_all(tmp_path, content):
    (tmp_path / "run.json").write_bytes(content)
    with pytest.raises(UserError, match=r"not JSON|formatVersion is missing"):
        read_record(tmp_path)


@pytest.mark.parametrize("planned", [[], ["steps", "queues"]])
def test_a_run_that_measured_nothing_is_valid(tmp_path, planned):
    whole = json.loads((FIXTURE / "run.json").read_text())
    kept = ["formatVersion", "name", "namespace", "uid", "spec", *planned]
    (tmp_path / "run.json").write_text(json.dumps({key: whole[key] for key in kept}))
    assert read_record(tmp_path).counted() == []
    assert invoke("compare", FIXTURE, tmp_path).exit_code == 3


def test_a_step_is_found_without_a_search_and_also_when_out_of_order():
    class Unsearchable(list):
        def __iter__(self):
            raise AssertionError("the steps were searched")

    record = read_record(FIXTURE)
    steps = record.steps
    for arranged in (Unsearchable(steps), steps[::-1]):
        record.steps = arranged
        assert [record.step(Attempt(step=step.index)) for step in steps] == steps
