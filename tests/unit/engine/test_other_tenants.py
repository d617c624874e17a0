"""Whatever one tenant has or does, the runs of another start, measure and end."""

import asyncio

import pytest

from kueuebench.analysis.conclude import Analysis
from kueuebench.api import names
from kueuebench.artifacts.store import ANALYSING
from kueuebench.engine.running.state import MAX_CRASHES
from kueuebench.kube import client as client_module
from tests.simulation.with_operator import until
from tests.unit.engine.test_life import LONG, SHORT, running_pods

WORKLOADS = "/apis/kueue.x-k8s.io/v1beta2/namespaces/team/workloads"


def owned_by(run, name, **more):
    owner = {"apiVersion": names.API_VERSION, "kind": "BenchmarkRun", "name": run.name, "uid": run.uid}
    return {"namespace": "team", "name": name, "labels": {names.RUN_LABEL: run.uid}, "ownerReferences": [owner]} | more


def job(metadata):
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"suspend": True}}


async def test_a_pod_that_names_the_run_as_its_owner_does_not_hold_up_clean_up(operator, cluster):
    run = operator.apply(SHORT)
    pod = {"metadata": owned_by(run, "not-the-runs"), "spec": {"containers": []}, "status": {}}
    cluster.store.create("pods", {"apiVersion": "v1", "kind": "Pod"} | pod)
    await run.ended(at_most=30)
    assert run.status["verdict"] == "Passed" and run.leftovers() == ["not-the-runs"]


async def test_jobs_that_keep_coming_do_not_keep_a_run_in_its_turn(operator, cluster):
    run = operator.apply(LONG)
    await running_pods(cluster, 4)
    run.cancel()
    for number in range(100):
        cluster.store.create("jobs", job(owned_by(run, f"more-{number}", finalizers=["x.io/slow"])))
        await asyncio.sleep(1)
    assert run.status["phase"] == "Cancelled" and "keeps creating" in run.condition("CleanedUp")["message"]


def add_large_workloads(cluster, count, size):
    for number in range(count):
        metadata = {"namespace": "team", "name": f"w{number:03}", "annotations": {"padding": "x" * size}}
        spec = {"queueName": "other", "active": False, "podSets": []}
        cluster.store.create("workloads", {"kind": "Workload", "metadata": metadata, "spec": spec})


@pytest.mark.parametrize("size", [100, 3000, 30_000])
async def test_a_list_is_read_in_bounded_pages_however_large_its_objects_are(cluster, monkeypatch, size):
    monkeypatch.setattr(client_module, "PAGE_BYTES", 20_000)
    add_large_workloads(cluster, 120, size)
    pages = [page["items"] async for page in cluster.client().pages(WORKLOADS)]
    assert [item["metadata"]["name"] for page in pages for item in page] == [f"w{number:03}" for number in range(120)]
    assert all(len(page) == 1 or len(page) * size < 20_000 for page in pages)


async def test_the_recorder_does_not_list_the_namespaces_other_workloads(operator, cluster):
    add_large_workloads(cluster, 3, 100)
    await operator.run(SHORT)
    lists = cluster.apiserver.requests(verb="list", plural="workloads", namespace="team")
    whole = [request for request in lists if "PartialObjectMetadata" not in request.headers["accept"]]
    assert [request.params["limit"] for request in whole] == ["1"]


@pytest.fixture
def slow_analyses(operator, monkeypatch):
    """Those of the namespaces in this set take ten minutes."""
    slow, conclusion, seen = set(), Analysis.conclusion, []

    def noting(analysis, record):
        seen.append(record.namespace)
        return conclusion(analysis, record)

    async def run(work):
        seen.clear()
        result = work()
        if slow & set(seen):
            await asyncio.sleep(600)
        return result

    monkeypatch.setattr(Analysis, "conclusion", noting)
    monkeypatch.setattr(operator.workers, "_run", run)
    return slow


async def test_one_namespaces_analyses_do_not_hold_up_anothers(operator, cluster, slow_analyses):
    slow_analyses.add("busy")
    for queue in "abc":
        cluster.add_tenant("busy", queue=queue, cluster_queue=queue)
        operator.apply(SHORT, name=queue, namespace="busy", queueName=queue)
    await asyncio.sleep(30)
    assert (await operator.apply(SHORT).ended(at_most=30)).status["verdict"] == "Passed"


async def test_the_wait_for_an_analysis_does_not_count_against_the_timeout(operator, slow_analyses):
    slow_analyses.add("team")
    run = await operator.run(SHORT, SHORT | {"name": "next"}, timeout="2m")
    assert run.status["verdict"] == "Passed"


@pytest.mark.parametrize(("kills", "reason"), [(MAX_CRASHES - 1, "Passed"), (MAX_CRASHES, "OperatorCrashed")])
async def test_an_analysis_that_keeps_killing_the_operator_is_given_up(operator, cluster, monkeypatch, kills, reason):
    run, marks, conclusion = operator.apply(SHORT), set(), Analysis.conclusion

    def noting(analysis, record):
        marks.update(run.folder.glob(f"parts/{ANALYSING}*"))
        return conclusion(analysis, record)

    monkeypatch.setattr(Analysis, "conclusion", noting)
    await running_pods(cluster, 2)
    left = [run.folder / f"parts/{ANALYSING}{number}" for number in range(kills + 1)]
    for mark in left[:-1]:
        mark.touch()
    await run.ended()
    assert run.reason == reason and not run.leftovers()
    assert marks == (set(left) if reason == "Passed" else set())


async def test_a_shared_watch_that_has_ended_is_not_handed_to_a_new_run(operator, cluster):
    cluster.add_tenant("other")
    first = operator.apply(LONG)
    await running_pods(cluster, 4)
    cluster.store.patch("jobs", cluster.store.list("jobs", "team")[0], {"metadata": {"finalizers": ["x.io/stay"]}})
    refusal = cluster.faults.answer(403, verb="watch", plural="workloads", namespace=None)
    cluster.faults.end_watches(plural="workloads", namespace=None)
    await until(lambda: len(cluster.store.list("jobs", "team")) == 1)
    refusal.end()
    assert (await operator.run(SHORT, namespace="other")).status["verdict"] == "Passed"
    assert (await first.ended()).reason == "Forbidden"


async def test_a_run_that_vanishes_while_the_operator_starts_gives_up_its_turn(operator, cluster):
    first = operator.apply(LONG, name="first")
    await running_pods(cluster, 4)
    await operator.kill()
    await operator.start()
    first.patch({"metadata": {"finalizers": None}})
    first.delete()
    assert (await operator.apply(SHORT).ended(at_most=60)).status["verdict"] == "Passed"
