"""A plan tells its tenant nothing of nodes or other teams, and cannot evict other teams' work."""

import orjson
import pytest

from kueuebench.api import rbac
from kueuebench.api.queues import Cohort, Queues, Quota
from kueuebench.api.quota import Ledger
from kueuebench.api.record import RunRecord
from kueuebench.api.settings import Limits
from kueuebench.scenarios.site import Flavor, Node
from tests.unit.builders import GI, UID, Trace, cluster_queue, edit, plan, site

CONTROL = {"type": "control", "counts": [2]}
TAINTED = Flavor(taints=[{"key": "reserved", "effect": "NoSchedule"}])
NODES = [
    Node(
        f"secret-node-{number}",
        {"kubernetes.io/hostname": f"secret-node-{number}", "owner": f"secret-owner-{number % 2}"},
        {"cpu": 64_000, "memory": 256 * GI, "ephemeral-storage": 1024 * GI, "pods": 110},
    )
    for number in range(16)
]


def tree():
    """The own queue is in the cohort `ours`, beside twelve of other teams under one root."""
    queues = Queues(
        local_queues={"bench": "own"},
        cluster_queues={"own": cluster_queue({"cpu": 1000}, cohort="ours")},
        cohorts={"ours": Cohort(parent="root"), "root": Cohort(quotas=[quota("secret-gpus", 8)])},
    )
    for number in range(12):
        peer = cluster_queue({"cpu": number, "secret.com/tpu": 4}, cohort=f"secret-cohort-{number}")
        peer.quotas.append(quota("secret-gpus", 5))
        peer.groups[0].flavors.append("secret-gpus")
        queues.cluster_queues[f"secret-queue-{number}"] = peer
        queues.cohorts[f"secret-cohort-{number}"] = Cohort(parent="root", quotas=[quota("default", 100)])
    return queues


def quota(flavor, nominal):
    return Quota(flavor=flavor, resource="cpu", nominal=nominal)


def all_that_is_told(planned):
    record = RunRecord(name="a", namespace="b", uid=UID, spec=planned.spec, steps=planned.steps, queues=planned.queues)
    told = [record.wire(), planned.shown_steps(), planned.notes, [problem.message for problem in planned.problems]]
    return orjson.dumps(told).decode()


@pytest.mark.parametrize(
    ("scenario", "reasons"),
    [
        ({"type": "affinity", "counts": [2], "topologyKey": "owner"}, []),
        ({"type": "affinity", "counts": [2], "topologyKey": "kubernetes.io/hostname"}, []),
        ({"type": "affinity", "counts": [3], "topologyKey": "owner"}, ["PlacementImpossible"]),
        (CONTROL | {"job": {"cpu": 100}}, ["JobNeverFits"]),
        (CONTROL | {"job": {"priorityClassName": "typo"}}, ["PriorityClassMissing"]),
        ({"type": "backlog"}, ["SharedQuota"]),
    ],
)
def test_nothing_of_nodes_or_other_teams_is_told(scenario, reasons):
    at = site(
        queues=tree(),
        nodes=NODES,
        flavors={"default": Flavor(), "secret-gpus": TAINTED},
        used_by_others=frozenset({"secret-queue-1"}),
        priority_classes={"low": 10, "secret-class": 1000},
        limits=Limits(allowed_priority_classes=["low"]),
    )
    planned = plan(scenario, at=at)
    assert [problem.reason for problem in planned.problems] == reasons
    assert "secret" not in all_that_is_told(planned)


def test_stored_queues_lend_as_the_live_ones_and_show_a_change():
    live = tree()
    stored = live.around({"bench"})
    assert Ledger(stored).available("own", "default", "cpu") == Ledger(live).available("own", "default", "cpu") == 2266
    assert stored.pools == live.pools
    assert stored.around({"bench"}).has_policy_of(live.around({"bench"}))
    live.cluster_queues["secret-queue-3"].quotas[-1].nominal = 6
    assert stored.has_policy_of(live.around({"bench"})), "a flavor that the run cannot use does not bear on it"
    live.cluster_queues["secret-queue-3"].cohort = "secret-cohort-4"
    assert not stored.has_policy_of(live.around({"bench"}))


@pytest.mark.parametrize(
    ("rule", "key", "nodes", "outcome"),
    [
        ("podAffinity", "owner", [0, 2] * 8, "Passed"),
        ("podAffinity", "owner", [0, 2] * 7 + [1, 2], "Failed"),
        ("podAntiAffinity", "kubernetes.io/hostname", range(16), "Passed"),
        ("podAntiAffinity", "kubernetes.io/hostname", [*range(15), 0], "Failed"),
        ("topologySpread", "owner", range(16), "Passed"),
        ("topologySpread", "owner", [0, 2] * 8, "Failed"),
        ("podAffinity", "owner", [99] * 16, "NotCheckable"),
        ("preferredPodAffinity", "owner", [99] * 16, "Passed"),
    ],
)
def test_the_affinity_proof_works_on_opaque_names(rule, key, nodes, outcome):
    scenario = {"type": "affinity", "counts": [2], "variants": [rule], "topologyKey": key}
    trace = Trace()
    step = trace.step("sweep")
    step.type = "affinity"
    step.spread = plan(scenario, at=site(nodes=NODES)).steps[1].spread
    numbers = iter(nodes)
    edit(trace.log("sweep"), lambda e: e.event == "pod_scheduled", node=lambda e: f"secret-node-{next(numbers)}")
    assert trace.check("ScenarioHappened", "sweep").outcome == outcome


def test_a_pod_priority_class_below_the_runs_rules_out_a_shared_queue():
    def problems(**more):
        return plan(CONTROL, at=site(used_by_others=frozenset({"own"}), **more)).problems

    (problem,) = problems(lowest_pod_priority=-10)
    assert problem.reason == "CouldPreemptOthers" and "a pod PriorityClass is as low as -10" in problem.message
    assert problems(lowest_pod_priority=-10, priority_classes={"idle": -5})
    assert not problems(lowest_pod_priority=-10, priority_classes={"idle": -10})
    assert not problems(lowest_pod_priority=2_000_000_000)
    assert not plan(CONTROL, at=site(lowest_pod_priority=-10)).problems


def test_the_queue_manager_has_only_what_temporary_queues_need():
    (role,) = (role for role in rbac.cluster_roles() if role["metadata"]["name"] == rbac.QUEUE_MANAGER_ROLE)
    (rule,) = role["rules"]
    assert set(rule["resources"]) == {"clusterqueues", "resourceflavors", "cohorts", "topologies"}
    assert set(rule["verbs"]) == {"create", "get", "list", "watch", "delete"}
