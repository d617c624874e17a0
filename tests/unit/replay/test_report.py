"""Figures that are worked out by hand, and the files."""

import json

import pyarrow.parquet as pq
import pytest

from kueuebench.api.log import SECOND
from kueuebench.replay import conclusion, figures, files, text
from kueuebench.traces.trace import Remark, Trace
from tests.replaying import job, queue, trace
from tests.unit.replay.stand_in import policy_of, replayed

HOUR = 3600
JOBS = trace(
    [
        job("long", 0, 4 * HOUR, cpus=4, real_wait=0),
        job("urgent", HOUR, HOUR, cpus=2, priority=9, real_wait=2 * HOUR * SECOND),
        job("blip", HOUR, 1, cpus=2, priority=9),
    ]
)


@pytest.fixture
def arms(tmp_path):
    preempting = queue("a", 4, preemption={"withinClusterQueue": "LowerPriority"})
    return [
        replayed(JOBS, policy_of(tmp_path, *queue("a", 4)), "today"),
        replayed(JOBS, policy_of(tmp_path, *preempting), "preempt"),
    ]


def test_each_queue_and_priority_has_its_figures(arms):
    report = conclusion.conclude("week", JOBS, [], arms)
    (high, low), (high_after, low_after) = (arm.groups for arm in report.arms)
    assert (high.priority, high.jobs, high.wait.mean_seconds, low.wait.max_seconds) == ("9", 2, 3 * HOUR, 0)
    assert high.slowdown.p95 == (3 * HOUR + 1) / 10 and high.slowdown.mean == pytest.approx((4 + 1080.1) / 2)
    assert (high_after.wait.max_seconds, high_after.slowdown.mean, low_after.slowdown.mean) == (0, 1, 1.5)
    assert (low_after.preemptions, low_after.lost_work_hours, low.lost_work_hours) == (1, {"cpu": 4}, {})
    assert (high.real_wait.jobs, high.real_wait.mean_seconds, high.replayed_wait.jobs) == (1, 2 * HOUR, 1)


def test_utilisation_is_over_the_hour_in_which_jobs_arrive(arms):
    report = conclusion.conclude("week", JOBS, [], arms)
    assert report.utilisation_seconds == HOUR and report.arms[0].total.utilisation == {"cpu": 1}
    (use,) = report.arms[1].quota
    assert (use.utilisation, use.net_utilisation) == (1, 0)


def test_utilisation_of_a_burst_is_until_the_base_has_finished_it(tmp_path):
    jobs = trace([job("a", 0, HOUR, cpus=2), job("b", 1, HOUR, cpus=2), job("c", 2, HOUR, cpus=2)])
    both = [replayed(jobs, policy_of(tmp_path, *queue("a", quota)), str(quota)) for quota in (4, 2)]
    report = conclusion.conclude("t", jobs, [], both)
    assert report.utilisation_seconds == 2 * HOUR
    assert [arm.total.utilisation["cpu"] for arm in report.arms] == pytest.approx([0.75, 1], abs=1e-3)


def test_a_preempted_group_loses_although_its_first_wait_is_the_same(arms):
    report = conclusion.conclude("week", JOBS, [], arms)
    high, low = report.comparisons[0].groups
    assert (high.verdict, high.sooner, low.verdict, low.later, low.delay_seconds) == ("Wins", 2, "Loses", 1, 2 * HOUR)
    assert text.headlines(report)[-1].endswith(
        "Wins: a/main at priority 9 (mean delay 3.0 h to 0 s). Loses: a/main at priority 0 (mean delay 0 s to 2.0 h)."
    )


def test_an_arm_does_not_win_by_never_starting_a_job(tmp_path, arms):
    jobs = trace([job("wide", 0, HOUR, cpus=4), job("narrow", 1, 10)])
    both = [replayed(jobs, policy_of(tmp_path, *queue("a", quota)), str(quota)) for quota in (4, 3)]
    (change,) = conclusion.conclude("t", jobs, [], both).comparisons[0].groups
    assert (change.verdict, change.unfinished, change.sooner) == ("Mixed", 1, 1)
    headline = text.headlines(conclusion.conclude("t", jobs, [], both[::-1]))[-1]
    assert headline.endswith("Mixed: a/main at priority 0 (mean delay 0 s to 60.0 min, and 1 fewer never finish).")
    assert "Nobody" not in headline


def test_guessed_run_times_are_a_caveat(tmp_path):
    jobs = trace([job("a", 0, 9, is_run_time_guessed=True), job("b", 1, 9)])
    report = conclusion.conclude("t", jobs, [], [replayed(jobs, policy_of(tmp_path, *queue("a", 1)))])
    assert "The run times of 1 of 2 jobs are guesses" in text.caveats(report)[0]


def test_dropped_rows_are_a_caveat_beside_the_headline(tmp_path):
    remarks = [Remark("dropped", 9, "it is not admitted", "item 2"), Remark("guessed", 1, "it still ran", "item 1")]
    jobs = Trace("workloads", [job("a", 0, 9)], 10, remarks)
    report = conclusion.conclude("t", jobs, [], [replayed(jobs, policy_of(tmp_path, *queue("a", 1)))])
    assert "dropped 9 of the trace's 10 rows" in text.caveats(report)[0]


def test_the_spread_counts_the_jobs_whose_starts_differ(arms):
    today, preempt = (arm.jobs for arm in arms)
    assert figures.spread([today, today]).differing_jobs == 0
    spread = figures.spread([today, today, preempt])
    assert (spread.differing_jobs, spread.least_mean_wait_seconds, spread.most_mean_wait_seconds) == (3, 0, 2 * HOUR)


def test_an_arm_that_was_cut_short_keeps_its_jobs_and_is_not_compared(tmp_path, arms):
    def interrupt(stepper):
        if stepper.now and stepper.backlog.size:
            raise KeyboardInterrupt

    arms[1] = replayed(JOBS, arms[0].policy, "cut", on_instant=interrupt)
    report = conclusion.conclude("week", JOBS, [], arms)
    files.write(tmp_path, report, arms, has_arms=True)
    found = json.loads((tmp_path / "comparison.json").read_text())
    cut = found["arms"][1]
    assert (found["comparisons"], cut["total"]["stillWaiting"], cut["total"]["neverStarted"]) == ([], 2, 0)
    assert cut["total"]["utilisation"] == {"cpu": 1} and "cut short" in cut["doubts"][0]
    rows = pq.read_table(tmp_path / "cut/jobs.parquet").to_pylist()
    assert [(row["outcome"], row["finished_at"]) for row in rows] == [("Running", None), *[("Waiting", None)] * 2]


def test_names_stay_text(tmp_path):
    name = "<script>*x*|$a$"
    jobs = trace([job(name, 0, 1, cpus=9, priority_class=name)], is_from_kueue=True)
    arm = replayed(jobs, policy_of(tmp_path, *queue("a", 4)))
    files.write(tmp_path, conclusion.conclude(name, jobs, [], [arm]), [arm], has_arms=False)
    for file in ("report.html", "report.md"):
        written = (tmp_path / file).read_text()
        assert "&lt;script&gt;" in written and "<script>" not in written
    assert pq.read_table(tmp_path / "jobs.parquet")["job"].to_pylist() == [name]
