"""What the charts draw agrees with the record, and what was not measured is not drawn."""

import math
from itertools import accumulate, pairwise

import pytest

from kueuebench.analysis.stats import percentiles
from kueuebench.api.figures import RESULT_FIGURES
from kueuebench.artifacts.reader import StoredRun
from kueuebench.report import latencies, queueing, scrapes
from kueuebench.report.charts import evictions
from kueuebench.report.source import Source
from tests.unit.report import runs

REAL = pytest.mark.parametrize("folder", [runs.FIXTURE, runs.KINDS, runs.CANCELLED], ids=lambda folder: folder.name)
CPU = "process_cpu_seconds_total"


def source_of(folder):
    return Source(StoredRun(folder))


def known(line):
    return [value for _, value in line if not math.isnan(value)]


def drawn_across(line, at):
    return any(t0 <= at <= t1 and not math.isnan(v0 + v1) for (t0, v0), (t1, v1) in pairwise(line))


def scrape_times(rows, source):
    return sorted(
        {r["observed_at"] for r in rows if (r["scenario"], r["source"], r["window"]) == ("evict", source, "during")}
    )


def microseconds(moment):
    return round(moment.timestamp() * 1e6)


@REAL
def test_distributions_have_the_records_percentiles(folder):
    source, compared = source_of(folder), 0
    found = latencies.of(source)
    for result in source.record.results:
        for name in (name.removesuffix(".p95") for name in RESULT_FIGURES if name.endswith(".p95")):
            stored = RESULT_FIGURES[f"{name}.p95"].read(result)
            if stored is not None and not name.startswith(("preemptionCost", "pods.gangStart")):
                assert percentiles(found[result.key][name]).p95_milliseconds == stored, (result.key, name)
                compared += 1
        for entry in result.classes or []:
            assert percentiles(found[result.key][f"admissionLatency/{entry.name}"]) == entry.admission_latency
    assert compared >= 5


@REAL
def test_the_queue_over_time_agrees_with_the_record(folder):
    source = source_of(folder)
    steps = queueing.of(source)
    for result in (result for result in source.record.results if result.variant != "direct"):
        own = [one for one in steps if one.counted.step.group == result.key]
        assert max(value for one in own for _, value in one.pending) == result.peak_pending
        assert sum(one.evictions for one in own) == result.preemptions
        if result.repeats == 1:
            assert round(queueing.waits(source, own[0].counted)[95][-1][1] * 1000) == result.queue_wait.p95_milliseconds


def test_the_quota_chart_fills_the_quota_and_its_area_is_the_utilisation():
    source = source_of(runs.FIXTURE)
    one, result = queueing.of(source)[-1], source.record.results[-1]
    times, _, changes = zip(*one.held["cpu"], strict=True)
    held = list(accumulate(changes))
    assert (max(held), min(held), held[-1]) == (4000, 0, 0)
    area = sum(amount * (end - start) for amount, (start, end) in zip(held, pairwise(times), strict=False))
    share = area / (4000 * result.makespan_milliseconds * 1000)
    assert share == pytest.approx(result.quota_utilisation_basis_points / 10_000, abs=0.005)


def test_an_evicted_workload_is_not_shown_running_until_it_is_admitted_again():
    lives = queueing.of(source_of(runs.FIXTURE))[-1].lives.values()
    victims = [life for life in lives if life.evictions]
    assert len(victims) == 16
    for life in victims:
        assert [stretch.state for stretch in life.stretches] == ["waiting", "lost", "waiting", "admitted"]
        _, lost, waiting, again = life.stretches
        assert lost.end == life.evictions[0] <= waiting.start < waiting.end == again.start


def test_a_sampled_timeline_keeps_each_classs_most_evicted_workload():
    one = queueing.featured(queueing.of(source_of(runs.KINDS)))[0]
    shown = [life for lives in evictions.sample(one).values() for life in lives]
    assert len(shown) <= evictions.MAX_ROWS < len(one.lives)
    assert max(len(life.evictions) for life in shown) == max(len(life.evictions) for life in one.lives.values()) > 1


def test_cpu_and_memory_over_time_agree_with_the_record():
    source = source_of(runs.FIXTURE)
    lines, last, plane = scrapes.lines(source), source.steps[-1], source.record.results[-1].control_plane
    assert max(known(lines["memory"])) == plane.kueue_peak_memory_bytes
    own = [(t1 - t0, v0) for (t0, v0), (t1, v1) in pairwise(lines["cpu"]) if v0 == v1 and t1 > last.start + 1e6]
    mean = sum(length * value for length, value in own) / sum(length for length, _ in own)
    assert mean * 1000 == pytest.approx(plane.kueue_cpu_millicores, rel=0.05)


@pytest.mark.parametrize(("source", "figures"), [("kueue", ["cpu", "memory"]), ("apiserver", ["p95", "writes"])])
def test_a_failed_scrape_is_a_gap(tmp_path, source, figures):
    failed = []

    def fail_one(rows):
        failed.append(scrape_times(rows, source)[1])
        for row in rows:
            if (row["source"], row["observed_at"]) != (source, failed[0]):
                yield row
            elif row["name"] == "up":
                yield row | {"value": 0, "instance": "", "labels": [("error", "timed out")]}

    runs.edit_table(runs.copy(tmp_path), "metrics.parquet", fail_one)
    before, after = (scrapes.lines(source_of(folder)) for folder in (runs.FIXTURE, tmp_path))
    for figure in figures:
        assert drawn_across(before[figure], microseconds(failed[0]))
        assert not drawn_across(after[figure], microseconds(failed[0]))
        assert set(known(after[figure])) <= set(known(before[figure]))


@pytest.mark.parametrize("offset", [-1, 1000])
def test_counters_are_not_subtracted_across_processes(tmp_path, offset):
    def restart(rows):
        since = scrape_times(rows, "kueue")[2]
        for row in rows:
            moved = row["source"] == "kueue" and row["observed_at"] >= since
            yield row | {"instance": "new", "value": row["value"] + offset * (row["name"] == CPU)} if moved else row

    runs.edit_table(runs.copy(tmp_path), "metrics.parquet", restart)
    before, after = (known(scrapes.lines(source_of(folder))["cpu"]) for folder in (runs.FIXTURE, tmp_path))
    assert len(after) == len(before) - 2
    assert all(value == pytest.approx(min(before, key=lambda other: abs(other - value))) for value in after)


def test_a_long_run_has_wider_windows_over_the_same_time(monkeypatch):
    source = source_of(runs.FIXTURE)
    fine = scrapes.lines(source)
    monkeypatch.setattr(scrapes, "MAX_WINDOWS", 6)
    coarse = scrapes.lines(source)
    assert 0 < len(known(coarse["p95"])) < len(known(fine["p95"]))
    assert all(drawn_across(coarse["p95"], (step.start + step.end) // 2) for step in source.steps)
    assert known(coarse["writes"]) == known(fine["writes"])


def test_an_attempt_that_does_not_count_is_not_drawn(tmp_path):
    runs.edit_record(runs.copy(tmp_path), lambda document: document["attempts"][-1].update(state="Interrupted"))
    source = source_of(runs.conclude_again(tmp_path))
    began = source.record.attempts[-1].started_at
    assert "evict" not in {one.counted.step.scenario for one in queueing.of(source)} | {
        k[0] for k in latencies.of(source)
    }
    assert max(at for line in scrapes.lines(source).values() for at, _ in line) < began


def test_a_step_with_a_gap_gives_no_times(tmp_path):
    def with_gap(rows):
        return [*rows, rows[-1] | {"event": "watch_gap", "job": None, "reason": "Expired", "message": "workloads"}]

    runs.edit_table(runs.copy(tmp_path), "events.parquet", with_gap)
    source = source_of(runs.conclude_again(tmp_path))
    assert source.record.verdict == "Inconclusive"
    assert {one.counted.step.scenario for one in queueing.of(source)} == {"sweep", "deep"}
    assert {key[0] for key in latencies.of(source)} == {"sweep", "deep"}
