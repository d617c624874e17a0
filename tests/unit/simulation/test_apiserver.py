"""The simulated apiserver keeps the promises of a real one that the operator relies on."""

import asyncio

import orjson
import pytest

from kueuebench.kube.access import Right, may, scraper_token
from kueuebench.kube.client import JSON_PATCH, MERGE_PATCH, path
from kueuebench.kube.errors import ApiError
from tests.simulation import clock

RUNS = path("kueuebench.io/v1alpha1", "benchmarkruns", "team")
PARTIAL = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"


@pytest.fixture
def client(cluster):
    return cluster.client(retry_for=0)


async def create(client, name, url=RUNS, **metadata):
    return await client.request("POST", url, {"metadata": {"name": name} | metadata, "spec": {"size": 1}})


async def merge(client, name, patch):
    return await client.request("PATCH", f"{RUNS}/{name}", patch, content_type=MERGE_PATCH)


async def refusal(request):
    with pytest.raises(ApiError) as raised:
        await request
    return raised.value.status, raised.value.reason


async def watch(client, version, idle_timeout=90, **params):
    query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version} | params
    return await client.open(RUNS, params=query, idle_timeout=idle_timeout)


def messages(body):
    return [orjson.loads(line) for line in body.splitlines()]


def names(items):
    return [item["metadata"]["name"] for item in items]


async def test_a_create_is_stamped_and_made_once(cluster, client):
    await asyncio.sleep(61)
    await client.request("POST", RUNS, {"metadata": {"name": "a"}}, params={"dryRun": "All"})
    metadata = (await create(client.acting_as("someone"), "a"))["metadata"]
    assert metadata["creationTimestamp"] == metadata["managedFields"][0]["time"] == "2026-01-01T00:01:01Z"
    assert await refusal(create(client, "a")) == (409, "AlreadyExists")
    assert [(sent.at, sent.method, sent.path) for sent in cluster.apiserver.requests(user="someone")] == [
        (61.002, "POST", RUNS)
    ]


async def test_spec_and_status_are_written_apart(client):
    await create(client, "a")
    both = {"spec": {"size": 2}, "status": {"phase": "Running"}}
    run = await merge(client, "a/status", both)
    assert (run["spec"], run["status"], run["metadata"]["generation"]) == ({"size": 1}, {"phase": "Running"}, 1)
    run = await merge(client, "a", both | {"status": None})
    assert (run["spec"], run["status"], run["metadata"]["generation"]) == ({"size": 2}, {"phase": "Running"}, 2)
    assert await merge(client, "a", both) == run


async def test_a_write_from_an_old_state_is_refused(client):
    old = await create(client, "a")
    await client.request("PUT", f"{RUNS}/a", old | {"spec": {"size": 2}})
    assert await refusal(client.request("PUT", f"{RUNS}/a", old)) == (409, "Conflict")
    assert await refusal(merge(client, "a/status", {"metadata": old["metadata"], "status": {}})) == (409, "Conflict")
    test = [{"op": "test", "path": "/spec/size", "value": 1}]
    assert await refusal(client.request("PATCH", f"{RUNS}/a", test, content_type=JSON_PATCH)) == (422, "Invalid")
    assert not await client.delete(f"{RUNS}/a", "another-uid")
    assert await client.get(f"{RUNS}/a")


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"labelSelector": "x.io/k"}, ["a", "b"]),
        ({"labelSelector": "!x.io/k"}, ["c"]),
        ({"labelSelector": "x.io/k=1"}, ["a"]),
        ({"labelSelector": "x.io/k!=1"}, ["b", "c"]),
        ({"labelSelector": "x.io/k in (1, 2),x.io/k notin (1)"}, ["b"]),
        ({"fieldSelector": "metadata.name=c,spec.size=1"}, ["c"]),
    ],
)
async def test_selectors(client, params, expected):
    await create(client, "b", labels={"x.io/k": "2"})
    await create(client, "a", labels={"x.io/k": "1"})
    await create(client, "c")
    await create(client, "c", url=RUNS.replace("team", "other"), labels={"x.io/k": "1"})
    assert names(await client.items(RUNS, params)) == expected


async def test_pages_show_one_moment_until_it_is_compacted(cluster, client):
    for name in "abc":
        await create(client, name)
    first = await client.request("GET", path("kueuebench.io/v1alpha1", "benchmarkruns"), params={"limit": "2"})
    await create(client, "d")
    rest = {"continue": first["metadata"]["continue"]}
    assert names(first["items"] + (await client.request("GET", RUNS, params=rest))["items"]) == ["a", "b", "c"]
    cluster.store.compact()
    assert await refusal(client.request("GET", RUNS, params=rest)) == (410, "Expired")


async def test_only_metadata_is_sent_to_whoever_asks_so(client):
    await create(client, "a")
    (listed,) = await client.items(RUNS, headers={"Accept": PARTIAL.format("List")})
    assert listed == await client.request("GET", f"{RUNS}/a", headers={"Accept": PARTIAL.format("")})
    assert listed.keys() == {"apiVersion", "kind", "metadata"}
    assert await refusal(client.items(RUNS, headers={"Accept": PARTIAL.format("")})) == (406, "NotAcceptable")


async def test_dependents_go_after_their_owners_finalizer_unless_orphaned(cluster, client):
    uids = {}
    for name in ("a", "b"):
        uids[name] = (await create(client, name, finalizers=["f"]))["metadata"]["uid"]
        await create(client, f"of-{name}", ownerReferences=[{"kind": "BenchmarkRun", "uid": uids[name]}])
        await client.delete(f"{RUNS}/{name}", uids[name])
    await asyncio.sleep(1)
    assert names(await client.items(RUNS)) == ["a", "b", "of-a", "of-b"]
    cluster.store.orphan(await client.get(f"{RUNS}/b"))
    for name in uids:
        await merge(client, name, {"metadata": {"finalizers": None}})
    await asyncio.sleep(1)
    assert names(await client.items(RUNS)) == ["of-b"]


async def test_a_watch_goes_on_from_a_version_and_follows_its_selector(cluster, client):
    version = (await create(client, "a", labels={"k": "1"}))["metadata"]["resourceVersion"]
    await merge(client, "a", {"spec": {"size": 2}})
    stream = await watch(client, version, labelSelector="k")
    await merge(client, "a", {"metadata": {"labels": None}})
    await create(client, "b")
    await merge(client, "a", {"metadata": {"labels": {"k": "2"}}})
    clock.later(150, cluster.faults.end_watches)
    kinds = [message["type"] for message in messages(await stream.read())]
    assert kinds == ["MODIFIED", "DELETED", "ADDED", "BOOKMARK", "BOOKMARK"]
    cluster.store.compact()
    (error,) = messages(await (await watch(client, version)).read())
    assert (error["type"], error["object"]["code"]) == ("ERROR", 410)


async def test_a_stalled_watch_is_late_or_silent_and_a_broken_one_raises(cluster, client):
    chunks = (await watch(client, "0")).chunks()
    began = clock.seconds()
    cluster.faults.stall_watches(30, plural="benchmarkruns")
    await create(client, "a")
    assert messages(await anext(chunks))[0]["type"] == "ADDED"
    assert clock.seconds() - began == pytest.approx(30)
    cluster.faults.stall_watches()
    with pytest.raises(TimeoutError):
        await anext(chunks)
    assert clock.seconds() - began == pytest.approx(120)
    stream = await watch(client, "0")
    cluster.faults.break_watches()
    with pytest.raises(ConnectionResetError):
        await stream.read()


async def test_a_right_that_is_denied_is_denied_in_reviews_and_in_requests(cluster, client):
    cluster.apiserver.deny(user="runner", verb="create", resource="benchmarkruns")
    runner = client.acting_as("runner")
    right = Right("create", "kueuebench.io", "benchmarkruns", "team")
    assert not await may(runner, right)
    assert await may(client, right) and await may(runner, right._replace(verb="list"))
    assert await refusal(create(runner, "a")) == (403, "Forbidden")
    assert await scraper_token(client, "system") == "token-of-system-kueuebench-scraper"


async def test_a_write_lands_though_its_sender_has_stopped_waiting(cluster, client):
    cluster.apiserver.latency = 10
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(create(client, "a"), 1)
    assert names(await client.items(RUNS)) == ["a"]
