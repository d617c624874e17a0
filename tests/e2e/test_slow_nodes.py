"""Simulated nodes that start, report and stop as slowly as a kubelet does."""

import pytest

from tests.e2e.harness import assert_passed, check, result

ON_ONE_NODE = {"cpu": 30, "nodeSelector": {"kubernetes.io/hostname": "node-1"}}


@pytest.fixture(scope="module")
def runs(cluster):
    """Each in a queue of its own, so that they run side by side."""
    scenarios = {
        "short": {"type": "control", "counts": [4], "job": {"duration": "100ms"}},
        "long": {"type": "gang", "counts": [1], "job": {"duration": "6s"}},
        "evict": {
            "type": "preemption",
            "priorityClasses": ["low", "high"],
            "counts": [1],
            "job": ON_ONE_NODE | {"duration": "6s", "load": "stress"},
        },
    }
    tenants = {name: cluster.tenant(quota={"cpu": 60}) for name in scenarios}
    cluster.sandbox.restart("nodes", slow_nodes=True)
    try:
        names = {name: tenant.start(scenarios[name]) for name, tenant in tenants.items()}
        ended = {name: tenant.wait(names[name]) for name, tenant in tenants.items()}
    finally:
        cluster.sandbox.restart("nodes", slow_nodes=False)
    return {name: (run, tenants[name].rows(run, "events")) for name, run in ended.items()}


def test_a_short_pod_is_never_seen_running_and_its_times_are_its_containers(runs):
    run, events = runs["short"]
    assert_passed(run)
    kinds = [row["event"] for row in events]
    assert (kinds.count("pod_running"), kinds.count("pod_ran")) == (0, 4)
    split = result(run)["timeSplit"]
    # The node takes 1 s or more to start and 2.5 s to report, and stamps are good to a second.
    assert split["runMilliseconds"] == 100 and split["startMilliseconds"] > 0 and split["exitReportMilliseconds"] > 1500
    (finding,) = run["status"]["findings"]
    assert finding["cause"] == "Nodes" and "report that their containers had exited" in finding["message"]


def test_a_late_report_of_an_exit_is_no_part_of_the_run(runs):
    run, _ = runs["long"]
    assert check(run, "ScenarioHappened")["outcome"] == "Passed"
    split = result(run)["timeSplit"]
    assert split["runMilliseconds"] >= 6000 and split["exitReportMilliseconds"] > 1500


def test_victims_run_first_and_one_that_exits_with_0_is_evicted_all_the_same(runs):
    run, events = runs["evict"]
    assert_passed(run)
    cost = result(run)["preemptionCost"]
    assert cost["victimsNotStarted"] == 0 and cost["timeToStop"]["p50Milliseconds"] > 2000
    assert result(run)["timeSplit"]["victimStopMilliseconds"] > 0
    assert sorted(row["reason"] for row in events if row["event"] == "pod_finished") == ["Evicted", *["Succeeded"] * 3]
