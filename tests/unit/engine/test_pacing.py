"""When jobs leave."""

import random
from itertools import pairwise

import pytest

BARE = {"workloadKind": "Workload", "job": {"cpu": "1m"}}


def most_in_a_second(times):
    return max(sum(start <= at < start + 0.999999 for at in times) for start in times)


async def test_a_constant_rate_is_held_whatever_the_apiserver_does(operator, cluster):
    cluster.apiserver.latency = 0.6
    run = await operator.run({"type": "control", "counts": [20], "arrivals": {"perSecond": 4}} | BARE)
    assert [later - earlier for earlier, later in pairwise(run.times("submitted"))] == pytest.approx(
        [0.25] * 19, abs=0.002
    )


async def test_a_closed_loop_waits_for_each_reply(operator, cluster):
    cluster.apiserver.latency = 0.5
    arrivals = {"perSecond": 4, "pattern": "ClosedLoop"}
    run = await operator.run({"type": "control", "counts": [5], "arrivals": arrivals} | BARE)
    assert [later - earlier for earlier, later in pairwise(run.times("submitted"))] == pytest.approx(
        [0.75] * 4, abs=0.002
    )


@pytest.mark.parametrize("pause", [0.1, 4, 100])
async def test_a_paced_class_and_a_closed_loop_each_keep_their_own_times(operator, pause):
    """The longest pause outlasts the stall timeout, which must not end a step that still has a job to send."""
    classes = [
        {"name": "loop", "count": 2, "arrivals": {"perSecond": 1 / pause, "pattern": "ClosedLoop"}},
        {"name": "paced", "count": 6, "arrivals": {"perSecond": 1}},
    ]
    run = await operator.run({"type": "mix", "classes": classes} | BARE, policy={"stallTimeout": "1m"})
    paced = run.times("submitted", **{"class": "paced"})
    assert [at - paced[0] for at in paced] == pytest.approx(range(6), abs=0.002)
    looped = run.times("submitted", **{"class": "loop"})
    assert [at - paced[0] for at in looped] == pytest.approx([pause, 2 * pause], abs=0.02)
    assert run.status["verdict"] == "Passed"


async def test_many_slow_classes_do_not_all_leave_in_the_first_second(operator):
    operator.configure(limits={"jobsPerSecond": 5})
    classes = [{"name": f"c{n}", "count": 1, "arrivals": {"perSecond": 0.15}} for n in range(32)]
    run = await operator.run({"type": "mix", "classes": classes})
    assert most_in_a_second(run.times("submitted")) == 5 and run.status["verdict"] == "Passed"


async def test_a_limit_that_is_not_reached_leaves_poisson_arrivals_as_they_are(operator):
    gaps = []
    for limit in (0, 50):
        operator.configure(limits={"jobsPerSecond": limit})
        arrivals = {"perSecond": 20, "pattern": "Poisson", "seed": 1}
        run = await operator.run({"type": "control", "counts": [60], "arrivals": arrivals} | BARE, name=f"n{limit}")
        gaps.append([later - earlier for earlier, later in pairwise(run.times("submitted"))])
    assert gaps[1] == pytest.approx(gaps[0], abs=0.002) and min(gaps[1]) < 0.01


@pytest.mark.parametrize("seed", range(8))
async def test_the_limit_holds_in_every_second_for_any_mix(operator, cluster, seed):
    dice = random.Random(seed)
    limit = dice.choice([2, 5, 20])
    operator.configure(limits={"jobsPerSecond": limit})
    cluster.apiserver.latency = dice.choice([0.002, 0.4, 1.5])
    classes = []
    for number in range(4):
        pattern = dice.choice(["Constant", "Poisson", "ClosedLoop", None])
        arrivals = {"arrivals": {"perSecond": limit / 4, "pattern": pattern, "seed": seed}} if pattern else {}
        classes.append({"name": f"c{number}", "count": dice.randint(1, 3 * limit)} | arrivals)
    run = await operator.run({"type": "mix", "classes": classes} | BARE)
    sent = run.times("submitted")
    assert len(sent) == sum(each["count"] for each in classes) and most_in_a_second(sent) <= limit


async def test_a_limited_burst_reaches_its_limit_and_leaves_a_paced_class_its_rate(operator):
    operator.configure(limits={"jobsPerSecond": 10})
    classes = [{"name": "burst", "count": 20}, {"name": "paced", "count": 80, "arrivals": {"perSecond": 8}}]
    run = await operator.run({"type": "mix", "classes": classes} | BARE)
    sent = run.times("submitted")
    paced = run.times("submitted", **{"class": "paced"})
    assert sent[-1] - sent[0] == pytest.approx(9.9, abs=0.15)
    assert paced[-1] - paced[0] == pytest.approx(79 / 8, abs=0.15)


@pytest.mark.parametrize("pattern", ["Constant", "Poisson"])
@pytest.mark.parametrize(("limit", "rate"), [(2, 0.7), (3, 1), (3, 0.9), (5, 1.7), (20, 7)])
async def test_a_burst_never_takes_the_slot_that_a_paced_job_is_about_to_need(operator, limit, rate, pattern):
    operator.configure(limits={"jobsPerSecond": limit})
    paced = {"name": "paced", "count": 12, "arrivals": {"perSecond": rate, "pattern": pattern, "seed": 1}}
    offsets = []
    for name, beside in (("alone", []), ("beside", [{"name": "burst", "count": 40}])):
        run = await operator.run({"type": "mix", "classes": [paced, *beside]} | BARE, name=name)
        times = run.times("submitted", **{"class": "paced"})
        offsets.append([at - times[0] for at in times])
    assert offsets[1] == pytest.approx(offsets[0], abs=0.025)
    assert most_in_a_second(run.times("submitted")) == limit and run.status["verdict"] == "Passed"


async def test_jobs_that_were_held_up_do_not_catch_up_past_the_limit(operator, cluster):
    operator.configure(limits={"jobsPerSecond": 40, "brake": {"enabled": False}})
    cluster.faults.answer(503, retry_after=6, times=128, verb="create", resource="workloads", dry_run=False)
    run = await operator.run({"type": "control", "counts": [300], "arrivals": {"perSecond": 39}} | BARE)
    assert most_in_a_second(run.times("submitted")) == 40 and run.check("RateHeld")["outcome"] == "Failed"


@pytest.mark.parametrize("kind", ["Job", "Workload"])
async def test_a_higher_class_is_sent_once_the_lower_holds_the_quota(operator, cluster, kind):
    cluster.kueue.admission.delay = 2
    scenario = {"type": "preemption", "counts": [2], "priorityClasses": ["low", "high"], "workloadKind": kind}
    run = await operator.run(scenario, job={"duration": "30s"})
    assert run.status["verdict"] == "Passed" and run.result["preemptions"] == 2
    is_full = run.times("pod_running" if kind == "Job" else "admitted", **{"class": "low"})[1]
    assert min(run.times("submitted", **{"class": "high"})) == pytest.approx(is_full, abs=0.001)


async def test_a_refused_job_ends_the_run_once_and_no_more_are_sent(operator, cluster):
    operator.configure(limits={"jobsPerSecond": 0})
    cluster.faults.answer(400, verb="create", resource="jobs", dry_run=False)
    run = await operator.run({"type": "control", "counts": [40]})
    assert run.reason == "CreateFailed" and run.result["submitted"] == run.result["failed"] == 16


async def test_a_lost_reply_is_retried_and_makes_one_job(operator, cluster):
    cluster.faults.lose_reply(times=1, verb="create", resource="jobs", dry_run=False)
    run = await operator.run({"type": "control", "counts": [3]})
    assert (run.status["verdict"], run.result["retries"], len(run.times("workload_created"))) == ("Passed", 1, 3)


async def test_sustained_429s_trip_the_brake(operator, cluster):
    cluster.faults.answer(429, retry_after=1, verb="create", resource="jobs", dry_run=False)
    run = await operator.apply({"type": "control", "counts": [3]}).ended(at_most=50)
    assert run.reason == "Braked" and "429 for 30s" in run.message
