"""The operator behind a loopback proxy: what it asks of the apiserver, and what it does when the answers go wrong."""

import asyncio
import itertools
import json
import time
from collections import Counter

import pytest
from aiohttp import web

from tests.e2e.harness import assert_passed, check, condition, eventually, result
from tests.e2e.proxy import is_job_create, is_runner, operator_behind_proxy, status
from tests.e2e.test_preflight import assert_refused
from tests.e2e.test_scenarios import MIX, temporary_objects
from tests.e2e.witness import Witness

BACKLOG = {"type": "backlog", "counts": [6], "job": {"cpu": 2, "duration": "2s"}}
KUEUE_GROUP = "/apis/kueue.x-k8s.io"


@pytest.fixture(scope="module")
def proxied(cluster):
    with operator_behind_proxy(cluster) as proxy:
        yield proxy


@pytest.fixture
def proxy(cluster, proxied):
    pid, upstream = cluster.pid("operator"), proxied.upstream
    proxied.log.clear()
    yield proxied
    proxied.rules.clear()
    proxied.silent, proxied.upstream = [], upstream
    assert cluster.pid("operator") == pid and all(c.ready for c in cluster.sandbox.status() if c.name == "operator")


def assert_gap(tenant, run, word):
    assert (run["status"]["phase"], run["status"]["verdict"]) == ("Completed", "Inconclusive"), condition(
        run, "Stalled"
    )
    assert word in check(run, "RecordComplete")["message"] and check(run, "QuotaRespected")["outcome"] == "NotCheckable"
    figures = result(run)
    assert figures["completed"] == 6 and not {"admissionLatency", "turnaround", "completedPerHour"} & figures.keys()
    assert word in figures["omitted"][-1]["reason"] and not tenant.leftovers()


def test_it_neither_polls_nor_writes_status_more_than_once_in_2_s(tenant, proxy):
    assert_passed(run := tenant.run(BACKLOG))
    times = [
        row["observed_at"].timestamp()
        for row in tenant.rows(run, "events")
        if row["event"] in ("submitted", "completed")
    ]
    during = [seen for seen in proxy.log if min(times) <= seen.at <= max(times) and "/leases" not in seen.path]
    asked = Counter((seen.method, seen.path.rpartition("/")[2]) for seen in during)
    assert asked["POST", "jobs"] == 6 and asked.keys() <= {("POST", "jobs"), ("PATCH", "status"), ("GET", "metrics")}
    writes = [
        seen.at
        for seen in proxy.log
        if seen.method == "PATCH" and seen.path.endswith(f"{run['metadata']['name']}/status")
    ]
    assert len(writes) >= 3 and min(later - earlier for earlier, later in itertools.pairwise(writes)) >= 2
    assert all(seen.runner for seen in proxy.log if "/jobs" in seen.path or f"{tenant.namespace}/pods" in seen.path)


def test_v1beta1_is_used_where_it_is_the_newest(cluster, tenant, proxy):
    """Discovery is edited; every request goes to the real Kueue, through its conversion webhook."""

    async def hide(request, forward):
        return web.json_response({"versions": [{"version": "v1beta1"}]}) if request.path == KUEUE_GROUP else None

    proxy.rules.append(hide)
    mix = json.loads(json.dumps(MIX))
    # Converted from v1beta2, a Workload with only a numeric priority fails v1beta1's own validation on every update.
    for entry, priority_class in zip(mix["classes"], ("medium", "low", "low"), strict=True):
        entry["priority"], entry["job"]["priorityClassName"] = None, priority_class
    bare = cluster.platform.start(mix)
    with Witness(tenant) as witness:
        run = tenant.run(
            {"type": "preemption", "counts": [2], "priorityClasses": ["low", "high"], "job": {"duration": "5s"}}
        )
    assert_passed(run)
    assert run["status"]["environment"]["kueueApiVersion"] == "v1beta1"
    assert (
        [(row["job"], row["preemptor"]) for row in tenant.rows(run, "events") if row["event"] == "preempted"]
        == witness.preemptions()
        != []
    )
    assert_passed(bare := cluster.platform.wait(bare))
    assert result(bare)["preemptions"] > 0 and not temporary_objects(cluster)
    assert not [seen.path for seen in proxy.log if "v1beta2" in seen.path]


def test_kueue_that_is_not_installed(tenant, proxy):
    async def hide(request, forward):
        return status(404) if request.path == KUEUE_GROUP else None

    proxy.rules.append(hide)
    assert_refused(tenant, tenant.run(BACKLOG), "KueueAbsent", "install it")


def test_a_pod_group_api_that_is_listed_but_gone_counts_as_absent(tenant, proxy):
    """The apiserver lists a group for a moment after its last CRD is deleted."""

    async def list_it(request, forward):
        groups = [{"versions": [{"groupVersion": "scheduling.volcano.sh/v1beta1"}]}]
        return web.json_response({"groups": groups}) if request.path == "/apis" else None

    proxy.rules.append(list_it)
    assert_passed(tenant.run({"type": "control", "counts": [1]}))
    assert "/apis/scheduling.volcano.sh/v1beta1" in {seen.path for seen in proxy.log}


def test_failed_requests_are_retried_with_backoff_and_no_job_is_doubled(tenant, proxy):
    answers = [
        status(401),
        status(429, **{"Retry-After": "2"}),
        status(500),
        web.Response(status=502, text="<html>no</html>"),
        "lost",
    ]
    tried = []

    async def flaky(request, forward):
        if not is_job_create(request) or not (await request.json())["metadata"]["name"].endswith("-0"):
            return None
        tried.append(time.monotonic())
        answer = answers.pop(0) if answers else None
        if answer == "lost":
            await forward(request)
            request.transport.abort()
            return web.Response()
        return answer

    proxy.rules.append(flaky)
    with Witness(tenant) as witness:
        assert_passed(run := tenant.run({"type": "control", "counts": [3]}))
    assert (result(run)["retries"], result(run)["completed"], len(witness.completions())) == (5, 3, 3)
    assert tenant.record(run)["attempts"][0]["throttled"] == 1
    pauses = [later - earlier for earlier, later in itertools.pairwise(tried)]
    assert pauses[1] >= 2 and pauses[4] >= 1.2


def test_an_apiserver_that_has_not_read_its_roles_yet_fails_no_job(tenant, proxy):
    """Its watches stay open here, so nothing is missed and the run passes."""
    refusals = [status(403, "jobs.batch is forbidden"), web.Response(status=404, text="404 page not found")]
    for_kopf = [web.Response(status=404, text="404 page not found")]

    async def starting(request, forward):
        if request.path == "/readyz":
            return status(403, 'forbidden: User "operator" cannot get path "/readyz"')
        if request.method == "PATCH" and "benchmarkruns" in request.path and not request.path.endswith("/status"):
            return for_kopf.pop() if for_kopf else None
        return refusals.pop(0) if refusals and is_job_create(request) else None

    proxy.rules.append(starting)
    assert_passed(run := tenant.run({"type": "control", "counts": [1]}))
    assert (result(run)["retries"], result(run)["completed"]) == (2, 1) and not for_kopf


def test_one_stray_401_does_not_end_the_operator(tenant, proxy):
    struck = set()

    async def once(request, forward):
        if "benchmarkruns" in request.path and request.method == "PATCH" and request.path not in struck:
            struck.add(request.path)
            return status(401)
        return None

    proxy.rules.append(once)
    assert_passed(tenant.run({"type": "control", "counts": [1]}))
    assert len(struck) == 2


def test_a_watch_that_is_cut_for_a_while_makes_a_gap(tenant, proxy):
    until = []

    async def unavailable(request, forward):
        return status(503) if until and time.monotonic() < until[0] and "watch" in request.query else None

    proxy.rules.append(unavailable)
    name = tenant.start(BACKLOG)
    tenant.wait_for_running_pods()
    until.append(time.monotonic() + 3)
    proxy.cut_watches()
    run = tenant.wait(name)
    assert_gap(tenant, run, "Disconnected")
    assert {row["message"] for row in tenant.rows(run, "events") if row["event"] == "watch_gap"} == {
        "jobs",
        "workloads",
        "pods",
    }
    assert sum("watch" in seen.query for seen in proxy.log) < 40
    assert max(row["value"] for row in tenant.rows(run, "metrics") if row["name"] == "watch_delay_seconds") >= 1


@pytest.mark.parametrize("refused", [False, pytest.param(True, marks=pytest.mark.faults)])
def test_a_watch_that_the_apiserver_ends_makes_a_gap_only_if_the_next_is_refused(tenant, proxy, refused):
    asked = Counter()

    async def brief(request, forward):
        if "watch" not in request.query or not is_runner(request):
            return None
        asked[request.path] += 1
        await asyncio.sleep(0.3)
        if refused and asked[request.path] % 2 == 0:
            return status(503)
        return await forward(request.clone(rel_url=request.rel_url.update_query(timeoutSeconds=2)))

    proxy.rules.append(brief)
    run = tenant.run(BACKLOG)
    assert asked[tenant.workloads] > 2
    if refused:
        assert_gap(tenant, run, "Disconnected")
    else:
        assert_passed(run)


@pytest.mark.faults
def test_a_429_to_the_renewal_of_a_watch_is_counted(tenant, proxy):
    asked = itertools.count(1)

    async def throttle(request, forward):
        if "watch" not in request.query or request.path != tenant.workloads or not is_runner(request):
            return None
        turn = next(asked)
        if turn == 1:
            return await forward(request.clone(rel_url=request.rel_url.update_query(timeoutSeconds=2)))
        return status(429) if turn == 2 else None

    proxy.rules.append(throttle)
    attempt = tenant.record(tenant.run(BACKLOG))["attempts"][0]
    assert (attempt["retries"], attempt["throttled"]) == (1, 1)


@pytest.mark.faults
def test_a_watch_that_expires_is_listed_again_and_makes_a_gap(tenant, proxy):
    expired = set()

    async def gone(request, forward):
        if "watch" in request.query and is_runner(request) and request.path not in expired:
            expired.add(request.path)
            await asyncio.sleep(3)
            return web.Response(text=json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410}}) + "\n")
        return None

    name = tenant.start(BACKLOG)
    tenant.wait_for_running_pods()
    proxy.rules.append(gone)
    proxy.cut_watches()
    assert_gap(tenant, tenant.wait(name), "the watch on")
    lists = [seen for seen in proxy.log if seen.runner and seen.path == tenant.workloads]
    assert [seen.query["limit"] for seen in lists if seen.query.keys() == {"limit"}] == ["1", "500"]


@pytest.mark.faults
def test_a_watch_that_goes_silent_for_good_is_reopened_and_makes_a_gap(cluster, tenant, proxy):
    with cluster.settings(watchIdleTimeout="5s"):
        name = tenant.start(BACKLOG)
        tenant.wait_for_running_pods()
        proxy.silent = proxy.watches
        assert_gap(tenant, tenant.wait(name), "Silent")


@pytest.mark.faults
@pytest.mark.parametrize("resource", ["workloads", "pods"])
def test_one_silent_watch_beside_working_ones_makes_a_gap(tenant, proxy, resource):
    async def silence(request, forward):
        if is_job_create(request):
            proxy.silent = [watch for watch in proxy.watches if watch.path.endswith(resource)]

    proxy.rules.append(silence)
    name = tenant.start(BACKLOG)
    tenant.wait(name, lambda run: run["status"].get("progress", {}).get("finished") == 6)
    eventually(lambda: not tenant.api.items(tenant.jobs))
    proxy.silent = []
    assert_gap(tenant, tenant.wait(name), f"{resource} broke (Silent)")


def test_a_generator_that_falls_behind_is_inconclusive(cluster, proxy):
    async def slow(request, forward):
        if request.method == "POST" and request.path.endswith("/workloads") and "dryRun" not in request.query:
            await asyncio.sleep(2)

    proxy.rules.append(slow)
    run = cluster.platform.run(
        {"type": "control", "workloadKind": "Workload", "counts": [150], "arrivals": {"perSecond": 500}}
    )
    assert run["status"]["verdict"] == "Inconclusive" and "fell behind" in check(run, "RateHeld")["message"]


def test_the_brake_ends_a_run_on_sustained_429s(cluster, tenant, proxy):
    created = itertools.count()

    async def throttle(request, forward):
        return status(429, **{"Retry-After": "1"}) if is_job_create(request) and next(created) >= 2 else None

    proxy.rules.append(throttle)
    with cluster.limits(tenant, brake={"sustainedFor": "3s"}):
        run = tenant.run({"type": "control", "counts": [4]})
    assert condition(run, "Stalled")["reason"] == "Braked" and "429" in condition(run, "Stalled")["message"]
    assert result(run)["admitted"] == 2 and not tenant.leftovers()


@pytest.mark.faults
def test_two_apiservers_behind_one_address_are_never_subtracted_from_each_other(cluster, tenant, proxy):
    servers = itertools.cycle([cluster.admin.server, cluster.sandbox.start_apiserver()])
    proxy.upstream = lambda request: next(servers) if request.path == "/metrics" else cluster.admin.server
    try:
        with cluster.settings(scrapeInterval="2s"):
            assert_passed(run := tenant.run(BACKLOG))
    finally:
        cluster.sandbox.stop("apiserver-2")
    totals = {}
    for row in tenant.rows(run, "metrics"):
        single = dict(row["labels"]).get("verb") not in ("LIST", "DELETECOLLECTION")
        if row["name"] == "apiserver_request_duration_seconds_count" and single and row["window"] != "quiet":
            totals.setdefault(row["instance"], Counter())[row["observed_at"]] += row["value"]
    assert len(totals) == 2
    assert result(run)["controlPlane"]["apiserverRequests"] == sum(
        seen[max(seen)] - seen[min(seen)] for seen in totals.values()
    )
