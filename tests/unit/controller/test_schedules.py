"""Schedules in virtual time, with real kopf. No run is executed: the tests end them. Time 0 is 2026-01-01T00:00Z."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import kopf
import pytest

from kueuebench.api.names import API_VERSION, REPLACED_ANNOTATION, RUN_NOW_ANNOTATION, RUNS, SCHEDULES
from kueuebench.api.schedule import ScheduleRef
from kueuebench.api.settings import Limits, Settings
from kueuebench.artifacts import history
from kueuebench.artifacts.volume import Volume
from kueuebench.controller.events import Events
from kueuebench.controller.kopf_watches import KopfWatches
from kueuebench.controller.schedules import schedule_history
from kueuebench.controller.schedules.schedule_controller import ScheduleController
from kueuebench.controller.server import series
from tests.simulation import clock
from tests.simulation.with_kopf import running_kopf

MINUTE, HOUR, DAY = 60, 3600, 86400
TEMPLATE = {"queueName": "bench"}
EVERY_MINUTE = "* * * * *"
NEVER = "0 0 1 7 *"


def stamp(seconds):
    return f"{datetime.fromtimestamp(clock.EPOCH + seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def slot(seconds, schedule="s"):
    return f"{schedule}-{(clock.EPOCH + seconds) // 60}"


async def until(seconds):
    assert seconds >= clock.seconds()
    await asyncio.sleep(seconds - clock.seconds())


class World:
    """What a tenant and the platform team can do and see, and the schedules' half of an operator."""

    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.store = cluster.store
        self.volume = Volume(folder)
        self.settings = Settings()
        self.clock_offset = timedelta()
        self.controller = None

    def now(self):
        return datetime.fromtimestamp(clock.now() / 1e6, UTC) + self.clock_offset

    @asynccontextmanager
    async def operator(self, **options):
        client, watches, registry = self.cluster.client(), KopfWatches(), kopf.OperatorRegistry()
        self.controller = ScheduleController(
            client, lambda: self.settings, self.volume, Events(client), watches, self.now
        )
        watches.register(registry)
        self.controller.register(registry)
        async with running_kopf(self.cluster, registry, watches, **options):
            yield

    def limit(self, **limits):
        self.settings = Settings(namespaces={"team": Limits(**limits)})

    def add(self, line, name="s", namespace="team", **spec):
        spec = {"schedule": line, "runTemplate": {"spec": TEMPLATE}} | spec
        metadata = {"namespace": namespace, "name": name}
        kind = {"apiVersion": API_VERSION, "kind": "BenchmarkSchedule"}
        return self.store.create(SCHEDULES, kind | {"metadata": metadata, "spec": spec})

    def add_run(self, name, namespace="team", **metadata):
        metadata |= {"namespace": namespace, "name": name}
        kind = {"apiVersion": API_VERSION, "kind": "BenchmarkRun"}
        return self.store.create(RUNS, kind | {"metadata": metadata, "spec": TEMPLATE})

    def get(self, name="s", namespace="team"):
        return self.store.get(SCHEDULES, namespace, name)

    def status(self, name="s"):
        return self.get(name)["status"]

    def condition(self, kind, name="s", namespace="team"):
        conditions = self.get(name, namespace)["status"]["conditions"]
        return next((condition for condition in conditions if condition["type"] == kind), None)

    def state(self, name="s", namespace="team"):
        return self.condition("Ready", name, namespace)["reason"]

    def patch(self, name="s", **patch):
        self.store.patch(SCHEDULES, self.get(name), patch)

    def run_now(self, value, name="s"):
        self.patch(name, metadata={"annotations": {RUN_NOW_ANNOTATION: value}})

    def run(self, name):
        return self.store.get(RUNS, "team", name)

    def runs(self, namespace="team"):
        return [run["metadata"]["name"] for run in self.store.list(RUNS, namespace)]

    def end(self, name, verdict="Passed", phase="Completed"):
        status = {"phase": phase, "verdict": verdict, "finishedAt": clock.timestamp()}
        self.store.patch(RUNS, self.run(name), {"status": status})

    def folder(self, name="s"):
        return self.volume.folder("team", self.get(name)["metadata"]["uid"])

    def history(self):
        return history.read(self.folder())["run"].to_pylist()

    def events(self, reason):
        return [event for event in self.store.list("events") if event["reason"] == reason]

    def requests(self, **wanted):
        return self.cluster.apiserver.requests(**wanted)

    def gauge(self, name, **labels):
        readings = [*series.public(self.controller, None), *series.of_tenants(self.controller, None, self.settings)]
        found = [value for gauge, its, value in readings if gauge == name and labels.items() <= its.items()]
        return sum(found) if found else None


@pytest.fixture
async def world(cluster, tmp_path, caplog):
    yield World(cluster, tmp_path)
    tracebacks = [record for record in caplog.get_records("call") if record.exc_info]
    assert all("no right to runs" in str(record.exc_info[1]) for record in tracebacks)


async def test_each_slot_starts_one_run_on_time_and_in_its_zone(world):
    world.add("*/2 * * * *", concurrencyPolicy="Allow")
    world.add("48 5 * * *", "zoned", timeZone="Asia/Kathmandu")
    world.add("48 5 * * *", "in-utc")
    async with world.operator():
        await until(5 * MINUTE)
    created = {name: world.run(name)["metadata"]["creationTimestamp"] for name in world.runs()}
    assert created == {slot(120): stamp(120), slot(180, "zoned"): stamp(180), slot(240): stamp(240)}
    assert (world.status()["lastScheduleTime"], world.status()["nextScheduleTime"]) == (stamp(240), stamp(360))
    assert world.status("zoned")["nextScheduleTime"] == stamp(DAY + 180)


async def test_a_wall_clock_that_is_set_forward_is_followed(world):
    world.add("@hourly")
    async with world.operator():
        await until(10)
        world.clock_offset = timedelta(hours=1)
        await until(45)
        assert world.runs() == [slot(HOUR)]


async def test_after_an_outage_only_the_latest_slot_starts_and_only_in_time(world):
    world.add("@daily")
    world.add("@daily", "timely", startingDeadlineSeconds=2 * HOUR)
    world.add("@daily", "late", startingDeadlineSeconds=HOUR // 2)
    await until(3 * DAY + HOUR)
    async with world.operator():
        await asyncio.sleep(MINUTE)
    assert sorted(world.runs()) == [slot(3 * DAY), slot(3 * DAY, "timely")]
    assert world.status("late")["lastMissedTime"] == stamp(3 * DAY)
    assert world.status("late")["nextScheduleTime"] == stamp(4 * DAY)
    assert [event["involvedObject"]["name"] for event in world.events("MissedSlot")] == ["late"]


async def test_a_deadline_of_zero_is_met_although_a_pass_has_just_ended(world):
    world.add(EVERY_MINUTE, startingDeadlineSeconds=0)
    async with world.operator():
        await until(59.9)
        world.patch(metadata={"labels": {"touched": "yes"}})
        await until(65)
    assert world.runs() == [slot(60)]


async def test_suspend_stops_the_clock_but_not_a_request(world):
    world.add(EVERY_MINUTE, suspend=True, concurrencyPolicy="Allow")
    async with world.operator():
        await until(130)
        assert (world.runs(), world.state(), world.gauge("schedule_suspended")) == ([], "Suspended", 1)
        assert "nextScheduleTime" not in world.status()
        world.run_now("1")
        await until(140)
        (asked,) = world.runs()
        world.patch(spec={"suspend": False})
        await until(150)
    assert world.runs() == [asked, slot(120)]


async def test_each_new_value_of_run_now_starts_one_run(world):
    world.add(NEVER, concurrencyPolicy="Allow")
    counts = []
    async with world.operator():
        for value in ("a", "a", "b" * 500, None, "b" * 500):
            world.run_now(value)
            await asyncio.sleep(10)
            counts.append(len(world.runs()))
    assert counts == [1, 1, 2, 2, 3]


async def test_forbid_waits_and_then_starts_the_latest_slot(world):
    world.add(EVERY_MINUTE)
    async with world.operator():
        await until(200)
        assert (world.runs(), world.state()) == ([slot(60)], "WaitingForRun")
        world.end(slot(60))
        await until(205)
        assert (world.runs(), world.state()) == ([slot(60), slot(180)], "Scheduled")
        assert [run["name"] for run in world.status()["active"]] == [slot(180)]
        assert world.history() == [slot(60)]
    assert "annotations" not in world.run(slot(60))["metadata"]


async def test_forbid_gives_a_slot_up_at_its_deadline(world):
    world.add("*/2 * * * *", startingDeadlineSeconds=20)
    async with world.operator():
        await until(270)
        world.end(slot(120))
        await until(280)
    assert (world.runs(), world.status()["lastMissedTime"]) == ([slot(120)], stamp(240))


async def test_replace_cancels_once_and_starts_after_the_clean_up_however_long(world):
    world.add("*/2 * * * *", concurrencyPolicy="Replace", startingDeadlineSeconds=5)
    async with world.operator():
        await until(300)
        assert world.runs() == [slot(120)]
        assert world.run(slot(120))["metadata"]["annotations"] == {REPLACED_ANNOTATION: "true"}
        world.end(slot(120), "Inconclusive", "Cancelled")
        await until(305)
    assert world.runs() == [slot(120), slot(240)]
    assert len(world.requests(verb="patch", resource=RUNS)) == 1


async def test_a_name_that_is_taken_stalls_until_it_is_free(world):
    world.add("*/2 * * * *")
    squatter = world.add_run(slot(120))
    async with world.operator():
        await until(150)
        assert (world.state(), len(world.events("NameTaken"))) == ("NameTaken", 1)
        world.store.delete(RUNS, squatter)
        await until(165)
    assert (world.runs(), world.state(), world.condition("Stalled")) == ([slot(120)], "Scheduled", None)


async def test_a_refused_run_stalls_until_it_is_let_in(world):
    world.add("*/2 * * * *")
    quota = world.cluster.faults.answer(403, "exceeded quota", verb="create", resource=RUNS)
    async with world.operator():
        await until(150)
        assert world.state() == "RunRefused" and "exceeded quota" in world.condition("Stalled")["message"]
        quota.end()
        await until(165)
    assert (world.runs(), world.state()) == ([slot(120)], "Scheduled")


async def test_pruning_keeps_the_newest_of_each_kind_and_the_baseline(world):
    template = {"spec": TEMPLATE | {"baseline": {"run": slot(60)}}}
    world.add(EVERY_MINUTE, successfulRunsHistoryLimit=1, failedRunsHistoryLimit=1, runTemplate=template)
    async with world.operator():
        for minute, verdict in enumerate(["Passed", "Passed", "Failed", "Passed", "Inconclusive"], start=1):
            await until(minute * MINUTE + 10)
            world.end(slot(minute * MINUTE), verdict)
        await asyncio.sleep(10)
    assert world.runs() == [slot(60), slot(240), slot(300)]
    assert world.history() == [slot(minute * MINUTE) for minute in range(1, 6)]
    status = world.status()
    assert (status["historyRuns"], status["lastRun"]["name"]) == (5, slot(300))
    assert status["lastSuccessfulTime"] == stamp(250)


async def test_a_run_is_not_pruned_until_the_history_has_it(world):
    world.add(NEVER, failedRunsHistoryLimit=0)
    world.folder().parent.mkdir()
    world.folder().write_text("in the way")
    world.run_now("1")
    async with world.operator():
        await until(5)
        (name,) = world.runs()
        world.end(name, "Failed")
        await until(60)
        assert (world.runs(), world.status()["lastRun"]["name"]) == ([name], name)
        assert world.condition("HistoryStored")["status"] == "False"
        world.folder().unlink()
        await until(80)
    assert (world.runs(), world.history(), world.condition("HistoryStored")["status"]) == ([], [name], "True")


async def test_a_run_is_the_schedules_only_by_an_owner_reference_in_its_namespace(world):
    uid = world.add(EVERY_MINUTE)["metadata"]["uid"]
    owner = {"apiVersion": API_VERSION, "kind": "BenchmarkSchedule", "name": "s", "uid": uid, "controller": True}
    world.add_run("foreign", "other", ownerReferences=[owner])
    world.add_run("labelled", labels={"kueuebench.io/schedule": "s"})
    async with world.operator():
        await until(65)
    assert [run["name"] for run in world.status()["active"]] == [slot(60)]


async def test_a_restart_before_status_knows_of_a_run_neither_doubles_nor_loses_it(world):
    world.add("*/2 * * * *", concurrencyPolicy="Allow", failedRunsHistoryLimit=0)
    world.run_now("1")
    no_status = world.cluster.faults.answer(422, resource=f"{SCHEDULES}/status")
    async with world.operator():
        await until(130)
        made = world.runs()
        assert len(made) == 2
        for name in made:
            world.end(name, "Failed")
        await until(150)
    assert "status" not in world.get() and world.runs() == made
    no_status.end()
    async with world.operator():
        await until(170)
    assert len(world.requests(verb="create", resource=RUNS)) == 2
    assert (world.runs(), sorted(world.history()), world.status()["historyRuns"]) == ([], sorted(made), 2)


async def test_a_lost_reply_makes_no_second_run(world):
    world.add(NEVER)
    world.run_now("1")
    world.cluster.faults.lose_reply(verb="create", resource=RUNS, times=1)
    async with world.operator():
        await until(30)
    assert (len(world.runs()), world.state()) == (1, "Scheduled")


async def test_a_new_run_counts_before_the_watch_shows_it(world):
    world.add(NEVER)
    async with world.operator():
        await until(5)
        world.cluster.faults.stall_watches(resource=RUNS)
        for value in ("1", "2"):
            world.run_now(value)
            await asyncio.sleep(10)
        assert (len(world.runs()), world.state()) == (1, "WaitingForRun")


async def test_no_schedule_acts_before_the_runs_are_listed(world):
    world.add(EVERY_MINUTE)
    async with world.operator():
        await until(70)
    await until(130)
    world.cluster.faults.answer(503, verb="list", resource=RUNS, seconds=20)
    async with world.operator():
        await until(145)
        assert (world.gauge("watch_open", resource=SCHEDULES), world.gauge("runs")) == (1, None)
        await until(175)
        assert (world.runs(), world.state(), world.gauge("runs")) == ([slot(60)], "WaitingForRun", 1)


@pytest.mark.parametrize("page_size", [None, 1])
async def test_what_was_deleted_while_the_watches_were_broken_is_forgotten(world, page_size):
    world.add(EVERY_MINUTE)
    world.add(NEVER, "gone")
    for name in ("a", "z"):
        world.add_run(name)
    folder = world.folder("gone")
    folder.mkdir(parents=True)
    async with world.operator(page_size=page_size):
        await until(125)
        assert (world.state(), world.gauge("watch_open"), world.gauge("runs")) == ("WaitingForRun", 2, 3)
        world.cluster.faults.unreachable(seconds=10)
        await until(130)
        assert world.gauge("watch_open") == 0
        world.store.delete(RUNS, world.run(slot(60)))
        world.store.delete(SCHEDULES, world.get("gone"))
        world.store.compact()
        await until(160)
        assert (world.runs(), world.gauge("runs"), world.gauge("watch_open")) == (["a", "z", slot(120)], 3, 2)
        assert world.gauge("schedule_ready", schedule="gone") is None
        assert not folder.exists()


@pytest.mark.parametrize("missing", ["the CRD", "the right to list", "the right to watch"])
async def test_runs_are_watched_while_schedules_cannot_be_and_schedules_recover(world, missing):
    served = world.cluster.apiserver.discovery.served[API_VERSION]
    if missing == "the CRD":
        served.remove(SCHEDULES)
    else:
        world.cluster.faults.answer(403, resource=SCHEDULES, verb=missing.split()[-1], seconds=200)
    async with world.operator():
        await until(190)
        world.add_run("single")
        await until(200)
        assert [world.gauge("watch_open", resource=plural) for plural in (RUNS, SCHEDULES)] == [1, 0]
        assert world.gauge("runs") == 1
        if missing == "the CRD":
            served.append(SCHEDULES)
        world.add(EVERY_MINUTE)
        await until(245)
        assert (world.runs(), world.gauge("watch_open")) == (["single", slot(240)], 2)


async def test_the_operator_exits_if_it_may_not_watch_runs(world):
    world.cluster.faults.answer(403, "no right to runs", resource=RUNS)
    with pytest.raises(Exception, match="no right to runs"):
        async with world.operator():
            await until(5)
            while world.gauge("watch_open", resource=SCHEDULES):
                await asyncio.sleep(0.5)
            failed_at = clock.seconds()
    assert clock.seconds() < failed_at + 1, "kopf has waited for its other watch"


async def test_a_settled_schedule_costs_no_request_and_only_its_status_is_ever_written(world):
    applied = world.add(NEVER)
    world.run_now("1")
    async with world.operator():
        await until(5)
        assert len(world.cluster.apiserver.watches.open(resource=RUNS)) == 1
        world.end(*world.runs())
        await until(20)
        settled = world.get()
        await until(10 * MINUTE)
        assert {request.verb for request in world.requests() if request.at > 20} == {"watch"}
    assert clock.seconds() < 10 * MINUTE + 1, "kopf has waited for a task of ours"
    async with world.operator():
        await asyncio.sleep(20)
    assert world.get() == settled
    assert {request.verb for request in world.requests(resource=SCHEDULES)} == {"get", "list", "watch"}
    assert (settled["spec"], settled["metadata"].get("finalizers")) == (applied["spec"], None)


async def test_only_the_oldest_schedules_are_served_and_the_others_cost_nothing(world):
    world.limit(schedules=2)
    for name in ("z", "y", "b", "a"):
        world.add(EVERY_MINUTE, name)
        await asyncio.sleep(1)
    world.add(EVERY_MINUTE, "a", "other")
    async with world.operator(page_size=1):
        await until(200)
        assert sorted(world.runs()) == [slot(60, "y"), slot(60, "z")]
        assert world.runs("other") == [slot(60, "a")]
        for name in ("a", "b"):
            stalled = world.condition("Stalled", name)
            assert stalled["reason"] == "LimitExceeded" and "the limit schedules of 2" in stalled["message"]
            assert [request.verb for request in world.requests(namespace="team", name=name)] == ["get", "patch"]
            assert world.gauge("schedule_ready", namespace="team", schedule=name) == 0

        world.patch("a", spec={"timeZone": "Europe/Berlin"})
        world.store.delete(SCHEDULES, world.get("z"))
        await until(210)
        assert (world.state("b"), world.state("a")) == ("Scheduled", "LimitExceeded")
        assert world.status("a")["observedGeneration"] == 2
        assert world.gauge("schedule_ready", namespace="team") == 2

        world.limit(schedules=3)
        await until(220)
        assert (world.state("a"), world.condition("Stalled", "a")) == ("Scheduled", None)
        assert world.run(slot(180, "a"))
    assert len(world.events("LimitExceeded")) == 2


async def test_a_lowered_limit_stops_the_youngest_and_keeps_what_it_has_done(world):
    world.add(NEVER, "old")
    await until(1)
    world.add(EVERY_MINUTE)
    async with world.operator():
        await until(70)
        world.limit(schedules=1)
        await until(80)
        world.end(slot(60))
        await until(130)
        assert (world.state(), world.runs()) == ("LimitExceeded", [slot(60)])
        assert world.status()["lastScheduleTime"] == stamp(60)
        assert not {"nextScheduleTime", "active"} & world.status().keys()
        world.limit(schedules=2)
        await until(140)
    assert (world.runs(), world.history()) == ([slot(60), slot(120)], [slot(60)])


async def test_a_flood_of_schedules_is_refused_at_a_bounded_rate_and_delays_no_other_namespace(world):
    world.limit(schedules=1)
    await until(50)
    for number in range(200):
        world.add(NEVER, f"s{number:03}")
    world.add(EVERY_MINUTE, namespace="other")
    world.cluster.faults.answer(422, resource=f"{SCHEDULES}/status", name="s001", times=2)
    async with world.operator():
        await until(60.1)
        assert world.runs("other") == [slot(60)]
        assert len(world.requests(verb="patch", namespace="team")) <= 110
        await until(90)
        assert len(asyncio.all_tasks()) < 50
    assert {world.state(f"s{number:03}") for number in range(1, 200)} == {"LimitExceeded"}


async def test_schedules_together_stay_within_the_limit_of_unfinished_runs(world):
    world.limit(unfinished_runs=3)
    world.add_run("by-hand")
    world.add_run("elsewhere", "other")
    names = ("a", "b", "c")
    for name in names:
        world.add("*/2 * * * *", name, concurrencyPolicy="Allow")
    async with world.operator():
        await until(130)
        assert len(world.runs()) == 3
        (waiting,) = (name for name in names if world.state(name) == "WaitingForRoom")
        assert "the limit unfinishedRuns of 3" in world.condition("Ready", waiting)["message"]
        await until(170)
        assert not [request for request in world.requests(name=waiting) if request.at > 130]
        world.end("by-hand")
        await until(180)
        assert world.run(slot(120, waiting)) and world.state(waiting) == "Scheduled"

        await until(250)
        assert [world.state(name) for name in names] == ["WaitingForRoom"] * 3
        world.limit(unfinished_runs=5)
        await until(260)
        assert len(world.runs()) == 6


async def test_only_a_few_histories_are_worked_on_at_once(virtual_time, tmp_path, monkeypatch):
    started = []

    async def slow_thread(*arguments):
        started.append(clock.seconds())
        await asyncio.sleep(1)

    monkeypatch.setattr(asyncio, "to_thread", slow_thread)
    files = schedule_history.HistoryFiles(Volume(tmp_path))
    await asyncio.gather(*(files.append("team", ScheduleRef("s", str(uid)), [], set()) for uid in range(5)))
    assert started == [0, 0, 1, 1, 2]
