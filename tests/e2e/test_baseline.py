"""The regression gate, against a Kueue that really got slower."""

from tests.e2e.harness import assert_passed, check, condition
from tests.e2e.scheduling import REFUSED, Schedule, sweep

# A few Jobs and a deep cut, so that the loss stands out even from the noise of a busy test machine.
JOBS, SLOW_QPS = 3, 3


def test_cutting_kueues_qps_fails_the_gate(cluster, tenant):
    schedule = Schedule(tenant, sweep(JOBS, repeats=3, baseline={"lastPassed": 3}))
    schedule.run_now()
    good = tenant.get(schedule.wait_for_history(1)["lastRun"]["name"])
    assert_passed(good)
    assert check(good, "NoRegression")["outcome"] == "NotCheckable"

    qps = good["status"]["environment"]["kueueClientQps"]
    try:
        cluster.sandbox.restart("kueue", kueue_qps=SLOW_QPS)
        schedule.run_now()
        status = schedule.wait_for_history(2)
    finally:
        cluster.sandbox.restart("kueue", kueue_qps=qps)
    last = status["lastRun"]
    assert (last["phase"], last["verdict"], last["noRegression"]) == ("Completed", "Failed", "Failed"), last
    assert f"against the last passed run of schedule {schedule.name}, " in last["message"]
    assert status["lastSuccessfulTime"] == good["status"]["finishedAt"]
    assert condition(schedule.get(), "Ready")["status"] == "True"
    assert [row["kueue_client_qps"] for row in schedule.history()] == [qps, SLOW_QPS]

    # Being faster than the slow run is no regression, and a run that failed is no part of a history's baseline.
    faster = tenant.start(**sweep(JOBS), baseline={"run": last["name"]})
    gate = tenant.start(**sweep(count=1), baseline={"schedule": schedule.name, "lastPassed": 3})
    assert_passed(faster := tenant.wait(faster))
    assert check(faster, "NoRegression")["outcome"] == "Passed"
    gate = tenant.wait(gate)
    taken = [repeat["figures"]["admissionLatency.p95"] for repeat in tenant.record(gate)["baseline"]["repeats"]]
    assert taken == [repeat["figures"]["admissionLatency.p95"] for repeat in tenant.record(good)["repeats"]]
    assert gate["status"]["verdict"] == "Inconclusive"
    assert "give both the same scenarios" in check(gate, "NoRegression")["message"]
    schedule.remove()


def test_a_baseline_that_cannot_be_had_refuses_the_run(cluster, tenant):
    empty, foreign = Schedule(tenant, REFUSED), Schedule(cluster.tenant(), REFUSED)
    refused = tenant.run(**REFUSED)["metadata"]["name"]
    cases = {
        "there is no BenchmarkRun gone": {"run": "gone"},
        "has no stored results": {"run": refused},
        "goes with lastPassed": {"run": refused, "schedule": empty.name},
        "no BenchmarkSchedule made this run": {"lastPassed": 3},
        f"there is no BenchmarkSchedule {foreign.name}": {"lastPassed": 3, "schedule": foreign.name},
        "has passed with its present runTemplate": {"lastPassed": 3, "schedule": empty.name},
    }
    names = {said: tenant.start(**sweep(), baseline=baseline) for said, baseline in cases.items()}
    for said, name in names.items():
        run = tenant.wait(name)
        preflight = condition(run, "PreflightPassed")
        assert (run["status"]["phase"], preflight["reason"]) == ("Failed", "BaselineMissing")
        assert said in preflight["message"]


def test_a_gate_waits_for_a_schedules_first_run_but_schedules_do_not_wait_for_each_other(cluster, tenant):
    circle = cluster.tenant()
    pair = [
        Schedule(circle, sweep(baseline={"lastPassed": 1, "schedule": other}), name=own)
        for own, other in (("hen", "egg"), ("egg", "hen"))
    ]
    first = Schedule(tenant, sweep())
    for schedule in (*pair, first):
        schedule.run_now()
    gate = tenant.run(**sweep(), baseline={"lastPassed": 1, "schedule": first.name})
    assert tenant.record(gate)["baseline"]["description"] == f"the last passed run of schedule {first.name}"
    assert [schedule.wait_for_history(1)["lastRun"]["reason"] for schedule in pair] == ["BaselineMissing"] * 2
