"""The checks of Kueue's larger features: silent on a real trace, and failing on that trace with a fault put in."""

import pytest

from kueuebench.api.log import ALTERED, SECOND
from kueuebench.api.queues import Cohort
from tests.unit.builders import Trace, edit
from tests.unit.test_checks import assert_fails, delay_after, first

FINAL, INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"


@pytest.fixture
def trace():
    return Trace("features")


def drop(log, where):
    kept = [event for event in log if not where(event)]
    assert len(kept) < len(log)
    log[:] = kept


def hang_after(trace, scenario, event, seconds=40):
    """Nothing more happens, and the step is cut short."""
    log = trace.log(scenario)
    del log[log.index(event) + 1 :]
    attempt = trace.attempt(scenario)
    edit(trace.metrics(scenario), lambda s: s.window == "after", observed_at=attempt.ended_at + seconds * SECOND)
    attempt.ended_at = event.observed_at + seconds * SECOND
    attempt.state = "CutShort"


def test_the_real_trace_passes_every_check(trace):
    conclusion = trace.conclusion()
    passed = {check.name for check in conclusion.checks if check.outcome == "Passed"}
    assert conclusion.verdict == "Passed"
    assert passed >= {"FlavorsMatch", "TopologyKept", "AdmissionChecksKept", "PodsReadyKept", "AdmittedJobsStart"}
    assert passed >= {"SharesFair", "NoStarvation", "NoPreemptionLoop", "PreemptionLegal", "HostKeptUp"}


def test_the_record_names_no_node_that_no_job_was_on(trace):
    assert len([node for group in trace.record.inventory.groups for node in group.nodes]) == 9
    assert "spot-3" not in trace.record.model_dump_json()


def in_flavor(flavor):
    return lambda event: tuple((flavor, resource, amount) for _, resource, amount in event.usage)


def test_a_flavor_whose_taint_is_not_tolerated(trace):
    log = trace.log("racks")
    job = first(log, "quota_reserved", job_class="gang").job
    edit(log, lambda e: e.job == job and e.usage, usage=in_flavor("spot"))
    assert_fails(trace, "FlavorsMatch", "racks", "whose labels or taints rule it out")
    edit(log, lambda e: e.event == "workload_created", reason=ALTERED)
    drop(log, lambda e: e.job == job and e.pod)
    assert trace.check("FlavorsMatch", "racks").outcome == "NotCheckable"


def test_two_flavors_for_one_resource_group(trace):
    edit(trace.log("racks"), lambda e: e.event == "quota_reserved", usage=lambda e: (*e.usage, ("east", "cpu", 1)))
    assert_fails(trace, "FlavorsMatch", "racks", "east and spot for one resource group")


def test_a_pod_on_another_flavors_node(trace):
    edit(trace.log("racks"), lambda e: e.job_class == "gang" and e.node, node="spot-3")
    assert_fails(trace, "FlavorsMatch", "racks", "spot-3, which lacks the labels of its flavor east")


@pytest.mark.parametrize(
    ("job_class", "domains", "words"),
    [
        ("gang", {"east-0": 2, "east-2": 2}, "requires one example.com/rack, and was spread over 2"),
        ("gang", {"east-0": 2, "east-1": 1}, "has 4 pods, and 3 were placed"),
        ("gang", {"east-0": 3, "east-1": 1}, "east-0 has 2 cpu, and with"),
        ("gang", {"east-2": 2, "east-3": 2}, "it was booked for 4"),
        ("gang", {"spot-2": 2, "spot-3": 2}, "a node that lacks its flavor's labels"),
        ("sliced", {"spot-0": 2, "spot-1": 1, "spot-2": 2, "spot-3": 1}, "one example.com/rack got 3 pods"),
    ],
)
def test_a_wrong_topology_assignment(trace, job_class, domains, words):
    log = trace.log("racks")
    placed = first(log, "placed", job_class=job_class)
    edit(log, lambda e: e is placed, domains=tuple(domains.items()))
    assert assert_fails(trace, "TopologyKept", "racks", words).evidence


@pytest.mark.parametrize(
    ("unhealthy", "outcome"), [([], "Failed"), (["east-0"], "Failed"), (["east-0", "east-1"], "Passed")]
)
def test_a_node_that_kueue_replaces_is_free_before_the_move_is_written(trace, unhealthy, outcome):
    """Kueue writes its decisions side by side, so the next holder of a node can be seen before the last one leaves."""
    log = trace.log("racks")
    mover, taker = [event for event in log if event.event == "placed" and event.job_class == "gang"]
    marks = [mover._replace(event="node_unhealthy", domains=None, node=node) for node in unhealthy]
    swap = [*marks, taker._replace(domains=mover.domains), mover._replace(domains=taker.domains)]
    after = log.index(taker) + 1
    log[after:after] = [event._replace(observed_at=taker.observed_at) for event in swap]
    assert trace.check("TopologyKept", "racks").outcome == outcome


@pytest.mark.parametrize(("node", "words"), [("spot-3", "outside its topology"), ("spot-1", "more pods in one domain")])
def test_a_pod_that_leaves_its_assignment(trace, node, words):
    edit(trace.log("racks"), lambda e: e.node == "spot-0", node=node)
    assert_fails(trace, "TopologyKept", "racks", words)


def test_a_node_that_was_added_during_the_run_proves_nothing(trace):
    log = trace.log("racks")
    placed = first(log, "placed")
    edit(log, lambda e: e is placed, domains=(("new", 4),))
    found = trace.check("TopologyKept", "racks")
    assert found.outcome == "Passed" and "1 more were on nodes that were added" in found.message


@pytest.mark.parametrize(("last", "words"), [("admitted", "not started"), ("pod_created", "the topology gate")])
def test_an_admitted_job_that_is_forgotten(trace, last, words):
    log = trace.log("racks")
    log.sort(key=lambda e: e.observed_at - (SECOND // 10 if e.event == "job_resumed" and last != "admitted" else 0))
    hang_after(trace, "racks", first(log, last))
    assert_fails(trace, "AdmittedJobsStart", "racks", words)
    assert trace.conclusion().findings[0].cause == "KueueStalled"


def test_an_admission_before_its_check_is_ready(trace):
    drop(trace.log("checked"), lambda e: e.reason == "Ready")
    assert_fails(trace, "AdmissionChecksKept", "checked", "its check approval was Pending")
    drop(trace.log("checked"), lambda e: e.event == "check_changed")
    assert_fails(trace, "AdmissionChecksKept", "checked", "its check approval was absent")


@pytest.mark.parametrize(("state", "words"), [("Ready", "whose checks were all Ready"), ("Retry", "not evicted")])
def test_an_answer_that_kueue_ignores(trace, state, words):
    hang_after(trace, "checked", first(trace.log("checked"), "check_changed", reason=state))
    assert_fails(trace, "AdmissionChecksKept", "checked", words)


@pytest.mark.parametrize(("scenario", "name"), [("checked", "AdmissionChecksKept"), ("unready", "PodsReadyKept")])
def test_a_backoff_that_is_cut_short(trace, scenario, name):
    edit(trace.log(scenario), lambda e: e.event == "backoff", reported_at=lambda e: e.reported_at + 9 * SECOND)
    assert_fails(trace, name, scenario, "before the end of its backoff")


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"timeout": "8s"}, "and the timeout is 8s"), ({"requeuingStrategy": {}}, "after timeout 1, not 60 s")],
)
def test_a_timer_that_does_not_follow_the_configuration(trace, settings, words):
    trace.record.specs.configuration["waitForPodsReady"] |= settings
    assert_fails(trace, "PodsReadyKept", "unready", words)


def test_a_timeout_that_never_comes(trace):
    hang_after(trace, "unready", first(trace.log("unready"), "pod_blocked"))
    assert_fails(trace, "PodsReadyKept", "unready", "whose pods were not ready at the timeout")


def test_an_admission_past_the_gate(trace):
    drop(trace.log("racks"), lambda e: e.event == "pods_ready")
    assert_fails(trace, "PodsReadyKept", "racks", "were not ready")
    trace.record.specs.configuration["waitForPodsReady"]["blockAdmission"] = False
    assert trace.check("PodsReadyKept", "racks").outcome == "Passed"


def weigh(trace, heavy, strategies=(FINAL,)):
    """In the last preemption, light comes to 4 CPUs, and heavy goes from 13 to 12."""
    trace.record.queues.cluster_queues["heavy"].weight = heavy
    trace.record.specs.configuration["fairSharing"]["preemptionStrategies"] = list(strategies)
    return trace.check("PreemptionLegal", "fair")


@pytest.mark.parametrize(
    ("heavy", "strategies", "outcome"),
    [
        (3, [FINAL], "Passed"),
        (3.1, [INITIAL], "Passed"),
        (3.1, [FINAL, INITIAL], "Passed"),
        (3.1, [FINAL], "Failed"),
        (3.4, [INITIAL], "Failed"),
        (3.4, [FINAL, INITIAL], "Failed"),
        (0, [FINAL], "Passed"),
    ],
)
def test_a_fair_preemption_is_held_against_the_configured_strategies(trace, heavy, strategies, outcome):
    found = weigh(trace, heavy, strategies)
    assert found.outcome == outcome and (outcome == "Passed" or "more for its weight" in found.message), found


def test_in_a_tree_the_cohorts_weight_decides(trace):
    queues = trace.record.queues
    queues.cluster_queues["heavy"].cohort = "branch"
    queues.cohorts["branch"] = Cohort(parent="lab", weight=3)
    assert weigh(trace, 9).outcome == "Passed"
    queues.cohorts["branch"].weight = 9
    assert weigh(trace, 1).outcome == "Failed"


def test_a_queue_with_no_quota_of_its_own_has_nothing_to_reclaim(trace):
    edit(trace.log("fair"), lambda e: e.event == "preempted", reason="InCohortReclamation")
    assert_fails(trace, "PreemptionLegal", "fair", "it had nothing to reclaim")
    trace.record.queues.cluster_queues["light"].quotas[0].nominal = 4000
    assert trace.check("PreemptionLegal", "fair").outcome == "Passed"


def test_a_plain_pod_that_is_sent_again_has_no_backoff(trace):
    log = trace.log("unready")
    edit(log, lambda e: e.event == "backoff", reported_at=lambda e: e.reported_at + 9 * SECOND)
    edit(log, lambda e: e.event == "requeued", event="workload_created")
    assert trace.check("PodsReadyKept", "unready").outcome == "Passed"


def test_a_fair_preemption_without_fair_sharing(trace):
    del trace.record.specs.configuration["fairSharing"]
    assert_fails(trace, "PreemptionLegal", "fair", "has no fairSharing")


def test_shares_that_ignore_the_weights(trace):
    trace.step("shares").shares.due_basis_points = {"heavy": 4000, "light": 6000}
    assert_fails(trace, "SharesFair", "shares", "and is due")


def test_a_preemption_loop(trace):
    log = trace.log("fair")
    preempted = first(log, "preempted")
    place = log.index(preempted)
    log[place:place] = [preempted] * 2
    assert trace.check("NoPreemptionLoop", "fair").outcome == "Passed"
    log.insert(place, preempted)
    assert_fails(trace, "NoPreemptionLoop", "fair", "4 times, while nothing arrived or finished")
    log.insert(place + 2, first(log, "workload_created", job_class="light"))
    assert trace.check("NoPreemptionLoop", "fair").outcome == "Passed"


def test_victims_that_are_never_evicted(trace):
    log = trace.log("fair")
    waiting = first(log, "pending", job_class="light")
    drop(log, lambda e: e.event in ("preempted", "evicted", "quota_released", "requeued"))
    hang_after(trace, "fair", waiting)
    assert_fails(trace, "NoStall", "fair", "chosen victims, which it never evicted")
    assert "11480" in trace.conclusion().findings[0].message


def test_a_victim_that_is_slow_to_stop_is_no_stall(trace):
    log = trace.log("fair")
    waiting, evicted = first(log, "pending", job_class="light"), first(log, "evicted")
    log.remove(waiting)
    log.insert(log.index(evicted) + 1, waiting._replace(observed_at=evicted.observed_at))
    delay_after(trace, "fair", evicted, 40)
    assert trace.check("NoStall", "fair").outcome == "Passed"


def test_a_class_that_is_passed_by_while_another_moves(trace):
    """The light queue gets nothing, in a cohort with room for all, while the heavy one goes on."""
    log, attempt = trace.log("shares"), trace.attempt("shares")
    trace.record.queues.cohorts["lab"].quotas[0].nominal *= 100
    drop(log, lambda e: e.job_class == "light" and e.event not in ("submitted", "accepted", "workload_created"))
    drop(log, lambda e: e.event in ("preempted", "evicted", "pending"))
    start = attempt.started_at

    def slowed(at):
        return at and start + (at - start) * 2

    edit(log, lambda e: True, observed_at=lambda e: slowed(e.observed_at), reported_at=lambda e: slowed(e.reported_at))
    edit(trace.metrics("shares"), lambda s: True, observed_at=lambda s: slowed(s.observed_at))
    attempt.ended_at = slowed(attempt.ended_at)
    assert trace.check("NoStall", "shares").outcome == "Passed"
    assert_fails(trace, "NoStarvation", "shares", "class light had room in ClusterQueue light")
    leading = trace.conclusion().findings[0]
    assert (leading.cause, leading.class_name) == ("KueueStalled", "light")


def test_an_older_log_is_not_held_to_events_that_it_lacks(trace):
    trace.record.log_revision = 1
    for scenario in ("checked", "racks", "unready"):
        drop(trace.log(scenario), lambda e: e.event in ("placed", "check_changed", "pods_ready", "backoff"))
    assert trace.conclusion().verdict == "Passed"


@pytest.mark.parametrize(
    ("overlapped", "outcome", "cause"), [(False, "Failed", "KueueStalled"), (True, "NotCheckable", "PodsReadyGate")]
)
def test_somebody_elses_pods_may_close_the_gate(trace, overlapped, outcome, cause):
    delay_after(trace, "racks", first(trace.log("racks"), "workload_created", job_class="sliced"), 40)
    trace.attempt("racks").overlapped = overlapped
    assert trace.check("NoStall", "racks").outcome == outcome
    assert next(finding for finding in trace.conclusion().findings if finding.scenario == "racks").cause == cause
