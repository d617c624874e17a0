"""The files that `report` writes, on real runs."""

import csv
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from kueuebench import report
from kueuebench.api.errors import UserError
from kueuebench.artifacts.reader import read_record
from kueuebench.report import junit, markdown, page, text
from kueuebench.report.pictures import Chart, Panel
from tests.unit.report import runs

CHARTS = {
    *(f"{name}_by_job_count" for name in ("throughput", "completion_ratio", "tail_turnaround", "turnaround_overhead")),
    *("performance_overview", "eviction_pressure_by_priority", "workload_runtime_timeline", "eviction_heatmap"),
    *("observation_overview", "controller_resource_overview", "apiserver_pressure", "queue_pressure"),
    *("latency_distribution", "time_split", "quota_use"),
}
TEXT_FILES = ["report.html", "report.md", "junit.xml", "results.csv", "jobs.csv", "dataitems.json"]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def chartless(monkeypatch):
    monkeypatch.setattr(report, "can_draw", lambda: False)


def written(folder):
    return {path.name: path.read_text() for path in report.write(folder) if path.suffix != ".png"}


def sheet(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_a_run_of_every_kind_gets_every_file_and_chart(tmp_path):
    paths = report.write(runs.copy(tmp_path, runs.KINDS))
    assert [path.name for path in paths[:6]] == TEXT_FILES
    assert {path.stem for path in paths[6:]} == CHARTS
    for path in paths[6:]:
        with Image.open(path) as image:
            assert image.width > 900 and len(image.getcolors()) > 10
    html = paths[0].read_text()
    sections = re.findall(r'<(?:header|section) id="(\w+)"', html)
    assert sections == ["verdict", "thresholds", "findings", "checks", "results", "charts", "setup"]
    for said in ("The nodes are simulated", "3 Jobs/s", "Gang start p95", "podAntiAffinity", "Pod start-up. place"):
        assert said in html
    links = re.findall(r"!\[.*\]\((.*)\)", paths[1].read_text())
    assert links and all((tmp_path / link).is_file() for link in links)


def test_a_chart_of_two_points_has_its_file_and_stays_off_the_page(tmp_path):
    page = report.write(runs.copy(tmp_path))[0].read_text()
    assert {result.count for result in read_record(tmp_path).results if result.scenario == "sweep"} == {4, 16}
    assert (tmp_path / "charts/performance_overview.png").exists() and 'id="performance_overview"' not in page
    assert 'id="workload_runtime_timeline"' in page


def test_a_cancelled_run_says_what_is_partial_omitted_and_not_run(tmp_path):
    found = written(runs.copy(tmp_path, runs.CANCELLED))
    for name in ("report.html", "report.md"):
        for said in (
            "Inconclusive",
            "spec.cancel was set",
            "Partial: Jobs through Kueue in preemption",
            "Omitted: completedPerHour",
            "Not run: control",
        ):
            assert said in found[name]
    assert not (tmp_path / "charts" / "throughput_by_job_count.png").exists()
    first = sheet(tmp_path / "results.csv")[0]
    assert (first["partial"], first["completedPerHour"]) == ("true", "")
    assert json.loads(found["dataitems.json"])["dataItems"] == []


def test_a_run_with_no_results_and_no_tables_has_a_report(tmp_path):
    def empty(document):
        document |= {name: [] for name in ("results", "repeats", "checks", "findings", "attempts", "artifacts")}
        document |= {"verdict": "Inconclusive", "reasons": ["QueueNotFound: no such queue"]}

    for table in runs.edit_record(runs.copy(tmp_path), empty).glob("*.parquet"):
        table.unlink()
    found = written(tmp_path)
    assert "Nothing was measured" in found["report.html"] and "<img" not in found["report.html"]
    assert "QueueNotFound" in found["report.md"]
    assert ElementTree.fromstring(found["junit.xml"]).attrib["errors"] == "1"


def test_overlapped_figures_are_marked_and_kept_out_of_dataitems(tmp_path, chartless):
    runs.edit_record(runs.copy(tmp_path), lambda document: document["attempts"][4].update(overlapped=True))
    found = written(runs.conclude_again(tmp_path))
    assert "Overlapped: 30 Jobs through Kueue in deep" in found["report.html"]
    assert "Kueue (overlapped)" in found["report.md"]
    items = json.loads(found["dataitems.json"])["dataItems"]
    assert {item["labels"]["Scenario"] for item in items if item["labels"]["Metric"] == "kueue_cpu"} == {
        "sweep",
        "evict",
    }


def test_csv_has_the_records_figures_and_leaves_the_unmeasured_empty(tmp_path, chartless):
    report.write(runs.copy(tmp_path))
    rows, record = sheet(tmp_path / "results.csv"), read_record(tmp_path)
    own = [row for row in rows if not row["class"]]
    assert [int(row["turnaround.p95Milliseconds"]) for row in own] == [
        r.turnaround.p95_milliseconds for r in record.results
    ]
    assert {row["admissionLatency.p50Milliseconds"] for row in own if row["variant"] == "direct"} == {""}
    assert own[0]["versusDirect.throughputBasisPoints"] == "-685"
    assert [(row["class"], row["preemptions"]) for row in rows[-3:]] == [("low", "8"), ("medium", "8"), ("high", "0")]
    assert len(sheet(tmp_path / "jobs.csv")) == sum(result.submitted for result in record.results)


def test_dataitems_have_the_form_and_the_names_of_perf_tests(tmp_path, chartless):
    document = json.loads(written(runs.copy(tmp_path, runs.KINDS))["dataitems.json"])
    assert document["version"] == "v1"
    assert all(set(item) == {"data", "unit", "labels"} for item in document["dataItems"])
    assert all(isinstance(value, str) for item in document["dataItems"] for value in item["labels"].values())
    gang = {i["labels"]["Metric"]: i for i in document["dataItems"] if i["labels"]["Scenario"] == "gangs"}
    result = next(result for result in read_record(tmp_path).results if result.scenario == "gangs")
    startup = gang["pod_startup"]["data"]
    assert startup["Perc50"] == result.pods.startup.p50_milliseconds <= startup["Perc90"] <= startup["Perc99"]
    assert startup["Perc100"] == result.pods.startup.max_milliseconds
    assert gang["throughput"]["data"]["Average"] == pytest.approx(result.completed_per_hour / 3600, abs=1e-4)


@pytest.mark.parametrize(
    ("verdict", "kind", "failures", "errors"),
    [("Passed", None, 0, 0), ("Failed", "Policy", 2, 0), ("Inconclusive", "Validity", 0, 2), (None, None, 0, 1)],
)
def test_junit_is_green_only_for_a_run_that_passed(verdict, kind, failures, errors):
    record = read_record(runs.KINDS)
    record.verdict = verdict
    if kind:
        record.checks[0].kind, record.checks[0].outcome = kind, "Failed"
    record.checks.append(record.checks[-1])
    root = ElementTree.fromstring(junit.document(record))
    totals = [int(root.attrib[name]) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == [len(record.checks) + 1, failures, errors, 4]
    assert len({(case.get("classname"), case.get("name")) for case in root.iter("testcase")}) == totals[0]


def test_hostile_text_stays_text_in_every_file(tmp_path, chartless):
    found = written(runs.hostile(tmp_path))
    assert not any(re.search(text.UNPRINTABLE, found[name]) for name in TEXT_FILES[:-1])
    assert "<script" not in found["report.html"]
    rendered = MARKDOWN.render(found["report.md"])
    assert not re.search(r"<(script|img|a|em|code)\b", rendered) and rendered.count("<h1") == 1
    assert runs.MARKUP in ElementTree.fromstring(found["junit.xml"]).find(".//failure").text
    for name in ("results.csv", "jobs.csv"):
        cells = [row[column] for row in sheet(tmp_path / name) for column in ("variant", "class")]
        assert {cell[:4] for cell in cells if runs.MARKUP in cell} == {"'=1+"}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("\\`*_[]()<>|~#$&!-+:/ \n\r\t\x00ab;="))
def test_any_text_comes_out_of_a_markdown_cell_as_it_went_in(words):
    tokens = MARKDOWN.parse(f"| a | b |\n| - | - |\n| {text.markdown(words)} | end |")
    cell, end = [token.children for token in tokens if token.type == "inline"][2:]
    assert {child.type for child in cell} <= {"text"}
    assert "".join(child.content for child in cell) == text.one_line(words)
    assert end[0].content == "end"


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t=", " @", "\n+"])
def test_a_cell_cannot_start_a_formula(start):
    assert text.cell(f"{start}A1") == f"'{start}A1"


def test_the_page_drops_panels_to_stay_under_its_limit():
    panel = Panel("a panel", bytes(100_000), 900, 500)
    charts = [Chart("many", "Many", "", [panel] * 60), Chart("few", "Few", "", [panel] * 2)]
    html = page.of_run(read_record(runs.KINDS), charts).decode()
    assert 4_500_000 < len(html) < 5_000_000
    assert re.findall(r"(\d+) more are in charts/(\w+)", html) == [(str(62 - html.count("<img")), "many")]


def test_the_summary_needs_no_matplotlib_jinja_or_pyarrow():
    done = python(
        "import sys, kueuebench.report.markdown; print({'matplotlib', 'jinja2', 'pyarrow'} & set(sys.modules))"
    )
    assert done.stdout == "set()\n", done.stderr
    assert markdown.summary(read_record(runs.KINDS)).startswith("# platform/kinds: Passed\n")


def test_without_matplotlib_the_command_writes_the_rest_and_says_how_to_get_the_charts(tmp_path):
    code = "import sys; sys.modules.update(matplotlib=None, PIL=None); from kueuebench.cli.main import main; main()"
    done = python(code, "report", runs.copy(tmp_path, runs.CANCELLED), "--json")
    assert done.returncode == 0, done.stderr
    files = [str(tmp_path.resolve() / name) for name in TEXT_FILES]
    assert json.loads(done.stdout) == {"report": files[0], "files": files, "charts": False}
    assert "kueuebench[report]" in done.stderr and "kueuebench[report]" in (tmp_path / "report.html").read_text()


def test_a_folder_that_cannot_be_read_or_written_gets_a_clear_error(tmp_path, chartless):
    with pytest.raises(UserError, match=r"cannot read .*run\.json"):
        report.write(tmp_path)
    (runs.copy(tmp_path, runs.CANCELLED) / "report.html").mkdir()
    with pytest.raises(UserError, match=r"cannot write .*report\.html"):
        report.write(tmp_path)
    (tmp_path / "events.parquet").write_bytes(b"PAR1")
    with pytest.raises(UserError, match="does not match its checksum"):
        report.write(tmp_path)


def test_with_gaps_and_no_scrapes_only_counts_are_drawn_and_the_page_says_why(tmp_path):
    def with_gap(rows):
        return [*rows, rows[-1] | {"event": "watch_gap", "job": None, "reason": "Expired", "message": "workloads"}]

    def all_failed(rows):
        return [row | {"value": 0, "labels": [("error", "HTTP 403")]} for row in rows if row["name"] == "up"]

    runs.edit_table(runs.copy(tmp_path, runs.CANCELLED), "events.parquet", with_gap)
    runs.edit_table(tmp_path, "metrics.parquet", all_failed)
    paths = report.write(runs.conclude_again(tmp_path))
    assert {path.stem for path in paths[6:]} == {"performance_overview", "completion_ratio_by_job_count"}
    for said in ("Not valid: preemption", "the watch on workloads broke", "HTTP 403"):
        assert said in paths[0].read_text()
