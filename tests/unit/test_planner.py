import statistics
from itertools import pairwise

import pytest

from kueuebench.api.queues import Quota
from kueuebench.api.scenario import Scenario, Search
from kueuebench.scenarios import podgroups
from kueuebench.scenarios.arrivals import schedule
from kueuebench.scenarios.manifests import Manifests, Owner, command
from kueuebench.scenarios.site import Flavor
from kueuebench.scenarios.types.capacity import next_rate
from tests.unit.builders import GI, UID, cluster_queue, plan, site

CONTROL = {"type": "control", "counts": [2]}


def reasons(planned):
    return [problem.reason for problem in planned.problems]


@pytest.mark.parametrize(
    ("selector", "selects_a_rate"),
    [
        ({"variant": "kueue"}, False),
        ({"count": 29}, False),
        ({"className": "x"}, False),
        ({"variant": "rate-4"}, True),
        ({"count": 60}, True),
    ],
)
def test_a_capacity_search_needs_a_threshold_for_every_rate_and_takes_none_that_is_idle(selector, selects_a_rate):
    general = {"scenario": "capacity", "metric": "admissionLatency.p95", "max": "1s"}
    (alone,) = plan({"type": "capacity"}, thresholds=[general | selector]).problems
    assert ("no variant or count" if selects_a_rate else "thresholds[0] selects no result") in alone.message
    beside = plan({"type": "capacity"}, thresholds=[general, general | selector])
    assert reasons(beside) == ([] if selects_a_rate else ["InvalidSpec"])


def test_job_settings_come_from_the_scenario_then_the_run_then_the_profile():
    (step,) = plan(CONTROL | {"job": {"cpu": 2}}, job={"cpu": 1, "memory": "2Gi"}, profile="cluster-scale").steps
    shape = step.shapes["default"]
    assert (shape.requests, shape.duration_milliseconds) == (
        {"cpu": 2000, "memory": 2 * GI, "ephemeral-storage": GI},
        1000,
    )


def test_a_default_request_gives_way_to_a_queue_that_does_not_cover_it():
    at = site(cluster_queue({"cpu": 4000}))
    assert plan(CONTROL, at=at).steps[0].shapes["default"].requests == {"cpu": 100}
    assert reasons(plan(CONTROL, at=at, job={"memory": "1Gi"})) == ["JobNeverFits"]


@pytest.mark.parametrize(
    ("classes", "default", "expected"),
    [({"low": 10}, 0, (None, 0)), ({"idle": -5, "low": 10}, 0, ("idle", -5)), ({"low": 10}, 500, ("low", 10))],
)
def test_the_default_priority_is_the_lowest_there_is(classes, default, expected):
    shape = plan(CONTROL, at=site(priority_classes=classes, default_priority=default)).steps[0].shapes["default"]
    assert (shape.priority_class_name, shape.priority) == expected


def test_pressure_counts_the_scarcest_resource_and_what_can_be_borrowed():
    assert plan({"type": "backlog"}, at=site(cluster_queue({"cpu": 1000, "memory": GI}))).steps[0].count == 8
    own = cluster_queue({"cpu": {"nominal": 1000, "borrowing_limit": 500}}, cohort="c")
    at = site(own, {"peer": cluster_queue({"cpu": 9000}, cohort="c")})
    assert plan({"type": "backlog", "pressure": 1.2}, at=at).steps[0].count == 18


def test_a_flavor_that_the_job_cannot_use_does_not_count():
    queue = cluster_queue({"cpu": 1000})
    queue.groups[0].flavors.append("spot")
    queue.quotas.append(Quota(flavor="spot", resource="cpu", nominal=3000))
    at = site(queue, flavors={"spot": Flavor(taints=[{"key": "spot", "effect": "NoSchedule"}])})
    assert plan({"type": "backlog"}, at=at).steps[0].count == 20
    assert (
        plan({"type": "backlog"}, at=at, job={"tolerations": [{"key": "spot", "operator": "Exists"}]}).steps[0].count
        == 80
    )


def test_preemption_fills_the_quota_whatever_the_counts():
    (step,) = plan({"type": "preemption", "counts": [3], "job": {"cpu": "300m"}}).steps
    assert [(b.job_class, b.count, b.wave) for b in step.batches] == [("low", 13, 0), ("medium", 3, 1), ("high", 3, 2)]
    assert reasons(plan({"type": "preemption", "priorityClasses": ["high", "low"]})) == ["InvalidSpec"]


def test_preemption_prefers_the_classes_that_onboarding_ships():
    at = site(priority_classes={"bench-low": -30, "bench-medium": -20, "bench-high": -10, "low": 1, "high": 2})
    assert list(plan({"type": "preemption"}, at=at).steps[0].shapes) == ["bench-low", "bench-medium", "bench-high"]


def test_profiles_never_fill_a_shared_quota():
    shared = site(cluster_queue({"cpu": 100_000, "memory": 900 * GI}), used_by_others=frozenset({"own"}))
    planned = plan(at=shared, profile="cluster-scale")
    assert not planned.problems and {(step.type, step.count) for step in planned.steps} == {
        ("control", 16),
        ("control", 25),
    }
    assert {step.type for step in plan(profile="cluster-scale").steps} == {"control", "backlog", "preemption"}


def test_a_cohort_is_shared_through_any_member_and_paced_jobs_are_held_to_the_share():
    at = site(
        cluster_queue(cohort="c", reclaim_within_cohort="LowerPriority"),
        {"peer": cluster_queue(cohort="c")},
        used_by_others=frozenset({"peer"}),
    )
    assert reasons(plan({"type": "control", "counts": [11]}, at=at)) == ["SharedQuota"]
    assert reasons(plan(CONTROL, at=at, job={"priorityClassName": "low"})) == ["CouldPreemptOthers"]
    paced = plan({"type": "control", "counts": [500], "arrivals": {"perSecond": 1}}, at=at)
    assert not paced.problems and paced.steps[0].max_unfinished == 10


def test_a_policy_that_evicts_at_any_priority_rules_out_a_shared_cohort():
    peers = {"peer": cluster_queue(cohort="c")}
    at = site(cluster_queue(cohort="c", reclaim_within_cohort="Any"), peers, used_by_others=frozenset(peers))
    assert reasons(plan(CONTROL, at=at)) == ["CouldPreemptOthers"]


def test_direct_jobs_beyond_the_quota_get_a_share_of_the_nodes():
    def direct(count):
        return plan({"type": "control", "counts": [count], "compareDirect": True, "job": {"cpu": 4}})

    assert (reasons(direct(36)), reasons(direct(37))) == ([], ["SharedQuota"])
    assert not [step for step in plan(profile="cluster-scale").steps if step.direct]


def test_every_problem_is_told_at_once():
    planned = plan(CONTROL | {"job": {"cpu": 5}}, {"type": "backlog", "job": {"priorityClassName": "x"}}, timeout="9h")
    assert reasons(planned) == ["JobNeverFits", "PriorityClassMissing", "LimitExceeded"]


def test_a_threshold_that_selects_nothing_is_refused():
    assert reasons(plan(CONTROL, thresholds=[{"metric": "failed", "max": 0, "count": 3}])) == ["InvalidSpec"]
    thresholds = [{"scenario": name, "metric": "failed", "max": 0, "count": 3} for name in ("capacity", "control")]
    assert reasons(plan(CONTROL, {"type": "capacity"}, thresholds=thresholds)) == ["InvalidSpec"] * 2


def test_a_resource_quota_limits_what_runs_at_once_and_what_exists():
    def with_quota(hard, used=None):
        return site(
            resource_quotas=[{"metadata": {"name": "q"}, "spec": {"hard": hard}, "status": {"used": used or {}}}]
        )

    deep = {"type": "backlog", "counts": [100]}
    assert not plan(deep, at=with_quota({"limits.cpu": "4"})).problems
    assert reasons(plan(deep, at=with_quota({"count/jobs.batch": "99"}))) == ["ResourceQuotaExceeded"]
    (problem,) = plan(deep, at=with_quota({"cpu": "4"}, {"cpu": "1"})).problems
    assert problem.transient
    limit_range = {"metadata": {"name": "r"}, "spec": {"limits": [{"type": "Container", "min": {"cpu": "200m"}}]}}
    assert reasons(plan(CONTROL, at=site(limit_ranges=[limit_range]))) == ["LimitRangeViolated"]


def test_poisson_arrivals_are_seeded_alike_for_both_arms_and_keep_the_rate():
    scenario = {
        "type": "control",
        "counts": [2000],
        "repeats": 2,
        "compareDirect": True,
        "arrivals": {"perSecond": 20, "pattern": "Poisson"},
    }
    first, direct, _, second = ([at for at, _ in schedule(step, step.batches)] for step in plan(scenario).steps)
    assert first == direct != second
    gaps = [later - earlier for earlier, later in pairwise(first)]
    assert statistics.mean(gaps) == pytest.approx(0.05, rel=0.1) and statistics.stdev(gaps) == pytest.approx(
        0.05, rel=0.15
    )
    (constant,) = plan({"type": "control", "counts": [3], "arrivals": {"perSecond": 4}}).steps
    assert [at for at, _ in schedule(constant, constant.batches)] == [0, 0.25, 0.5]


def test_commands():
    def of(**job):
        return command(plan(CONTROL, job=job).steps[0].shapes["default"])

    assert of(duration="1m30s") == ["sleep", "90"] and of(duration="1050ms") == ["sleep", "1.050"]
    assert {"--cpu=2", f"--vm-bytes={3 * GI // 4}", "--timeout=5s"} <= set(of(load="stress", cpu="1500m", memory="1Gi"))
    assert (
        plan(CONTROL, job={"load": "stress", "duration": "100ms"}).steps[0].shapes["default"].duration_milliseconds
        == 1000
    )
    assert of(load="stress", duration="0s") == ["sleep", "0"], "stress-ng takes a timeout of 0 as none"


@pytest.mark.parametrize(
    ("scheduler", "served", "api", "place"),
    [
        ("volcano", podgroups.APIS, "scheduling.volcano.sh/v1beta1", "annotations"),
        ("kube-batch", podgroups.APIS[-1:], "scheduling.sigs.dev/v1alpha2", "annotations"),
        ("scheduler-plugins-scheduler", podgroups.APIS, "scheduling.x-k8s.io/v1alpha1", "labels"),
    ],
)
def test_a_gang_joins_its_schedulers_pod_group(scheduler, served, api, place):
    (step,) = plan({"type": "gang", "job": {"schedulerName": scheduler}}, at=site(pod_group_apis=served)).steps
    manifests = Manifests(Owner("run", UID), step, 1, 60)
    group, job = manifests.pod_group("j", step.batches[0]), manifests.job("j", step.batches[0])
    assert (group["apiVersion"], group["spec"]["minMember"], job["spec"]["parallelism"]) == (api, 4, 4)
    assert "j" in job["spec"]["template"]["metadata"][place].values()


@pytest.mark.parametrize(
    ("limit", "tried"), [(11, [1, 2, 4, 8, 16, 12, 10]), (0.5, [1]), (100, [1, 2, 4, 8, 16, 32, 50])]
)
def test_a_capacity_search_doubles_and_then_halves(limit, tried):
    scenario, kept, rate = Scenario(name="c", type="capacity", search=Search()), {}, 1
    while rate:
        kept[rate] = rate <= limit
        rate = next_rate(scenario, 50, kept)
    assert list(kept) == tried
