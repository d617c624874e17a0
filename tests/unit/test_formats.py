"""Stored runs open whole, in this release and every later one."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from kueuebench.analysis.conclude import conclude
from kueuebench.api import documents
from kueuebench.api.errors import UserError
from kueuebench.api.log import PodSet
from kueuebench.api.run import RunStatus
from kueuebench.artifacts import parts, tables
from kueuebench.artifacts.reader import StoredRun
from kueuebench.artifacts.store import RunStore
from kueuebench.controller.runs.truncation import truncate_status
from tests.unit.builders import FIXTURES, Trace


def contains(whole, part):
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], value) for key, value in part.items())
    return len(whole) == len(part) and all(map(contains, whole, part)) if isinstance(part, list) else whole == part


@pytest.mark.parametrize("name", ["format-1", "cohort"])
def test_format_1_opens_whole_and_gives_the_same_figures(name):
    written, stored = json.loads((FIXTURES / name / "run.json").read_text()), StoredRun(FIXTURES / name)
    assert contains(stored.record.wire(), written)
    for table, read in ((tables.EVENTS, stored.events), (tables.METRICS, stored.samples)):
        assert (
            sum(len(list(read(*counted))) for counted in stored.record.counted())
            == pq.read_metadata(FIXTURES / name / table).num_rows
        )
    again = conclude(stored.record, stored).wire()
    assert again["verdict"] == written["verdict"] and contains(again["results"], written["results"])


def test_the_stored_object_of_format_1_opens_whole():
    run = yaml.safe_load((FIXTURES / "format-1-run.yaml").read_text())
    assert documents.parse(run).manifest()["spec"] == run["spec"]
    assert contains(RunStatus.model_validate(run["status"]).wire(), run["status"])


def test_a_newer_format_or_a_damaged_table_is_refused(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1", tmp_path / "run")
    (folder / "jobs.parquet").write_bytes(b"")
    with pytest.raises(UserError, match=r"jobs\.parquet is missing or does not match"):
        StoredRun(folder)
    (folder / "run.json").write_text('{"formatVersion": 2}')
    with pytest.raises(UserError, match="upgrade kueuebench"):
        StoredRun(folder)


def test_parts_survive_a_restart_and_a_volume_that_refuses_for_a_while(tmp_path):
    trace = Trace()
    step, attempt = trace.record.counted()[-1]
    events, folder = trace.events(step, attempt), tmp_path / "run"
    RunStore(folder).append(tables.EVENTS, step, attempt, events[:100])
    store = RunStore(folder)
    (folder / "parts" / ".checkpoint.json.tmp").mkdir()
    store.checkpoint(trace.record)
    store.append(tables.EVENTS, step, attempt, events[100:])
    assert store.trouble and store.resumed() is None and list(store.events(step, attempt)) == events
    (folder / "parts" / ".checkpoint.json.tmp").rmdir()
    assert [a.rows for a in store.finalise(trace.record, iter(()))][:3] == [len(events), 0, 0]
    assert list(StoredRun(folder).events(step, attempt)) == events and not (folder / "parts").exists()


def test_a_request_is_stored_with_its_event_and_older_parts_merge_with_newer(tmp_path):
    trace = Trace()
    step, attempt = trace.record.counted()[-1]
    older = trace.events(step, attempt)[:10]
    pod_sets = (PodSet("leader", 1, (("cpu", 500),)), PodSet("workers", 3, (("cpu", 2000), ("memory", 2**33))))
    newer = older[0]._replace(namespace="team", local_queue="bench", pod_sets=pod_sets, duration_milliseconds=7)
    store = RunStore(tmp_path)
    store.append(tables.EVENTS, step, attempt, older)
    (part,) = (tmp_path / "parts").iterdir()
    (batch,) = parts.batches(part.name, part.read_bytes())
    as_released = pa.table(batch).select(pq.read_schema(FIXTURES / "format-1" / tables.EVENTS).names)
    pq.write_table(as_released, part.with_name(part.name.removesuffix(parts.SUFFIX)))
    part.unlink()
    store.append(tables.EVENTS, step, attempt, [tuple(newer._replace(pod_sets=tuple(map(tuple, pod_sets)))), older[1]])
    assert list(store.events(step, attempt)) == [*older, newer, older[1]]
    store.finalise(trace.record, iter(()))
    stored = list(StoredRun(tmp_path).events(step, attempt))
    assert stored == [*older, newer, older[1]] and stored[10].pod_sets[1].pods == 3


def test_status_stays_under_64_kib_and_keeps_what_failed():
    status = yaml.safe_load((FIXTURES / "format-1-run.yaml").read_text())["status"]
    assert "truncated" not in truncate_status(json.loads(json.dumps(status)))
    status["results"] *= 256
    status["checks"] = [*status["checks"] * 30, status["checks"][0] | {"outcome": "Failed", "message": "é" * 5000}]
    fitted = truncate_status(json.loads(json.dumps(status)))
    assert len(json.dumps(fitted, ensure_ascii=False).encode()) < 64 * 1024 and "run.json" in fitted["truncated"]
    assert fitted["checks"][0]["outcome"] == "Failed" and "admissionLatency" in fitted["results"][0]
