"""The virtual clock and the backlog. tests/e2e/test_replay.py has the real Kueue."""

import pytest

from kueuebench.api.log import SECOND
from kueuebench.replay import conclusion, stepping
from kueuebench.replay.stepping import Cycle
from tests.replaying import job, plain_loop, queue, random_rows, trace
from tests.unit.replay.stand_in import StandIn, policy_of, replayed, starts

STRATEGIES = ["StrictFIFO", "BestEffortFIFO"]
PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def of_rows(rows):
    return trace([job(*row) for row in rows])


def result(arm):
    return conclusion.conclude("t", trace([each.source for each in arm.jobs]), [], [arm]).arms[0]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_starts_equal_those_of_a_plain_loop(tmp_path, strategy):
    policy = policy_of(tmp_path, *queue("a", 16, queueingStrategy=strategy))
    for seed in range(20):
        rows = random_rows(seed, 150, 16)
        expected = plain_loop(rows, 16, strategy)
        assert starts(replayed(of_rows(rows), policy)) == {name: [start] for name, start in expected.items()}
        assert any(expected[row.job] > row.submit for row in rows)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_kueue_is_shown_a_few_workloads_for_each_job_however_long_the_backlog(tmp_path, strategy):
    policy = policy_of(tmp_path, *queue("a", 16, queueingStrategy=strategy))
    scheduler = StandIn(policy)
    longest = []
    rows = random_rows(1, 3000, 16, load=10)
    arm = replayed(of_rows(rows), policy, scheduler=scheduler, on_instant=lambda it: longest.append(it.backlog.size))
    assert max(longest) > 1500 and arm.stepper.tally.finished == 3000
    assert arm.stepper.tally.cycles < 1.1 * 3000 and scheduler.offered < 3.1 * 3000


def test_a_preempted_job_starts_again_from_the_beginning(tmp_path):
    policy = policy_of(tmp_path, *queue("a", 1, **PREEMPTING))
    arm = replayed(trace([job("low", 0, 100), job("high", 60, 10, priority=5)]), policy)
    assert starts(arm) == {"low": [0, 70], "high": [60]}
    assert [each.finished_at / SECOND for each in arm.jobs] == [170, 70]
    assert arm.stepper.now == 170 * SECOND


def test_a_job_that_is_too_large_blocks_only_a_strict_queue(tmp_path):
    jobs = trace([job("huge", 0, 10, cpus=9), job("small", 1, 10), job("also", 2, 10, cpus=2)])
    passed = replayed(jobs, policy_of(tmp_path, *queue("a", 8)))
    assert [each.outcome for each in passed.jobs] == ["NeverStarted", "Finished", "Finished"]
    blocked = result(replayed(jobs, policy_of(tmp_path, *queue("a", 8, queueingStrategy="StrictFIFO"))))
    assert (blocked.total.never_started, blocked.total.wait, blocked.total.slowdown) == (3, None, None)
    assert blocked.notes == [
        "2 jobs never start, such as small in a/main: behind job huge, which blocks this StrictFIFO queue for good.",
        "1 job never starts, such as huge in a/main: insufficient quota.",
    ]


def test_work_that_was_running_keeps_its_quota_and_is_in_no_wait(tmp_path):
    jobs = [
        job("waited", 10, 50, at_start="Waiting", priority=9),
        job("ran", 20, 30, at_start="Running"),
        job("new", 110, 5),
    ]
    arm = replayed(trace(jobs, begins_at=100 * SECOND), policy_of(tmp_path, *queue("a", 1)))
    assert starts(arm) == {"ran": [100], "waited": [130], "new": [180]}
    total = result(arm).total
    assert (total.jobs, total.carried_over, total.wait.jobs, total.wait.max_seconds) == (3, 2, 1, 70)


def test_real_workloads_of_one_second_wait_in_the_order_of_their_uids(tmp_path):
    jobs = [job(uid, at, 10, kueue_order=(0, uid)) for uid, at in (("c", 0.1), ("b", 0.2), ("a", 0.3))]
    arm = replayed(trace(jobs), policy_of(tmp_path, *queue("a", 1)))
    assert starts(arm) == {"c": [0.1], "a": [10.1], "b": [20.1]}


@pytest.mark.parametrize(
    ("strategy", "delay", "expected"),
    [("BestEffortFIFO", 0, (10, 20)), ("BestEffortFIFO", SECOND, (21.5, 10.5)), ("StrictFIFO", SECOND, (10, 20))],
)
def test_with_kueues_timer_a_new_job_can_take_what_a_parked_one_waits_for(tmp_path, strategy, delay, expected):
    jobs = trace([job("first", 0, 10), job("parked", 1, 10), job("new", 10.5, 10)])
    found = starts(replayed(jobs, policy_of(tmp_path, *queue("a", 1, queueingStrategy=strategy)), requeue_delay=delay))
    assert (*found["parked"], *found["new"]) == expected


def test_a_head_that_cannot_start_costs_its_queue_a_turn(tmp_path):
    """So b's job is weighed a cycle before a's small one, and with it Kueue is shown the head that it would refuse."""
    cycles = []

    class Noting(StandIn):
        async def cycle(self, offers, now):
            cycles.append(sorted(each.source.id for each in offers))
            return await super().cycle(offers, now)

    policy = policy_of(tmp_path, *queue("a", 2, cohortName="lab"), *queue("b", 2, cohortName="lab"))
    jobs = [job("huge", 0, 1, cpus=9), job("small", 0, 1), job("other", 0, 1, queue="b/main")]
    replayed(trace(jobs), policy, scheduler=Noting(policy))
    assert cycles[:2] == [["huge", "other"], ["small"]]


@pytest.mark.parametrize("delay", [0, SECOND])
def test_a_preemption_loop_ends_and_is_a_doubt(tmp_path, delay):
    class GoesRound(StandIn):
        """Gives the freed quota back to the victim, as Kueue's fair sharing can."""

        async def cycle(self, offers, now):
            return await super().cycle([min(offers, key=lambda each: each.index)], now)

    policy = policy_of(tmp_path, *queue("a", 1, **PREEMPTING))
    jobs = trace([job("low", 0, 100), job("high", 60, 10, priority=5)])
    arm = replayed(jobs, policy, scheduler=GoesRound(policy), requeue_delay=delay)
    assert starts(arm)["high"] == [60] and arm.jobs[0].preemptions == stepping.LOOP
    assert arm.jobs[0].outcome == "Finished" and "loop (1 time)" in result(arm).doubts[0]


def test_an_audit_finds_a_kueue_that_admits_what_the_arithmetic_rules_out(tmp_path):
    class Generous(StandIn):
        def quota(self, name):
            return 2 * super().quota(name)

    policy = policy_of(tmp_path, *queue("a", 16))
    jobs = of_rows(random_rows(2, 300, 16, load=2))
    agreeing = replayed(jobs, policy)
    assert agreeing.stepper.tally.audited and not result(agreeing).doubts
    (doubt,) = result(replayed(jobs, policy, scheduler=Generous(policy))).doubts
    assert "had ruled out" in doubt


def test_a_job_that_kueue_keeps_skipping_does_not_stop_the_clock(tmp_path):
    class Undecided(StandIn):
        async def cycle(self, offers, now):
            return await super().cycle(offers, now) if now else Cycle()

    policy = policy_of(tmp_path, *queue("a", 2))
    arm = replayed(trace([job("first", 0, 5), job("second", 7, 5)]), policy, scheduler=Undecided(policy))
    assert starts(arm) == {"first": [7], "second": [7]}
