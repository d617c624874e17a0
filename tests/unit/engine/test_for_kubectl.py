"""What a run shows to someone who has only kubectl: its summary, and when it will end."""

import asyncio
import copy
from datetime import datetime

import orjson
import pytest

from kueuebench.api.names import SUMMARY_ANNOTATION
from kueuebench.api.run import RunStatus
from kueuebench.controller.runs import summary, truncation
from kueuebench.report import overview
from tests.simulation import clock
from tests.simulation.with_operator import until

SHORT = {"type": "control", "name": "short", "counts": [2]}


def summary_of(run):
    return run.object["metadata"].get("annotations", {}).get(SUMMARY_ANNOTATION)


def estimate(run):
    at = run.status.get("progress", {}).get("estimatedFinishAt")
    return at and datetime.fromisoformat(at).timestamp()


async def test_a_failed_run_sums_itself_up(operator):
    run = await operator.run(SHORT, thresholds=[{"metric": "turnaround.p95", "max": "1ms"}])
    opening, simulated, threshold, *_ = summary_of(run).splitlines()
    assert opening.startswith("Failed. 2 of 2 Jobs completed in 1 scenario. Checks: ")
    assert simulated == "The nodes are simulated."
    assert threshold.startswith("Threshold failed in short: turnaround.p95 is 1.")


async def test_a_refusal_is_told_once_and_needs_no_annotation(operator):
    run = await operator.run(SHORT, queueName="typo")
    found = overview.of_status(RunStatus.model_validate(run.status), run.object["spec"])
    assert (found.reasons, found.findings, summary_of(run)) == ([run.message], [], None)


async def test_many_thresholds_keep_the_summary_short_and_the_failure_in_it(operator):
    thresholds = [{"metric": "turnaround.p95", "max": f"{seconds}s"} for seconds in range(63, -1, -1)]
    lines = summary_of(await operator.run(SHORT, thresholds=thresholds)).splitlines()
    assert len(lines) <= summary.MOST_LINES and max(map(len, lines)) <= summary.WIDTH
    failed, passed, finding = lines[-4], lines[-2], lines[-1]
    assert failed.startswith("Threshold failed") and passed == "62 thresholds passed." and " in short: " in finding


async def test_a_summary_that_was_copied_from_another_run_goes_at_the_start(operator):
    run = operator.apply(SHORT, job={"duration": "1m"}, annotations={SUMMARY_ANNOTATION: "Failed."})
    await run.reaches("Measuring")
    assert summary_of(run) is None
    assert summary_of(await run.ended()).startswith("Passed.")


async def test_a_run_ends_even_if_its_summary_is_refused(operator, cluster):
    run = operator.apply(SHORT, job={"duration": "1m"})
    await run.reaches("Measuring")
    await until(lambda: run.status["progress"]["admitted"] == 2)
    cluster.faults.answer(403, times=1, verb="patch", resource="benchmarkruns", subresource=None)
    await run.ended()
    assert run.status["verdict"] == "Passed" and summary_of(run) is None


@pytest.mark.parametrize(
    "scenario",
    [
        {"type": "control", "counts": [2, 4], "repeats": 2, "job": {"duration": "1m"}},
        {"type": "backlog", "counts": [40], "job": {"cpu": 1, "duration": "30s"}},
        {"type": "control", "counts": [30], "arrivals": {"perSecond": 0.1}},
        {"type": "observe", "window": "10m"},
    ],
    ids=["steps", "queueing", "arrivals", "window"],
)
async def test_the_end_is_foreseen_from_the_start(operator, scenario):
    run = operator.apply(scenario, **({"job": None, "queueName": None} if scenario["type"] == "observe" else {}))
    await until(lambda: estimate(run))
    began, foreseen = clock.now() / 1e6, estimate(run)
    await run.ended()
    assert foreseen - began == pytest.approx(clock.now() / 1e6 - began, rel=0.15)
    assert estimate(run) is None


async def test_a_pause_does_not_count_as_a_slow_step(operator):
    run = operator.apply({"type": "control", "counts": [2], "repeats": 4, "job": {"duration": "1m"}})
    await until(lambda: run.status.get("progress", {}).get("finished") == 2)
    operator.engine.line.pause(True)
    await asyncio.sleep(3600)
    operator.engine.line.pause(False)
    await run.reaches("Measuring")
    began, foreseen = clock.now() / 1e6, estimate(run)
    await run.ended()
    assert foreseen - began == pytest.approx(clock.now() / 1e6 - began, rel=0.15)


async def test_a_status_that_was_cut_to_size_keeps_its_thresholds_values(operator, monkeypatch):
    run = await operator.run(SHORT, thresholds=[{"metric": "turnaround.p95", "max": "1m"}])
    monkeypatch.setattr(truncation, "BUDGET", len(orjson.dumps(run.status)) - 1)
    checks = truncation.truncate_status(copy.deepcopy(run.status))["checks"]
    messages = {check["name"]: check["message"] for check in checks}
    assert messages["QuotaRespected"] == "" and messages["Threshold"].startswith("turnaround.p95 is 1.")


async def test_a_slow_kueue_moves_the_end(operator, cluster):
    cluster.kueue.admission.delay = 2
    run = operator.apply({"type": "control", "counts": [30], "repeats": 6})
    await until(lambda: estimate(run))
    first = estimate(run)
    await until(lambda: run.status["progress"]["finished"] >= 120)
    later = estimate(run)
    await run.ended()
    assert abs(later - clock.now() / 1e6) < abs(first - clock.now() / 1e6) / 4
