"""After a refusal, every queue that is counted on for a head in the next cycle must have one."""

import pytest

from kueuebench.replay import jobs
from kueuebench.replay.manifests import Manifests
from kueuebench.replay.pending import Pending
from tests.replaying import job, queue, trace
from tests.unit.replay.stand_in import policy_of

FULL = "couldn't assign flavors to pod set s1-0: insufficient unused quota for cpu in flavor {}, 1 more needed"
SKIPPED = "Workload no longer fits after processing another workload"


@pytest.fixture
def offered(tmp_path):
    def offer(**spec):
        cluster_queue, local = queue("a", 4, flavorFungibility={"whenCanPreempt": "MayStopSearch"}, **spec)
        flavors = cluster_queue["spec"]["resourceGroups"][0]["flavors"]
        flavors += [{"name": name, "resources": [{"name": "cpu", "nominalQuota": 4}]} for name in ("spot-2", "spot")]
        made, _ = jobs.prepare(trace([job("x", 0, 1), job("y", 0, 1, 2)]), policy_of(tmp_path, cluster_queue, local))
        pending = Pending(Manifests("v1beta2", made, 0))
        return pending, made, pending.become(made)

    return offer


def test_a_refusal_in_the_last_flavor_is_final(offered):
    pending, (x, y), (of_x, _) = offered()
    assert pending.refused(of_x, FULL.format("spot")) == {x: FULL.format("spot")}
    assert pending.withdrawn == [of_x] and pending.become([y]) == []
    (again,) = pending.become([x, y])
    assert again.name != of_x.name
    assert again.workload["spec"]["podSets"][0]["name"] != of_x.workload["spec"]["podSets"][0]["name"]


@pytest.mark.parametrize("message", [FULL.format("spot-2"), SKIPPED])
def test_another_refusal_is_final_once_kueue_goes_on_to_the_filler(offered, message):
    pending, (x, _), (of_x, _) = offered()
    assert pending.refused(of_x, message) == {}
    (filler,) = pending.become([x])
    assert filler.job is None and filler.workload["spec"]["priority"] < -(2**30)
    assert pending.passed_over(filler) | pending.refused(filler, "unavailable") == {x: message}
    assert not pending.cluster_queues


def test_a_flavor_may_be_called_preemptible(offered):
    pending, (x, _), (of_x, _) = offered()
    assert x in pending.refused(of_x, f"untolerated taint preemptible in flavor preemptible, {FULL.format('spot')}")


def test_a_strict_head_stays_and_is_given_a_try_for_each_flavor(offered):
    pending, made, (of_x, _) = offered(queueingStrategy="StrictFIFO")
    assert [bool(pending.refused(of_x, "no topology domain fits")) for _ in range(3)] == [False, False, True]
    assert pending.become(made) == [] and pending.withdrawn == []


def test_jobs_of_one_instant_are_created_in_their_order(offered):
    _, _, offers = offered()
    first, second = (offer.workload["metadata"]["creationTimestamp"] for offer in offers)
    assert first < second
