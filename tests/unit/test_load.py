"""Planning of stages, shares, templates, distributions and temporary trees."""

import random
import statistics

import pytest

from kueuebench.api import loading, units
from kueuebench.api.errors import UserError
from kueuebench.api.settings import Limits
from kueuebench.api.variation import Variation
from kueuebench.scenarios import templates
from kueuebench.scenarios.manifests import Manifests, Owner
from kueuebench.scenarios.nodes import Flavor
from tests.unit.builders import GI, UID, cluster_queue, plan, site

RECLAIMS = {"preemption": {"reclaimWithinCohort": "Any"}}
ZONE = "topology.kubernetes.io/zone"


def refusal(*scenarios, **options):
    (problem,) = plan(*scenarios, **options).problems
    return problem.message


def queue(name, cpu, weight=1, cohort="all", **more):
    return {"name": name, "cohort": cohort, "quota": {"cpu": cpu}, "fairSharing": {"weight": weight}} | more


def competing(kind, *queues, **more):
    classes = [{"name": each["name"], "queue": each["name"]} for each in queues if each["name"] != "idle"]
    return {"name": "teams", "type": kind, "job": {"cpu": 1}, "queues": list(queues), "classes": classes} | more


@pytest.mark.parametrize(
    ("queues", "cohorts", "cpus"),
    [
        ([queue("a", 10, 3), queue("b", 10), queue("idle", 20)], None, [25, 15]),
        ([queue("a", 30), queue("b", 10, 9)], None, [30, 10]),
        ([queue("a", 0, 3, borrowingLimit={"cpu": 5}), queue("b", 0), queue("idle", 20)], None, [5, 15]),
        ([queue("a", 2), queue("b", 2, 0), queue("idle", 20, lendingLimit={"cpu": 6})], None, [8, 2]),
        (
            [queue("a", 0, 1, "left"), queue("b", 0, 3, "left"), queue("c", 0), queue("idle", 24)],
            [{"name": "left", "parentName": "all", "fairSharing": {"weight": 2}}],
            [4, 12, 8],
        ),
    ],
    ids=["weights", "nothing-to-borrow", "borrowing-limit", "no-weight", "tree"],
)
def test_the_share_due_is_the_own_quota_and_a_weighted_part_of_the_rest(queues, cohorts, cpus):
    (step,) = plan(competing("fairShare", *queues, cohorts=cohorts)).steps
    assert list(step.shares.due_basis_points.values()) == pytest.approx([10_000 * c / sum(cpus) for c in cpus], abs=10)


def test_shares_are_of_the_resource_that_runs_out():
    quota = {"quota": {"cpu": 100, "a.com/gpu": 2}}
    job = {"cpu": 1, "extendedResources": {"a.com/gpu": 1}}
    (step,) = plan(competing("fairShare", queue("a", 0) | quota, queue("b", 0) | quota, job=job)).steps
    assert step.shares.resource == "a.com/gpu"


def test_reclaim_is_sized_from_the_quota():
    lender = queue("idle", 8, lendingLimit={"cpu": 3})
    (step,) = plan(competing("reclaim", queue("a", 4), queue("b", 6, **RECLAIMS), lender)).steps
    assert [batch.count for batch in step.batches] == [13, 6]
    assert step.background == {"a"} and step.stage("b").wait_for == "a"


@pytest.mark.parametrize(
    ("queues", "said"),
    [
        ([queue("a", 4), queue("b", 4)], "reclaimWithinCohort is Never"),
        ([queue("a", 4), queue("b", 4, preemption={"reclaimWithinCohort": "LowerPriority"})], "no higher priority"),
        ([queue("a", 4), queue("b", 4, 1, "other", **RECLAIMS)], "do not lend to each other"),
        ([queue("a", 4, borrowingLimit={"cpu": 0}), queue("b", 4, **RECLAIMS)], "a cannot borrow"),
        ([queue("a", 4), queue("b", 0, **RECLAIMS), queue("idle", 4)], "no Job of b fits in its queue's nominal"),
    ],
)
def test_a_reclaim_that_could_not_happen_is_refused(queues, said):
    assert said in refusal(competing("reclaim", *queues))


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ({"waitFor": "c"}, {}, "waitFor names no class; use one of: b"),
        ({"waitFor": "b"}, {"waitFor": "a"}, "a -> b -> a"),
        ({"startAfter": "20m"}, {"waitFor": "a", "startAfter": "20m"}, "startAfter and window count too"),
        ({"job": {"stopDelay": "2h"}}, {}, "shorten job.stopDelay"),
        ({"job": {"vary": {"cpu": {"min": 1, "max": 5}}}}, {}, "it asks for 5 cpu"),
        ({"job": {"topology": {"required": ZONE}}}, {}, "use a queue with a flavor that has a topologyName"),
        ({"job": {"from": "absent"}}, {}, "has no suspended Job absent"),
        ({"job": {"from": "absent", "cpu": 1}}, {}, "job.cpu cannot go with job.from"),
    ],
)
def test_a_class_that_could_not_be_sent_is_refused(first, second, said):
    classes = [{"name": "a", "count": 1} | first, {"name": "b", "count": 1} | second]
    assert said in refusal({"type": "mix", "classes": classes})


def test_background_counts_against_the_share_of_a_shared_queue():
    shared = site(cluster_queue({"cpu": 40_000}, within_cluster_queue="Never"), used_by_others=frozenset({"own"}))
    paced = {"name": "paced", "count": 99, "arrivals": {"perSecond": 0.1}}

    def scenario(count):
        return {"type": "mix", "job": {"cpu": 1}, "classes": [{"name": "b", "count": count, "background": True}, paced]}

    assert plan(scenario(7), at=shared).steps[0].max_unfinished == 3
    assert "sharedQuotaShare" in refusal(scenario(10), at=shared)


def group(*flavors, **resource):
    resources = [{"name": "cpu", "nominalQuota": 4} | resource]
    return [{"coveredResources": ["cpu"], "flavors": [{"name": name, "resources": resources} for name in flavors]}]


ZONED = {
    "topologies": [{"name": "zones", "levels": [{"nodeLabel": ZONE}]}],
    "flavors": [{"name": "zoned", "nodeLabels": {ZONE: "z0"}, "topologyName": "zones"}],
}


@pytest.mark.parametrize(
    ("fields", "of_queue", "said"),
    [
        (
            ZONED,
            {"resourceGroups": group("zonned")},
            "queues[0].resourceGroups[0].flavors[0].name: zonned is not among",
        ),
        ({}, {"resourceGroups": group("a", "a")}, "resourceGroups has a twice"),
        ({}, {"resourceGroups": group("a", name="memory")}, "resources must be those of coveredResources"),
        ({}, {"resourceGroups": group("a", borrowingLimit=1)}, "borrowingLimit needs a cohort"),
        ({"cohorts": [{"name": "c", "parentName": "c"}]}, {"quota": {"cpu": 1}}, "cohorts[0].parentName leads into"),
        ({"cohorts": [{"name": "c"}]}, {"quota": {"cpu": 1}}, "no queue or cohort is in c"),
        ({"flavors": ZONED["flavors"]}, {"quota": {"cpu": 1}}, "flavors[0].topologyName: zones is not one of"),
        (ZONED | {"job": {"topology": {"required": "rack"}}}, {"quota": {"cpu": 1}}, f"use one of: {ZONE}"),
        (
            ZONED | {"job": {"cpu": 16, "pods": 13, "topology": {"required": ZONE}}},
            {"quota": {"cpu": 999}},
            f"room for 12 in one {ZONE}",
        ),
    ],
)
def test_a_temporary_queue_that_kueue_would_not_serve_is_refused(fields, of_queue, said):
    generous = site(limits=Limits(job_resources={}))
    assert said in refusal(
        {"type": "control", "counts": [1], "queues": [{"name": "q"} | of_queue]} | fields, at=generous
    )


def with_job(pod, **more):
    pod = {"containers": [{"name": "main", "image": "busybox:1.37"}]} | pod
    labels = {"app": "train", "job-name": "mine", "batch.kubernetes.io/controller-uid": "1"}
    spec = {"suspend": True, "parallelism": 2, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return site(jobs={"mine": {"metadata": {}, "spec": spec}}, **more)


FROM = {"type": "control", "counts": [1], "job": {"from": "mine"}}


def test_a_template_takes_the_place_of_the_runs_sizes_and_gets_the_namespaces_defaults():
    defaults = {"metadata": {}, "spec": {"limits": [{"type": "Container", "defaultRequest": {"memory": "1Gi"}}]}}
    fetch = {"name": "fetch", "image": "busybox:1.37", "resources": {"limits": {"cpu": "1"}}}
    at = with_job({"initContainers": [fetch], "overhead": {"cpu": "250m"}}, limit_ranges=[defaults])
    (step,) = plan(FROM, at=at, job={"cpu": 3, "vary": {"memory": {"values": ["9Gi"]}}}).steps
    assert step.shapes["default"].demand == {"cpu": 2500, "memory": 2 * GI, "pods": 2}


def test_on_real_nodes_a_template_keeps_its_command_has_no_duration_and_is_held_to_the_limit():
    at = with_job({}, limits=Limits(job_duration="10m"))
    planned = plan(FROM, at=at, job={"duration": "1s", "stopDelay": "1500ms"})
    (step,) = planned.steps
    assert step.shapes["default"].known_duration is None and step.warm_up is None
    assert "job.duration does not apply" in planned.notes[0]
    given = {"default": templates.pod_template(at.jobs["mine"])}
    spec = Manifests(Owner("run", UID), step, 1, 9999, templates=given).job("job", step.batches[0])["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    assert spec["activeDeadlineSeconds"] == 601 and "command" not in container
    assert container["lifecycle"] == {"preStop": {"sleep": {"seconds": 2}}}
    assert {key for key in spec["template"]["metadata"]["labels"] if "kueuebench" not in key} == {"app"}


@pytest.mark.parametrize(
    ("pod", "said"),
    [
        ({"initContainers": [{"name": "i", "image": "other"}]}, "the image other is not in allowedImages"),
        ({"volumes": [{"name": "v", "image": {"reference": "other"}}]}, "the image other is not in allowedImages"),
        ({"priorityClassName": "critical"}, "critical is not in allowedPriorityClasses"),
        ({"resources": {"requests": {"cpu": "2"}}}, "jobResources.cpu"),
    ],
)
def test_a_template_is_held_to_the_platforms_limits(pod, said):
    limits = Limits(allowed_priority_classes=["low"], job_resources={"cpu": 3})
    assert said in refusal(FROM, at=with_job(pod, limits=limits, pod_priority_classes={"critical": 10**6}))


def test_a_templates_node_affinity_rules_flavors_out():
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["gpu"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    pod = {"affinity": affinity, "resources": {"requests": {"cpu": "1"}}}
    assert "never fit any one flavor" in refusal(FROM, at=with_job(pod, flavors={"default": Flavor({"pool": "cpu"})}))


def test_draws_have_the_median_p95_and_weights_that_were_asked_for():
    vary = {"duration": {"median": "20s", "p95": "3m", "max": "10m"}, "pods": {"values": [8, 1], "weights": [1, 3]}}
    (step,) = plan({"type": "control", "counts": [1], "job": {"vary": vary}}).steps
    dice = random.Random(1)
    jobs = [step.shapes["default"].drawn(dice) for _ in range(10_000)]
    cuts = statistics.quantiles([job.duration_milliseconds for job in jobs], n=20)
    assert (cuts[9], cuts[18]) == pytest.approx((20_000, 180_000), rel=0.05)
    assert max(job.duration_milliseconds for job in jobs) == units.milliseconds("10m")
    assert statistics.mean(job.pods == 8 for job in jobs) == pytest.approx(0.25, abs=0.02)


def test_a_backlog_is_sized_by_the_mean_job_and_a_preemption_needs_one_size():
    job = {"vary": {"cpu": {"values": ["500m", "1500m"]}}}
    assert plan({"type": "backlog", "job": job}).steps[0].count == 8
    assert "needs Jobs of one size" in refusal({"type": "preemption", "job": job})


@pytest.mark.parametrize(
    ("vary", "said"),
    [
        ({"cpu": {"min": 1}}, "cpu: set values, or min and max"),
        ({"cpu": {"min": 2, "max": "500m"}}, "cpu: min, median, p95 and max must not fall"),
        ({"pods": {"values": [1, 2], "weights": [1]}}, "one number for each of values"),
        ({"duration": {"median": "0s", "p95": "1s", "max": "1s"}}, "median must be above 0"),
        ({"duration": {"values": [5]}}, "is not a duration"),
    ],
)
def test_a_distribution_that_means_nothing_is_refused(vary, said):
    with pytest.raises(UserError, match=said):
        loading.validate(Variation, vary)


def test_every_scenario_gives_volcanos_pods_a_pod_group():
    at = site(pod_group_apis=["scheduling.volcano.sh/v1beta1"])
    steps = plan({"type": "affinity", "counts": [2], "job": {"schedulerName": "volcano"}}, at=at).steps
    pods = [Manifests(Owner("run", UID), step, 1, 0).job("job", step.batches[0])["spec"]["template"] for step in steps]
    assert [pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] for pod in pods] == ["job"] * 6


@pytest.mark.parametrize(
    ("kind", "hard", "is_refused"),
    [("Job", {"cpu": 4}, False), ("Pod", {"cpu": 4}, True), ("JobSet", {"count/jobs.batch": 4}, True)],
)
def test_a_resource_quota_counts_what_each_kind_makes(kind, hard, is_refused):
    at = site(resource_quotas=[{"metadata": {"name": "q"}, "spec": {"hard": hard}}])
    planned = plan({"type": "backlog", "workloadKind": kind, "job": {"cpu": 1}}, at=at)
    assert [problem.reason for problem in planned.problems] == ["ResourceQuotaExceeded"] * is_refused
