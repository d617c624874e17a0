"""Planning for real nodes, for a platform's demands on pods, and for a Kueue with a memory limit."""

import asyncio
import random
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueuebench.analysis import telemetry
from kueuebench.api import loading, units
from kueuebench.api.errors import UserError
from kueuebench.api.log import SECOND
from kueuebench.api.settings import Brake as BrakeSettings
from kueuebench.api.settings import Images, PodSettings, Settings
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.telemetry.brake import RunBrake
from kueuebench.engine.telemetry.scraper import StepScraper
from kueuebench.kube.clock import Clock
from kueuebench.record.metrics import Scrape
from kueuebench.scenarios import kueue_memory
from kueuebench.scenarios.kueue_memory import KueueMemory
from kueuebench.scenarios.manifests import Manifests, Owner
from tests.unit.builders import UID, Trace, plan, site

MI = 2**20
CONTROL = {"type": "control", "counts": [2, 30], "compareDirect": True}
# What the apiserver takes as a quantity.
ANY_QUANTITY = r"[+-]?([0-9]{1,25}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,9})?"


def test_each_image_is_pulled_once_on_as_many_nodes_as_the_run_could_use():
    stress = {"name": "stress", "type": "gang", "counts": [5], "job": {"load": "stress", "duration": "1m"}}
    steps = plan(CONTROL, CONTROL | {"name": "again"}, stress).steps
    warm_ups = {step.index: step.warm_up for step in steps if step.warm_up}
    assert [(index, step.jobs, step.pods) for index, step in warm_ups.items()] == [(0, 9, 9), (8, 3, 12)]
    for index, step in warm_ups.items():
        assert (step.index, step.group) == (index, steps[index].group) and step.batches[0].queue == "bench"
        assert step.shapes["default"].duration_milliseconds == 1000


def test_simulated_nodes_and_bare_workloads_need_no_warm_up():
    assert plan(CONTROL, at=site(simulated_nodes=True)).steps[0].warm_up is None
    assert plan({"type": "control", "workloadKind": "Workload"}).steps[0].warm_up is None


def test_the_default_images_are_named_in_full_and_the_released_names_stay_allowed():
    for image in (Images().sleep, Images().stress):
        assert re.fullmatch(r"[a-z.]+\.io/[-a-z/]+:([0-9]+\.[0-9]+\.[0-9]+|[0-9a-f]{40})", image)
    assert not plan(CONTROL, job={"image": "busybox:1.37"}).problems
    assert plan(CONTROL, job={"image": "busybox:1.37"}, at=site(images=Images(sleep="mirror.test/busybox:1"))).problems


def template(**pods):
    step = plan(CONTROL, at=site(pod_settings=loading.validate(PodSettings, pods))).steps[0]
    stored = type(step).model_validate(step.wire())
    return Manifests(Owner("run", UID), stored, 1, 0).job("job", stored.batches[0])["spec"]["template"]


def test_pods_get_the_platforms_labels_annotations_and_user():
    pod = template(labels={"sidecar.istio.io/inject": "false"}, annotations={"a/b": "c"}, runAsUser=1000)
    assert (
        pod["metadata"]["labels"]["sidecar.istio.io/inject"] == "false" and pod["metadata"]["annotations"]["a/b"] == "c"
    )
    assert (pod["spec"]["securityContext"]["runAsUser"], template()["spec"]["securityContext"]["runAsUser"]) == (
        1000,
        65534,
    )
    assert template(assignedUser=True)["spec"]["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}


@pytest.mark.parametrize(
    ("pods", "said"),
    [
        ({"labels": {"kueue.x-k8s.io/queue-name": "q"}}, "would change what a run measures"),
        ({"labels": {"team": "a b"}}, "labels.team: 'a b' is not a label's value"),
        ({"labels": {"inject": False}}, "put it in quotes"),
        ({"runAsUser": 0}, "pods.runAsUser"),
    ],
)
def test_pod_settings_that_cannot_work_are_refused(pods, said):
    with pytest.raises(UserError, match=said):
        loading.validate(Settings, {"pods": pods})


@given(st.from_regex(ANY_QUANTITY, fullmatch=True), st.sampled_from(["cpu", "memory"]))
def test_any_quantity_in_someones_object_is_read(text, resource):
    found = units.stored_amount(resource, text)
    assert 0 <= found <= units.MAX_STORED
    if re.fullmatch(units.QUANTITY, text):
        assert found == min(units.amount(resource, text), units.MAX_STORED)


def problems(count, memory):
    return list(kueue_memory.check(plan({"type": "control", "counts": [count]}).steps, memory, BrakeSettings()))


def test_the_count_that_preflight_advises_is_the_largest_that_it_accepts():
    memory = KueueMemory(512 * MI, 150 * MI)
    (problem,) = problems(10_000, memory)
    advised = int(re.search(r"at most ([\d,]+)", problem.message)[1].replace(",", ""))
    assert not problems(advised, memory) and problems(advised + 1, memory)
    assert not problem.transient and problems(advised + 1, memory)[0].transient
    assert not problems(10_000, KueueMemory(4096 * MI)) and problems(10_000, KueueMemory(512 * MI))


def test_preflight_refuses_what_the_brake_would_stop_at_once():
    (problem,) = problems(2, KueueMemory(512 * MI, in_use=120 * MI, resident=420 * MI))
    assert "try again in a few minutes" in problem.message and problem.transient


def test_the_clock_follows_a_machines_sleep_and_never_goes_back():
    wall = [0]
    clock = Clock(monotonic_ns=lambda: 5, wall_ns=lambda: wall[0])
    for hours in (1, -1):
        wall[0] = hours * 3600 * 10**9
        clock.catch_up()
        assert clock.now() == Clock(lambda: 5).with_offset(clock.offset).now() == 3600 * SECOND


def test_without_a_known_limit_a_large_step_gets_a_note():
    steps = plan({"type": "control", "counts": [10_000]}).steps
    assert (
        not problems(10_000, KueueMemory()) and "kueue.memoryLimit" in kueue_memory.unguarded(steps, KueueMemory())[0]
    )


def test_the_brake_stops_at_80_percent_of_kueues_limit():
    def at(mebibytes, limit=500 * MI, **settings):
        brake = RunBrake(BrakeSettings(**settings), limit)
        page = f"process_start_time_seconds 1\nprocess_resident_memory_bytes {mebibytes * MI}\n"
        brake.scraped(Scrape.parse("kueue", 0, page, "kueue"))
        brake.check()

    at(399)
    at(400, limit=None)
    at(400, enabled=False)
    with pytest.raises(
        RunEndedError, match=r"protect Kueue: it used 400\.0 MiB, over 80% of its memory limit of 500Mi"
    ):
        at(400)


def test_kueue_fails_its_check_near_its_limit_and_not_at_the_policys_2gi():
    trace = Trace()
    assert trace.check("KueueMemory", "deep").outcome == "Passed"
    peak = max(
        result.control_plane.kueue_peak_memory_bytes for result in trace.record.results if result.scenario == "deep"
    )
    trace.record.environment.kueue_memory_limit_bytes = int(peak / 0.85)
    assert trace.check("KueueMemory", "deep").outcome == "Failed"


async def step_behind_a_balancer(dice, apiservers):
    now, samples = 0, []

    async def scrape(source, not_before):
        nonlocal now
        now += 1000
        page = f"process_start_time_seconds {dice.randrange(apiservers) * 10}\n"
        return Scrape.parse(source, now, page, source)

    def keep(scrape, window):
        samples.extend(scrape.samples(window, []))

    scraper = StepScraper(SimpleNamespace(names=["apiserver"], scrape=scrape), Clock(), keep, scheduler=False)
    await scraper.boundary("before")
    start, now = now, now + 3 * SECOND
    end = now
    await scraper.boundary("after")
    return telemetry.reduce(samples, start, end, None)


def test_behind_three_apiservers_under_2_percent_of_runs_lack_their_metrics():
    async def runs():
        dice = random.Random(0)
        return [[await step_behind_a_balancer(dice, 3) for _ in range(6)] for _ in range(200)]

    steps_by_run = asyncio.run(runs())
    assert sum(any("apiserver" in step.missing for step in steps) for steps in steps_by_run) < 0.02 * 200
    assert any(step.is_sample for step in steps_by_run[0])
    assert not asyncio.run(step_behind_a_balancer(random.Random(0), 1)).is_sample
