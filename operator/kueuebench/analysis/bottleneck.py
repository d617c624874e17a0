"""Names what limited a scenario: the cause of most of the time that its Jobs did not spend running."""

from collections import Counter

from kueuebench.analysis import split
from kueuebench.analysis.delivery import Need
from kueuebench.analysis.scenario import Group, ScenarioData
from kueuebench.analysis.victims import VictimWait
from kueuebench.api import units
from kueuebench.api.log import SECOND
from kueuebench.api.results import Finding

# The Job controller's own batching delays every completion by up to a second, so less than this limits nothing.
NOTICEABLE_MILLISECONDS = 1000
NEAR_THE_LIMIT = 0.8

_CAUSE_OF_PART = {
    "submit": "ApiServer",
    "workload_creation": "KueueThroughput",
    "admission": "KueueThroughput",
    "quota_wait": "Quota",
    "preempted": "Quota",
    "pod_creation": "JobController",
    "ungating": "Topology",
    "scheduling": "Scheduler",
    "victim_stop": "Nodes",
    "start": "Nodes",
    "exit_report": "Nodes",
    split.ON_NODE: "Nodes",
}
_ADVICE = {
    "Generator": ("waiting to be sent", "The run's own rate of sending set the pace, not the cluster"),
    "ApiServer": (
        "waiting for the apiserver to accept them",
        "Look at the apiserver's load and at slow admission webhooks",
    ),
    "KueueThroughput": (
        "waiting for Kueue",
        "Raise Kueue's clientConnection.qps and burst, its groupKindConcurrency, or its CPU",
    ),
    "Quota": ("waiting for quota", "Raise the ClusterQueue's quota or let it borrow; a faster Kueue would not help"),
    "Preemption": (
        "waiting for the Workloads that they preempted to give up their quota",
        "That takes as long as the victims need to stop, and up to a second more; a lendingLimit keeps quota at hand",
    ),
    "JobController": (
        "waiting for their pods to be created",
        "Raise kube-controller-manager's --kube-api-qps and --concurrent-job-syncs",
    ),
    "Topology": (
        "waiting for Kueue to lift their pods' topology gate",
        "Kueue gathers new pods for a second before it does that, and then writes once for each pod",
    ),
    "Scheduler": (
        "waiting for the scheduler",
        "Check that the nodes have room for what the quota admits, and the scheduler's client QPS",
    ),
    "Nodes": ("held up by the nodes", "Look at the nodes' load"),
}
# Nodes hold Jobs up in several ways, each with its own cure.
_ON_NODES = {
    "victim_stop": (
        "waiting for preempted pods to leave their nodes",
        "Kueue frees a victim's quota before its pods have stopped, so keep some room on the nodes beyond the quota",
    ),
    "start": ("waiting for their containers to start", "Look at image pulls and at the nodes' load"),
    "exit_report": (
        "waiting for the nodes to report that their containers had exited",
        "A kubelet takes seconds for that, and longer under load; longer Jobs lose a smaller share to it",
    ),
    split.ON_NODE: ("on their nodes beyond their own duration", "Check the nodes' clocks, to learn on what"),
}


def _times(group: Group) -> tuple[dict[str, float], dict[str, float]]:
    """Mean milliseconds per Job: by cause, and by each part that is the nodes' doing."""
    totals: Counter[str] = Counter()
    on_nodes: Counter[str] = Counter()
    steps = [data.reduced(split.TimeSpent) for data in group.steps]
    for spent in steps:
        by_part = Counter(spent.by_completed)
        by_part.update(spent.by_others)
        if split.ON_NODE in by_part:
            by_part[split.ON_NODE] -= spent.durations_on_node
        for part, time in by_part.items():
            if part in _CAUSE_OF_PART:
                totals[_CAUSE_OF_PART[part]] += time
            if part in _ON_NODES:
                on_nodes[part] += time
        totals["Sending"] += spent.unsent
    for_victims = min(totals["Quota"], sum(data.reduced(VictimWait).total for data in group.steps))
    totals.update({"Quota": -for_victims, "Preemption": for_victims})
    # Quota that stays taken because Kueue is slow to start or release its holders is Kueue's doing.
    held = sum(spent.held for spent in steps)
    held_by_kueue = sum(spent.held_by_kueue for spent in steps)
    moved = round(totals["Quota"] * min(1, held_by_kueue / held)) if held > 0 else 0
    totals.update({"Quota": -moved, "KueueThroughput": moved})

    jobs = sum(data.measured.submitted for data in group.steps)

    def means(sums: Counter[str]) -> dict[str, float]:
        return {name: total / 1000 / jobs for name, total in sums.most_common()}

    return means(totals), means(on_nodes)


def _limits_reached(scenario: ScenarioData, group: Group) -> dict[str, float]:
    """The limit jobsPerSecond of each namespace in which Jobs mostly left as close together as that allows."""
    record = scenario.record
    limits = {record.namespace: record.jobs_per_second or 0} | (record.jobs_per_second_abroad or {})
    reached = {}
    for data in group.steps:
        for namespace, gaps in data.pacing.gaps.items():
            limit = limits.get(namespace or record.namespace, 0)
            if limit and gaps and gaps.percentile(50) * NEAR_THE_LIMIT <= SECOND / limit:
                reached[namespace or record.namespace] = limit
    return reached


def _sender(scenario: ScenarioData, group: Group) -> str:
    """A burst or a closed loop waits only for the apiserver's answers, unless the platform's limit holds it back."""
    step = group.steps[0].step
    paced = any(
        batch.arrivals and not batch.closed_loop for batch in step.batches if batch.job_class not in step.unmeasured
    )
    return "Generator" if paced or _limits_reached(scenario, group) else "ApiServer"


def _is_usable(group: Group) -> bool:
    return group.result.submitted > 0 and not any(data.doubt(Need.TIMES) or data.step.direct for data in group.steps)


def finding(scenario: ScenarioData) -> Finding | None:
    """About the scenario's largest step."""
    group = max(filter(_is_usable, scenario.groups), key=lambda group: group.result.count, default=None)
    if group is None or not any(data.awaited.completed for data in group.steps):
        return None
    times, on_nodes = _times(group)
    sender = _sender(scenario, group)
    times[sender] = times.get(sender, 0) + times.pop("Sending")
    ranked = sorted(times.items(), key=lambda item: -item[1])
    evidence = [f"{cause}: {units.show_ms(time)} per Job ({group.title})" for cause, time in ranked if time >= 0.5]
    cause, time = ranked[0]
    total = sum(times.values())
    if total < NOTICEABLE_MILLISECONDS:
        message = f"Nothing limited it: a Job was delayed by {units.show_ms(total)} on average."
        return Finding(cause="NoBottleneck", scenario=scenario.name, message=message, evidence=evidence)
    doing, advice = _ADVICE[cause]
    if cause == "Nodes":
        ways = [part for part, spent in on_nodes.items() if spent >= 0.1 * time]
        doing += f" ({'; '.join(f'{units.show_ms(on_nodes[part])} {_ON_NODES[part][0]}' for part in ways)})"
        advice = _ON_NODES[ways[0]][1]
    qps = scenario.record.environment.kueue_client_qps
    if cause == "KueueThroughput" and qps:
        evidence.append(f"Kueue's client QPS is {qps}")
    for namespace, limit in _limits_reached(scenario, group).items() if cause == "Generator" else ():
        whose = "the namespace's" if namespace == scenario.record.namespace else f"namespace {namespace}'s"
        evidence.append(f"{whose} limit jobsPerSecond is {limit:g}")
    message = f"Jobs spent {units.show_ms(time)} {doing}, {time / total:.0%} of their delay. {advice}."
    return Finding(cause=cause, scenario=scenario.name, message=message, evidence=evidence)
