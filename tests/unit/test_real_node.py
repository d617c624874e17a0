"""The analysis of runs under a real kubelet, beside containerd's own times for the same containers."""

import json
import shutil
import statistics

import pytest

from kueuebench import report
from kueuebench.api.log import SECOND
from kueuebench.artifacts.reader import StoredRun
from kueuebench.report import latencies
from kueuebench.report.source import Source
from tests.real_times import assert_true_to_containerd, errors
from tests.unit.builders import FIXTURES, Trace, edit


def truth(name="real-node"):
    return json.loads((FIXTURES / name / "containers.json").read_text())


@pytest.fixture
def trace():
    return Trace("real-node")


def result(trace, scenario):
    return next(each for each in trace.conclusion().results if (each.scenario, each.variant) == (scenario, "kueue"))


def of_container(event):
    return event.event in ("pod_running", "pod_ran", "pod_finished")


@pytest.mark.parametrize("name", ["real-node", "real-node-brief"])
def test_times_and_proofs_are_true_to_containerd(name):
    assert_true_to_containerd(Trace(name), truth(name))


def test_the_errors_of_whole_seconds_cancel_out(trace):
    assert all(abs(statistics.fmean(found)) < SECOND / 10 for found in errors(trace, truth()))


def test_the_split_of_short_jobs_is_containerds_and_the_cause_is_the_nodes(trace):
    log, times = trace.log("short"), truth()
    assert sum(event.event == "pod_ran" for event in log) >= 2, "the fixture has pods that were never seen running"
    starts = [times[e.pod]["start"] - e.observed_at for e in log if e.event == "pod_scheduled"]
    reports = [e.observed_at - times[e.pod]["exit"] for e in log if e.event == "pod_finished"]
    split = result(trace, "short").time_split
    assert split.start_milliseconds == pytest.approx(statistics.fmean(starts) / 1000, abs=500)
    assert split.exit_report_milliseconds == pytest.approx(statistics.fmean(reports) / 1000, abs=500)
    assert split.run_milliseconds == 100
    (finding,) = (finding for finding in trace.conclusion().findings if finding.scenario == "short")
    assert finding.cause == "Nodes" and "had exited" in finding.message and "image pulls" not in finding.message


def test_every_split_adds_up(trace):
    for each in trace.conclusion().results:
        log = trace.log(each.scenario, each.variant)
        total = sum({"submitted": -1, "completed": 1}.get(event.event, 0) * event.observed_at for event in log)
        assert sum(each.time_split.wire().values()) == pytest.approx(total / 1000 / each.completed, abs=6)


def test_waiting_for_a_victims_room_is_not_scheduling(trace):
    log, figures = trace.log("evict"), result(trace, "evict")
    preempted = {e.job: e.observed_at for e in log if e.event == "preempted"}
    stops = [e.observed_at - preempted[e.job] for e in log if (e.event, e.reason) == ("pod_finished", "Evicted")]
    assert figures.preemption_cost.time_to_stop.max_milliseconds == round(max(stops) / 1000) > 2000
    assert figures.time_split.victim_stop_milliseconds > 10 * figures.time_split.scheduling_milliseconds
    assert result(trace, "evict-stress").time_split.victim_stop_milliseconds is None, "its victims were gone in time"


def test_victims_that_had_not_started_are_told(trace):
    log = trace.log("evict")
    victims = {event.pod for event in log if (event.event, event.reason) == ("pod_finished", "Evicted")}
    assert "had not started" not in trace.check("ScenarioHappened", "evict").message
    log[:] = [event for event in log if not (event.pod in victims and event.event == "pod_running")]
    cost = result(trace, "evict").preemption_cost
    assert (cost.victims_not_started, cost.lost_cpu_milliseconds) == (2, 0)
    assert "2 preemptions took a Job that had not started" in trace.check("ScenarioHappened", "evict").message


def test_a_gang_is_not_proven_by_a_late_report_of_an_exit(trace):
    """One pod's container exits before its siblings start, while its report comes when it did."""
    assert trace.check("ScenarioHappened", "gang").outcome == "Passed"
    log = trace.log("gang")
    first = next(event for event in log if event.event == "pod_running")
    trace.step("gang").shapes["default"].duration_milliseconds = 1000
    edit(log, lambda e: e.pod == first.pod and e.event == "pod_finished", reported_at=first.reported_at + SECOND)
    later = {"observed_at": lambda e: e.observed_at + 4 * SECOND, "reported_at": lambda e: e.reported_at + 4 * SECOND}
    edit(log, lambda e: e.job == first.job and e.pod != first.pod and e.event == "pod_running", **later)
    assert "never all ran together" in trace.check("ScenarioHappened", "gang").message
    assert result(trace, "gang").pods.partly_started_gangs == 1


def test_gangs_of_100_ms_cannot_be_proven():
    conclusion = Trace("real-node-brief").conclusion()
    assert conclusion.verdict == "Inconclusive" and "ScenarioHappened" in conclusion.reasons[0]
    assert conclusion.results[0].pods.gang_start is None


@pytest.mark.parametrize("stamp", [lambda event: event.reported_at + 60 * SECOND, None])
def test_without_usable_stamps_the_parts_are_absent_and_the_cause_is_still_the_nodes(trace, stamp):
    edit(trace.log("short"), of_container, reported_at=stamp)
    figures = result(trace, "short")
    assert not figures.time_split.wire().keys() & {"startMilliseconds", "runMilliseconds", "exitReportMilliseconds"}
    assert "timeSplit.start" in figures.omitted[0].figures and figures.turnaround
    assert {finding.scenario: finding.cause for finding in trace.conclusion().findings}["short"] == "Nodes"


def test_the_reports_curve_of_start_up_is_the_records(trace):
    startups = latencies.of(Source(StoredRun(FIXTURES / "real-node")))["gang", "kueue", 2]["pods.startup"]
    assert len(startups) == 8 and round(startups[-1] / 1000) == result(trace, "gang").pods.startup.max_milliseconds


def test_the_report_does_not_take_a_warm_up_for_an_interruption(tmp_path):
    report.write(folder := shutil.copytree(FIXTURES / "real-node", tmp_path / "run"))
    text = (folder / "report.md").read_text()
    assert "Time to stop" in text and "interrupted" not in text
