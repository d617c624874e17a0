"""What each queue used, borrowed and lent, against sums that are worked out second by second."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kueuebench.analysis.fold import fold
from kueuebench.analysis.quota_use import QuotaUse
from kueuebench.api.log import SECOND, Event
from kueuebench.api.plan import Batch, Shape, Step
from kueuebench.api.queues import Cohort, Queues
from tests.unit.builders import cluster_queue

START = 1000 * SECOND
NOMINAL = {"a": 2, "b": 4, "c": 6}


def use_of(queues, holds):
    """Each hold is a queue, GPUs, and its first and last second. Every Job is sent at second 0."""
    events = []
    for number, (queue, gpus, since, until) in enumerate(holds):
        for kind, second in (
            ("submitted", 0),
            ("quota_reserved", since),
            ("completed", until),
            ("quota_released", until),
        ):
            events.append(
                Event(kind, START + second * SECOND, f"j{number}", "x", queue, usage=(("default", "gpu", gpus),))
            )
    return {queue: account for (queue, _, _), account in folded(queues, events).accounts.items()}


def folded(queues, events):
    shape = Shape(requests={"gpu": 1}, duration_milliseconds=0, image="")
    batches = [Batch(job_class="x", count=1, queue=name) for name in queues.local_queues]
    step = Step(scenario="s", type="mix", count=1, shapes={"x": shape}, batches=batches, bare=True)
    events.sort(key=lambda event: (event.observed_at, event.event != "submitted"))
    options = {"end": START + 99 * SECOND, "cut_short": False, "simulated": True, "shares_quota": False}
    return fold(step, queues, events, [QuotaUse], **options).reducers[QuotaUse]


def tree(cohort_of, cohorts=None, limits=None):
    members = {
        name: cluster_queue(
            {"gpu": {"nominal": gpus, "lending_limit": (limits or {}).get(name)}}, cohort=cohort_of[name]
        )
        for name, gpus in NOMINAL.items()
    }
    return Queues(local_queues={name: name for name in members}, cluster_queues=members, cohorts=cohorts or {})


HOLDS = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(1, 3), st.integers(0, 9), st.integers(1, 5)).map(
        lambda hold: (*hold[:3], hold[2] + hold[3])
    ),
    min_size=1,
    max_size=4,
)
FLAT = tree(dict.fromkeys(NOMINAL, "all"))
NESTED = tree({"a": "left", "b": "left", "c": "all"}, {"left": Cohort(parent="all")})


@settings(max_examples=60)
@given(holds=HOLDS, queues=st.sampled_from([FLAT, NESTED]))
def test_all_that_is_borrowed_is_lent_by_somebody_who_is_idle(holds, queues):
    accounts = use_of(queues, holds)
    used, borrowed, idle = Counter(), Counter(), Counter()
    for second in range(max(until for *_, until in holds)):
        for name, nominal in NOMINAL.items():
            held = sum(gpus for queue, gpus, since, until in holds if queue == name and since <= second < until)
            used[name] += held * SECOND
            borrowed[name] += max(0, held - nominal) * SECOND
            idle[name] += max(0, nominal - held) * SECOND
    assert {name: (each.used, each.borrowed) for name, each in accounts.items()} == {
        name: (used[name], borrowed[name]) for name in NOMINAL
    }
    assert sum(each.lent for each in accounts.values()) == pytest.approx(borrowed.total())
    assert all(each.lent <= idle[name] + 1 for name, each in accounts.items())


@pytest.mark.parametrize(
    ("queues", "lent"),
    [(FLAT, [0, 2, 3]), (NESTED, [0, 4, 1]), (tree(dict.fromkeys(NOMINAL, "all"), limits={"c": 1}), [0, 4, 1])],
    ids=["in-proportion", "siblings-first", "lending-limit"],
)
def test_who_lends(queues, lent):
    accounts = use_of(queues, [("a", 7, 0, 1)])
    assert [accounts[name].lent / SECOND for name in NOMINAL] == pytest.approx(lent)


@pytest.mark.parametrize(("own_job_ends", "seconds"), [(None, 12), (9, 3)])
def test_the_time_to_reclaim_leaves_out_the_wait_behind_the_own_team(own_job_ends, seconds):
    def event(kind, second, job, queue, gpus=2, **more):
        return Event(kind, START + second * SECOND, job, "x", queue, usage=(("default", "gpu", gpus),), **more)

    events = [event("submitted", 0, job, queue) for job, queue in (("earlier", "a"), ("owner", "a"), ("borrower", "b"))]
    if own_job_ends:
        events += [event("quota_reserved", 0, "earlier", "a"), event("quota_released", own_job_ends, "earlier", "a")]
    events += [
        event("quota_reserved", 9, "borrower", "b", 12),
        event("preempted", 10, "borrower", "b", preemptor="owner"),
        event("quota_released", 11, "borrower", "b", 12),
        *(event(kind, 12, "owner", "a") for kind in ("quota_reserved", "admitted")),
        event("completed", 20, "owner", "a"),
    ]
    assert list(folded(FLAT, events).times_to_reclaim["a"]) == [seconds * SECOND]
