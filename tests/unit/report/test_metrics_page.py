"""docs/metrics.md misses nothing, and its queries give the figures of run.json."""

import re
import typing
from pathlib import Path

import duckdb
import pytest

from kueuebench.analysis import bottleneck
from kueuebench.analysis.checks import registry
from kueuebench.api.figures import FIGURES
from kueuebench.api.log import EventKind
from kueuebench.api.record import FORMAT_VERSION, RunRecord
from kueuebench.api.results import Result
from kueuebench.artifacts.reader import read_record
from kueuebench.artifacts.tables import KEY_COLUMNS, SCHEMAS
from tests.unit.report import runs

PAGE = (Path(__file__).parents[3] / "docs" / "metrics.md").read_text()
QUERIES = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)


def defined(heading):
    """The names in the first column of the section's tables. None may be there twice."""
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#|\Z)", PAGE, re.DOTALL | re.MULTILINE)[1]
    names = re.findall(r"`([^`]+)`", "".join(re.findall(r"^\|([^|]*)", section, re.MULTILINE)))
    assert len(names) == len(set(names))
    return set(names)


def test_every_figure_is_defined():
    short = {name for name, figure in FIGURES.items() if not (figure.unit and name.endswith(figure.unit))}
    figures = {re.sub(r"\.(p50|p95|p99|max)$", ".*", name) for name in short}
    marks = {field.alias for field in Result.model_fields.values()} - {name.partition(".")[0] for name in FIGURES}
    assert defined("Figures") == figures | marks | {"controlPlane.overlapped"}


def test_every_check_is_defined_under_its_kind():
    checks = {name: kind for name, kind, _ in registry.STEP_CHECKS + registry.SCENARIO_CHECKS}
    assert dict(re.findall(r"^\| `(\w+)` \| (Correctness|Validity|Policy) \|", PAGE, re.MULTILINE)) == checks


def test_every_cause_event_column_and_field_is_defined():
    assert defined("Findings") == {*bottleneck._ADVICE, "NoBottleneck"}
    assert defined("Event kinds") == set(typing.get_args(EventKind))
    assert defined("Tables") == set(KEY_COLUMNS)
    for name, schema in SCHEMAS.items():
        assert defined(name) == set(schema.names) - set(KEY_COLUMNS)
    assert defined("run.json") == {field.alias for field in RunRecord.model_fields.values()}
    assert f"The format is {FORMAT_VERSION}" in PAGE


@pytest.mark.parametrize("folder", [runs.FIXTURE, runs.KINDS], ids=lambda folder: folder.name)
@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query.splitlines()[0][3:30])
def test_a_query_agrees_with_the_record(query, folder, monkeypatch):
    """Each gives a result's key, and then columns that are named after figures."""
    monkeypatch.chdir(folder)
    answer = duckdb.connect().execute(query)
    names = [column[0] for column in answer.description][3:]
    found = {row[:3]: row[3:] for row in answer.fetchall()}
    stored = {result.key: [FIGURES[name].read(result) for name in names] for result in read_record(folder).results}
    assert names and found.keys() >= {key for key, values in stored.items() if any(values)} != set()
    for key, values in found.items():
        for name, value, expected in zip(names, values, stored[key], strict=True):
            assert value == (pytest.approx(expected, abs=0.51) if FIGURES[name].unit and expected else expected), name


def test_the_page_has_queries_of_every_table():
    assert all(any(name in query for query in QUERIES) for name in SCHEMAS)
