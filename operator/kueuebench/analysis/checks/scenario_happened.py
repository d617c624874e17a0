"""Each scenario's proof that it did what it is for."""

from collections import Counter
from collections.abc import Callable, Iterator

from kueuebench.analysis import capacity
from kueuebench.analysis.arrivals import fell_behind, lateness
from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, scenario_check, step_check
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.analysis.step import StepData
from kueuebench.api.log import Event

NAME = "ScenarioHappened"


def _arms(data: StepData) -> Answer:
    with_workload = sum(job.workload_created_at is not None for job in data.jobs.values())
    if data.step.direct and with_workload:
        return failed(
            f"Kueue captured {with_workload} direct Jobs; a LocalQueue named default, "
            "or manageJobsWithoutQueueName, does that",
            *(event for event in data.events() if event.event == "workload_created"),
        )
    if not data.step.direct and not with_workload:
        return failed("no Job got a Workload; check that Kueue manages this namespace")
    return passed("no direct Job got a Workload" if data.step.direct else "the Jobs went through Kueue")


def _backlog(data: StepData) -> Answer:
    if waited := len(data.replay.waited_for_quota):
        return passed(f"{waited} Workloads waited for quota")
    return failed(
        "no Workload waited for quota, so there was no backlog; raise counts or pressure, or lengthen job.duration"
    )


def _preemption(data: StepData) -> Answer:
    victims = {event.job for event in data.events() if event.event == "preempted" and event.preemptor}
    if victims:
        idle = 0 if data.timeline.untimed else data.timeline.victims_not_started
        remark = f", but {idle} preemptions took a Job that had not started to run" if idle else ""
        return passed(f"{len(victims)} Jobs were evicted by higher ones{remark}")
    return failed(
        "no Job was preempted; lengthen job.duration, so that the quota is still full when the next class arrives"
    )


def _mix(data: StepData) -> Answer:
    if lateness(data) is None:  # bursts and closed loops promise no rate
        return _arms(data)
    return failed("the offered rate was not held") if fell_behind(data) else passed("the offered rate was held")


def _affinity(data: StepData) -> Answer:
    spread = data.step.spread
    live: dict[str | None, tuple[str, Event]] = {}
    alive, peak, ever = Counter[str](), Counter[str](), Counter[str]()
    for event in data.events():
        if event.event == "pod_finished" and event.pod in live:
            alive[live.pop(event.pod)[0]] -= 1
        elif event.event == "pod_scheduled":
            domain = spread.domains.get(event.node or "") if spread else ""
            if domain is None:
                return not_checkable(f"a pod ran on {event.node}, a node that the plan does not know", required=True)
            clash = {"podAffinity": alive.total() > alive[domain], "podAntiAffinity": alive[domain] > 0}
            if spread and clash.get(spread.rule):
                others = (e for place, e in live.values() if (place == domain) == (spread.rule == "podAntiAffinity"))
                return failed(
                    f"{event.pod} was placed in {spread.topology_key}={domain} against {spread.rule}", event, *others
                )
            live[event.pod] = (domain, event)
            alive[domain] += 1
            ever[domain] += 1
            peak[domain] = max(peak[domain], alive[domain])
    if not ever:
        return failed("no pod was placed")
    # Bindings are not written in the order decided, so a domain's peak is held against all that the emptiest ever got.
    if spread and spread.rule == "topologySpread":
        fewest = min(ever[domain] for domain in set(spread.domains.values()))
        if max(peak.values()) > fewest + 1:
            return failed(
                f"one {spread.topology_key} held {max(peak.values())} pods at once, and another got {fewest} in all"
            )
    return passed("the placements obey each rule")


def _gang(data: StepData) -> Answer:
    if (arms := _arms(data)).outcome == "Failed":
        return arms
    if apart := [job.name for job in data.jobs.values() if job.ran_together is False]:
        return failed(
            f"the pods of {len(apart)} gangs never all ran together, {apart[0]} for one; "
            "lengthen job.duration, or check the nodes' room"
        )
    if unclear := [job.name for job in data.jobs.values() if job.ran_together is None]:
        return failed(
            f"the pods of {len(unclear)} gangs are not proven to have run together, {unclear[0]} for one: nodes give "
            "containers' times in whole seconds; lengthen job.duration"
        )
    return passed("all pods of every gang ran together")


_PROOFS: dict[str, Callable[[StepData], Answer]] = {
    "control": _arms,
    "backlog": _backlog,
    "preemption": _preemption,
    "mix": _mix,
    "affinity": _affinity,
    "gang": _gang,
}


@step_check(NAME, "Validity")
def of_step(data: StepData) -> Answer | None:
    if data.step.type not in _PROOFS:
        return None
    answer = _PROOFS[data.step.type](data)
    if answer.outcome == "Failed" and (data.cut_short or data.hole):
        return not_checkable(data.hole or "a step was cut short", required=True)
    return answer


@scenario_check(NAME, "Validity")
def of_search(scenario: ScenarioData) -> Iterator[Answer]:
    if scenario.type != "capacity":
        return
    found = capacity.bracket(scenario)
    good, bad = (rate and f"{rate / 60:g} Jobs/s" for rate in (found.passed_per_minute, found.failed_per_minute))
    if good and bad:
        yield passed(f"{good} kept the thresholds and {bad} did not")
    elif bad:
        yield failed(f"even {bad} broke a threshold; lower search.minPerSecond")
    else:
        mend = "raise search.maxPerSecond or the namespace's limits"
        if scenario.name in scenario.record.searches_short_of_memory:
            mend = "the next would not fit in Kueue's memory, so shorten search.window or have that limit raised"
        yield failed(f"no rate that was held broke a threshold (the highest was {good or 'none'}); {mend}")
