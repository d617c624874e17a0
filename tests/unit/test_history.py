"""A schedule's history, its trends and its use as a baseline, built from a real run's record."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kueuebench.analysis.conclude import conclude
from kueuebench.api.errors import UserError
from kueuebench.api.policy import Baseline
from kueuebench.api.record import Reference
from kueuebench.api.schedule import ScheduleRef, maker, spec_digest
from kueuebench.artifacts import history
from kueuebench.artifacts.reader import StoredRun, read_record
from kueuebench.controller.schedules.schedule_history import Contents
from kueuebench.controller.server import series
from kueuebench.report import trends, trends_data

FIXTURE = Path(__file__).parent.parent / "fixtures" / "format-1"
RECORD = read_record(FIXTURE)
SPEC = {"queueName": "bench"}


def rows(number, *, verdict="Passed", kueue="v0.17.0", spec=SPEC, record=RECORD):
    status = {"phase": "Completed", "verdict": verdict, "finishedAt": f"2026-01-{number:02}T03:00:00Z"}
    run = {
        "metadata": {"namespace": "team-a", "name": f"nightly-{number}", "uid": f"uid-{number}"},
        "spec": spec,
        "status": status | ({"environment": {"kueueVersion": kueue}} if record else {}),
    }
    return history.rows_of(ScheduleRef("nightly", "uid"), run, record)


def runs_in(folder):
    return list(dict.fromkeys(pq.read_table(folder / history.FILE)["run"].to_pylist()))


def test_a_run_is_added_once_with_the_figures_of_its_record(tmp_path):
    for _ in range(2):
        history.append(tmp_path, rows(1), ())
    stored = pq.read_table(tmp_path / history.FILE).to_pylist()
    assert [(row["scenario"], row["variant"], row["count"]) for row in stored] == [r.key for r in RECORD.results]
    for row, result in zip(stored, RECORD.results, strict=True):
        assert row["turnaround_p95_milliseconds"] == result.turnaround.p95_milliseconds
        assert (row["admission_latency_p95_milliseconds"] is None) == (result.variant == "direct")


def test_a_write_that_fails_leaves_the_history_as_it_was(tmp_path, monkeypatch):
    def half(table, file, **options):
        file.write(b"PAR1")
        raise OSError(28, "No space left on device")

    history.append(tmp_path, rows(1), ())
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(pq, "write_table", half)
        history.append(tmp_path, rows(2), ())
    assert runs_in(tmp_path) == ["nightly-1"]


def test_a_full_history_drops_whole_old_runs_but_none_that_exists(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MAX_ROWS", 3 * len(RECORD.results) + 1)
    for number in range(1, 6):
        table = history.append(tmp_path, rows(number), {"uid-1"})
    assert runs_in(tmp_path) == ["nightly-1", "nightly-4", "nightly-5"]
    assert table.num_rows == 3 * len(RECORD.results)


def test_a_history_with_other_columns_goes_on(tmp_path):
    table = history.append(tmp_path, rows(1), ()).drop_columns(["retries"])
    pq.write_table(table.append_column("later", pa.array([7] * table.num_rows)), tmp_path / history.FILE)
    first, *_, last = history.append(tmp_path, rows(2), ()).to_pylist()
    assert (first["retries"], first["later"], last["later"]) == (None, 7, None)
    assert runs_in(tmp_path) == ["nightly-1", "nightly-2"]


@pytest.mark.parametrize(("version", "said"), [("2", "upgrade kueuebench"), (None, "damaged")])
def test_a_file_that_cannot_be_read_is_never_replaced(tmp_path, version, said):
    metadata = {"kueuebench.formatVersion": version} if version else {}
    pq.write_table(history.SCHEMA.empty_table().replace_schema_metadata(metadata), tmp_path / history.FILE)
    before = (tmp_path / history.FILE).read_bytes()
    for attempt in (lambda: history.append(tmp_path, rows(1), ()), lambda: trends.write(tmp_path)):
        with pytest.raises(UserError, match=said):
            attempt()
    assert (tmp_path / history.FILE).read_bytes() == before


def test_the_baseline_is_the_last_runs_that_passed_with_the_same_load(tmp_path):
    def marked(number, **facts):
        record = RECORD.model_copy(deep=True)
        for repeat in record.repeats:
            repeat.figures["turnaround.p95"] = number
        return rows(number, record=record, **facts)

    judged = SPEC | {"baseline": {"lastPassed": 2}, "timeout": "5m"}
    added = marked(1) + marked(2) + marked(3, spec=judged) + marked(4, verdict="Failed")
    table = history.append(tmp_path, added + marked(5, spec=SPEC | {"job": {"cpu": 2}}), ())
    runs, repeats = history.last_passed(table, spec_digest(SPEC), 2)
    assert (runs, len(repeats)) == (2, 2 * len(RECORD.repeats))
    assert {repeat.figures["turnaround.p95"] for repeat in repeats} == {2, 3}
    assert history.last_passed(table, "other", 2) == (0, [])


@pytest.mark.parametrize(
    ("asked", "verdict"),
    [
        ({"lastPassed": 5}, "Passed"),
        ({"lastPassed": 5, "schedule": "nightly"}, "Passed"),
        ({"lastPassed": 5, "schedule": "other"}, "Inconclusive"),
        ({"lastPassed": 1}, "Inconclusive"),
        ({"run": "before"}, "Inconclusive"),
    ],
)
def test_only_a_history_that_will_grow_enough_may_pass_unchecked(asked, verdict):
    run = StoredRun(FIXTURE)
    assert run.record.verdict == "Passed" and min(result.repeats for result in run.record.results) == 1
    run.record.schedule, run.record.baseline = "nightly", Reference(description="the history")
    run.record.spec.baseline = Baseline.model_validate(asked)
    conclusion = conclude(run.record, run)
    assert {check.outcome for check in conclusion.checks if check.name == "NoRegression"} == {"NotCheckable"}
    assert conclusion.verdict == verdict


def test_the_gate_names_the_counts_that_its_baseline_lacks():
    run = StoredRun(FIXTURE)
    run.record.spec.baseline = Baseline(run="before")

    def gate(repeats):
        run.record.baseline = Reference(description="before", repeats=repeats * 4)
        return next(c for c in conclude(run.record, run).checks if (c.name, c.scenario) == ("NoRegression", "sweep"))

    whole = gate(RECORD.repeats)
    assert whole.outcome == "Passed" and "not compared" not in whole.message
    partial = gate([repeat for repeat in RECORD.repeats if repeat.count != 4])
    assert partial.outcome == "Passed" and partial.message.endswith("not compared: 4 Jobs through Kueue")


def test_only_a_controlling_owner_reference_names_the_maker():
    owner = {"apiVersion": "kueuebench.io/v1alpha1", "kind": "BenchmarkSchedule", "name": "n", "uid": "u"}
    assert maker({"ownerReferences": [owner | {"controller": True}]}) == ("n", "u")
    assert maker({"ownerReferences": [owner], "labels": {"kueuebench.io/schedule": "n"}}) is None


def test_trends_mark_each_change_once_and_keep_text_as_text(tmp_path):
    bigger = RECORD.model_copy(deep=True)
    next(iter(bigger.queues.cluster_queues.values())).quotas[0].nominal *= 2
    new, later = "<b>$v0.18$</b>", {"record": bigger, "spec": SPEC | {"profile": "cluster-scale"}}
    added = rows(1) + rows(2, record=None, verdict="Inconclusive") + rows(3) + rows(4, kueue=new, verdict="Failed")
    table = history.append(tmp_path, added + rows(5, kueue=new, record=bigger) + rows(6, kueue=new, **later), ())
    assert [entry.changes for entry in trends_data.entries(table.to_pylist())] == [
        [],
        [],
        [],
        [f"Kueue went from v0.17.0 to {new}"],
        ["the queue spec changed"],
        ["the run's spec changed"],
    ]
    page, *pictures = trends.write(tmp_path)
    html = page.read_text()
    assert "4 passed, 1 failed, 1 inconclusive" in html
    assert "to &lt;b&gt;$v0.18$" in html and new not in html
    assert len(pictures) == len({result.scenario for result in RECORD.results}) == html.count("<figure")


def test_trends_of_a_schedule_that_never_measured(tmp_path):
    history.append(tmp_path, rows(1, record=None, verdict="Inconclusive"), ())
    (page,) = trends.write(tmp_path)
    assert "A trend needs three runs" in page.read_text()


def test_metrics_leave_out_figures_that_cannot_be_trusted(tmp_path):
    def readings(number, record):
        contents = Contents.of(tmp_path, history.append(tmp_path, rows(number, record=record), ()))
        return {name for name, _, _ in series.of_history(contents, f"nightly-{number}")}

    shared = RECORD.model_copy(deep=True)
    for result in shared.results:
        result.control_plane.overlapped = True
    assert {"admission_latency_seconds", "kueue_cpu_cores"} <= readings(1, RECORD)
    assert {"admission_latency_seconds", "kueue_cpu_cores"} & readings(2, shared) == {"admission_latency_seconds"}
    assert readings(3, RECORD.model_copy(update={"repeats": []})) == {"inconclusive_streak", "info"}
