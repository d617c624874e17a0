"""What to change, fitted to the queues and to what the record shows of them."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from kueuebench.analysis import delays, split, throttling
from kueuebench.analysis.delays import Delay
from kueuebench.analysis.freed_nodes import FreedNodes
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.analysis.streams import Backlog
from kueuebench.analysis.victims import VictimWait
from kueuebench.analysis.waits import Wait
from kueuebench.api import units
from kueuebench.api.names import without_run
from kueuebench.api.quota import Shortage

MUCH_FOREIGN = 0.25
"""Of a saturated host's CPU."""


class Advice(NamedTuple):
    """In the place of a cause's usual words. Where `change` is None, the usual advice stands."""

    change: str | None
    evidence: tuple[str, ...] = ()
    doing: str | None = None


def _backlogs(delay: Delay) -> list[Backlog]:
    every = (backlog for data in delay.group.steps for backlog in data.replay.backlogs.values())
    return [backlog for backlog in every if backlog.job_class in delay.classes]


def queues_of(delay: Delay) -> int:
    return len({backlog.queue for backlog in _backlogs(delay)})


def _queue(name: str) -> str:
    return f"ClusterQueue {without_run(name)}"


def _owner(shortage: Shortage) -> str:
    kind, _, name = shortage.owner.partition(" ")
    return "another member of its cohort" if name.startswith("(") else f"{kind} {without_run(name)}"


def _for_shortage(scenario: ScenarioData, name: str, shortage: Shortage) -> str:
    policy = scenario.record.queues.cluster_queues[name]
    what = shortage.resource
    if any(quota.flavor != shortage.flavor for quota in policy.quotas):
        what += f" of flavor {without_run(shortage.flavor)}"
    queue = _queue(name)
    match shortage.bound:
        case "own" | "cohort" if scenario.scenario_type.fills_quota(scenario):
            return "The scenario fills the quota on purpose, so this is no reason to raise it"
        case "lent" if policy.reclaim_within_cohort != "Any":
            return f"{queue} had lent out its {what}; set its preemption.reclaimWithinCohort to Any"
        case "lent":
            return f"{queue} had lent out its {what}; a lendingLimit would keep it at hand"
        case "borrowingLimit":
            return f"The cohort had {what} to spare; raise the borrowingLimit of {_owner(shortage)}"
        case "lendingLimit":
            return f"Some {what} lay idle in {_owner(shortage)}; raise its lendingLimit"
        case "cohort":
            return f"All the {what} that its cohort can lend was in use, so raise the nominalQuota of {queue}"
    return f"Raise the nominalQuota of {queue} for {what}"


def _nodes_are_short_too(delay: Delay) -> bool:
    holds: Counter[str] = Counter()
    for data in delay.group.steps:
        for name in delay.classes:
            holds.update(data.reduced(split.TimeSpent).holds_around(name))
    return holds[split.BEYOND_THE_NODES] > 0.05 * holds[split.HELD]


def quota(scenario: ScenarioData, delay: Delay) -> Advice:
    if any(data.others for data in delay.group.steps):
        return Advice("Other people's Workloads used it too; measure again in a queue that only benchmarks use")
    if any(data.unseen_use for data in delay.group.steps):
        return Advice(
            "Queues that were not observed share it; observe their namespaces too, to learn which limit binds"
        )
    shortages: Counter[tuple[str, Shortage]] = Counter()
    for backlog in _backlogs(delay):
        shortages.update({(backlog.queue, shortage): time for shortage, time in backlog.shortages.items()})
    if not shortages:
        return Advice(None)
    (name, shortage), _ = shortages.most_common(1)[0]
    change = _for_shortage(scenario, name, shortage)
    overtaken = sum(backlog.overtaken for backlog in _backlogs(delay) if backlog.queue == name)
    if overtaken and len(delay.classes) == 1 and scenario.record.queues.cluster_queues[name].strategy != "StrictFIFO":
        change += f". {overtaken} later Jobs took the quota as it came free; StrictFIFO would hold it for these"
    if _nodes_are_short_too(delay):
        change += ". Some of the Jobs that were admitted found no node at first, so the cluster needs more nodes"
    return Advice(change)


def head_of_line(scenario: ScenarioData, delay: Delay) -> Advice:
    heads: Counter[tuple[str, str, bool]] = Counter()
    for backlog in _backlogs(delay):
        heads.update({(head, queue, queue == backlog.queue): time for (head, queue), time in backlog.heads.items()})
    (head, name, is_own), _ = heads.most_common(1)[0]
    doing = f"behind a Job of class {head} that did not fit, at the head of {_queue(name)}"
    if is_own:
        return Advice(
            "Set that queue's queueingStrategy to BestEffortFIFO; Jobs that do not fit will then wait longer", (), doing
        )
    if scenario.record.queues.cluster_queues[name].reclaim_within_cohort == "Any":
        return Advice("That queue keeps the cohort's free quota for its first Job; make it BestEffortFIFO", (), doing)
    return Advice(
        "That queue keeps the cohort's free quota for its first Job; set its queueingStrategy to BestEffortFIFO, "
        "or its preemption.reclaimWithinCohort to Any",
        doing=doing,
    )


def throughput(scenario: ScenarioData, delay: Delay) -> Advice:
    pace = throttling.pace(scenario.record, delay.group.steps)
    if pace.peak is None:
        return Advice("Without the apiserver's full counts, the record cannot show which of its limits Kueue was at")
    evidence = [f"Kueue made up to about {pace.peak:.0f} writes a second"]
    if pace.qps:
        evidence.append(f"Kueue's client QPS is {pace.qps}")
    if pace.is_at_limit:
        change = f"It was at its limit of {pace.qps} requests a second, so raise its clientConnection.qps and burst"
    elif pace.qps:
        change = (
            "It stayed under its rate limit, so look at its CPU, its groupKindConcurrency and the apiserver's latency"
        )
    else:
        change = f"It made up to {pace.peak:.0f} writes a second; the record shows no rate limit to compare that with"
    return Advice(change, tuple(evidence))


def stalled(scenario: ScenarioData, delay: Delay) -> Advice:
    steps = delay.group.steps
    excuse = next(filter(None, (data.stall_excuse for data in steps)), None)
    if excuse:
        return Advice(f"That need not be Kueue's fault, as {excuse}; measure again without that")
    if any(stall.awaits_victims for data in steps if (stall := data.replay.stalls.longest)):
        return Advice(
            "It waited for victims that it had not evicted; upgrade, since Kueue before 0.17.4 can lose an eviction "
            "that races with the victim's admission (its issue 11480)"
        )
    specs = steps[0].surroundings.specs.cluster_queues
    for name in dict.fromkeys(backlog.queue for backlog in _backlogs(delay)):
        if (specs.get(name, {}).get("flavorFungibility") or {}).get("preference") == "PreemptionOverBorrowing":
            return Advice(
                f"Remove flavorFungibility.preference from {_queue(name)}, or upgrade: with PreemptionOverBorrowing, "
                "Kueue before 0.19.1 can choose a flavor that is full over one that has room (its issue 13607)"
            )
    return Advice(None)


def _queue_that_left_the_nodes(delay: Delay) -> str | None:
    """If they lay empty for most of the wait."""
    overlooked: Counter[str] = Counter()
    for data in delay.group.steps:
        for (job_class, left_by), time in data.reduced(FreedNodes).overlooked.items():
            if job_class in delay.classes:
                overlooked[left_by] += time
    milliseconds = overlooked.total() / 1000 / len(delay.group.steps)
    return overlooked.most_common(1)[0][0] if milliseconds > delay.by_part[Wait.TOPOLOGY] / 2 else None


def topology(scenario: ScenarioData, delay: Delay) -> Advice:
    if delay.parts_of("Topology")[0] != Wait.TOPOLOGY:
        return Advice(
            "Kueue gathers new pods for a second before it does that, and then writes once for each pod",
            doing="waiting for Kueue to lift their pods' topology gate",
        )
    left_by = _queue_that_left_the_nodes(delay)
    if left_by:
        return Advice(
            "Kueue looks again only when a Workload of the same cohort ends, so put queues that share nodes in one "
            "cohort; a lendingLimit of 0 keeps their quota apart",
            doing=f"waiting for nodes that the Jobs of {_queue(left_by)} had held and then left empty",
        )
    shapes = delay.group.steps[0].step.shapes
    requests = [shapes[name].topology for name in delay.classes if name in shapes]
    levels = sorted({asked.required for asked in requests if asked and asked.required})
    queues = scenario.record.queues.cluster_queues
    has_choice = any(len(group.flavors) > 1 for each in _backlogs(delay) for group in queues[each.queue].groups)
    change = (
        "Add nodes, or raise the quota of a flavor whose nodes have room"
        if has_choice
        else "More quota would not help; add nodes"
    )
    if not levels:
        return Advice(change)
    return Advice(
        f"{change}, or make {' and '.join(levels)} preferred and not required",
        doing=f"waiting, with quota free, for one {levels[0]} to have room for all their pods",
    )


def preemption(scenario: ScenarioData, delay: Delay) -> Advice:
    if any(data.reduced(VictimWait).across_queues for data in delay.group.steps):
        return Advice(None)
    change = "That takes as long as the victims need to stop; shorten their grace period"
    return Advice(change if scenario.scenario_type.fills_quota(scenario) else f"{change}, or raise the quota")


def pods_ready(scenario: ScenarioData, delay: Delay) -> Advice:
    if delay.parts_of("PodsReadyGate")[0] == Wait.GATE:
        return Advice(None)
    return Advice(
        "Raise waitForPodsReady.timeout if their pods only need longer; otherwise see what keeps those from starting",
        doing="being evicted because their pods were not ready in time, and backing off",
    )


def admission_check(scenario: ScenarioData, delay: Delay) -> Advice:
    names = ", ".join(delay.group.steps[0].surroundings.specs.admission_checks)
    stand_in = scenario.record.environment.admission_check_stand_in_milliseconds
    evidence = [f"the queues' admission checks are {names}"] if names else []
    if stand_in:
        evidence.append(f"a stand-in answered them after up to {units.show_ms(stand_in)}")
    return Advice(None, tuple(evidence))


def foreign_share(delay: Delay) -> float:
    """Of the host's CPU, while it had none to spare."""
    loads = [data.telemetry.host for data in delay.group.steps]
    saturated = sum(load.saturated_seconds for load in loads)
    return sum(load.foreign_seconds for load in loads) / saturated if saturated else 0


def host(scenario: ScenarioData, delay: Delay) -> Advice:
    loads = [data.telemetry.host for data in delay.group.steps]
    saturated = sum(load.saturated_seconds for load in loads)
    foreign = foreign_share(delay)
    seen = (
        f"the host was out of CPU for {saturated:.0f} of {sum(load.seconds for load in loads):.0f} s, "
        f"and programs outside the sandbox used {foreign:.0%} of it then"
    )
    stop = "These times are the machine's, not Kueue's; stop the other programs that use it, and measure again"
    return Advice(stop if foreign >= MUCH_FOREIGN else None, (seen,))


def generator(scenario: ScenarioData, delay: Delay) -> Advice:
    evidence = []
    for namespace, limit in delays.limits_reached(scenario, delay.group).items():
        whose = "the namespace's" if namespace == scenario.record.namespace else f"namespace {namespace}'s"
        evidence.append(f"{whose} limit jobsPerSecond is {limit:g}")
    ask = "The limit jobsPerSecond set the pace, not the cluster; have the platform team raise it"
    return Advice(ask if evidence else None, tuple(evidence))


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
    "on_node": (
        "on their nodes beyond their own duration",
        "Check the nodes' clocks, so that this time can be broken down",
    ),
}


def nodes(scenario: ScenarioData, delay: Delay) -> Advice:
    """They hold Jobs up in several ways, each with its own cure."""
    ways = [part for part in delay.parts_of("Nodes") if delay.by_part[part] >= 0.1 * delay.by_cause["Nodes"]]
    times = "; ".join(f"{units.show_ms(delay.by_part[part])} {_ON_NODES[part][0]}" for part in ways)
    return Advice(_ON_NODES[ways[0]][1], doing=f"held up by the nodes ({times})")


BY_CAUSE: dict[str, Callable[[ScenarioData, Delay], Advice]] = {
    "Generator": generator,
    "KueueThroughput": throughput,
    "KueueStalled": stalled,
    "Quota": quota,
    "HeadOfLine": head_of_line,
    "Topology": topology,
    "Preemption": preemption,
    "PodsReadyGate": pods_ready,
    "AdmissionCheck": admission_check,
    "Nodes": nodes,
    "HostSaturated": host,
}
