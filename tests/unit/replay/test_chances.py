"""The arithmetic may let too much through, and never too little."""

import pytest

from kueuebench.replay import jobs
from kueuebench.replay.chances import Chances
from kueuebench.traces.trace import TraceJob, TracePods
from tests.replaying import job, queue, trace
from tests.soak.cases import kueue_object
from tests.unit.replay.stand_in import policy_of

FAIR = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]},
}


def might_start(policy, running, waiting):
    made, _ = jobs.prepare(trace([*running, waiting], is_from_kueue=True), policy)
    chances = Chances(policy)
    for each in made[:-1]:
        chances.add(each.request, (("default", "cpu", each.request.charges[0]["cpu"]),))
    return chances.might_start(made[-1].request)


@pytest.mark.parametrize(
    ("preemption", "more", "cpus", "priority", "expected"),
    [
        ({}, [], 1, 9, False),
        ({"withinClusterQueue": "LowerPriority"}, [], 1, 9, True),
        ({"withinClusterQueue": "LowerPriority"}, [], 2, 9, False),
        ({"withinClusterQueue": "LowerPriority"}, [], 1, 5, False),
        ({"withinClusterQueue": "LowerOrNewerEqualPriority"}, [], 1, 5, True),
        ({"reclaimWithinCohort": "Any"}, [], 3, 0, True),
        ({"reclaimWithinCohort": "Any"}, [], 4, 0, False),
        ({"reclaimWithinCohort": "Any"}, [FAIR], 4, 0, True),
        ({"reclaimWithinCohort": "Any"}, [kueue_object("Cohort", "lab", spec={"parentName": "all"})], 4, 0, True),
        ({"reclaimWithinCohort": "LowerPriority"}, [], 3, 5, False),
        ({"reclaimWithinCohort": "LowerPriority"}, [], 3, 6, True),
        ({"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "LowerPriority"}}, [], 5, 6, True),
    ],
)
def test_in_a_full_cohort_it_goes_by_whom_the_queue_may_preempt(tmp_path, preemption, more, cpus, priority, expected):
    queues = [*queue("a", 4, cohortName="lab", preemption=preemption), *queue("b", 4, cohortName="lab")]
    running = [job("own", 0, 1, cpus=1, priority=5), job("borrower", 0, 1, cpus=7, queue="b/main", priority=5)]
    waiting = job("new", 1, 1, cpus=cpus, priority=priority)
    assert might_start(policy_of(tmp_path, *queues, *more), running, waiting) is expected


def test_pod_sets_may_be_split_over_flavors(tmp_path):
    two = TraceJob("two", 0, 1, (TracePods(1, (("cpu", 3000),)),) * 2, "a/main")
    cluster_queue, local = queue("a", 4)
    assert not might_start(policy_of(tmp_path, cluster_queue, local), [], two)
    flavors = cluster_queue["spec"]["resourceGroups"][0]["flavors"]
    flavors.append({"name": "spot", "resources": [{"name": "cpu", "nominalQuota": 4}]})
    assert might_start(policy_of(tmp_path, cluster_queue, local), [], two)
