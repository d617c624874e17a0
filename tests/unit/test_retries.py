"""What is asked again and what is not, against a scripted loopback server."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from kueuebench.api.errors import UserError
from kueuebench.cli import following
from kueuebench.cli.inputs import RunFlags
from kueuebench.controller.events import Events
from kueuebench.kube import client as client_module
from kueuebench.kube import restarts
from kueuebench.kube.client import connect
from kueuebench.kube.errors import ApiError
from tests.loopback import kubeconfig, tls_server, write

FORBIDDEN = (403, {"message": "jobs.batch is forbidden"})
NO_PATH = (404, "404 page not found")
NO_OBJECT = (404, {"message": 'jobs.batch "x" not found', "details": {"name": "x"}})
DONE = (200, {"done": True})
READY = (200, "ok")
NO_ROLES_YET = (403, {"message": 'forbidden: User "u" cannot get path "/readyz"'})
NO_CRDS_YET = (500, "[+]ping ok\n[-]poststarthook/crd-informer-synced failed: reason withheld\nreadyz check failed")
ETCD_IS_SLOW = (500, "[-]etcd failed: reason withheld\n[+]informer-sync ok\nreadyz check failed")


@pytest.fixture
def server():
    with tls_server() as started:
        yield started


@pytest.fixture
def clock(monkeypatch):
    """The time that doubts about a refusal pass by. It all but stands still, and retries do not wait."""

    def monotonic():
        clock.now += 1e-6
        return clock.now

    clock = SimpleNamespace(now=time.monotonic())
    monkeypatch.setattr(restarts, "_now", monotonic)
    monkeypatch.setattr(client_module, "backoff", lambda tries: 0)
    return clock


@pytest.fixture
async def client(server, tmp_path, clock):
    async with connect(write(tmp_path / "config", kubeconfig(server.url)), retry_for=60) as connected:
        yield connected


def script(server, answers, readyz):
    server.answer = lambda request: readyz if request.path == "/readyz" else answers.pop(0)


def paths(server):
    return [request.path for request in server.requests]


@pytest.mark.parametrize(
    ("answers", "readyz"),
    [
        ([FORBIDDEN, FORBIDDEN], NO_ROLES_YET),
        ([NO_PATH, FORBIDDEN], NO_CRDS_YET),
        ([None, FORBIDDEN, NO_PATH], READY),
        ([(502, "<html>"), FORBIDDEN], READY),
    ],
)
async def test_a_starting_apiservers_refusals_are_waited_out(server, client, answers, readyz):
    script(server, [*answers, DONE], readyz)
    runner = client.acting_as("runner")
    assert await runner.request("POST", "/jobs", {}) == {"done": True} and runner.counters.retries == len(answers)
    assert not any(request.headers["Impersonate-User"] for request in server.requests if request.path == "/readyz")


@pytest.mark.parametrize("readyz", [READY, ETCD_IS_SLOW, NO_PATH])
async def test_a_right_that_is_missing_is_reported_at_once(server, client, readyz):
    script(server, [FORBIDDEN], readyz)
    with pytest.raises(ApiError, match=r"^jobs\.batch is forbidden") as refusal:
        await client.get("/jobs")
    assert refusal.value.status == 403 and paths(server) == ["/jobs", "/readyz"]


async def test_an_object_that_is_missing_costs_no_further_request(server, client):
    script(server, [NO_OBJECT], NO_CRDS_YET)
    assert await client.get("/jobs/x") is None and paths(server) == ["/jobs/x"]


async def test_a_path_that_is_not_served_yet_is_not_taken_for_an_absent_object(server, client):
    script(server, [NO_PATH], NO_CRDS_YET)
    with pytest.raises(ApiError, match="seems to be starting") as refusal:
        await client.retrying_for(-1).get("/benchmarkruns/x")
    assert refusal.value.transient


@pytest.mark.parametrize(("readyz", "seconds"), [(READY, restarts.DOUBT_SECONDS), (NO_ROLES_YET, 65)])
async def test_the_doubt_ends(server, client, clock, readyz, seconds):
    def answer(request):
        if request.path == "/readyz":
            return readyz
        clock.now += 1
        return (503, "") if len(server.requests) == 1 else FORBIDDEN

    server.answer = answer
    with pytest.raises(ApiError) as refusal:
        await client.get("/jobs")
    assert refusal.value.status == 403 and seconds <= paths(server).count("/jobs") <= seconds + restarts.DOUBT_SECONDS


async def test_a_later_start_is_waited_out_too(server, client, clock):
    script(server, [FORBIDDEN, DONE, FORBIDDEN, DONE], NO_ROLES_YET)
    for _ in range(2):
        assert await client.get("/jobs") == {"done": True}
        clock.now += 3600


async def test_requests_that_are_refused_together_share_one_question():
    questions = []

    async def readiness():
        questions.append(await asyncio.sleep(0))
        return "ok"

    judge = restarts.Restarts(readiness)
    errors = await asyncio.gather(*(judge.explain(ApiError(403, "forbidden")) for _ in range(50)))
    assert {error.status for error in errors} == {403} and len(questions) == 1


def store(server, lost_reply):
    """Makes the server keep what is posted, as an apiserver does, but answer the first POST with `lost_reply`."""
    objects = {}

    def answer(request):
        if request.method == "GET":
            return 200, objects[request.path.rpartition("/")[2]]
        obj = request.json()
        name = obj["metadata"].setdefault("name", f"made-{len(objects)}")
        if name in objects:
            return 409, {"message": "already exists"}
        objects[name] = obj | {"status": {"phase": "Failed"}}
        return lost_reply if len(server.requests) == 1 else (201, obj)

    server.answer = answer
    return objects


def unnamed_run():
    return RunFlags(None, None, "bench", None, None, None, None).runs()[0]


@pytest.mark.parametrize("lost_reply", [(504, {"message": "timeout"}), None])
async def test_a_run_whose_reply_is_lost_is_made_once(server, client, lost_reply):
    runs = store(server, lost_reply)
    name = (await following.apply(client, "team-a", unnamed_run()))["metadata"]["name"]
    assert list(runs) == [name] and name.startswith("run-")


async def test_a_generated_name_that_is_taken_is_not_followed(server, client, monkeypatch):
    suffixes = iter(["bbbbb", "bbbbb", "ccccc"])
    monkeypatch.setattr(client_module.random, "choices", lambda letters, k: next(suffixes))
    runs = store(server, (201, {}))
    await following.apply(client, "team-a", unnamed_run())
    assert (await following.apply(client, "team-a", unnamed_run()))["metadata"]["name"] == "run-ccccc"
    assert list(runs) == ["run-bbbbb", "run-ccccc"]


async def test_a_run_that_may_have_been_made_is_named(server, client):
    runs = store(server, (504, {"message": "timeout"}))
    with pytest.raises(UserError) as failure:
        await following.apply(client.retrying_for(-1), "team-a", unnamed_run())
    assert f"kubectl get brun {next(iter(runs))} -n team-a" in str(failure.value)


async def test_an_event_whose_reply_is_lost_is_posted_once(server, client, caplog):
    posted, events = store(server, (504, {"message": "timeout"})), Events(client)
    events.post("BenchmarkRun", {"namespace": "team-a", "name": "x", "uid": "1"}, "Started", "It began", False)
    await asyncio.wait(events._posts)
    assert len(posted) == 1 and len(server.requests) == 2 and "Cannot post" not in caplog.text
