"""What a reader sees first, and the tables that follow."""

import re

from hypothesis import given
from hypothesis import strategies as st

from kueuebench.analysis.conclude import conclude
from kueuebench.api.figures import FIGURES
from kueuebench.api.policy import Threshold
from kueuebench.artifacts.reader import StoredRun, read_record
from kueuebench.cli import summary, terminal
from kueuebench.report import content, markdown, meanings, overview, page, result_tables, time_split
from kueuebench.report.table import ABSENT, Table
from tests.unit.report import runs


def with_thresholds(folder, *thresholds):
    run = StoredRun(folder)
    record = run.record
    record.spec.thresholds = [Threshold.model_validate(each) for each in thresholds]
    return record.model_copy(update=dict(conclude(record, run)))


def test_a_passed_threshold_shows_the_value_nearest_its_bound():
    metric = {"scenario": "sweep", "metric": "admissionLatency.p95"}
    record = with_thresholds(runs.FIXTURE, metric | {"max": "5s"}, metric | {"min": "1ms"})
    assert [line.message for line in overview.of_record(record).thresholds] == [
        "admissionLatency.p95 is 523 ms (16 Jobs through Kueue), within max 5s",
        "admissionLatency.p95 is 204 ms (4 Jobs through Kueue), within min 1ms",
    ]


def test_a_failed_threshold_comes_first_with_its_meaning_and_is_told_once():
    record = with_thresholds(runs.FIXTURE, {"metric": "admissionLatency.p95", "max": "5s"})
    found = overview.of_record(record)
    assert [(line.outcome, line.scenario) for line in found.thresholds] == [
        ("Failed", "deep"),
        ("Passed", "sweep"),
        ("Passed", "evict"),
    ]
    assert record.verdict == "Failed" and found.reasons == []
    for text in (markdown.summary(record), page.of_run(record, []).decode()):
        assert text.index("above the max of 5s") < text.index("until Kueue first admits it") < text.index("Findings")


def test_a_threshold_on_a_class_says_how_many_jobs_that_is():
    record = with_thresholds(runs.FIXTURE, {"metric": "preemptions", "className": "low", "max": 0})
    assert "(class low, 8 of 24 Jobs through Kueue)" in overview.of_record(record).thresholds[0].message
    assert content.gist(record).startswith("1 threshold broke. ")


def test_a_table_too_wide_for_the_terminal_is_shown_in_parts(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "PIPED_WIDTH", 60)
    jobs = result_tables.results(read_record(runs.FIXTURE))[0]
    summary.show_table(jobs)
    shown = capsys.readouterr().out
    assert shown.count("24 Jobs through Kueue") > 1 and all(cell in shown for row in jobs.rows for cell in row)


def test_a_threshold_that_the_run_never_reached_is_listed():
    record = with_thresholds(runs.CANCELLED, {"scenario": "control", "metric": "turnaround.p95", "max": "5s"})
    (line,) = overview.of_record(record).thresholds
    assert line.outcome == "NotCheckable" and "did not get that far" in line.message


def test_a_capacity_search_shows_its_threshold_on_both_sides_of_the_limit():
    found = overview.of_record(read_record(runs.KINDS))
    (line,) = (line for line in found.thresholds if line.outcome == "Searched")
    assert re.fullmatch(r".* at 3 per second\), within .*; .* per second\), above the max .*", line.message)
    assert any("3 Jobs/s kept the thresholds" in answer for answer in found.answers)


def test_a_rate_that_the_search_never_tried_is_no_doubt():
    record = read_record(runs.KINDS)
    record.spec.thresholds = [Threshold(metric="turnaround.p95", variant="rate-64", max="1s")]
    assert "NotCheckable" not in {line.outcome for line in overview.of_record(record).thresholds}


def test_a_bar_that_lacks_the_time_on_the_node_says_so():
    result = read_record(runs.FIXTURE).results[0]
    result.time_split.start_milliseconds = result.time_split.run_milliseconds = None
    assert time_split.of([result])[0].bars[0].caption == "4 Jobs through Kueue (without the time on the node)"


def test_a_caption_counts_the_jobs_of_all_classes():
    evict = read_record(runs.FIXTURE).results[-1]
    assert (evict.count, evict.caption) == (8, "24 Jobs through Kueue")


def test_every_figure_has_a_meaning_and_every_table_gives_them():
    assert all(len(meanings.of(name)) > 5 for name in FIGURES)
    for folder in (runs.FIXTURE, runs.KINDS, runs.CANCELLED):
        for table in result_tables.results(read_record(folder)):
            assert set(table.headings[table.text_columns :]) <= set(table.meanings), table.title


def test_a_column_with_one_value_is_told_once():
    rows = [["sweep", "2 Jobs", "0", ABSENT, "1 s"], ["sweep", "4 Jobs", "0", ABSENT, "2 s"]]
    table = Table("Jobs", ["Scenario", "Load", "Failed", "Start", "Wait"], rows).condensed()
    assert (table.headings, table.text_columns) == (["Load", "Wait"], 1)
    assert table.in_every_row == "In every row: Scenario sweep; Failed 0."


@given(st.lists(st.lists(st.sampled_from(["1", "2", ABSENT]), min_size=4, max_size=4), min_size=1, max_size=3))
def test_condensing_loses_no_value(rows):
    table = Table("", list("abcd"), rows).condensed()
    for before, after in zip(rows, table.rows, strict=True):
        shown = dict(zip(table.headings, after, strict=True)) | dict(table.common)
        assert [shown.get(heading, ABSENT) for heading in "abcd"] == before
