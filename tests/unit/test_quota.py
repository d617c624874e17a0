from hypothesis import given
from hypothesis import strategies as st

from kueuebench.api.queues import Cohort, Queues, Quota
from kueuebench.api.quota import Ledger
from tests.unit.builders import cluster_queue

LIMIT = st.none() | st.integers(0, 6)
QUOTA = st.fixed_dictionaries({"nominal": st.integers(0, 8), "borrowing_limit": LIMIT, "lending_limit": LIMIT})
PARENTS = {"a": "left", "b": "left", "c": "root", "left": "root", "root": None}


def is_within(quotas, usage):
    """The rules written out plainly, with no running totals."""

    def node(name):
        quota, used, fine = quotas[name]["nominal"], usage.get(name, 0), True
        for child in (child for child, parent in PARENTS.items() if parent == name):
            child_quota, child_used, child_fine = node(child)
            lending = quotas[child]["lending_limit"]
            kept = 0 if lending is None else max(0, child_quota - lending)
            quota, used, fine = quota + child_quota - kept, used + max(0, child_used - kept), fine and child_fine
        borrowing = quotas[name]["borrowing_limit"] if PARENTS[name] else 0
        return quota, used, fine and (borrowing is None or used <= quota + borrowing)

    return node("root")[2]


@given(
    st.fixed_dictionaries(dict.fromkeys(PARENTS, QUOTA)),
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 9)), max_size=12),
)
def test_what_is_available_is_exactly_what_breaks_no_limit(quotas, requests):
    queues = Queues(
        cluster_queues={name: cluster_queue({"cpu": quotas[name]}, cohort=PARENTS[name]) for name in "abc"},
        cohorts={
            name: Cohort(parent=PARENTS[name], quotas=[Quota(flavor="default", resource="cpu", **quotas[name])])
            for name in ("left", "root")
        },
    )
    ledger, usage = Ledger(queues), {}
    for name, amount in requests:
        wanted, after = [("default", "cpu", amount)], usage | {name: usage.get(name, 0) + amount}
        fits = ledger.available(name, "default", "cpu") >= amount
        ledger.add(name, wanted)
        assert fits == is_within(quotas, after) == (not list(ledger.excesses(name, wanted, cohorts=True)))
        if fits:
            usage = after
        else:
            ledger.add(name, wanted, -1)


def test_stored_queues_keep_a_peers_quota_but_not_its_name():
    members = {f"secret-{n}": cluster_queue({"cpu": n}, cohort="c") for n in range(1, 13)}
    live = Queues(
        local_queues={"bench": "own"},
        cluster_queues=members | {"own": cluster_queue({"cpu": 0}, cohort="c"), "far": cluster_queue()},
    )
    stored = live.around({"bench"})
    assert "secret" not in stored.model_dump_json() and len(stored.cluster_queues) == 13
    assert Ledger(stored).available("own", "default", "cpu") == 78
    assert stored.around({"bench"}).has_policy_of(live.around({"bench"}))
    live.cluster_queues["secret-3"] = cluster_queue({"cpu": 30}, cohort="c")
    assert not stored.has_policy_of(live.around({"bench"}))


def with_a_spare_cohort(nominal):
    spare = Cohort(parent="root", quotas=[Quota(flavor="default", resource="cpu", nominal=nominal)])
    own = cluster_queue({"cpu": 4}, cohort="root")
    cohorts = {"spare": spare, "elsewhere": Cohort(quotas=spare.quotas)}
    return Queues(local_queues={"bench": "own"}, cluster_queues={"own": own}, cohorts=cohorts).around({"bench"})


def test_a_cohort_with_no_queue_below_it_lends_its_quota_unnamed():
    queues = with_a_spare_cohort(3)
    assert Ledger(queues).available("own", "default", "cpu") == 7 and list(queues.cohorts) == ["(cohort 1)"]
    assert queues.has_policy_of(with_a_spare_cohort(3)) and not queues.has_policy_of(with_a_spare_cohort(2))


def test_a_cycle_of_cohorts_is_survived():
    cohorts = {"a": Cohort(parent="b"), "b": Cohort(parent="a"), "c": Cohort(parent="b")}
    queues = Queues(local_queues={"bench": "own"}, cluster_queues={"own": cluster_queue(cohort="a")}, cohorts=cohorts)
    assert Ledger(queues).available("own", "default", "cpu") == 4000 and queues.has_policy_of(queues.around({"bench"}))
