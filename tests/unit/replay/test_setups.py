"""What a set-up means for a trace's jobs, and what a replay refuses."""

import pytest

from kueuebench.api.errors import UserError
from kueuebench.replay import jobs, policy
from kueuebench.setups import reading
from kueuebench.traces.trace import TraceJob, TracePods
from tests.replaying import job, queue, trace, write_setup
from tests.soak.cases import GPU, kueue_object
from tests.unit.replay.stand_in import policy_of


def configuration(version="v1beta2", **fields):
    return {"apiVersion": f"config.kueue.x-k8s.io/{version}", "kind": "Configuration"} | fields


@pytest.mark.parametrize(
    ("feature", "objects"),
    [
        ("waitForPodsReady", [configuration(waitForPodsReady={"timeout": "5m"})]),
        ("waitForPodsReady", [configuration("v1beta1", waitForPodsReady={"enable": True})]),
        ("admissionFairSharing", [configuration(admissionFairSharing={"usageHalfLifeTime": "1h"})]),
        ("admissionFairSharing", queue("b", 1, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})),
        ("admissionChecks", queue("b", 1, admissionChecksStrategy={"admissionChecks": [{"name": "provision"}]})),
    ],
)
def test_a_feature_of_the_wall_clock_is_refused_by_name_unless_it_is_left_out(tmp_path, feature, objects):
    setup = reading.read([write_setup(tmp_path / "s.yaml", *queue("a", 4), *objects)])
    with pytest.raises(UserError, match=rf"(?s)^{feature} cannot follow virtual time.*s\.yaml.*--without {feature} "):
        policy.refuse_wall_clock(setup)
    policy.refuse_wall_clock(policy.reduced(setup, policy.features([feature.upper()])))


def test_a_feature_that_is_switched_off_is_not_refused(tmp_path):
    off = configuration("v1beta1", waitForPodsReady={"enable": False, "timeout": "5m"})
    setup = reading.read([write_setup(tmp_path / "s.yaml", *queue("a", 4), off)])
    assert policy.refuse_wall_clock(setup) is None


def test_without_takes_only_known_features():
    with pytest.raises(UserError, match="--without preemption: use one of admissionChecks"):
        policy.features(["waitForPodsReady, preemption"])


def test_a_resource_without_quota_is_left_out_unless_the_job_is_a_real_workload(tmp_path):
    asked = (TracePods(2, (("cpu", 1000), ("memory", 2**30))),)
    both = [TraceJob(name, 0, 1, asked, "a/main") for name in "xy"]
    only_cpu = policy_of(tmp_path, *queue("a", 4))
    (first, _), notes = jobs.prepare(trace(both), only_cpu)
    assert first.request.pod_sets == (TracePods(2, (("cpu", 1000),)),)
    assert notes == ["ClusterQueue a has no quota for memory, so that is left out (2 jobs)."]
    (first, _), notes = jobs.prepare(trace(both, is_from_kueue=True), only_cpu)
    assert (first.request.pod_sets, notes) == (asked, [])


def test_an_arm_keeps_the_requests_that_the_base_has_quota_for(tmp_path):
    asked = trace([TraceJob("x", 0, 1, (TracePods(1, (("cpu", 1000),)),), "a/main")])
    base = policy_of(tmp_path, *queue("a", 4))
    (made,), notes = jobs.prepare(asked, policy_of(tmp_path, *queue("a", 4, resourceGroups=[])), base)
    assert (made.request.pod_sets, notes) == (asked.jobs[0].pod_sets, [])
    with pytest.raises(UserError, match="LocalQueue a/main, which only other arms have; add it here too"):
        jobs.prepare(asked, policy_of(tmp_path, *queue("b", 4)), base)


def test_a_resource_that_is_transformed_into_a_quota_is_kept_and_tolerated(tmp_path):
    rule = {"input": GPU, "strategy": "Replace", "outputs": {"cpu": 2}}
    transforming = policy_of(tmp_path, *queue("a", 4), configuration(resources={"transformations": [rule]}))
    (made,), notes = jobs.prepare(trace([TraceJob("x", 0, 1, (TracePods(3, ((GPU, 1),)),), "a/main")]), transforming)
    assert (made.request.charges, notes) == ([{"cpu": 6000, "pods": 3}], [])
    assert GPU in made.request.pod_sets[0].placement


def test_a_priority_class_has_the_value_of_the_set_up(tmp_path):
    known = policy_of(tmp_path, *queue("a", 4), kueue_object("WorkloadPriorityClass", "high", value=77))
    both = [job("x", 0, 1, priority=5, priority_class="high"), job("y", 0, 1, priority=3, priority_class="gone")]
    made, (note,) = jobs.prepare(trace(both, is_from_kueue=True), known)
    assert [each.request.priority for each in made] == [77, 3] and "no priority class gone" in note
    with pytest.raises(UserError, match=r"no priority class gone \(it has high\); add it"):
        jobs.prepare(trace(both), known)
