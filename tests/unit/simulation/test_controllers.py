"""The simulated cluster, as preflight, the tracker and the scraper see it."""

import asyncio

import orjson
import pytest

from kueuebench.api import loading, names
from kueuebench.api.run import RunSpec
from kueuebench.api.settings import Settings
from kueuebench.engine.preflight.inspection import inspect
from kueuebench.engine.workers import Workers
from kueuebench.kube.client import MERGE_PATCH, path
from kueuebench.record.metrics import Scrape
from kueuebench.record.state import JobState
from kueuebench.record.tracker import Tracker
from kueuebench.scenarios.kueue_memory import KueueMemory
from kueuebench.scenarios.manifests import Owner
from tests.simulation.controller import condition, holds, with_conditions
from tests.simulation.discovery import KUEUE_API

OWNER = Owner("run", "0a1b2c3d-0000-4000-8000-000000000000")
URLS = {
    "jobs": path("batch/v1", "jobs", "team"),
    "workloads": path(KUEUE_API, "workloads", "team"),
    "pods": path("v1", "pods", "team"),
}
ADMISSION = ["quota_reserved", "admitted", "job_resumed", "pod_created", "pod_scheduled", "pod_running"]
ENDING = ["pod_finished", "completed", "quota_released"]


def template(cpu, duration="10s"):
    container = {"name": names.LOAD_CONTAINER, "resources": {"requests": {"cpu": str(cpu)}}}
    return {"metadata": {"annotations": {names.DURATION_ANNOTATION: duration}}, "spec": {"containers": [container]}}


class Observed:
    """Sends Jobs, and has a tracker follow them through the cluster's watches."""

    def __init__(self, cluster):
        self.events = []
        self._cluster = cluster
        self._client = cluster.client()
        self._tracker = Tracker(OWNER.uid, self.events.append)

    async def follow(self, resource):
        params = {"watch": "true", "allowWatchBookmarks": "true"}
        async for chunk in (await self._client.open(URLS[resource], params=params)).chunks():
            for message in map(orjson.loads, chunk.splitlines()):
                if message["type"] != "BOOKMARK":
                    gone = message["type"] == "DELETED"
                    self._tracker.observe(resource, message["object"], gone, self._cluster.now())

    async def send(self, name, cpu, duration="10s", priority="low"):
        labels = {names.QUEUE_LABEL: "bench", names.PRIORITY_LABEL: priority}
        job = {"metadata": OWNER.metadata(name, labels), "spec": {"suspend": True, "template": template(cpu, duration)}}
        now = self._cluster.now
        self._tracker.submitted(JobState(name, "default", "bench-team", 0, 0), now(), now())
        self._tracker.accepted(await self._client.request("POST", URLS["jobs"], job), now())

    def kinds(self, job):
        return [event.event for event in self.events if event.job == job][2:]

    def last(self, job, kind):
        return [event for event in self.events if (event.job, event.event) == (job, kind)][-1]

    def admitted(self):
        return [event.job for event in self.events if event.event == "admitted"]


@pytest.fixture
async def observed(cluster):
    observed = Observed(cluster)
    tasks = [asyncio.create_task(observed.follow(resource)) for resource in URLS]
    yield observed
    cluster.faults.end_watches()
    await asyncio.gather(*tasks)


async def problems(cluster, *scenarios):
    spec = loading.validate(RunSpec, {"queueName": "bench"} | ({"scenarios": list(scenarios)} if scenarios else {}))
    inspection = await inspect(cluster.client(), Settings(), "team", OWNER, spec, 0, KueueMemory(), Workers())
    assert inspection.plan.steps or inspection.plan.problems
    return [problem.reason for problem in inspection.plan.problems]


async def test_preflight_passes_and_leaves_nothing(cluster):
    preemption = {"name": "evict", "type": "preemption", "priorityClasses": ["low", "high"]}
    assert await problems(cluster) == []
    assert await problems(cluster, preemption) == []
    assert cluster.apiserver.requests(verb="create", resource="jobs", dry_run=True)
    assert cluster.store.list("jobs") == []


async def test_preflight_finds_what_is_wrong(cluster):
    cluster.kueue.stop()
    assert await problems(cluster) == ["KueueNotReady"]
    cluster.apiserver.deny(verb="delete", resource="jobs")
    assert await problems(cluster) == ["RightMissing"]
    del cluster.apiserver.discovery.served[KUEUE_API]
    assert await problems(cluster) == ["KueueAbsent"]


async def test_a_job_runs_for_its_duration_after_the_admission_delay(cluster, observed):
    cluster.kueue.admission.delay = 2
    await observed.send("a", cpu=1, duration="5h")
    await asyncio.sleep(6 * 3600)
    assert observed.kinds("a") == ["workload_created", *ADMISSION, *ENDING]
    times = {event.event: event.observed_at / 1e6 for event in observed.events}
    assert times["admitted"] - times["workload_created"] == pytest.approx(2)
    assert times["pod_finished"] - times["pod_running"] == pytest.approx(5 * 3600)
    assert observed.last("a", "admitted").usage == (("default", "cpu", 1000),)


async def test_a_job_is_preempted_and_runs_again(observed):
    await observed.send("low", cpu=3)
    await asyncio.sleep(1)
    await observed.send("high", cpu=2, priority="high")
    await asyncio.sleep(60)
    eviction = ["preempted", "evicted", "job_suspended", "pod_finished", "quota_released", "requeued", "pending"]
    assert observed.kinds("low") == ["workload_created", *ADMISSION, *eviction, *ADMISSION, *ENDING]
    assert observed.kinds("high") == ["workload_created", "pending", *ADMISSION, *ENDING]
    preempted = observed.last("low", "preempted")
    assert (preempted.preemptor, preempted.reason) == ("high", "InClusterQueue")
    assert (
        "insufficient unused quota for cpu in flavor default, 1 more needed" in observed.last("low", "pending").message
    )


@pytest.mark.parametrize(("strategy", "order"), [("BestEffortFIFO", "adcb"), ("StrictFIFO", "acdb")])
async def test_priority_goes_before_age_and_only_best_effort_passes_over(cluster, observed, strategy, order):
    (queue,) = cluster.store.list("clusterqueues")
    cluster.store.patch("clusterqueues", queue, {"spec": {"queueingStrategy": strategy, "preemption": None}})
    for name, cpu, priority in [("a", 3, "low"), ("b", 4, "low"), ("c", 4, "high"), ("d", 1, "medium")]:
        await observed.send(name, cpu, priority=priority)
        await asyncio.sleep(1)
    await asyncio.sleep(60)
    assert "".join(observed.admitted()) == order


async def test_a_pod_that_is_killed_fails_its_job(cluster, observed):
    await observed.send("a", cpu=1)
    await asyncio.sleep(1)
    cluster.nodes.finish(*cluster.store.list("pods", "team"), "OOMKilled")
    await asyncio.sleep(60)
    assert observed.kinds("a")[-3:] == ["pod_finished", "failed", "quota_released"]
    assert observed.last("a", "failed").reason == "OOMKilled"


async def test_a_deleted_jobs_workload_stays_until_kueue_is_back(cluster, observed):
    await observed.send("a", cpu=1)
    await asyncio.sleep(1)
    cluster.kueue.stop()
    cluster.store.delete("jobs", *cluster.store.list("jobs"))
    await asyncio.sleep(60)
    assert len(cluster.store.list("workloads")) == 1 and not cluster.store.list("pods", "team")
    cluster.kueue.start()
    await asyncio.sleep(1)
    assert not cluster.store.list("workloads")


async def test_bare_workloads_are_admitted_in_order_as_their_owner_finishes_them(cluster):
    client = cluster.client()
    sent = [f"w{index}" for index in range(2000)]
    for name in sent:
        spec = {"queueName": "bench", "podSets": [{"name": "main", "count": 1, "template": template(1)}]}
        await client.raw("POST", URLS["workloads"], {"metadata": {"name": name}, "spec": spec})
    finished = []
    async for chunk in (await client.open(URLS["workloads"], params={"watch": "true"})).chunks():
        for message in map(orjson.loads, chunk.splitlines()):
            workload = message["object"]
            if holds(workload, "Admitted") and not holds(workload, "Finished"):
                assert cluster.kueue.admission.queues["bench-team"].used <= 4000
                finished.append(workload["metadata"]["name"])
                patch = {"status": {"conditions": with_conditions(workload, condition("Finished", True, "Succeeded"))}}
                await client.raw("PATCH", f"{URLS['workloads']}/{finished[-1]}/status", patch, content_type=MERGE_PATCH)
        if len(finished) == len(sent):
            cluster.faults.end_watches()
    assert finished == sent


async def test_the_metrics_show_memory_restarts_and_latency(cluster):
    async def scrape(source, transport):
        reply = await transport.send("GET", "/metrics", None, [], None, idle_timeout=12)
        return Scrape.parse(source, cluster.now(), (await reply.read()).decode(), source)

    before = await scrape("kueue", cluster.kueue_metrics)
    cluster.kueue.stop()
    with pytest.raises(ConnectionRefusedError):
        await scrape("kueue", cluster.kueue_metrics)
    cluster.kueue.memory = 2**30
    cluster.kueue.start()
    after = await scrape("kueue", cluster.kueue_metrics)
    assert (after.resident_memory, after.version, after.is_follower) == (2**30, "v0.17.0", False)
    assert before.instance and after.instance != before.instance

    cluster.apiserver.latency = 3.5
    await cluster.client().items(URLS["jobs"])
    series = (await scrape("apiserver", cluster.apiserver)).series
    bucket = "apiserver_request_duration_seconds_bucket"
    assert [series[bucket, (("verb", "LIST"), ("le", bound))] for bound in ("3", "4", "+Inf")] == [0, 1, 1]
