"""Paired statistics, when an experiment stops, and what its comparison says. The rounds are copies of a real run."""

import json
import math
import random
from functools import cache

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from kueuebench.analysis import compare
from kueuebench.analysis.conclude import conclude
from kueuebench.analysis.differences import FieldChange
from kueuebench.api.errors import UserError
from kueuebench.api.record import Repeat
from kueuebench.api.results import Check
from kueuebench.artifacts.reader import StoredRun, read_record
from kueuebench.cli.main import app
from kueuebench.report import comparison_text
from kueuebench.report import experiment as experiment_module
from kueuebench.report.experiment import Experiment
from tests.unit.report import runs
from tests.unit.setups.files import ROOT, TEAM

WAIT = "meanAdmission"


@cache
def template():
    """The real run, cut to its one mix."""
    record = read_record(runs.KINDS)
    record.spec.scenarios = [record.spec.scenario("mixed")]
    record.spec.thresholds = None
    for part in ("steps", "results", "checks"):
        setattr(record, part, [entry for entry in getattr(record, part) if entry.scenario == "mixed"])
    record.attempts = [attempt for attempt in record.attempts if attempt.step in {step.index for step in record.steps}]
    return record.model_copy(update={"capacity": [], "verdict": "Passed"})


def record(narrow=4000, wide=4000, whole=4000, **more):
    scenario, variant, count = template().steps[0].group
    classes = {"narrow": {WAIT: round(narrow)}, "wide": {WAIT: round(wide)}}
    figures = {"admissionLatency.p50": round(whole)}
    repeat = Repeat(scenario=scenario, variant=variant, count=count, repeat=1, figures=figures, classes=classes)
    return template().model_copy(update={"repeats": [repeat]} | more)


def played(noise, seed=1, *, drift=0.0, seconds=60, options=None, **new):
    """To its end. `new` has the second arm's true figures, and `drift` is a noise that both arms of a round share."""
    luck = random.Random(seed)
    state = Experiment(["old", "new"], **(options or {}))
    while state.stop is None:
        shared = luck.lognormvariate(0, drift)

        def measured(truth, shared=shared):
            names = ("narrow", "wide", "whole")
            return record(*(truth.get(name, 4000) * shared * luck.lognormvariate(0, noise) for name in names))

        state.add({"old": measured({}), "new": measured(new)}, seconds * (len(state.rounds) + 1))
    return state


def test_a_paired_interval_worked_by_hand():
    """In doublings the rounds differ by 1, 2 and 3, so the error is 1 over the root of 3; t is 4.303 at 2 degrees."""

    def one(value):
        return [Repeat(scenario="s", variant="kueue", count=1, repeat=1, figures={"turnaround.p95": value})]

    (found,) = compare.compare_rounds([(one(900), one(1800)), (one(50), one(200)), (one(300), one(2400))], 0.05)
    margin = 4.303 / math.sqrt(3)
    assert found.change == pytest.approx(3)
    assert found.interval == pytest.approx((2 ** (2 - margin) - 1, 2 ** (2 + margin) - 1), rel=1e-3)


def test_what_the_machine_does_to_both_arms_of_a_round_hides_nothing():
    state = played(0.01, drift=1.0, wide=6000)
    assert (state.outcome, state.stop, len(state.rounds)) == ("Regression", "Clear", 3)


@pytest.mark.parametrize(("options", "tries"), [({}, 60), ({"fixed_rounds": 3}, 500)])
def test_identical_arms_seldom_raise_an_alarm_however_often_it_looks(options, tries):
    """With so much noise, the floor of 10% is no help, and most experiments take every look."""
    states = [played(1.5, seed, options=options) for seed in range(tries)]
    assert sum(any(found.has_changed for found in state.comparisons()[0].every) for state in states) <= tries / 20


def test_it_takes_more_rounds_for_more_noise_up_to_its_limits():
    assert [(state.stop, len(state.rounds)) for state in (played(0.005), played(1.0))] == [
        ("Clear", 3),
        ("MaxRounds", 12),
    ]
    assert 3 < len(played(0.15, wide=8000).rounds) < 12
    short = played(1.0, seconds=100, options={"budget_seconds": 550})
    assert (short.stop, len(short.rounds)) == ("Budget", 5) and "budget" in short.method
    assert len(played(0.005, options={"fixed_rounds": 7}).rounds) == 7


def test_two_rounds_that_differ_hugely_do_not_pass_as_no_regression():
    state = Experiment(["old", "new"], fixed_rounds=2)
    for wide in (9000, 14_000):
        state.add({"old": record(), "new": record(wide=wide)}, 1)
    assert state.outcome == "CannotTell" and "may have got worse for class wide" in state.wire()["summary"]


def test_a_steady_slowdown_is_not_taken_for_no_change():
    state = Experiment(["old", "new"])
    for factor in (1.27, 1.30, 1.33):
        state.add({"old": record(), "new": record(wide=4000 * factor)}, 1)
    (found,) = (found for found in state.comparisons()[0].parts if found.job_class == "wide")
    assert (state.stop, found.judgement) == (None, "WithinNoise")
    assert f"could hide a change of up to {found.interval[1]:.0%}" in state.wire()["summary"]


def test_the_arms_go_forwards_and_backwards_by_turns():
    state = Experiment(["a", "b", "c"])
    assert state.next_order() == ["a", "b", "c"]
    state.add({name: record() for name in state.arms}, 1)
    assert state.next_order() == ["c", "b", "a"]
    assert [(one.base_name, one.new_name) for one in state.comparisons()] == [("a", "b"), ("a", "c")]
    assert state.outcome == "CannotTell" and "run 3 rounds or more" in state.wire()["summary"]


def test_the_opening_says_who_gained_and_who_lost():
    (found,) = played(0, narrow=500, wide=12_000).comparisons()
    assert comparison_text.summary(found) == (
        "With new in place of old, things got better for class narrow (mean wait for admission from 4.00 s to 500 ms). "
        "Things got worse for class wide (mean wait for admission from 4.00 s to 12.0 s)."
    )
    assert found.outcome == "Regression"
    assert played(0, narrow=500).outcome == "NoRegression"


def test_a_loss_that_is_not_yet_clear_is_told_beside_a_gain_and_keeps_it_going():
    state = Experiment(["old", "new"])
    for wide in (5000, 30_000, 8000, 20_000):
        state.add({"old": record(), "new": record(narrow=500, wide=wide)}, 1)
    assert state.stop is None and state.outcome == "CannotTell"
    assert "Things may have got worse for class wide" in state.wire()["summary"]


@pytest.mark.parametrize(
    ("kind", "failures", "in_base_too", "is_broken"),
    [
        ("Correctness", 1, False, True),
        ("Correctness", 3, True, False),
        ("Policy", 2, False, False),
        ("Policy", 3, False, True),
    ],
)
def test_a_check_that_fails_in_the_new_arm_alone_is_a_regression(kind, failures, in_base_too, is_broken):
    failed = record(checks=[Check(name="X", scenario="mixed", kind=kind, outcome="Failed")], verdict="Failed")
    state = Experiment(["old", "new"], fixed_rounds=3)
    for number in range(3):
        state.add({"old": failed if in_base_too else record(), "new": failed if number < failures else record()}, 1)
    assert (state.outcome == "Regression") == is_broken
    assert ("the check X in mixed, which now fails" in state.wire()["summary"]) == is_broken
    assert any("new run's own verdict is Failed in round 1" in note for note in state.comparisons()[0].notes)


def test_runs_without_figures_do_not_go_on_for_twelve_rounds():
    state = Experiment(["old", "new"])
    for _ in range(experiment_module.MIN_ROUNDS):
        state.add({"old": record(), "new": record(repeats=[])}, 1)
    assert (state.stop, state.outcome) == ("Unmeasurable", "CannotTell")


def test_the_files_open_with_the_summary_and_keep_text_as_text(tmp_path):
    state = played(0.01, narrow=500, wide=12_000)
    state.setup_changes = {"new": [FieldChange(runs.MARKUP, None, runs.HOSTILE)]}
    markdown, as_json, page = (path.read_text() for path in state.write(tmp_path))
    summary = json.loads(as_json)["summary"]
    assert markdown.startswith(summary) and summary in page
    assert "| class wide | – | mean wait for admission | worse |" in markdown  # noqa: RUF001
    assert page.count("data:image/png") == 2
    assert "<script>" not in page + markdown and "\x1b" not in page + markdown
    assert [row["className"] for row in json.loads(as_json)["comparisons"][0]["byClass"]] == ["narrow", "wide"]


def test_an_experiment_that_was_stopped_in_its_first_round_says_so(tmp_path):
    state = Experiment(["old", "new"], stop="Interrupted")
    assert "no round was finished" in state.write(tmp_path)[0].read_text()


def test_a_real_runs_repeats_have_figures_by_class_and_queue():
    run = StoredRun(runs.KINDS)
    conclusion = conclude(run.record, run)
    repeat = next(repeat for repeat in conclusion.repeats if repeat.scenario == "mixed")
    step = next(step for step in run.record.steps if step.scenario == "mixed")
    waits = {}
    for job in pq.read_table(runs.KINDS / "jobs.parquet").to_pylist():
        if (job["scenario"], job["repeat"]) == ("mixed", repeat.repeat):
            wait = (job["admitted_at"] - job["submitted_at"]).total_seconds() * 1000
            for key in (job["class"], job["cluster_queue"].rpartition("-")[2]):
                waits.setdefault(key, []).append(wait)
    assert set(repeat.classes) == set(step.shapes) and len(repeat.queues) == 2
    for name, figures in (repeat.classes | repeat.queues).items():
        assert figures[WAIT] == pytest.approx(sum(waits[name]) / len(waits[name]), abs=1)


def test_compare_has_rows_by_class_and_writes_the_same_files(tmp_path):
    for name, wide in (("last-week", 4000), ("today", 12_000)):
        repeats = [record(wide=wide + 50 * number).repeats[0] for number in range(3)]
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.json").write_text(json.dumps(record(repeats=repeats, uid=name).wire()))
    folders = [str(tmp_path / name) for name in ("last-week", "today", "out")]
    done = CliRunner().invoke(app, ["compare", *folders[:2], "-o", folders[2]], catch_exceptions=False)
    opening = "With today in place of last-week, nothing got clearly better. Things got worse for class wide"
    assert done.exit_code == 1 and done.stdout.startswith(opening)
    for suffix in ("md", "html", "json"):
        assert opening in (tmp_path / f"out/comparison.{suffix}").read_text()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--arm a=", "2 to 8 arms, not 1"),
        ("--arm a= --arm b.yaml", "write NAME=PATH"),
        ("--arm a= --arm ../b=", "write NAME=PATH"),
        ("--arm a= --arm a=", "two arms are called a"),
        ("--arm a= --arm b=absent.yaml", "absent.yaml: No such file"),
        ("--arm a= --arm b= --rounds 0", "--rounds is 0"),
        ("--arm a= --arm b= --budget 5", "--budget: '5' is not a duration"),
        ("--arm a= --arm b= -n elsewhere", "no LocalQueue main in namespace elsewhere.*research/main"),
        (f"--arm a= --arm b= -o {TEAM}", "is not an empty folder"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_made(tmp_path, flags, said):
    run = ROOT / "manifests/examples/narrow-and-wide.yaml"
    line = ["experiment", "-f", run, "--setup", TEAM, "-o", tmp_path / "out", *flags.split()]
    with pytest.raises(UserError, match=said):
        CliRunner().invoke(app, list(map(str, line)), catch_exceptions=False)
    assert not (tmp_path / "out").exists()
