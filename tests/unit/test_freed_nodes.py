"""A wait is laid to Kueue's not looking again only where the Job would have fitted."""

import pytest

from kueuebench.analysis.fold import fold
from kueuebench.analysis.freed_nodes import FreedNodes
from kueuebench.analysis.reducer import Surroundings
from kueuebench.api.inventory import Inventory, NodeGroup
from kueuebench.api.log import SECOND, Event
from kueuebench.api.plan import node_digest
from kueuebench.api.queues import Queues
from tests.unit.builders import cluster_queue, plan, site
from tests.unit.test_waits import NO_RACK

FIELDS = {
    "quota_reserved": {"usage": (("default", "cpu", 1000),)},
    "placed": {"domains": (("n1", 1),)},
    "pending": {"reason": "Pending", "message": NO_RACK},
}
REFUSED = [(1, "placed", "a0"), (2, "pending", "b0")]
LEFT = [*REFUSED, (10, "quota_released", "a0")]


def overlooked(moves, cohort=None, node_cpu=2000):
    """Seconds, up to the 100th. A Job's name begins with that of its class, which is its queue's too."""
    queues = Queues(
        local_queues={name: name for name in "ab"},
        cluster_queues={name: cluster_queue({"cpu": 4000}, cohort=cohort) for name in "ab"},
    )
    classes = [{"name": name, "queue": name, "count": 2, "job": {"cpu": 1}} for name in "ab"]
    planned = plan({"type": "mix", "classes": classes}, at=site(queues=queues), queueName="a")
    room = {"cpu": node_cpu, "memory": 2**40, "ephemeral-storage": 2**40, "pods": 110}
    node = NodeGroup(flavors=["default"], allocatable=room, nodes=[node_digest("salt", "n1")])
    inventory = Inventory(salt="salt", labelled=[], levels={"default": ["kubernetes.io/hostname"]}, groups=[node])
    sent = [(0, kind, job) for job in ("a0", "a1", "b0") for kind in ("submitted", "workload_created")]
    events = [
        Event(kind, second * SECOND, job, job[0], job[0], 0, **FIELDS.get(kind, {}))
        for second, move, job in sent + moves
        for kind in (("quota_reserved", "placed") if move == "placed" else (move,))
    ]
    options = {"end": 100 * SECOND, "cut_short": False, "simulated": True, "shares_quota": False}
    surroundings = Surroundings(inventory=inventory)
    folded = fold(planned.steps[0], planned.queues, events, [FreedNodes], surroundings=surroundings, **options)
    return {key: time / SECOND for key, time in folded.reducers[FreedNodes].overlooked.items()}


@pytest.mark.parametrize(
    ("then", "seconds"),
    [([], 90), ([(30, "placed", "b0")], 20), ([(12, "pending", "b0")], 2), ([(15, "placed", "a1")], 5)],
)
def test_nodes_that_another_cohort_left_empty(then, seconds):
    assert overlooked(LEFT + then) == {("b", "a"): seconds}


def test_not_within_one_cohort():
    assert overlooked(LEFT, cohort="c") == {}


def test_not_while_a_job_remains_on_the_nodes():
    assert overlooked([(1, "placed", "a1"), *LEFT]) == {}


def test_not_if_the_empty_nodes_are_too_small():
    assert overlooked(LEFT, node_cpu=500) == {}
