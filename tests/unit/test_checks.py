"""Each check on a real trace, where it must not cry wolf, and on that trace with a fault put in, where it must fail."""

import pytest

from kueuebench.api import loading
from kueuebench.api.log import SECOND, Event
from kueuebench.api.plan import Spread
from kueuebench.api.policy import Policy, Threshold
from kueuebench.api.queues import Cohort
from tests.unit.builders import Trace, edit

CORRECTNESS = ["QuotaRespected", "PreemptionLegal", "OrderRespected", "AllJobsAccounted", "NoStall"]


@pytest.fixture
def demo():
    return Trace()


@pytest.fixture
def cohort():
    return Trace("cohort")


def queue(trace, suffix):
    return next(q for name, q in trace.record.queues.cluster_queues.items() if name.endswith(suffix))


def first(log, kind, **fields):
    return next(e for e in log if e.event == kind and all(getattr(e, key) == value for key, value in fields.items()))


def assert_fails(trace, name, scenario, words, verdict="Failed"):
    check = trace.check(name, scenario)
    assert check.outcome == "Failed" and words in check.message, check
    assert trace.conclusion().verdict == verdict
    return check


def test_real_traces_pass(demo, cohort):
    assert demo.conclusion().verdict == cohort.conclusion().verdict == "Passed"
    assert [cohort.check(name, "mix").outcome for name in CORRECTNESS] == ["Passed"] * 5
    assert [demo.check(name, "evict").outcome for name in CORRECTNESS] == [
        "Passed",
        "Passed",
        "NotCheckable",
        "Passed",
        "Passed",
    ]


def test_an_admission_before_the_release_that_made_room_breaks_the_quota(demo):
    log = demo.log("deep")
    release = first(log, "quota_released")
    log.remove(release)
    log.append(release)
    check = assert_fails(demo, "QuotaRespected", "deep", "held 4400m cpu of flavor default, over its limit of 4")
    assert "quota_reserved" in check.evidence[0] and "resource_version" in check.evidence[0]


def test_quota_is_per_flavor(demo):
    log = demo.log("sweep")
    edit(log, lambda e: e is first(log, "quota_reserved"), usage=(("spot", "cpu", 100),))
    assert_fails(demo, "QuotaRespected", "sweep", "of flavor spot, over its limit of 0")


def test_borrowing_past_the_borrowing_limit_breaks_the_quota(cohort):
    queue(cohort, "-a").quotas[0].borrowing_limit = 1000
    assert_fails(cohort, "QuotaRespected", "mix", "over its limit of 5")


def test_borrowing_more_than_is_lent_breaks_the_cohorts_quota(cohort):
    queue(cohort, "-b").quotas[0].lending_limit = 0
    assert assert_fails(cohort, "QuotaRespected", "mix", "over its limit of 4").message.startswith("cohort ")


def test_a_victim_of_equal_priority_is_illegal_unless_it_is_newer_and_the_policy_allows_it(demo):
    log = demo.log("evict")
    edit(log, lambda e: e.job, priority=7)
    check = assert_fails(demo, "PreemptionLegal", "evict", "withinClusterQueue is LowerPriority")
    assert "preempted" in check.evidence[0]
    queue(demo, "team-a").within_cluster_queue = "LowerOrNewerEqualPriority"
    assert_fails(demo, "PreemptionLegal", "evict", "LowerOrNewerEqualPriority")
    edit(log, lambda e: e.event == "workload_created", reported_at=lambda e: 2 * log[0].observed_at - e.observed_at)
    assert demo.check("PreemptionLegal", "evict").outcome == "Passed"


@pytest.mark.parametrize("policy", ["Never", "LowerPriority"])
def test_reclaiming_from_a_higher_priority_needs_any(cohort, policy):
    queue(cohort, "-b").reclaim_within_cohort = policy
    assert_fails(cohort, "PreemptionLegal", "mix", f"reclaimWithinCohort is {policy}")


def test_a_victim_whose_queue_was_not_borrowing_is_illegal(cohort):
    queue(cohort, "-a").quotas[0].nominal = 5999
    assert cohort.check("PreemptionLegal", "mix").outcome == "Passed"
    queue(cohort, "-a").quotas[0].nominal = 6000
    assert_fails(cohort, "PreemptionLegal", "mix", "-a was not borrowing")
    edit(cohort.log("mix"), lambda e: e.event == "preempted", reason="InCohortFairSharing")
    assert_fails(cohort, "PreemptionLegal", "mix", "-a was not borrowing")


def test_other_peoples_workloads_may_be_what_made_a_victims_queue_borrow(cohort):
    queue(cohort, "-a").quotas[0].nominal = 6000
    edit(cohort.metrics("mix"), lambda s: s.name == "other_workloads_holding", value=1)
    assert cohort.check("PreemptionLegal", "mix").outcome == "NotCheckable"


@pytest.mark.parametrize(("of_department", "outcome"), [(1999, "Passed"), (2000, "Failed")])
def test_a_cohort_within_its_quota_shields_the_queues_that_borrow_inside_it(cohort, of_department, outcome):
    borrower = queue(cohort, "-a")
    quota = borrower.quotas[0].model_copy(update={"nominal": of_department, "borrowing_limit": None})
    cohort.record.queues.cohorts["department"] = Cohort(parent=borrower.cohort, quotas=[quota])
    borrower.cohort = "department"
    check = cohort.check("PreemptionLegal", "mix")
    assert check.outcome == outcome and ("cohort department was not borrowing" in check.message) == (
        outcome == "Failed"
    )


@pytest.mark.parametrize(("seconds", "outcome"), [(3, "Passed"), (5, "Failed")])
def test_borrowing_that_ended_well_before_the_preemptor_came_is_no_excuse(cohort, seconds, outcome):
    log = cohort.log("mix")
    victims = {e.job for e in log if e.event == "preempted"}
    preemptor = first(log, "preempted").preemptor
    before = log[log.index(first(log, "submitted", job=preemptor)) - 1]
    holders = [e for e in log[: log.index(before) + 1] if e.event == "quota_reserved" and e.job_class == "borrower"]
    leaving = [
        e._replace(event="quota_released", observed_at=before.observed_at) for e in holders if e.job not in victims
    ]
    delay_after(cohort, "mix", before, seconds)
    log[log.index(before) + 1 : log.index(before) + 1] = leaving
    assert cohort.check("PreemptionLegal", "mix").outcome == outcome


def test_a_preemptor_whose_priority_was_raised_is_not_judged_by_its_first(demo):
    log = demo.log("evict")
    edit(log, lambda e: e.event == "workload_created" and e.job_class == "high", priority=0)
    assert_fails(demo, "PreemptionLegal", "evict", "withinClusterQueue is LowerPriority")
    for created in [e for e in log if e.event == "workload_created" and e.job_class == "high"]:
        log.insert(log.index(created) + 1, created._replace(event="reprioritized", priority=1000))
    assert demo.check("PreemptionLegal", "evict").outcome == "NotCheckable"
    assert_fails(demo, "QueueUndisturbed", "evict", "changed the priority", "Inconclusive")


def test_preempting_to_borrow_needs_its_own_policy(cohort):
    edit(cohort.log("mix"), lambda e: e.event == "preempted", reason="InCohortReclaimWhileBorrowing")
    assert_fails(cohort, "PreemptionLegal", "mix", "borrowWithinCohort is Never")


def test_a_strangers_preemption_is_not_checkable(demo):
    edit(demo.log("evict"), lambda e: e.job_class == "low" and e.event == "preempted", preemptor=None)
    assert demo.check("PreemptionLegal", "evict").outcome == "NotCheckable"


def test_overtaking_in_a_strict_queue_fails_and_elsewhere_is_a_figure(cohort):
    log = cohort.log("mix")
    third, fourth = [e.job for e in log if e.event == "workload_created" and e.job_class == "line"][2:]
    before = cohort.conclusion().results[0].inversions
    swapped = {third: fourth, fourth: third}
    edit(
        log,
        lambda e: e.job in swapped and e.event in ("quota_reserved", "admitted", "quota_released", "completed"),
        job=lambda e: swapped[e.job],
    )
    assert_fails(cohort, "OrderRespected", "mix", f"{fourth} reserved quota while {third}")
    queue(cohort, "-strict").strategy = "BestEffortFIFO"
    assert cohort.check("OrderRespected", "mix").outcome == "NotCheckable"
    assert cohort.conclusion().results[0].inversions == before + 1


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda log: log.remove(first(log, "completed")), "never ended"),
        (lambda log: log.append(first(log, "completed")), "was ended twice"),
        (lambda log: log.remove(first(log, "admitted")), "ran without being admitted"),
        (lambda log: log.append(first(log, "workload_created")), "was given a Workload twice"),
        (lambda log: log.remove(first(log, "submitted")), "29 Jobs were sent, of 30 planned"),
    ],
)
def test_a_job_that_is_lost_doubled_or_never_admitted(demo, fault, words):
    fault(demo.log("deep"))
    assert_fails(demo, "AllJobsAccounted", "deep", words)


def delay_after(trace, scenario, event, seconds):
    edit(
        trace.log(scenario),
        lambda e: e.observed_at > event.observed_at,
        observed_at=lambda e: e.observed_at + seconds * SECOND,
    )
    trace.attempt(scenario).ended_at += seconds * SECOND
    edit(
        trace.metrics(scenario),
        lambda s: s.observed_at > event.observed_at,
        observed_at=lambda s: s.observed_at + seconds * SECOND,
    )


def test_free_quota_that_is_not_used_is_a_stall(demo):
    delay_after(demo, "deep", first(demo.log("deep"), "quota_released"), 40)
    assert_fails(demo, "NoStall", "deep", "although a waiting Workload fitted")
    edit(demo.metrics("deep"), lambda s: s.name == "other_workloads_holding", value=1)
    assert demo.check("NoStall", "deep").outcome == "NotCheckable"


def test_a_workload_that_kueue_says_it_can_never_admit_is_no_stall(demo):
    delay_after(demo, "deep", first(demo.log("deep"), "quota_released"), 40)
    edit(
        demo.log("deep"),
        lambda e: e.event == "pending",
        message="workload namespace doesn't match ClusterQueue selector",
    )
    assert demo.check("NoStall", "deep").outcome == "NotCheckable"


def test_a_long_wait_for_a_full_quota_is_no_stall(demo):
    delay_after(demo, "deep", first(demo.log("deep"), "pending"), 40)
    assert demo.check("NoStall", "deep").outcome == "Passed"


def test_a_gap_makes_every_correctness_check_not_checkable(cohort):
    log = cohort.log("mix")
    log.insert(20, Event("watch_gap", log[20].observed_at, reason="Expired", message="workloads"))
    assert {cohort.check(name, "mix").outcome for name in CORRECTNESS} == {"NotCheckable"}
    assert_fails(cohort, "RecordComplete", "mix", "Expired", "Inconclusive")
    assert cohort.conclusion().repeats == []


@pytest.mark.parametrize(
    ("reason", "wait", "delays", "bare", "outcome"),
    [
        ("Disconnected", 100, [0], True, "Passed"),
        (None, 100, [7], True, "Passed"),
        (None, 100, [9], True, "Failed"),
        (None, 100, [7] * 4, True, "Failed"),
        ("Disconnected", 60, [1, 2], True, "Passed"),
        ("Disconnected", 60, [1, 2, 3, 4, 5], True, "Failed"),
        ("Disconnected", 0, [0], True, "Failed"),
        ("Disconnected", 100, [0], False, "Failed"),
        ("Expired", 100, [0], True, "Failed"),
        ("Silent", 100, [0], True, "Failed"),
    ],
)
def test_a_late_watch_counts_only_if_it_lost_nothing_and_the_waits_dwarf_it(
    cohort, reason, wait, delays, bare, outcome
):
    log, step, metrics = cohort.log("mix"), cohort.step("mix"), cohort.metrics("mix")
    cohort.record.steps[step.index] = step.model_copy(update={"bare": bare})
    edit(log, lambda e: e.event == "submitted", observed_at=lambda e: e.observed_at - wait * SECOND)
    gauge, at = next(s for s in metrics if s.name == "watch_delay_seconds"), log[20].observed_at
    metrics += [gauge._replace(observed_at=at + n * SECOND, value=delay) for n, delay in enumerate(delays, 1)]
    if reason:
        log.insert(20, Event("watch_gap", at, reason=reason, message="workloads"))
    check, (figures,) = cohort.check("RecordComplete", "mix"), cohort.conclusion().results
    assert check.outcome == outcome and figures.preemption_cost is figures.reaction_p95_milliseconds is None
    assert (figures.admission_latency is not None) == ("was late for up to" in check.message) == (outcome == "Passed")
    is_whole = bare and reason in (None, "Disconnected")
    assert {cohort.check(name, "mix").outcome for name in CORRECTNESS} == {"Passed" if is_whole else "NotCheckable"}


def test_a_watch_late_enough_to_hide_a_stall_leaves_that_check_open(cohort):
    edit(cohort.metrics("mix"), lambda s: s.name == "watch_delay_seconds", value=29)
    assert [cohort.check(name, "mix").outcome for name in CORRECTNESS] == ["Passed"] * 4 + ["NotCheckable"]


def test_a_preemption_scenario_without_a_preemption_is_inconclusive(demo):
    demo.log("evict")[:] = [e for e in demo.log("evict") if e.event != "preempted"]
    assert_fails(demo, "ScenarioHappened", "evict", "no Job was preempted", "Inconclusive")


def test_late_sends_are_inconclusive(cohort):
    edit(cohort.log("mix"), lambda e: e.event == "submitted", due_at=lambda e: e.due_at - SECOND)
    assert_fails(cohort, "RateHeld", "mix", "fell behind", "Inconclusive")
    assert_fails(cohort, "ScenarioHappened", "mix", "not held", "Inconclusive")


@pytest.mark.parametrize(
    ("rule", "zones", "outcome"),
    [
        ("podAffinity", "aaaaaaaaaaaaaaaa", "Passed"),
        ("podAffinity", "aaaaaaaabaaaaaaa", "Failed"),
        ("podAntiAffinity", "abcdefghijklmnop", "Passed"),
        ("podAntiAffinity", "abcdefghijklmnoa", "Failed"),
        ("topologySpread", "abcabcabcabcabca", "Passed"),
        ("topologySpread", "abcabcabcabcabaa", "Failed"),
    ],
)
def test_placements_are_held_against_the_rule(demo, rule, zones, outcome):
    step, nodes = demo.step("sweep"), iter(zones)
    step.type, step.spread = "affinity", Spread(rule=rule, topology_key="zone", domains={zone: zone for zone in zones})
    edit(demo.log("sweep"), lambda e: e.event == "pod_scheduled", node=lambda e: next(nodes))
    assert demo.check("ScenarioHappened", "sweep").outcome == outcome


def slow_down(samples, keep):
    """Moves all but a share of the step's requests above 1.5 s."""
    base = {
        s.labels: s.value
        for s in samples
        if s.window == "before" and s.name == "apiserver_request_duration_seconds_bucket"
    }

    def is_fast_bucket(s):
        return (
            s.name == "apiserver_request_duration_seconds_bucket"
            and s.window == "after"
            and float(dict(s.labels)["le"]) <= 1.5
        )

    edit(samples, is_fast_bucket, value=lambda s: base.get(s.labels, 0) + (s.value - base.get(s.labels, 0)) * keep)


def test_a_slow_apiserver_fails_against_the_direct_arm_but_not_beside_an_equally_slow_one(demo):
    slow_down(demo.metrics("sweep"), keep=0.5)
    assert_fails(demo, "ApiserverLatency", "sweep", "without Kueue, a rise of more than 20%")
    slow_down(demo.metrics("sweep", "direct"), keep=0.5)
    assert demo.check("ApiserverLatency", "sweep").outcome == "Passed"


def test_a_rise_that_rests_on_a_few_requests_is_noise(demo):
    demo.record.spec.policy = Policy(apiserver_floor="0s")
    samples = demo.metrics("sweep")
    samples[:] = [s for s in samples if s.source != "apiserver"] + [
        s._replace(
            observed_at=demo.attempt("sweep").ended_at + 1
            if s.window == "after"
            else demo.attempt("sweep").started_at - 1
        )
        for s in demo.metrics("sweep", "direct")
        if s.source == "apiserver" and s.window in ("before", "after")
    ]
    slow_down(samples, keep=0.945)
    demo.record.attempts = [a for a in demo.record.attempts if demo.record.step(a).count != 4]
    check = demo.check("ApiserverLatency", "sweep")
    assert check.outcome == "Passed" and "within the noise" in check.message


def test_a_slow_apiserver_with_no_reference_is_never_a_pass(demo):
    samples = demo.metrics("deep")
    slow_down(samples, keep=0.5)
    assert_fails(demo, "ApiserverLatency", "deep", "it was idle before")
    samples[:] = [s for s in samples if s.window != "quiet"]
    assert demo.check("ApiserverLatency", "deep").outcome == "NotCheckable"
    assert demo.conclusion().verdict == "Inconclusive"


@pytest.mark.parametrize("window", ["before", "after"])
def test_scrapes_that_miss_an_end_of_the_step_give_no_figure(demo, window):
    demo.metrics("deep")[:] = [s for s in demo.metrics("deep") if s.window != window]
    conclusion = demo.conclusion()
    plane = next(r for r in conclusion.results if r.scenario == "deep").control_plane
    assert (plane.apiserver_p95_milliseconds, plane.kueue_cpu_millicores, plane.kueue_restarts) == (None, None, None)
    assert conclusion.verdict == "Inconclusive"


def test_a_restart_between_two_steps_is_counted(demo):
    edit(demo.metrics("evict"), lambda s: s.source == "kueue", instance="kueue@2")
    assert_fails(demo, "NoKueueRestart", "evict", "1 times")


@pytest.mark.parametrize(
    ("threshold", "outcome"),
    [
        ({"metric": "admissionLatency.p95", "max": "523ms"}, "Passed"),
        ({"metric": "admissionLatency.p95", "max": "0.522s"}, "Failed"),
        ({"metric": "admissionLatency.p95", "max": "522.2ms"}, "Failed"),
        ({"metric": "admissionLatency.p95", "max": "0.522s", "count": 4}, "Passed"),
        ({"metric": "admissionLatency.p95Milliseconds", "max": 522}, "Failed"),
        ({"metric": "admissionLatency.p95", "max": "1s", "variant": "direct"}, "NotCheckable"),
        ({"metric": "completionRatio", "min": "100%"}, "Passed"),
        ({"metric": "completedPerHour", "min": "5k"}, "Failed"),
        ({"metric": "controlPlane.kueuePeakMemoryBytes", "max": "100Mi"}, "Failed"),
        ({"metric": "controlPlane.kueueCpu", "max": "0.2"}, "Passed"),
        ({"metric": "controlPlane.kueueCpuMillicores", "max": "100m"}, "Failed"),
        ({"metric": "versusDirect.throughput", "min": "-30%"}, "Passed"),
        ({"metric": "versusDirect.throughput", "min": "-10%"}, "Failed"),
    ],
)
def test_thresholds_in_natural_units(demo, threshold, outcome):
    demo.record.spec.thresholds = [loading.validate(Threshold, threshold | {"scenario": "sweep"})]
    assert demo.check("Threshold", "sweep").outcome == outcome
    assert demo.conclusion().verdict == {"NotCheckable": "Inconclusive"}.get(outcome, outcome)


@pytest.mark.parametrize(
    ("late", "cause"),
    [
        ("accepted workload_created", "ApiServer"),
        ("workload_created", "KueueThroughput"),
        ("job_resumed", "KueueThroughput"),
        ("pod_created", "JobController"),
        ("pod_scheduled", "Scheduler"),
        ("pod_running", "Nodes"),
    ],
)
def test_the_bottleneck_is_where_the_time_went(demo, late, cause):
    order = [
        "submitted",
        "accepted",
        "workload_created",
        "quota_reserved",
        "admitted",
        "job_resumed",
        "pod_created",
        "pod_scheduled",
        "pod_running",
    ]
    on_time = order[: order.index(late.split()[0])]
    edit(demo.log("sweep"), lambda e: e.event not in on_time, observed_at=lambda e: e.observed_at + 9 * SECOND)
    assert {f.scenario: f.cause for f in demo.conclusion().findings} == {
        "sweep": cause,
        "deep": "Quota",
        "evict": "Quota",
    }


def test_the_time_split_adds_up_and_preemption_costs_what_victims_ran(demo):
    for result in demo.conclusion().results:
        log = [e for step in demo.record.steps if step.group == result.key for e in demo.events(step, None)]
        total = sum({"submitted": -1, "completed": 1}.get(e.event, 0) * e.observed_at for e in log)
        assert sum(result.time_split.wire().values()) == pytest.approx(total / 1000 / result.completed, abs=5)
    started, lost = {}, 0
    for event in demo.log("evict"):
        if event.event == "pod_running":
            started[event.job] = event.observed_at
        elif event.event == "preempted" and event.job in started:
            lost += (event.observed_at - started.pop(event.job)) / SECOND * 0.5
    assert result.preemption_cost.lost_cpu_milliseconds == round(lost * 1000) > 0
