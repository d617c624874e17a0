"""Stages, other namespaces and varied Jobs, in virtual time."""

import pytest

from kueuebench.api import names
from tests.simulation.with_operator import until


def mix(*classes, **more):
    return {"type": "mix", "classes": list(classes)} | more


def times(run, event, job_class):
    return run.times(event, **{"class": job_class})


def allow(cluster, host, listed):
    runner = cluster.store.get("serviceaccounts", host, names.RUNNER)
    cluster.store.patch("serviceaccounts", runner, {"metadata": {"annotations": {names.ALLOW_FROM_ANNOTATION: listed}}})


def jobs_in(cluster, namespace):
    return [obj for plural in ("jobs", "workloads", "pods") for obj in cluster.store.list(plural, namespace)]


async def test_a_delay_longer_than_the_stall_timeout_is_kept_and_is_no_stall(operator):
    run = await operator.run(mix({"name": "now", "count": 1}, {"name": "late", "count": 1, "startAfter": "10m"}))
    assert run.status["verdict"] == "Passed"
    assert times(run, "submitted", "late")[0] - times(run, "submitted", "now")[0] == pytest.approx(600, abs=0.01)


@pytest.mark.parametrize(("count", "arrivals"), [(3, None), (9, None), (500, {"perSecond": 1})])
async def test_wait_for_ends_when_the_class_has_all_the_quota_that_it_can_get(operator, count, arrivals):
    first = {"name": "first", "count": count, "background": True, "job": {"cpu": 1, "duration": "30m"}}
    second = {
        "name": "second",
        "count": 1,
        "waitFor": "first",
        "startAfter": "2s",
        "job": {"priorityClassName": "high"},
    }
    run = await operator.run(mix(first | {"arrivals": arrivals}, second))
    (sent,) = times(run, "submitted", "second")
    running = times(run, "pod_running", "first")[: min(count, 4)]
    assert len(running) == min(count, 4) and 2 <= sent - max(running) < 3.5
    assert run.status["verdict"] == "Passed" and not run.leftovers()
    assert run.result["makespanMilliseconds"] < 5000 and run.result["submitted"] < 20
    assert (run.result["completionRatioBasisPoints"], run.status["progress"]["summary"]) == (10_000, "1/1")


async def test_background_that_can_never_fit_is_in_no_overall_figure(operator):
    stuck = {"name": "stuck", "count": 5, "background": True, "job": {"cpu": 9}}
    run = await operator.run(mix(stuck, {"name": "quick", "count": 2, "startAfter": "1m"}))
    assert (run.status["verdict"], run.status["findings"][0]["cause"]) == ("Passed", "NoBottleneck")
    assert run.result["completedPerHour"] > 2 * 3600 / 5
    assert {job["outcome"] for job in run.rows("jobs", **{"class": "stuck"})} == {"unfinished"}


async def test_background_that_came_too_late_proves_nothing(operator):
    late = {"name": "late", "count": 1, "background": True, "startAfter": "1m"}
    run = await operator.run(mix(late, {"name": "quick", "count": 1}))
    assert run.status["verdict"] == "Inconclusive" and "waitFor: late" in run.message


async def test_a_later_stage_keeps_its_pace_beside_an_earlier_one(operator):
    slow = {"name": "slow", "count": 3, "arrivals": {"perSecond": 0.05}}
    fast = {"name": "fast", "count": 100, "startAfter": "1s", "arrivals": {"perSecond": 20}, "job": {"cpu": "10m"}}
    run = await operator.run(mix(slow, fast))
    sent = times(run, "submitted", "fast")
    assert sent[-1] - sent[0] == pytest.approx(99 / 20, abs=0.01) and run.status["verdict"] == "Passed"


async def test_an_evicted_workload_keeps_its_quota_for_its_stop_delay_and_does_not_finish_meanwhile(operator):
    victim = {"name": "victim", "count": 1, "priority": 1, "job": {"cpu": 4, "duration": "5s", "stopDelay": "20s"}}
    urgent = {"name": "urgent", "count": 1, "priority": 9, "waitFor": "victim", "job": {"cpu": 4}}
    run = await operator.run(mix(victim, urgent, workloadKind="Workload"))
    assert run.result["preemptionCost"]["timeToFreeQuota"]["maxMilliseconds"] == pytest.approx(20_000, abs=50)
    assert times(run, "completed", "victim") > times(run, "completed", "urgent")
    assert run.result["reactionP95Milliseconds"] < 50 and run.status["verdict"] == "Passed"
    assert run.result["netQuotaUtilisationBasisPoints"] == pytest.approx(10_000 * 6 / 26, abs=100)


async def test_a_seed_gives_both_arms_the_same_jobs_and_each_repeat_others(operator):
    vary = {"duration": {"min": "1s", "max": "9s"}, "cpu": {"min": "100m", "max": 1}, "pods": {"values": [1, 3]}}
    scenario = {"type": "control", "counts": [4], "repeats": 2, "compareDirect": True, "job": {"vary": vary}}
    run = await operator.run(scenario)

    def drawn(**step):
        return [(job["duration_milliseconds"], job["cpu_millicores"], job["pods"]) for job in run.rows("jobs", **step)]

    assert drawn(variant="kueue", repeat=1) == drawn(variant="direct", repeat=1) != drawn(variant="kueue", repeat=2)
    assert len(set(drawn(variant="kueue"))) == 8 and run.status["verdict"] == "Passed"
    assert run.status["results"][1]["overhead"]["maxMilliseconds"] < 1500


async def test_each_namespace_is_sent_to_by_its_own_runner_at_its_own_rate(operator, cluster):
    cluster.add_tenant("host")
    allow(cluster, "host", "team")
    operator.configure(namespaces={"host": {"jobsPerSecond": 2}})
    run = await operator.run(mix({"name": "home", "count": 9}, {"name": "away", "count": 9, "namespace": "host"}))
    assert run.status["verdict"] == "Passed" and not jobs_in(cluster, "host")
    home, away = times(run, "submitted", "home"), times(run, "submitted", "away")
    assert home[-1] - home[0] < 1 and away[-1] - away[0] == pytest.approx(4, abs=0.05)
    there = [each for each in cluster.apiserver.log if each.namespace == "host" and each.plural != "serviceaccounts"]
    assert {each.headers.get("impersonate-user") for each in there} == {names.runner_user("host")}


async def test_consent_that_is_withdrawn_ends_the_run_before_its_next_step(operator, cluster):
    cluster.add_tenant("host")
    allow(cluster, "host", "team")
    run = operator.apply(mix({"name": "away", "count": 1, "namespace": "host"}, repeats=3))
    await until(lambda: jobs_in(cluster, "host"))
    allow(cluster, "host", "")
    await run.ended()
    assert (run.reason, run.result["repeats"], jobs_in(cluster, "host")) == ("NamespaceNotAllowed", 1, [])


async def test_a_killed_operator_repeats_the_step_abroad_and_spares_a_look_alike(operator, cluster):
    cluster.add_tenant("host")
    allow(cluster, "host", "team")
    run = operator.apply(mix({"name": "away", "count": 2, "namespace": "host", "job": {"duration": "1m"}}))
    await until(lambda: cluster.store.list("pods", "host"))
    await operator.kill()
    metadata = {"namespace": "host", "name": "theirs", "labels": {names.RUN_LABEL: run.uid}}
    cluster.store.create("jobs", {"kind": "Job", "metadata": metadata, "spec": {"suspend": True}})
    await operator.start()
    await run.ended()
    assert run.status["verdict"] == "Passed" and [each["attempt"] for each in run.record["attempts"]] == [1, 2]
    assert [obj["metadata"]["name"] for obj in jobs_in(cluster, "host")] == ["theirs"]


async def test_a_deleted_run_keeps_its_record_until_what_is_abroad_has_gone(operator, cluster):
    cluster.add_tenant("host")
    allow(cluster, "host", "team")
    run = operator.apply(mix({"name": "away", "count": 1, "namespace": "host", "job": {"duration": "20m"}}))
    await until(lambda: cluster.store.list("pods", "host"))
    cluster.faults.answer(403, times=1, verb="delete", resource="jobs")
    run.delete()
    await until(lambda: run.object is None and not run.folder.exists() and not jobs_in(cluster, "host"), at_most=120)


async def test_a_template_that_changes_ends_the_run(operator, cluster):
    container = {"name": "work", "image": "busybox:1.37", "resources": {"requests": {"cpu": "1"}}}
    spec = {"suspend": True, "template": {"spec": {"containers": [container]}}}
    job = cluster.store.create("jobs", {"kind": "Job", "metadata": {"namespace": "team", "name": "mine"}, "spec": spec})
    run = operator.apply({"type": "control", "counts": [1], "repeats": 2}, job={"from": "mine", "duration": "1s"})
    await until(lambda: cluster.store.list("pods", "team"))
    cluster.store.patch("jobs", job, {"spec": {"template": {"spec": {"hostNetwork": True}}}})
    await run.ended()
    assert (run.reason, run.result["completed"], "overhead" in run.result) == ("JobMissing", 1, True)


async def test_a_scheduler_that_ignores_the_pods_is_named(operator, cluster):
    cluster.nodes.stop()
    run = await operator.run({"type": "control", "counts": [2], "job": {"schedulerName": "volcano"}})
    (finding,) = run.status["findings"]
    assert finding["cause"] == "SchedulerSilent" and "PodGroup" in finding["message"]


async def test_background_does_not_hide_a_scheduler_that_ignores_the_pods(operator, cluster):
    cluster.nodes.stop()
    noise = {"name": "noise", "count": 999, "background": True, "arrivals": {"perSecond": 0.2}}
    run = await operator.run(mix(noise, {"name": "ours", "count": 1, "job": {"schedulerName": "absent"}}))
    assert run.reason == "SchedulerSilent" and run.record["measuredMilliseconds"] < 90_000


async def test_background_that_was_over_proves_nothing(operator):
    early = {"name": "early", "count": 1, "background": True}
    run = await operator.run(mix(early, {"name": "quick", "count": 1, "startAfter": "30s"}))
    assert run.status["verdict"] == "Inconclusive" and "lengthen its job.duration" in run.message


@pytest.mark.parametrize(
    "classes",
    [
        [{"name": "a", "count": 20, "namespace": "host"}],
        [{"name": "a", "count": 1}, {"name": "b", "count": 20, "startAfter": "5m"}],
        [{"name": "a", "count": 99, "background": True, "job": {"cpu": 9}}, {"name": "b", "count": 20, "waitFor": "a"}],
    ],
    ids=["abroad", "late", "behind-background"],
)
async def test_a_wait_for_the_rate_limit_is_not_laid_to_the_apiserver(operator, cluster, classes):
    cluster.add_tenant("host")
    allow(cluster, "host", "team")
    operator.configure(namespaces={classes[0].get("namespace", "team"): {"jobsPerSecond": 1}})
    (finding,) = (await operator.run(mix(*classes))).status["findings"]
    assert finding["cause"] == "Generator" and finding["evidence"][-1].endswith("limit jobsPerSecond is 1")


async def test_slow_victims_are_named_and_the_backgrounds_lost_work_counts(operator):
    job = {"cpu": 4, "duration": "20m", "stopDelay": "30s"}
    victim = {"name": "victim", "count": 1, "priority": 1, "background": True, "job": job}
    urgent = {"name": "urgent", "count": 1, "priority": 9, "waitFor": "victim", "startAfter": "4m"}
    run = await operator.run(mix(victim, urgent | {"job": {"cpu": 4, "duration": "30s"}}, workloadKind="Workload"))
    assert run.status["findings"][0]["cause"] == "Preemption"
    assert run.result["quotaUtilisationBasisPoints"] == pytest.approx(10_000, abs=50)
    assert run.result["netQuotaUtilisationBasisPoints"] == pytest.approx(1000, abs=50)


@pytest.mark.parametrize("seed", [0, 1])
async def test_wait_for_goes_on_while_smaller_jobs_still_fit(operator, seed):
    job = {"duration": "20m", "vary": {"seed": seed, "cpu": {"values": [1, 3]}}}
    first = {"name": "first", "count": 99, "background": True, "job": job, "arrivals": {"perSecond": 1}}
    run = await operator.run(mix(first, {"name": "second", "count": 1, "waitFor": "first", "job": {"cpu": 0}}))
    held = [job for job in run.rows("jobs", **{"class": "first"}) if job["admitted_at"]]
    assert sum(job["cpu_millicores"] for job in held) == 4000
    assert max(times(run, "admitted", "first")) < times(run, "submitted", "second")[0]


@pytest.mark.parametrize(
    ("job", "late", "said"),
    [
        ({}, "1m", "every class stayed backlogged"),
        ({"duration": "5m"}, "0s", "which class arrived first"),
    ],
)
async def test_fair_share_sends_nothing_in_its_window_and_needs_more_than_the_opening_race(operator, job, late, said):
    classes = [{"name": "a"}, {"name": "b", "startAfter": late}]
    run = await operator.run(
        {"name": "s", "type": "fairShare", "window": "30s", "classes": classes}, job={"cpu": 1} | job
    )
    assert said in run.check("ScenarioHappened")["message"]
    assert max(run.times("submitted")) < run.record["attempts"][0]["endedAt"] / 1e6 - 30


async def test_fair_share_is_not_proven_by_a_class_that_ran_dry(operator):
    classes = [{"name": "a"}, {"name": "b", "count": 2}]
    run = await operator.run({"name": "s", "type": "fairShare", "classes": classes}, job={"cpu": 1})
    assert run.status["verdict"] == "Inconclusive" and "class b had nothing waiting" in run.message
