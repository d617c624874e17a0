"""What is asked again and what is not, on the simulated cluster."""

import asyncio
from itertools import pairwise

import pytest

from kueuebench.api.errors import UserError
from kueuebench.cli import following
from kueuebench.cli.inputs import RunFlags
from kueuebench.controller.events import Events
from kueuebench.kube import client as client_module
from kueuebench.kube import repeating, restarts
from kueuebench.kube.client import IDLE_SECONDS, path
from kueuebench.kube.errors import ApiError
from tests.simulation import clock

EVENTS = path("v1", "events", "team")
EVENT = {"metadata": {"generateName": "event-"}}
FORBIDDEN = (403, {"message": "events is forbidden"})
NO_PATH = (404, "404 page not found")
READY = (200, "ok")
NO_ROLES_YET = (403, {"message": 'forbidden: User "u" cannot get path "/readyz"'})
NO_CRDS_YET = (500, "[+]ping ok\n[-]poststarthook/crd-informer-synced failed: reason withheld\nreadyz check failed")
ETCD_IS_SLOW = (500, "[-]etcd failed: reason withheld\n[+]informer-sync ok\nreadyz check failed")
LONGEST_BACKOFF = 6.25


@pytest.fixture
def client(cluster):
    return cluster.client(retry_for=60)


def script(cluster, answers, readyz):
    """Each answer is given once, and None is a broken connection. After them, the apiserver is itself again."""
    cluster.faults.reply(*readyz, path="/readyz")
    for answer in answers:
        if answer is None:
            cluster.faults.lose_reply(times=1)
        else:
            cluster.faults.reply(*answer, times=1)


def paths(cluster):
    return [request.path for request in cluster.apiserver.log]


def pauses(cluster):
    return [later.at - earlier.at for earlier, later in pairwise(cluster.apiserver.requests(path=EVENTS))]


def stored(cluster, plural):
    return [obj["metadata"]["name"] for obj in cluster.store.list(plural)]


async def refusal(request):
    with pytest.raises(ApiError) as raised:
        await request
    return raised.value


async def test_a_429_is_counted_and_waited_out_for_as_long_as_it_says(cluster, client):
    cluster.faults.answer(429, retry_after=7, times=3)
    await client.request("POST", EVENTS, EVENT)
    assert pauses(cluster) == pytest.approx([7 + cluster.apiserver.latency] * 3)
    assert (client.counters.retries, client.counters.throttled) == (3, 3)
    assert len(stored(cluster, "events")) == 1


async def test_a_retry_after_that_is_past_all_patience_is_not_waited_for(cluster, client):
    cluster.faults.answer(429, retry_after=61)
    error = await refusal(client.items(EVENTS))
    assert (error.status, error.retry_after) == (429, 61)
    assert clock.seconds() == pytest.approx(cluster.apiserver.latency)


@pytest.mark.parametrize("status", [401, 408, 429, 500, 502, 503, 504])
async def test_a_failure_that_may_pass_is_tried_ever_more_slowly_until_retry_for(cluster, client, status):
    cluster.faults.answer(status)
    assert (await refusal(client.items(EVENTS))).status == status
    assert 60 - LONGEST_BACKOFF < clock.seconds() <= 60 + cluster.apiserver.latency
    waited = pauses(cluster)
    assert waited[0] < 0.13 and waited[:6] == sorted(waited[:6]) and min(waited[6:]) >= 3.75
    assert client.counters.retries == len(waited)


@pytest.mark.parametrize("status", [400, 409, 410, 422])
async def test_a_refusal_that_stands_is_not_asked_again(cluster, client, status):
    cluster.faults.answer(status)
    assert (await refusal(client.items(EVENTS))).status == status
    assert paths(cluster) == [EVENTS]


async def test_an_outage_is_waited_out_only_within_retry_for(cluster, client):
    cluster.faults.unreachable(90)
    error = await refusal(client.items(EVENTS))
    assert (error.status, error.timed_out) == (0, False) and "Connection refused" in str(error)
    assert await client.items(EVENTS) == []
    assert 90 <= clock.seconds() < 90 + LONGEST_BACKOFF


async def test_the_wait_for_a_silent_apiserver_counts_against_retry_for(cluster, client):
    cluster.faults.ignore()
    assert (await refusal(client.retrying_for(100).items(EVENTS))).timed_out
    assert clock.seconds() == pytest.approx(2 * IDLE_SECONDS, abs=0.2)


@pytest.mark.parametrize("status", [504, None])
async def test_a_create_whose_reply_is_lost_makes_one_object(cluster, client, status):
    cluster.faults.lose_reply(status, times=1)
    created = await client.create(EVENTS, EVENT, is_ours=lambda obj: True)
    assert cluster.store.list("events") == [created]
    assert [request.verb for request in cluster.apiserver.log] == ["create", "create", "get"]


async def test_a_post_that_would_make_a_second_object_is_not_repeated(cluster, client):
    cluster.faults.lose_reply(verb="create")
    await refusal(client.request("POST", EVENTS, EVENT))
    assert len(stored(cluster, "events")) == 1


@pytest.mark.parametrize(
    ("method", "params", "body", "is_safe"),
    [
        ("POST", {"dryRun": "All"}, EVENT, True),
        ("POST", None, {"metadata": {"name": "a", "generateName": "a"}}, True),
        ("DELETE", None, None, False),
        ("DELETE", None, {"preconditions": {"uid": "u"}}, True),
        ("PATCH", None, {"spec": {"cancel": True}}, True),
        ("PATCH", None, [{"op": "add", "path": "/status", "value": {}}], True),
        ("PATCH", None, [{"op": "remove", "path": "/metadata/finalizers/0"}], False),
        ("PATCH", None, [{"op": "test", "path": "/list/0", "value": "a"}, {"op": "remove", "path": "/list/0"}], True),
    ],
)
def test_only_what_does_no_harm_twice_may_be_repeated(method, params, body, is_safe):
    assert repeating.is_safe(method, params, body) == is_safe


async def test_someone_elses_object_is_not_taken_for_a_create_that_succeeded(cluster, client):
    taken = {"metadata": {"namespace": "team", "name": "taken"}}
    cluster.store.create("events", taken)
    assert (await refusal(client.create(EVENTS, taken, is_ours=lambda obj: False))).reason == "AlreadyExists"


async def test_a_restart_of_the_apiserver_is_waited_out(cluster, client):
    cluster.faults.unreachable(10)
    starting = cluster.faults.starting(30)
    await client.acting_as("runner").request("POST", EVENTS, EVENT)
    assert starting.hits >= 3 and 30 <= clock.seconds() < 30 + LONGEST_BACKOFF
    assert len(stored(cluster, "events")) == 1


@pytest.mark.parametrize(
    ("answers", "readyz"),
    [
        ([FORBIDDEN, FORBIDDEN], NO_ROLES_YET),
        ([NO_PATH, FORBIDDEN], NO_CRDS_YET),
        ([None, FORBIDDEN, NO_PATH], READY),
        ([(502, "<html>"), FORBIDDEN], READY),
    ],
)
async def test_a_starting_apiservers_refusals_are_waited_out(cluster, client, answers, readyz):
    script(cluster, answers, readyz)
    runner = client.acting_as("runner")
    assert await runner.items(EVENTS) == [] and runner.counters.retries == len(answers)
    assert not cluster.apiserver.requests(path="/readyz", user="runner")


@pytest.mark.parametrize("readyz", [READY, ETCD_IS_SLOW, NO_PATH])
async def test_a_right_that_is_missing_is_reported_at_once(cluster, client, readyz):
    script(cluster, [FORBIDDEN], readyz)
    error = await refusal(client.get(EVENTS))
    assert (error.status, str(error)) == (403, "events is forbidden")
    assert paths(cluster) == [EVENTS, "/readyz"]


async def test_an_object_that_is_missing_costs_no_further_request(cluster, client):
    script(cluster, [], NO_CRDS_YET)
    assert await client.get(f"{EVENTS}/x") is None and paths(cluster) == [f"{EVENTS}/x"]


async def test_a_path_that_is_not_served_yet_is_not_taken_for_an_absent_object(cluster, client):
    script(cluster, [NO_PATH], NO_CRDS_YET)
    error = await refusal(client.retrying_for(0).get(f"{EVENTS}/x"))
    assert error.transient and "seems to be starting" in str(error)


@pytest.mark.parametrize(
    ("readyz", "earliest", "latest"),
    [
        (READY, restarts.DOUBT_SECONDS, restarts.DOUBT_SECONDS + LONGEST_BACKOFF),
        (
            NO_ROLES_YET,
            restarts.DOUBT_SECONDS + restarts.LONGEST_START_SECONDS,
            2 * (restarts.DOUBT_SECONDS + LONGEST_BACKOFF) + restarts.LONGEST_START_SECONDS,
        ),
    ],
)
async def test_the_doubt_ends(cluster, client, readyz, earliest, latest):
    script(cluster, [(503, "")], readyz)
    cluster.faults.reply(*FORBIDDEN)
    assert (await refusal(client.retrying_for(3600).get(EVENTS))).status == 403
    assert earliest <= clock.seconds() <= latest


async def test_a_later_start_is_waited_out_too(cluster, client):
    for _ in range(2):
        script(cluster, [FORBIDDEN], NO_ROLES_YET)
        assert await client.items(EVENTS) == []
        await asyncio.sleep(3600)
    assert client.counters.retries == 2


async def test_requests_that_are_refused_together_share_one_question(cluster, client):
    cluster.apiserver.deny(resource="events")
    errors = await asyncio.gather(*(refusal(client.items(EVENTS)) for _ in range(50)))
    assert {error.status for error in errors} == {403} and paths(cluster).count("/readyz") == 1


def unnamed_run():
    return RunFlags(None, None, "bench", None, None, None, None).runs()[0]


@pytest.mark.parametrize("status", [504, None])
async def test_a_run_whose_reply_is_lost_is_made_once(cluster, client, status):
    def fail_at_once():
        cluster.store.patch("benchmarkruns", *cluster.store.list("benchmarkruns"), {"status": {"phase": "Failed"}})

    cluster.faults.lose_reply(status, times=1)
    clock.later(cluster.apiserver.latency, fail_at_once)
    name = (await following.apply(client, "team", unnamed_run()))["metadata"]["name"]
    assert stored(cluster, "benchmarkruns") == [name] and name.startswith("run-")


async def test_a_generated_name_that_is_taken_is_not_followed(cluster, client, monkeypatch):
    suffixes = iter(["bbbbb", "bbbbb", "ccccc"])
    monkeypatch.setattr(client_module.random, "choices", lambda letters, k: next(suffixes))
    await following.apply(client, "team", unnamed_run())
    assert (await following.apply(client, "team", unnamed_run()))["metadata"]["name"] == "run-ccccc"
    assert stored(cluster, "benchmarkruns") == ["run-bbbbb", "run-ccccc"]


async def test_a_run_that_may_have_been_made_is_named(cluster, client):
    cluster.faults.lose_reply(504)
    with pytest.raises(UserError) as failure:
        await following.apply(client.retrying_for(0), "team", unnamed_run())
    (name,) = stored(cluster, "benchmarkruns")
    assert f"kubectl get brun {name} -n team" in str(failure.value)


async def test_an_event_whose_reply_is_lost_is_posted_once(cluster, client, caplog):
    cluster.faults.lose_reply(504, times=1)
    events = Events(client)
    events.post("BenchmarkRun", {"namespace": "team", "name": "x", "uid": "1"}, "Started", "It began", False)
    await asyncio.sleep(60)
    assert len(stored(cluster, "events")) == 1 and paths(cluster) == [EVENTS, EVENTS]
    assert "Cannot post" not in caplog.text
