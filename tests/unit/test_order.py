"""Where a Workload stands in a StrictFIFO queue after an eviction."""

import pytest

from kueuebench.analysis.fold import fold
from kueuebench.analysis.order import Order
from kueuebench.analysis.reducer import Surroundings
from kueuebench.api.log import SECOND, Event
from kueuebench.api.specs import Specs
from tests.unit.builders import cluster_queue, plan, site

BY_DEFAULT = {"waitForPodsReady": {"timeout": "5s"}}
BY_CREATION = {"waitForPodsReady": {"timeout": "5s", "requeuingStrategy": {"timestamp": "Creation"}}}


def overtaken(configuration, *moves):
    """`old` is created and admitted, then `new` is created. Each move is an event, 3 s after the last."""
    planned = plan({"type": "control", "counts": [2]}, at=site(cluster_queue(strategy="StrictFIFO")))
    start = ["submitted old", "workload_created old", "quota_reserved old", "submitted new", "workload_created new"]
    events = []
    for position, move in enumerate([*start, *moves], start=1):
        kind, job, *reason = move.split()
        at = position * 3 * SECOND
        events.append(Event(kind, at, job, "default", "own", 0, reported_at=at, reason="".join(reason)))
    options = {"end": 99 * SECOND, "cut_short": False, "simulated": True, "shares_quota": False}
    known = Surroundings(Specs(configuration=configuration))
    folded = fold(planned.steps[0], planned.queues, events, [Order], surroundings=known, **options)
    return [job for _, job in folded.reducers[Order].overtakings]


def evicted(reason):
    return f"evicted old {reason}", "quota_released old", "requeued old"


@pytest.mark.parametrize(
    ("configuration", "reason", "expected"),
    [
        (BY_DEFAULT, "PodsReadyTimeout", ["new"]),
        (BY_CREATION, "PodsReadyTimeout", []),
        (None, "PodsReadyTimeout", []),
        (BY_CREATION, "AdmissionCheck", ["new"]),
        (BY_DEFAULT, "Preempted", []),
    ],
)
def test_the_eviction_and_the_configuration_decide_whether_it_keeps_its_place(configuration, reason, expected):
    assert overtaken(configuration, *evicted(reason), "quota_reserved old", "quota_reserved new") == expected


def test_a_new_reservation_gives_it_back_the_place_of_its_creation():
    again = [*evicted("PodsReadyTimeout"), "evicted new", "quota_reserved old", "requeued new"]
    assert overtaken(BY_DEFAULT, *again, *evicted("Preempted"), "quota_reserved old", "quota_reserved new") == []


def test_a_workload_whose_priority_was_changed_is_left_out():
    moves = [*evicted("AdmissionCheck"), "reprioritized old", "quota_reserved old", "quota_reserved new"]
    assert overtaken(BY_DEFAULT, *moves) == []
