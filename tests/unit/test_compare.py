"""The statistics of a comparison, and `kueuebench compare` on changed copies of a real run's record."""

import json
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from kueuebench.analysis import compare, differences
from kueuebench.analysis.stats import t_critical
from kueuebench.api.record import Repeat
from kueuebench.artifacts.reader import read_record
from kueuebench.cli.main import app
from tests.unit.report import runs

LATENCY = "admissionLatency.p95"
seeded = settings(derandomize=True, max_examples=100, deadline=None)
samples = st.lists(st.integers(1, 10**6), min_size=2, max_size=6)


def repeats(values, metric=LATENCY, variant="kueue", count=10):
    return [
        Repeat(scenario="s", variant=variant, count=count, repeat=number, figures={metric: round(value)})
        for number, value in enumerate(values, 1)
    ]


def one(base, new, **where):
    (found,) = compare.compare(repeats(base, **where), repeats(new, **where))
    return found


@pytest.mark.parametrize(
    ("confidence", "degrees", "tabled"),
    [
        *((0.95, 1, 12.706), (0.95, 2, 4.303), (0.95, 3, 3.182), (0.95, 4, 2.776), (0.95, 5, 2.571)),
        *((0.90, 10, 1.812), (0.99, 7, 3.499), (0.999, 2, 31.599), (0.999, 4, 8.610), (0.95, 120, 1.980)),
    ],
)
def test_t_critical_matches_the_tables(confidence, degrees, tabled):
    assert t_critical(confidence, degrees) == pytest.approx(tabled, abs=6e-4)


@seeded
@given(st.floats(0.5, 0.9999), st.integers(1, 98))
def test_t_critical_grows_with_confidence_and_shrinks_with_degrees(confidence, degrees):
    assert (
        t_critical(confidence, degrees + 1) < t_critical(confidence, degrees) < t_critical(confidence + 5e-5, degrees)
    )
    assert t_critical(confidence, 1) == pytest.approx(math.tan(math.pi / 2 * confidence))


def test_an_interval_worked_by_hand():
    """In doublings the means differ by 3, the pooled deviation is 1, and t is 2.132 at 4 degrees."""
    found, margin = one([100, 200, 400], [800, 1600, 3200]), 2.132 * math.sqrt(2 / 3)
    assert (found.base, found.new, found.change) == pytest.approx((200, 1600, 7))
    assert found.interval == pytest.approx((2 ** (3 - margin) - 1, 2 ** (3 + margin) - 1), rel=1e-3)
    assert found.judgement == "Regression"


@seeded
@given(samples, samples)
def test_swapping_the_runs_mirrors_the_answer(base, new):
    there, back = one(base, new), one(new, base)
    mirror = {"Regression": "Improvement", "Improvement": "Regression", "WithinNoise": "WithinNoise"}
    assert back.judgement == mirror[there.judgement]
    assert there.interval[0] - 1e-9 <= there.change <= there.interval[1] + 1e-9
    assert one(base, base[::-1]).judgement == "WithinNoise"


@seeded
@given(samples, samples)
def test_a_regression_clears_both_floors_and_stays_one_when_it_grows(base, new):
    found = one(base, new)
    worse = found.interval[0] > compare.MIN_CHANGE and found.new - found.base >= compare.MIN_MILLISECONDS
    assert (found.judgement == "Regression") == worse
    assert not worse or one(base, [3 * value for value in new]).judgement == "Regression"


def test_directions_floors_and_gates():
    assert one([900, 905], [300, 302], metric="completedPerHour").judgement == "Regression"
    assert one([5, 5, 5], [20, 20, 20]).judgement == "WithinNoise"
    assert one([1000, 1000], [1090, 1090]).judgement == "WithinNoise"
    assert not compare.regressions([one([100, 101], [900, 901], variant="direct")])
    assert not compare.regressions([one([100, 101], [900, 901], metric="controlPlane.kueueCpu")])
    assert one([100], [9000, 9001]).judgement == "TooFewRepeats"
    assert not compare.can_tell([one([100], [100])]) and not compare.can_tell([])


def alarms(slowdown, noise, pairs):
    """The share of pairs that raise one. Each run has three counts of three repeats, with log-normal noise."""
    luck = random.Random(1)

    def run(factor):
        return [
            repeat
            for count in (10, 20, 40)
            for repeat in repeats([1000 * factor * luck.lognormvariate(0, noise) for _ in range(3)], count=count)
        ]

    return sum(bool(compare.regressions(compare.compare(run(1), run(slowdown)))) for _ in range(pairs)) / pairs


@pytest.mark.parametrize("noise", [0.05, 0.3, 1.0])
def test_identical_runs_seldom_raise_an_alarm(noise):
    assert alarms(1, noise, 400) <= 0.06


def test_a_doubling_is_caught():
    assert alarms(2, 0.15, 200) >= 0.95


def stored(folder, *, times=3, slowdown=1, change=lambda record: None):
    """The real run of every kind, as if each step had been repeated with 2% of noise."""
    record = read_record(runs.KINDS)
    uid, record.uid = record.uid, f"{folder.name:0<8}-0000-0000-0000-000000000000"
    record.repeats = [
        repeat.model_copy(
            update={"repeat": n + 1, "figures": {k: round(v * (1 + n / 50)) for k, v in repeat.figures.items()}}
        )
        for repeat in record.repeats
        if repeat.repeat == 1
        for n in range(times)
    ]
    for repeat in record.repeats:
        repeat.figures[LATENCY] *= slowdown
    change(record)
    folder.mkdir()
    renamed = json.dumps(record.wire()).replace(uid.replace("-", "")[:12], record.uid.replace("-", "")[:12])
    (folder / "run.json").write_text(renamed)
    return folder


def compared(tmp_path, *flags, **new):
    folders = [stored(tmp_path / "a", times=new.get("times", 3)), stored(tmp_path / "b", **new)]
    done = CliRunner().invoke(app, ["compare", *map(str, folders), *flags], catch_exceptions=False)
    return done.exit_code, done.stdout


def invalidate(record):
    next(c for c in record.checks if (c.scenario, c.name) == ("gangs", "RecorderKeptUp")).outcome = "Failed"
    record.repeats = [repeat for repeat in record.repeats if repeat.scenario != "gangs"]


def test_like_runs_pass_and_the_names_of_temporary_queues_are_no_difference(tmp_path):
    code, said = compared(tmp_path)
    assert code == 0 and "No regression beyond the noise in 24 gated figures" in said
    assert "Versions, queue specs and spec are the same" in said
    assert "Capacity of cap, not judged: 3 to 4 Jobs/s" in said and "rate-2" not in said


def test_a_regression_exits_1_beside_what_differed(tmp_path):
    def throttle(record):
        record.environment.kueue_client_qps, record.environment.kueue_version = 100, "[red]\x1b[2Jv9"

    code, said = compared(tmp_path, slowdown=5, change=throttle)
    assert code == 1 and "Regression in mixed: admissionLatency.p95" in said and "+400%" in said
    assert ["environment.kueueClientQps", "1000", "100"] in [line.split() for line in said.splitlines()]
    assert "[red]?[2Jv9" in said


def test_json_has_the_intervals_and_a_regression_outranks_a_doubt(tmp_path):
    code, said = compared(tmp_path, "--json", slowdown=5, change=invalidate)
    document = json.loads(said)
    assert (code, document["outcome"], document["changes"]) == (1, "Regression", [])
    worse = [found for found in document["differences"] if found["judgement"] == "Regression"]
    assert {found["metric"] for found in worse} == {LATENCY}
    assert all(found["interval"][0] < 4 < found["interval"][1] for found in worse)
    assert any("gangs is left out" in note for note in document["notes"])


def other_counts(record):
    for entry in record.repeats + record.steps + record.results:
        entry.count += 1


@pytest.mark.parametrize(
    ("new", "sentence"),
    [
        ({"times": 1, "slowdown": 50}, "too few repeats to tell"),
        ({"change": invalidate}, "gangs is left out, because it was not valid in the new run (RecorderKeptUp failed)"),
        ({"change": lambda record: record.repeats.__delitem__(slice(3, 6))}, "part of place is left out"),
        ({"change": other_counts}, "nothing in common"),
    ],
)
def test_it_exits_3_when_it_cannot_tell(tmp_path, new, sentence):
    code, said = compared(tmp_path, **new)
    assert code == 3 and sentence in said.splitlines()[-1]


def test_it_says_when_the_noise_could_hide_a_doubling(tmp_path):
    code, said = compared(tmp_path, change=lambda record: record.repeats[0].figures.update({LATENCY: 60_000}))
    assert code == 0 and "could hide a change by a factor of two in 1 gated figure" in said


def test_overlapped_control_plane_figures_are_left_out_and_it_says_so(tmp_path):
    runs.edit_record(runs.copy(tmp_path, runs.KINDS), lambda document: document["attempts"][0].update(overlapped=True))
    done = CliRunner().invoke(app, ["compare", str(runs.KINDS), str(runs.conclude_again(tmp_path)), "--json"])
    document = json.loads(done.stdout)
    with_cpu = {found["scenario"] for found in document["differences"] if found["metric"] == "controlPlane.kueueCpu"}
    assert with_cpu == {"place", "gangs"}
    assert any("overlapped steps were left out (mixed)" in note for note in document["notes"])


def test_differences_name_the_field_and_ignore_a_scenarios_place():
    base, new = read_record(runs.KINDS), read_record(runs.KINDS)
    new.spec.scenarios.reverse()
    new.spec.scenarios[1].repeats, new.spec.cancel = 5, True
    new.queues.cluster_queues["platform"].quotas[0].nominal = 500
    assert differences.between(base, new) == [
        differences.Change("queues.clusterQueues.platform.quotas.default/cpu.nominal", "1000", "500m"),
        differences.Change("spec.scenarios[gangs].repeats", 2, 5),
    ]
