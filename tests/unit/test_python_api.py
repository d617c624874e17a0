"""`kueuebench.load`, and docs/python.md: its cells run, and its list of names is true and whole."""

import ast
import asyncio
import importlib
import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import kueuebench
from kueuebench.artifacts import store, tables
from tests.simulation import with_operator
from tests.unit.engine.others import observing, send

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
DEMO = FIXTURES / "format-1"
PAGE = (ROOT / "docs/python.md").read_text()
LISTED = {
    (module, name)
    for module, names in re.findall(r"^\| `(kueuebench[\w.]*)` \|(.*?)\|", PAGE, re.MULTILINE)
    for name in re.findall(r"`(\w+)`", names)
}


@pytest.fixture
def demo(tmp_path):
    return shutil.copytree(DEMO, tmp_path / "results/demo")


def refusal(folder):
    with pytest.raises(kueuebench.UserError) as raised:
        kueuebench.load(folder)
    return str(raised.value)


def test_the_cells_print_what_the_page_shows_and_agree_with_the_record(demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cells = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", PAGE, re.DOTALL)
    assert len(cells) == PAGE.count("```python") > 0
    notebook, printed = {}, ""
    for code, shown in cells:
        exec(code, notebook)
        assert capsys.readouterr().out == shown
        printed += shown

    stored = [each for each in json.loads((demo / "run.json").read_text())["results"] if each["variant"] == "kueue"]
    p95 = {(each["scenario"], each["count"]): each["admissionLatency"]["p95Milliseconds"] for each in stored}
    assert all(f"{scenario} {count} {value} ms\n" in printed for (scenario, count), value in p95.items())
    assert round(notebook["p95"] * 1000) == p95["deep", 30]
    assert len(notebook["preempted"]) == sum(each["preemptions"] for each in stored)


def test_every_listed_name_imports():
    assert len(LISTED) > 40
    assert not [(module, name) for module, name in LISTED if not hasattr(importlib.import_module(module), name)]


def test_every_name_that_a_package_exports_or_the_manual_imports_is_listed():
    public = set()
    for path in (ROOT / "operator").rglob("__init__.py"):
        if "__all__" in path.read_text():
            package = ".".join(path.parent.relative_to(ROOT / "operator").parts)
            public |= {(package, name) for name in importlib.import_module(package).__all__}
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for line in re.findall(r"from kueuebench[\w.]* import [\w, ]+", page.read_text()):
            (statement,) = ast.parse(line).body
            public |= {(statement.module, alias.name) for alias in statement.names}
    assert not public - LISTED, "add these to docs/python.md"


@pytest.mark.parametrize("record", sorted(FIXTURES.glob("*/run.json")), ids=lambda path: path.parent.name)
def test_a_run_of_any_release_has_what_it_stored_in_todays_columns(record):
    run = kueuebench.load(record.parent)
    for name, schema in tables.SCHEMAS.items():
        table, stored = run.tables[name.removesuffix(".parquet")], pq.read_table(record.parent / name)
        assert table.schema.equals(schema) and table.select(stored.column_names).equals(stored)
        assert all(column.null_count == len(table) for column in table.columns[stored.num_columns :])
    own = [row for row in run.results.to_pylist() if row["class"] is None]
    assert [(row["scenario"], row["count"], row["makespanMilliseconds"], row["valid"]) for row in own] == [
        (result.scenario, result.count, result.makespan_milliseconds, run.record.verdict == "Passed")
        for result in run.record.results
    ]
    assert run.results.schema.equals(kueuebench.load(DEMO).results.schema)


def test_a_table_is_read_on_first_use_and_once(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    at_home, here = kueuebench.load("~/results/demo"), kueuebench.load(Path("results/demo"))
    monkeypatch.chdir(demo)
    assert at_home.folder == here.folder == demo and here.jobs is here.tables["jobs"]

    (demo / tables.JOBS).write_text("overwritten")
    assert len(here.jobs) == 94 and "jobs" in at_home.tables and "jobs=94" in repr(at_home)
    with pytest.raises(kueuebench.UserError, match=r"cannot read .*jobs\.parquet .*; fetch the run again"):
        at_home.tables["jobs"]
    with pytest.raises(KeyError, match="its tables are results, jobs, events, metrics"):
        here.tables["pods"]
    assert "load" in dir(kueuebench) and not hasattr(kueuebench, "laod")


async def test_an_observation_loads_from_its_parts_while_it_goes_on_and_from_its_files_after(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr(store, "PARTS_PER_MERGE", 4)
    async with with_operator.running(cluster, tmp_path) as operator:
        observation = await observing(operator, "100s")
        for number in range(4):
            send(cluster, f"j{number}", 5)
            await asyncio.sleep(20)
        early, unread = kueuebench.load(observation.folder), kueuebench.load(observation.folder)
        so_far = dict(early.tables)
        await observation.ended()

    assert "unfinished" in repr(early) and len(so_far["jobs"]) == len(so_far["results"]) == 0
    run = kueuebench.load(observation.folder)
    assert len(run.jobs) == 4 and run.results["completed"][0].as_py() == 4
    for name in ("events", "metrics"):
        assert len(so_far[name]) and so_far[name].equals(run.tables[name].slice(0, len(so_far[name])))
    with pytest.raises(kueuebench.UserError, match=r"has ended .* load it again"):
        unread.tables["events"]


@pytest.mark.parametrize(
    ("held", "said"),
    [
        ([], "No such file or directory; name a folder that `kueuebench run -o` or `fetch` wrote"),
        (["comparison.json", "now/round-1/run.json"], "an experiment; name one of its rounds, such as DIR/now/round-1"),
        (["report.json", "jobs.parquet"], "a replay, which has no such record; read DIR/jobs.parquet as Parquet"),
        (["comparison.json", "now/jobs.parquet"], "a replay, which has no such record; read DIR/now/jobs.parquet"),
        (["history.parquet"], "a schedule's history; read DIR/history.parquet as Parquet"),
        (["comparison.json"], "a comparison; name the folder of one of the runs"),
        (["round-1/run.json", "round-1/jobs.parquet"], "name one, such as DIR/round-1"),
        (["events.parquet", "jobs.parquet"], "tables but not its record; fetch the run again"),
        (["run.json"], "is not the record of a run (it is not JSON"),
    ],
)
def test_a_folder_that_holds_no_run_is_named_for_what_it_is(tmp_path, held, said):
    for name in held:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert said.replace("DIR", str(tmp_path)) in refusal(tmp_path)


def test_a_wrong_path_and_a_damaged_run_are_refused_at_once(demo):
    assert f"there is no folder {demo}-2;" in refusal(f"{demo}-2")
    assert "there is no folder" in refusal("~nobody-of-this-name/demo")
    assert f"is a file; name the run's folder, {demo}" in refusal(demo / "run.json")
    (demo / tables.EVENTS).write_bytes((demo / tables.EVENTS).read_bytes()[:-1])
    assert "events.parquet is missing or does not match its checksum" in refusal(demo)
