"""Whose wait it is, and what is advised for it."""

import pytest

from kueuebench.analysis.fold import fold
from kueuebench.api import gauges, loading
from kueuebench.api.charging import Charging
from kueuebench.api.log import SECOND, Event, Sample
from kueuebench.api.policy import Threshold
from kueuebench.api.refusals import Refusal
from kueuebench.record import assignments
from tests.unit.builders import Trace, cluster_queue, edit, plan, site
from tests.unit.test_checks import delay_after, first

NO_QUOTA = "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor default, 1 more needed"
NO_RACK = 'couldn\'t assign flavors to pod set main: topology "racks" allows to fit only 1 out of 2 pod(s)'
RULES = {
    "excludeResourcePrefixes": ["example.com/"],
    "transformations": [
        {"input": "nvidia.com/mig", "strategy": "Replace", "outputs": {"credits": 10, "cpu": "100m"}},
        {"input": "cpu", "outputs": {"credits": 1000}},
        {"input": "nvidia.com/gpumem", "strategy": "Replace", "multiplyBy": "nvidia.com/gpu", "outputs": {"vram": 1}},
    ],
}


def replayed(moves, strategy="BestEffortFIFO", end=100, **policy):
    """A move is the second, the event, a Job whose name begins with its class, and a message or the CPUs taken."""
    classes = [{"name": name, "count": 1, "job": {"cpu": cpu, "duration": "10s"}} for name, cpu in (("n", 1), ("w", 4))]
    planned = plan(
        {"type": "mix", "classes": classes}, at=site(cluster_queue({"cpu": 4000}, strategy=strategy, **policy))
    )
    events = []
    for second, kind, job, *more in moves:
        fields = {"reported_at": second * SECOND}
        if kind == "pending":
            fields |= {"reason": "Pending", "message": more[0]}
        elif more:
            fields["usage"] = (("default", "cpu", more[0] * 1000),)
        for each in ("submitted", "workload_created") if kind == "sent" else (kind,):
            events.append(Event(each, second * SECOND, job, job[0], "own", 0, **fields))
    options = {"end": end * SECOND, "cut_short": False, "simulated": True, "shares_quota": False}
    return fold(planned.steps[0], planned.queues, events, [], **options)


def waits(folded, name):
    job = folded.jobs[name]
    times = {"quota": job.quota_wait} | {str(wait): time for wait, time in (job.waits or {}).items()}
    return {wait: round(time / SECOND) for wait, time in times.items() if round(time / SECOND)}


def longest_stall(folded):
    return folded.replay.stalls.longest.length / SECOND


BLOCKED = [(1, "sent", "n0"), (1, "quota_reserved", "n0", 1), (2, "sent", "w"), (2, "pending", "w", NO_QUOTA)]


def test_behind_a_blocked_head_only_a_strict_queue_may_wait():
    moves = [*BLOCKED, (10, "sent", "n1")]
    assert waits(replayed(moves, "StrictFIFO"), "n1") == {"headOfLine": 90}
    assert waits(replayed(moves), "n1") == {"kueueStalled": 90}
    assert waits(replayed(moves), "w") == {"quota": 98}


def test_a_head_is_not_blamed_for_a_backlog_that_would_not_have_fitted_anyway():
    folded = replayed([*BLOCKED, *((10, "sent", f"n{number}") for number in range(1, 101))], "StrictFIFO")
    # Three had room at first, and three more in every 10 s.
    assert waits(folded, "n1") == {"quota": 75, "headOfLine": 15}


def test_a_large_job_behind_the_head_excuses_no_stall():
    moves = [(1, "sent", "n0"), (1, "quota_reserved", "n0", 1), (2, "sent", "n1"), (5, "sent", "w")]
    assert longest_stall(replayed(moves, "StrictFIFO")) == 98


@pytest.mark.parametrize(
    ("message", "wait"),
    [(NO_RACK, "topology"), ("waiting for all admitted workloads to be in PodsReady condition", "podsReadyGate")],
)
def test_kueues_word_stands_where_the_ledger_is_blind(message, wait):
    folded = replayed([(1, "sent", "n1"), (2, "pending", "n1", message), (3, "sent", "n2")])
    assert (waits(folded, "n1"), waits(folded, "n2"), longest_stall(folded)) == ({wait: 98}, {wait: 97}, 1)


def test_in_an_order_by_past_usage_the_head_is_the_one_that_kueue_refuses():
    moves = [(1, "sent", "n0"), (1, "quota_reserved", "n0", 1), (2, "sent", "n1"), (3, "sent", "w")]
    folded = replayed([*moves, (3, "pending", "w", NO_QUOTA)], "StrictFIFO", usage_based_order=True)
    assert waits(folded, "n1") == {"headOfLine": 97}


def test_a_refusal_for_topology_outlasts_a_word_on_another_flavors_quota():
    moves = [(1, "sent", "n1"), (2, "pending", "n1", NO_RACK), (2, "pending", "n1", NO_QUOTA.replace("default", "big"))]
    assert waits(replayed(moves), "n1") == {"topology": 98}


def test_a_refusal_for_topology_says_nothing_of_other_sizes():
    folded = replayed([(1, "sent", "w"), (2, "pending", "w", NO_RACK), (3, "sent", "n1")])
    assert waits(folded, "n1") == {"kueueStalled": 97}


def test_a_size_is_what_kueue_reserved():
    folded = replayed([(1, "sent", "n0"), (1, "quota_reserved", "n0", 3), (2, "sent", "n1")])
    assert waits(folded, "n1") == {"quota": 98}


@pytest.mark.parametrize("message", [NO_QUOTA, "flavor default doesn't match node affinity"])
def test_a_job_that_kueue_sizes_or_matches_otherwise_has_no_room(message):
    assert longest_stall(replayed([(1, "sent", "n1"), (2, "pending", "n1", message)])) == 1


def test_a_flavor_with_topology_in_its_name_is_no_refusal_for_topology():
    assert Refusal.of("Pending", NO_QUOTA.replace("default", "topology-a")) is Refusal.QUOTA


@pytest.mark.parametrize(
    ("requests", "charged"),
    [
        ({"memory": 5, "example.com/nic": 1}, {"memory": 5}),
        ({"cpu": 300, "nvidia.com/mig": 2}, {"cpu": 500, "credits": 320}),
        ({"nvidia.com/gpu": 2, "nvidia.com/gpumem": 8}, {"nvidia.com/gpu": 2, "vram": 16}),
    ],
)
def test_what_kueue_charges(requests, charged):
    assert Charging.read(RULES, requests).of_pod(requests) == charged


def test_a_job_is_planned_by_what_it_is_charged():
    job = {"cpu": 0, "extendedResources": {"nvidia.com/mig": 1, "example.com/nic": 1}}
    at = site(cluster_queue({"credits": 30, "cpu": 4000}))
    assert plan({"type": "control", "counts": [1], "job": job}, at=at).problems[0].reason == "JobNeverFits"
    planned = plan({"type": "control", "counts": [1], "job": job}, at=at.charged_by(RULES))
    assert not planned.problems and "gpumem" not in planned.steps[0].model_dump_json()


@pytest.mark.parametrize(
    ("assignment", "domains"),
    [
        ({"levels": ["rack", "kubernetes.io/hostname"], "domains": [{"values": ["a", "n1"], "count": 2}]}, {"n1": 2}),
        (
            {
                "levels": ["block", "rack"],
                "slices": [
                    {
                        "domainCount": 2,
                        "valuesPerLevel": [{"universal": "b"}, {"individual": {"prefix": "r", "roots": ["1", "2"]}}],
                        "podCounts": {"individual": [3, 4]},
                    },
                    {"domainCount": 1, "valuesPerLevel": [{"universal": "c"}] * 2, "podCounts": {"universal": 5}},
                ],
            },
            {"b,r1": 3, "b,r2": 4, "c,c": 5},
        ),
    ],
)
def test_a_topology_assignment_in_either_version(assignment, domains):
    assert dict(assignments.domains({"podSetAssignments": [{"topologyAssignment": assignment}]})) == domains


@pytest.fixture
def slow():
    """Kueue takes 5 s more to admit."""
    trace = Trace("features")
    delay_after(trace, "racks", first(trace.log("racks"), "workload_created"), 12)
    edit(
        trace.log("racks"), lambda e: e.event == "submitted", observed_at=trace.attempt("racks").started_at, due_at=None
    )
    edit(trace.log("racks"), lambda e: e.event == "accepted", observed_at=trace.attempt("racks").started_at)
    return trace


def leading(trace):
    return next(finding for finding in trace.conclusion().findings if finding.scenario == "racks")


@pytest.mark.parametrize(
    ("qps", "words"), [(1000, "stayed under its rate limit"), (2, "raise its clientConnection.qps")]
)
def test_more_qps_is_advised_only_at_the_limit(slow, qps, words):
    slow.record.environment.kueue_client_qps = qps
    slow.record.specs.configuration["clientConnection"]["burst"] = qps
    assert leading(slow).cause == "KueueThroughput" and words in leading(slow).message


@pytest.mark.parametrize(("version", "qps"), [("v0.17.0", 20), ("v0.19.2", 300)])
def test_an_unstated_qps_is_the_releases_default(slow, version, qps):
    del slow.record.specs.configuration["clientConnection"]
    slow.record.environment.kueue_client_qps = None
    slow.record.environment.kueue_version = version
    assert f"Kueue's client QPS is {qps}" in leading(slow).evidence


def saturate(trace, foreign):
    metrics, attempt = trace.metrics("racks"), trace.attempt("racks")
    metrics[:] = [sample for sample in metrics if sample.name not in (gauges.HOST_BUSY, gauges.HOST_FOREIGN)]
    for at in range(attempt.started_at, attempt.ended_at, SECOND):
        for name, value in ((gauges.HOST_BUSY, 1), (gauges.HOST_FOREIGN, foreign)):
            metrics.append(Sample(at, "recorder", "recorder", name, (), value))


def test_a_host_that_others_saturate_makes_the_run_inconclusive(slow):
    saturate(slow, 0.6)
    assert (leading(slow).cause, slow.conclusion().verdict) == ("HostSaturated", "Inconclusive")
    assert "QPS" not in str(leading(slow))


@pytest.mark.parametrize(
    ("metric", "bound", "verdict"),
    [
        ("admissionLatency.p95", "1m", "Passed"),
        ("admissionLatency.p95", "1s", "Inconclusive"),
        ("completed", 0, "Failed"),
    ],
)
def test_a_host_that_the_sandbox_saturates_fails_no_bound_on_speed(slow, metric, bound, verdict):
    saturate(slow, 0.02)
    slow.record.spec.thresholds = [loading.validate(Threshold, {"scenario": "racks", "metric": metric, "max": bound})]
    assert (leading(slow).cause, slow.conclusion().verdict) == ("HostSaturated", verdict)


def test_a_class_that_suffers_from_something_else_gets_its_own_finding():
    trace = Trace("real-node")
    found = {(each.class_name, each.cause) for each in trace.conclusion().findings if each.scenario == "evict"}
    assert found == {("bench-low", "Quota"), ("bench-high", "Nodes")}


def with_a_stated_backlog():
    trace = Trace()
    deep = trace.record.spec.scenario("deep")
    deep.pressure, deep.counts = None, [30]
    return trace


def test_more_quota_is_not_advised_where_the_scenario_fills_it_on_purpose():
    def advised(trace):
        return {each.scenario for each in trace.conclusion().findings if "Raise the nominalQuota" in each.message}

    assert advised(Trace()) == set()
    assert advised(with_a_stated_backlog()) == {"deep"}


@pytest.mark.parametrize("make", [Trace, with_a_stated_backlog], ids=["filled on purpose", "stated backlog"])
def test_advice_on_quota_says_where_some_jobs_found_no_node(make):
    trace = make()
    assert "more nodes" not in str(trace.conclusion().findings)
    log = trace.log("deep")
    for created in [event for event in log if event.event == "pod_created"][-3:]:
        (created,) = (event for event in log if (event.event, event.pod) == ("pod_created", created.pod))
        log.insert(log.index(created) + 1, created._replace(event="pod_blocked", reason="Unschedulable"))
        delay_after(trace, "deep", created, 1)
    (finding,) = (each for each in trace.conclusion().findings if each.scenario == "deep")
    assert finding.cause == "Quota" and "so the cluster needs more nodes" in finding.message
