"""A run past a limit is refused before it costs anything, and one within them is small to store."""

import orjson
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kueuebench.analysis.conclude import Analysis
from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.job import Toleration
from kueuebench.api.plan import Shape, Step
from kueuebench.api.record import RunRecord
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario_type import scenario_types
from kueuebench.api.settings import Limits
from kueuebench.api.units import MAX_STORED
from kueuebench.artifacts.reader import StoredRun
from kueuebench.scenarios import limits, planner, volume
from kueuebench.scenarios.nodes import Flavor, Node, NodeIndex
from kueuebench.scenarios.outline import Outline
from tests.unit.builders import FIXTURES, UID, cluster_queue, plan, site

CONTROL = {"type": "control", "counts": [2]}
GENEROUS = Limits(jobs_per_run=2**62, pods_per_run=2**62, jobs_per_second=0, job_resources={})
LONG_PLACEMENT = {
    "nodeSelector": {"topology.kubernetes.io/zone": "z1"},
    "tolerations": [{"key": f"{number}" + "k" * 300, "value": "v" * 300} for number in range(16)],
}
STORED_RUNS = [*FIXTURES.glob("*/run.json"), *(FIXTURES.parent / "unit/report/fixtures").glob("*/run.json")]


def spec_of(*scenarios, **more):
    named = [{"name": f"s{number}"} | scenario for number, scenario in enumerate(scenarios)]
    return loading.validate(RunSpec, {"queueName": "bench", "scenarios": named} | more)


def refusal(planned):
    (problem,) = planned.problems
    return f"{problem.reason}: {problem.message}"


def record_of(planned):
    return RunRecord(name="a", namespace="b", uid=UID, spec=planned.spec, steps=planned.steps, queues=planned.queues)


def mix(classes, queues=1, **more):
    entries = [{"name": f"c{number}", "count": 1, "queues": ["bench"] * queues} for number in range(classes)]
    return {"type": "mix", "classes": entries} | more


def test_a_small_file_far_past_the_limits_is_refused_unplanned(monkeypatch):
    spec = spec_of(*[{"type": "affinity", "repeats": 50, "counts": list(range(1, 17))}] * 16)
    first, *_ = problems = limits.before_planning(spec, Limits())
    assert first.reason == "LimitExceeded" and "652800 Jobs, over the limit jobsPerRun of 10000" in first.message
    monkeypatch.delattr(planner, "Context")
    planned = planner.plan(spec, site(), UID)
    assert (planned.problems, planned.steps) == (problems, [])


def test_a_small_run_that_is_too_large_is_told_of_its_other_limits_too():
    allowed = Limits(pods_per_run=3, job_duration="2s", jobs_per_second=1)
    spec = spec_of(CONTROL | {"arrivals": {"perSecond": 2}}, job={"pods": 2, "duration": "3s"})
    told = [problem.message for problem in planner.plan(spec, site(limits=allowed), UID).problems]
    named = [message.partition("over the limit ")[2].split()[0] for message in told]
    assert named == ["podsPerRun", "jobsPerSecond", "jobDuration"]


def temporary(queues, resources):
    quota = {f"example.com/r{number}": 1 for number in range(resources)}
    return CONTROL | {"queues": [{"name": f"q{number}", "quota": quota} for number in range(queues)]}


@pytest.mark.parametrize(
    ("at_the_bound", "one_more", "words"),
    [
        ([{"type": "control", "counts": [1, 2, 3, 4], "repeats": 50}] * 10, CONTROL, "2001 steps"),
        ([mix(30, repeats=50)] * 4, CONTROL, "6001 classes"),
        ([mix(32, queues=1000)], CONTROL, "32001 streams"),
        ([temporary(1000, 16)], temporary(1, 1), "16001 temporary quotas"),
    ],
)
def test_no_setting_lets_a_plan_grow_past_the_fixed_bounds(at_the_bound, one_more, words):
    assert not limits.before_planning(spec_of(*at_the_bound), GENEROUS)
    (problem,) = limits.before_planning(spec_of(*at_the_bound, one_more), GENEROUS)
    assert problem.reason == "LimitExceeded" and words in problem.message


@pytest.mark.parametrize(
    ("quota", "allowed", "words"), [(MAX_STORED, Limits(), "jobsPerRun"), (2**40, GENEROUS, "2147483647")]
)
@pytest.mark.parametrize("scenario", [{"type": "backlog", "pressure": 1000}, {"type": "preemption"}])
def test_a_count_that_comes_from_a_huge_quota_is_refused(scenario, quota, allowed, words):
    planned = plan(scenario, at=site(cluster_queue({"cpu": quota}), limits=allowed), job={"cpu": "1m"})
    assert planned.problems[0].reason == "LimitExceeded" and words in planned.problems[0].message
    assert not planned.steps


def test_long_placements_are_stored_once_and_read_back_whole():
    classes = [{"name": f"c{n}", "count": 1, "job": {"nodeSelector": {"a": str(n % 2)}}} for n in range(4)]
    affinity = {"type": "affinity", "counts": [1], "repeats": 10}
    planned = plan(affinity, {"type": "mix", "classes": classes, "repeats": 10}, job=LONG_PLACEMENT)
    assert not planned.problems and planned.steps[0].warm_up
    stored = orjson.dumps(record_of(planned).wire()["steps"])
    assert stored.count(b"15" + b"k" * 300) == 1 and stored.count(b'"domains":{"') == 2
    assert orjson.dumps(planned.shown_steps()).count(b"15" + b"k" * 300) == 1
    read = RunRecord.model_validate(orjson.loads(orjson.dumps(record_of(planned).wire())))
    assert read.steps == planned.steps and read.steps[-1].shapes["c3"].node_selector == {"a": "1"}
    alone = Step.model_validate(orjson.loads(stored)[-1])
    assert (alone.jobs, alone.shapes["c3"].requests) == (4, planned.steps[-1].shapes["c3"].requests)


@pytest.mark.parametrize("source", [{"step": 9, "jobClass": "default"}, {"step": 0, "jobClass": "other"}])
def test_a_stored_step_that_names_nothing_is_refused(source):
    stored = record_of(plan(CONTROL | {"repeats": 2}, job=LONG_PLACEMENT)).wire()
    stored["steps"][1]["shapes"]["default"]["tolerationsAs"] = source
    with pytest.raises(UserError, match="that is not there"):
        loading.validate(RunRecord, stored)


@pytest.mark.parametrize("file", STORED_RUNS, ids=lambda file: file.parent.name)
def test_the_allowance_covers_the_files_of_real_runs(file):
    record = StoredRun(file.parent).record
    tables = sum(table.stat().st_size for table in file.parent.glob("*.parquet"))
    assert volume.record_bytes(record.spec, record.steps, record.queues) >= file.stat().st_size
    assert volume.needed_bytes(record.spec, record.steps, record.queues) >= tables + 2 * file.stat().st_size


def test_the_stored_plan_counts_twice_against_the_volume():
    def with_tolerations(length):
        jobs = [{"tolerations": [{"key": f"{n}" + "k" * length}] * 16} for n in range(32)]
        classes = [{"name": f"c{n}", "count": 1, "job": job} for n, job in enumerate(jobs)]
        return plan({"type": "mix", "classes": classes})

    short, long = with_tolerations(0), with_tolerations(300)
    growth = len(orjson.dumps(record_of(long).wire())) - len(orjson.dumps(record_of(short).wire()))
    allowed = Limits(artifact_bytes=volume.needed_bytes(short.spec, short.steps, short.queues) + 2 * growth)
    assert growth > 300_000 and not limits.volume_problems(long, allowed, 0)
    (problem,) = limits.volume_problems(long, allowed, 1)
    assert problem.reason == "LimitExceeded" and "artifactBytes" in problem.message


def test_a_search_goes_on_only_within_the_limits():
    stored = StoredRun(FIXTURES.parent / "unit/report/fixtures/kinds")
    record = stored.record
    first = next(step for step in record.steps if step.scenario_type.has_next_steps)
    rate = first.batches[0].arrivals.per_second
    record.steps = record.steps[: first.index + 1]
    record.attempts = [attempt for attempt in record.attempts if attempt.step == first.index]
    (scenario,) = Analysis(stored).scenarios(record)
    (following,) = planner.next_steps(record, scenario, Limits())
    assert (following.index, following.batches[0].arrivals.per_second) == (first.index + 1, 2 * rate)
    jobs = sum(step.jobs for step in record.steps) + following.jobs
    assert planner.next_steps(record, scenario, Limits(jobs_per_run=jobs))
    assert not planner.next_steps(record, scenario, Limits(jobs_per_run=jobs - 1))
    assert not planner.next_steps(record, scenario, Limits(), used_bytes=2**30)


@pytest.mark.parametrize(
    "scenario",
    [
        CONTROL | {"arrivals": {"perSecond": 0.0001}},
        {"type": "control", "counts": [1], "arrivals": {"perSecond": 0.0001, "pattern": "ClosedLoop"}},
        {"type": "control", "counts": [9], "arrivals": {"perSecond": 0.0001, "pattern": "Poisson"}},
        {"type": "control", "counts": [9000], "arrivals": {"perSecond": 4, "pattern": "Poisson"}},
        CONTROL | {"arrivals": {"perSecond": 0.01}, "repeats": 19},
        {"type": "preemption", "arrivals": {"perSecond": 0.01}},
        {"type": "capacity", "search": {"minPerSecond": 0.0001}},
    ],
)
def test_jobs_that_cannot_be_sent_within_the_timeout_are_refused(scenario):
    thresholds = [{"scenario": scenario["type"], "metric": "failed", "max": 0}]
    message = refusal(plan(scenario, thresholds=thresholds))
    assert message.startswith("InvalidSpec: sending the Jobs takes") and "timeout is 30m" in message


def test_only_the_time_of_sending_counts_against_the_timeout():
    assert not plan(CONTROL | {"arrivals": {"perSecond": 0.01}, "repeats": 18}).problems
    assert not plan(CONTROL, job={"duration": "1h"}, timeout="10s").problems
    assert not plan({"type": "control", "counts": [501]}, timeout="10s").problems
    assert "jobsPerSecond is 50" in refusal(plan({"type": "control", "counts": [502]}, timeout="10s"))
    paced = [CONTROL | {"arrivals": {"perSecond": 0.0005, "pattern": "Poisson", "seed": seed}} for seed in range(10)]
    assert {bool(plan(scenario).problems) for scenario in paced} == {True, False}, "the seed's own times decide"


def queue(**fields):
    return CONTROL | {"queues": [{"name": "q", "quota": {"cpu": 1}, "cohort": "c"} | fields]}


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        (queue(quota={"not a name": 1}), "queues[0].quota.not a name: 'not a name' is not the name of a resource"),
        (queue(borrowingLimit={"a/b/c": 1}), "queues[0].borrowingLimit.a/b/c: "),
        (queue(lendingLimit={"": 1}), "queues[0].lendingLimit"),
        (CONTROL | {"job": {"extendedResources": {"gpu!": 1}}}, "job.extendedResources.gpu!: "),
        (queue(quota={"cpu": "1e17"}), "queues[0].quota.cpu: 1e17 is over the limit"),
        (CONTROL | {"arrivals": {"perSecond": 1e-320}}, "arrivals.perSecond: 1e-320 is under the limit of 0.000001"),
        ({"type": "capacity", "search": {"maxPerSecond": 5e-324}}, "search.maxPerSecond: 5e-324 is under"),
    ],
)
def test_a_bad_name_or_number_is_refused_with_its_field(scenario, words):
    with pytest.raises(UserError) as error:
        plan(scenario)
    assert f"scenarios[0].{words}" in str(error.value)


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        (queue(quota={"cpu": "8Pi"}), "queues[0].quota.cpu is more than Kueue can count"),
        (queue(borrowingLimit={"cpu": "8Pi"}), "queues[0].borrowingLimit.cpu is more than Kueue can count"),
        (queue(borrowingLimit={"memory": 1}), "queues[0].borrowingLimit.memory is not a resource of the queue's quota"),
        (queue(lendingLimit={"cpu": 2}), "queues[0].lendingLimit.cpu is more than the queue's quota"),
        (queue(preemption={"borrowWithinCohort": "LowerPriority"}), "queues[0].preemption.borrowWithinCohort needs"),
        (CONTROL | {"job": {"ephemeralStorage": "8Pi", "pods": 10_000}}, "job.ephemeralStorage times job.pods"),
        (CONTROL | {"job": {"extendedResources": {"pods": 1}}}, "job.extendedResources takes"),
    ],
)
def test_what_kueue_would_refuse_or_ignore_is_refused_with_its_field(scenario, words):
    assert refusal(plan(scenario)).startswith(f"InvalidSpec: scenario control: {words}")


def test_a_run_whose_classes_all_name_their_queues_needs_no_queue_name():
    classes = [{"name": "a", "count": 1, "queue": "bench"}, {"name": "b", "count": 1, "queues": ["bench"]}]
    planned = plan({"type": "mix", "classes": classes}, queueName=None)
    assert not planned.problems and planned.steps[0].local_queues == {"bench"}
    for scenarios in (
        [{"type": "mix", "classes": [*classes, {"name": "c", "count": 1}]}],
        [{"type": "mix", "classes": classes}, CONTROL],
    ):
        with pytest.raises(UserError, match="queueName is missing"):
            plan(*scenarios, queueName=None)


def test_the_nodes_that_fit_go_by_size_labels_and_taints():
    def node(name, cpu, pool="a", taints=()):
        return Node(name, {"pool": pool}, {"cpu": cpu, "pods": 1}, list(taints))

    spot = {"key": "spot", "effect": "NoSchedule"}
    nodes = [node("small", 999), node("exact", 1000), node("other", 2000, "b"), node("spot", 2000, "a", [spot])]
    index = NodeIndex([*nodes, Node("cordoned", {"pool": "a"}, {})])

    def fitting(*flavors, requests=None, **more):
        shape = Shape(requests=requests or {"cpu": 1000}, duration_milliseconds=0, image="i", **more)
        return index.fitting(shape, flavors or [Flavor()])

    assert fitting() == {"exact", "other"}
    assert fitting(node_selector={"pool": "a"}, tolerations=[Toleration(operator="Exists")]) == {"exact", "spot"}
    assert fitting(Flavor({"pool": "b"}), Flavor({"pool": "c"})) == {"other"}
    assert fitting(requests={"a.com/gpu": 1}) == set()


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def one_of(*values):
    return st.sampled_from(values)


QUANTITIES = one_of("1n", "1m", 1, "1Gi", "2Pi", "8Pi", 0)
DURATIONS = one_of("0.000001ms", "1s", "2562047h")
RATES = one_of(0.000001, 1, 100_000)
COUNTS = st.lists(one_of(1, 2, 7, 1_000_000), min_size=1, max_size=2, unique=True)
JOBS = some(
    cpu=QUANTITIES,
    memory=one_of(0, "1Gi", "8Pi"),
    duration=DURATIONS,
    pods=one_of(1, 2, 10_000),
    load=one_of("stress"),
    extendedResources=some(**{"a.com/gpu": QUANTITIES}),
    stopDelay=DURATIONS,
    vary=some(
        cpu=one_of({"min": 0, "max": "8Pi"}, {"values": [0, "1m"]}),
        duration=one_of({"median": "1ms", "p95": "2562047h", "max": "2562047h"}),
    ),
)
ARRIVALS = st.fixed_dictionaries({"perSecond": RATES, "pattern": one_of("Constant", "ClosedLoop")})
QUEUES = st.fixed_dictionaries(
    {
        "name": st.just("bench"),
        "quota": st.fixed_dictionaries({"cpu": QUANTITIES}),
        "preemption": st.just({"withinClusterQueue": "LowerPriority"}),
    }
).map(lambda entry: [entry])
CLASSES = st.fixed_dictionaries(
    {"name": st.just("c"), "count": one_of(1, 1_000_000)},
    optional={"job": JOBS, "arrivals": ARRIVALS, "queues": st.just(["bench", "bench"])},
).map(lambda entry: [entry])
PAIRS = st.tuples(*(some(count=one_of(1, 1_000_000), job=JOBS, startAfter=DURATIONS) for _ in "ab")).map(
    lambda pair: [entry | {"name": name, "queue": name} for name, entry in zip("ab", pair, strict=True)]
)
COHORTS = st.tuples(QUANTITIES, QUANTITIES, one_of(0, 1, "8Pi")).map(
    lambda drawn: [
        {"name": name, "cohort": "c", "quota": {"cpu": cpu}, "fairSharing": {"weight": drawn[2]}}
        | {"preemption": {"reclaimWithinCohort": "Any"}}
        for name, cpu in zip("ab", drawn, strict=False)
    ]
)
OWN_FIELDS = {
    "fairShare": st.fixed_dictionaries({"classes": PAIRS, "queues": COHORTS}, optional={"window": DURATIONS}),
    "reclaim": st.fixed_dictionaries({"classes": PAIRS, "queues": COHORTS}),
    "affinity": some(counts=COUNTS, variants=one_of(["none"], ["topologySpread", "preferredPodAffinity"])),
    "backlog": some(counts=COUNTS) | some(pressure=one_of(1.0000000000000002, 1000), arrivals=ARRIVALS),
    "capacity": some(search=some(minPerSecond=RATES, window=DURATIONS) | some(maxPerSecond=RATES)),
    "control": some(counts=COUNTS, compareDirect=st.booleans(), arrivals=ARRIVALS, workloadKind=one_of("Job"))
    | some(workloadKind=one_of("Workload")),
    "gang": some(counts=COUNTS, compareDirect=st.booleans()),
    "mix": st.fixed_dictionaries({"classes": CLASSES}),
    "observe": some(window=DURATIONS, hashNames=st.booleans()),
    "preemption": some(counts=COUNTS, arrivals=ARRIVALS, priorityClasses=one_of(["low", "high", "high"])),
}
SITES = st.builds(
    lambda quota, allowed, others: site(
        cluster_queue(dict.fromkeys(["cpu", "memory", "a.com/gpu"], quota)), limits=allowed, used_by_others=others
    ),
    one_of(0, 2**36, MAX_STORED),
    one_of(Limits(), GENEROUS, GENEROUS.model_copy(update={"jobs_per_second": 1e300}), Limits(jobs_per_second=1e-300)),
    one_of(frozenset(), frozenset({"own"})),
)


def integers(value):
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from integers(inner)
    elif isinstance(value, int):
        yield value


@pytest.mark.parametrize("name", scenario_types())
@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(data=st.data())
def test_any_valid_spec_is_planned_or_refused_and_fits_64_bits(name, data):
    own = data.draw(OWN_FIELDS.get(name, some()))
    load = {} if scenario_types()[name].observes else {"job": JOBS, "queues": QUEUES}
    common = data.draw(some(**load, repeats=one_of(2)))
    spec = spec_of({"type": name} | common | own, thresholds=[{"scenario": "s0", "metric": "failed", "max": 0}])
    at = data.draw(SITES)
    planned = planner.plan(spec, at, UID)
    assert planned.problems or planned.steps
    assert all(-(2**63) <= number < 2**63 for number in integers([planned.shown_steps(), record_of(planned).wire()]))
    assert all(step.count < 2**31 for step in planned.steps)
    if planned.steps:
        (scenario,) = spec.scenarios
        least = scenario.scenario_type.least_size(Outline(spec, scenario, at.limits)) * (scenario.repeats or 1)
        size = limits.size_of(planned.steps)
        assert (size.steps, size.classes, size.streams) == (least.steps, least.classes, least.streams)
        assert size.jobs >= least.jobs and size.pods >= least.pods
