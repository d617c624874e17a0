"""`kueuebench replay` on the real Kueue. Each arm starts a sandbox, so the cases share one trace."""

import json
import re
import signal
from collections import Counter

import pyarrow.parquet as pq
import pytest

from kueuebench.replay import jobs, stepping
from kueuebench.replay.arm import Arm
from kueuebench.setups import reading
from tests import replaying
from tests.e2e import how_to
from tests.e2e.harness import cli
from tests.e2e.test_experiments import apiservers
from tests.replaying import plain_loop, queue, random_rows, seconds, write_setup
from tests.soak.cases import CONFIGURATIONS, Case, kueue_object, setup_text

STRATEGIES = {"strict": "StrictFIFO", "effort": "BestEffortFIFO"}
ROWS = random_rows(7, 60, 16, load=1.3)
# Each job's name begins with its queue's. Then come its arrival, run time, CPUs and priority.
BY_HAND = [
    *[("victim-0", 0, 20, 3, 5), ("victim-1", 1, 900, 2, 0), ("victim-2", 2, 900, 1, 0), ("victim-3", 30, 10, 2, 9)],
    *[("newer-0", 0, 10, 2, 0), ("newer-1", 1, 5, 4, 0), ("newer-2", 2, 100, 2, 0)],
    *[("taker-0", 0, 10, 4, 0), ("taker-1", 1, 100, 3, 0), ("owner-0", 2, 10, 2, 0)],
    *[("borrower-0", 0, 100, 2, 0), ("borrower-1", 1, 100, 2, 0), ("lender-0", 50, 10, 2, 0)],
    *[("spill-0", 0, 10, 2, 0), ("spill-1", 0, 20, 2, 0), ("spill-2", 0, 5, 2, 0), ("spill-3", 0, 5, 3, 0)],
    *[(f"early-{number}", 0, 100, 1, 0) for number in range(4)],
    *[(f"late-{number}", 10, 20, 1, 0) for number in range(4)],
]


def queues():
    """Each is in a cohort, since under fair sharing a queue without one can crash Kueue 0.17.0."""
    reclaiming = {"preemption": {"reclaimWithinCohort": "Any"}}
    spill = queue("spill", 2, cohortName="spill")
    spot = {"name": "spot", "resources": [{"name": "cpu", "nominalQuota": 2}]}
    spill[0]["spec"]["resourceGroups"][0]["flavors"].append(spot)
    found = [*spill, kueue_object("ResourceFlavor", "spot")]
    for name, strategy in STRATEGIES.items():
        found += queue(name, 16, cohortName=name, queueingStrategy=strategy)
    found += queue("victim", 4, cohortName="victim", preemption={"withinClusterQueue": "LowerPriority"})
    found += queue("newer", 4, cohortName="newer", preemption={"withinClusterQueue": "LowerOrNewerEqualPriority"})
    found += queue("taker", 2, cohortName="race") + queue("owner", 2, cohortName="race")
    found += queue("borrower", 2, cohortName="loan") + queue("lender", 2, cohortName="loan", **reclaiming)
    found += queue("commons", 4, cohortName="fair")
    return (
        found + queue("early", 0, cohortName="fair", **reclaiming) + queue("late", 0, cohortName="fair", **reclaiming)
    )


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    rows = [(f"{name}-{row.job}", *row[1:], 0) for name in STRATEGIES for row in ROWS] + BY_HAND
    lines = [",".join(map(str, (*row, row[0].partition("-")[0] + "/main"))) for row in rows]
    (folder / "trace.csv").write_text("\n".join(["job,submit,duration,cpus,priority,queue", *lines]))
    fair = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"} | CONFIGURATIONS[0]
    (folder / "fair.json").write_text(json.dumps(fair))
    flags = ["--setup", write_setup(folder / "setup.yaml", *queues()), "--arm", "fair=fair.json", "-o", "out"]
    refused = cli("replay", "trace.csv", *flags, cwd=folder)
    assert refused.returncode == 2 and "arm fair: waitForPodsReady cannot follow" in refused.stderr, refused.stderr
    done = cli("replay", "trace.csv", *flags, "--without", "waitForPodsReady", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "out"


def times(folder, column, *queues):
    found = seconds(folder, column)
    return [found.get(name) for name, *_ in BY_HAND if name.partition("-")[0] in queues]


@pytest.mark.parametrize("arm", ["base", "fair"])
def test_one_queue_starts_every_job_when_a_plain_loop_does(replayed, arm):
    admitted, finished = (seconds(replayed / arm, column) for column in ("admitted_at", "finished_at"))
    expected = {name: plain_loop(ROWS, 16, strategy) for name, strategy in STRATEGIES.items()}
    assert expected["strict"] != expected["effort"]
    for name, starts in expected.items():
        assert {row.job: admitted[f"{name}-{row.job}"] for row in ROWS} == starts
        assert all(finished[f"{name}-{row.job}"] == starts[row.job] + row.run_time for row in ROWS)


def test_kueue_preempts_by_the_traces_times(replayed):
    """victim-1 came before victim-2, and was admitted after it. newer-1 is older than newer-2."""
    assert times(replayed / "base", "admitted_at", "victim") == [0, 20, 2, 30]
    assert times(replayed / "base", "last_admitted_at", "victim") == [0, 40, 2, 30]
    assert times(replayed / "base", "last_admitted_at", "newer") == [0, 10, 15]


def test_in_a_cohort_a_queues_own_quota_goes_first_and_is_reclaimed(replayed):
    assert times(replayed / "base", "admitted_at", "taker", "owner") == [0, 20, 10]
    assert times(replayed / "base", "last_admitted_at", "borrower", "lender") == [0, 60, 50]


def test_flavors_are_kueues_choice_and_it_says_why_a_job_never_starts(replayed):
    rows = [row for row in pq.read_table(replayed / "base/jobs.parquet").to_pylist() if row["queue"] == "spill/main"]
    assert [row["flavors"] for row in rows] == [["default"], ["spot"], ["default"], None]
    assert rows[3]["outcome"] == "NeverStarted" and "insufficient quota for cpu in flavor spot" in rows[3]["refusal"]


def test_fair_sharing_has_a_winner_and_a_loser(replayed):
    assert times(replayed / "base", "admitted_at", "late") == [100] * 4
    assert times(replayed / "fair", "admitted_at", "late") == [10, 10, 30, 30]
    (comparison,) = json.loads((replayed / "comparison.json").read_text())["comparisons"]
    verdicts = {change["queue"]: change["verdict"] for change in comparison["groups"] if change["verdict"] != "Same"}
    assert verdicts == {"early/main": "Loses", "late/main": "Wins"}
    assert "Loses: early/main" in (replayed / "comparison.html").read_text()


@pytest.mark.faults
def test_the_how_to_until_ctrl_c(tmp_path):
    (command,) = (block for block in how_to.blocks("replay-your-load.md") if "week.csv" in block)
    process = how_to.shell(f"exec {command}", tmp_path)
    said = []
    for line in process.stderr:
        said.append(line)
        if re.search(r"replaying \([1-9]", line):
            process.send_signal(signal.SIGINT)
            break
    shown, rest = process.communicate(timeout=120)
    assert process.returncode == 3 and "cut short" in shown, "".join(said) + rest
    assert not apiservers(tmp_path) and not list((tmp_path / "tmp").iterdir())
    found = json.loads((tmp_path / "what-if/comparison.json").read_text())
    outcomes = Counter(
        pq.read_table(tmp_path / "what-if" / found["arms"][-1]["name"] / "jobs.parquet")["outcome"].to_pylist()
    )
    assert outcomes["Finished"] and outcomes["NotSubmitted"] and outcomes.total() == found["jobs"]


@pytest.mark.faults
@pytest.mark.parametrize(
    ("spec", "more", "said"),
    [
        ({"namespaceSelector": {"matchLabels": {"team": "other"}}}, [], "doesn't match ClusterQueue selector"),
        ({"stopPolicy": "Hold"}, [], "inactive"),
        ({}, [{"type": "Container", "max": {"cpu": 1}}], "--without limitRanges"),
    ],
)
def test_a_job_that_kueue_will_not_consider_is_an_error(tmp_path, spec, more, said):
    metadata = {"name": "small", "namespace": "a"}
    limits = [{"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": more}}] * len(more)
    setup = write_setup(tmp_path / "setup.yaml", *queue("a", 4, **spec), *limits)
    (tmp_path / "trace.csv").write_text("job,submit,duration,cpus\nx,0,1,1\ny,0,1,2\n")
    done = cli("replay", tmp_path / "trace.csv", "--setup", setup, "-o", tmp_path / "out")
    assert done.returncode == 2 and "Kueue will not consider job" in done.stderr and said in done.stderr, done.stderr


@pytest.mark.faults
@pytest.mark.parametrize("remainder", [0, 1, 2])
def test_on_random_set_ups_kueue_starts_nothing_that_was_ruled_out(tmp_path, monkeypatch, remainder):
    """With an audit at every instant, on the soak's cohorts, flavors, topologies and policies."""
    monkeypatch.setattr(stepping, "AUDIT_EVERY", 1)
    cases = [Case(remainder + number * len(CONFIGURATIONS)) for number in range(8)]
    file = tmp_path / "setup.yaml"
    file.write_text(setup_text(cases))
    arm = Arm.plan("random", [file], reading.read([file]), ["admissionChecks", "waitForPodsReady"], print)
    trace = replaying.trace([job for case in cases for job in replaying.load_for(case, 60)], is_from_kueue=True)
    made, _ = jobs.prepare(trace, arm.policy)
    stepper = stepping.Stepper(made, arm.policy, None)
    arm.replay(stepper, lambda: None)
    assert stepper.tally.audited > 100 and stepper.tally.surprises == 0
    assert stepper.tally.finished == len(made) and sum(job.preemptions for job in made) > 20
