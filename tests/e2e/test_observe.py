"""Observing other people's Jobs on real Kueue. Gaps, a week's window and each fault are in tests/unit/engine."""

import os
import signal
import uuid

import pytest

from kueuebench.artifacts.parts import batches
from kueuebench.traces import observed
from tests.e2e.harness import assert_passed, check, condition, eventually, result
from tests.e2e.scheduling import Schedule

MINIMAL = {"queueName": None, "job": None}


def observing(tenant, window, **fields):
    name = tenant.start({"type": "observe", "window": window} | fields, **MINIMAL)
    tenant.wait(name, lambda run: run["status"].get("phase") not in (None, "Pending"))
    return name


def workload_of(tenant, job, holds=None):
    def find():
        owned = (
            each
            for each in tenant.cluster.admin.items(tenant.workloads)
            if each["metadata"]["ownerReferences"][0]["name"] == job
        )
        return next((each for each in owned if not holds or condition(each, holds).get("status") == "True"), None)

    return eventually(find)


def logged(parts):
    """The kinds of event that are on the volume."""
    files = sorted(parts.glob("events*"))
    return {
        kind for file in files for batch in batches(file.name, file.read_bytes()) for kind in batch["event"].to_pylist()
    }


def rows_by_job(tenant, run):
    return {row["job"].partition("/job-")[2].partition("-")[0]: row for row in tenant.rows(run, "jobs")}


def test_a_cohort_is_recorded_across_the_namespaces_that_allow_it(cluster):
    sharing = {
        "quota": {"cpu": 2},
        "cohortName": f"c-{uuid.uuid4().hex[:8]}",
        "preemption": {"reclaimWithinCohort": "Any"},
    }
    owner, borrower = cluster.tenant(**sharing), cluster.tenant(**sharing)
    runner = f"/api/v1/namespaces/{borrower.namespace}/serviceaccounts/benchmark-runner"
    borrower.api.patch(runner, {"metadata": {"annotations": {"kueuebench.io/allow-from": owner.namespace}}})
    owner.other_job("over", duration="0s")
    workload_of(owner, "over", "Finished")
    borrower.other_job("carried", cpu="3")
    workload_of(borrower, "carried", "Admitted")

    name = observing(owner, "1h")
    own_view = observing(borrower, "1h", hashNames=True)
    borrower.other_job("withdrawn", cpu="4")
    workload_of(borrower, "withdrawn")
    borrower.api.delete(f"{borrower.jobs}/withdrawn")
    eventually(lambda: len(borrower.cluster.admin.items(borrower.workloads)) == 1)
    owner.other_job("reclaimer", cpu="2", duration="2s")
    workload_of(owner, "reclaimer", "Finished")
    eventually(lambda: condition(workload_of(borrower, "carried"), "Evicted")["status"] == "False")
    owner.wait(name, lambda run: run["status"]["progress"]["summary"] == "2/3")
    owner.cancel(name)
    borrower.cancel(own_view)
    run, partial = owner.wait(name), borrower.wait(own_view)

    found = result(run)
    assert (found["submitted"], found["completed"], found["preemptions"]) == (3, 1, 1)
    edges = ("arrived", "runningAtStart", "runningAtEnd", "withdrawn", "gaps")
    assert [found["observed"][edge] for edge in edges] == [2, 1, 1, 1, 0]
    assert [check(run, name)["outcome"] for name in ("QuotaRespected", "PreemptionLegal", "NoStall")] == ["Passed"] * 3
    rows = rows_by_job(owner, run)
    assert (rows["carried"]["at_start"], rows["carried"]["admissions"]) == ("Running", 2)
    assert rows["withdrawn"]["admitted_at"] is None and rows["withdrawn"]["finished_at"]
    assert len(owner.api.items(owner.jobs)) == 2 and len(borrower.api.items(borrower.jobs)) == 1
    trace = observed.read(owner.folder(run))
    assert [job.queue for job in trace.jobs] == [f"{borrower.namespace}/bench", f"{owner.namespace}/bench"]
    assert trace.jobs[1].run_time >= 2_000_000 and not trace.jobs[1].is_run_time_guessed

    assert "not observed" in check(partial, "PreemptionLegal")["message"]
    stored = f"{borrower.rows(partial, 'events')} {borrower.rows(partial, 'metrics')} {borrower.record(partial)}"
    assert not [word for word in (owner.namespace, "carried", "reclaimer", "busybox") if word in stored]


def test_a_schedule_observes_and_keeps_the_figures(tenant):
    tenant.other_job("work")
    workload_of(tenant, "work", "Admitted")
    template = {"scenarios": [{"name": "users", "type": "observe", "window": "2s"}], "policy": {"apiserverFloor": "1m"}}
    schedule = Schedule(tenant, template)
    schedule.rewind()
    schedule.wait_for_history(1)
    (run,) = tenant.api.items(tenant.runs)
    assert_passed(run)
    assert result(run)["observed"]["runningAtStart"] == 1


@pytest.mark.parametrize(
    ("scenarios", "words"),
    [
        ([{"type": "observe", "job": {"cpu": 1}}], "observe sends nothing"),
        ([{"type": "observe"}, {"type": "control"}], "make two runs"),
    ],
)
def test_the_apiserver_refuses_load_beside_an_observation(cluster, scenarios, words):
    with pytest.raises(AssertionError, match=words):
        cluster.platform.start(*scenarios)


@pytest.mark.faults
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_restart_of_the_operator_costs_a_marked_gap(cluster, tenant, number):
    name = observing(tenant, "168h")
    tenant.other_job("before", duration="0s")
    tenant.other_job("doomed")
    workload_of(tenant, "before", "Finished")
    tenant.wait(name, lambda run: run["status"]["progress"]["summary"] == "1/2")
    parts = tenant.folder(tenant.get(name)) / "parts"
    eventually(lambda: "completed" in logged(parts))
    os.kill(cluster.pid("operator"), number)
    cluster.sandbox.stop("operator")
    tenant.api.delete(f"{tenant.jobs}/doomed")
    tenant.other_job("within", duration="0s")
    workload_of(tenant, "within", "Finished")
    cluster.sandbox.restart("operator")
    tenant.wait(name, lambda run: run["status"]["progress"]["finished"] == 3)
    eventually(lambda: "watch_resumed" in logged(parts))
    tenant.other_job("after", duration="0s")
    tenant.wait(name, lambda run: run["status"]["progress"]["summary"] == "4/4")
    tenant.cancel(name)
    run = tenant.wait(name)

    rows = rows_by_job(tenant, run)
    assert {job: row["in_gap"] for job, row in rows.items()} == {
        "before": False,
        "doomed": True,
        "within": True,
        "after": False,
    }
    assert rows["doomed"]["reason"] == "InGap" and result(run)["observed"]["gaps"] == 1
    assert not [
        each for each in run["status"]["checks"] if (each["kind"], each["outcome"]) == ("Correctness", "Failed")
    ]
