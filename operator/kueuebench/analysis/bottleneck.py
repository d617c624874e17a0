"""Names what limited a scenario: the cause of most of the time that its Jobs did not spend running."""

from kueuebench.analysis import advice, delays
from kueuebench.analysis.advice import Advice
from kueuebench.analysis.delays import Delay
from kueuebench.analysis.scenario import ScenarioData
from kueuebench.analysis.step import StepData
from kueuebench.api import units
from kueuebench.api.results import Check, Finding

MAX_CLASS_FINDINGS = 5
SUFFERING_MILLISECONDS = 2000
"""For a class to get a finding of its own. Kueue's requeue batch alone can cost any class a second."""
STALLED = "KueueStalled"

_ADVICE = {
    "Generator": ("waiting to be sent", "The run's own rate of sending set the pace, not the cluster"),
    "ApiServer": (
        "waiting for the apiserver to accept them",
        "Look at the apiserver's load and at slow admission webhooks",
    ),
    "KueueThroughput": ("waiting for Kueue", "Look at Kueue's CPU"),
    STALLED: (
        "waiting while Kueue left room for them unused",
        "More quota or a faster Kueue would not help; check that Kueue runs, read its log, and try a later release",
    ),
    "Quota": ("waiting for quota", "Raise the ClusterQueue's nominalQuota"),
    "HeadOfLine": ("behind a Job that did not fit", "Use BestEffortFIFO"),
    "Preemption": (
        "waiting for preempted Workloads to give up their quota",
        "That takes as long as the victims need to stop, and up to a second more; a lendingLimit keeps quota at hand",
    ),
    "Topology": ("waiting, with quota free, for room on the nodes", "More quota would not help; add nodes"),
    "AdmissionCheck": (
        "waiting for admission checks, their own or those of the Jobs that held the quota",
        "Quota is reserved and idle meanwhile; make the check's controller answer sooner, or limit it with onFlavors",
    ),
    "PodsReadyGate": (
        "waiting for the pods of the Job before them to be ready",
        "Kueue admits one Job at a time; set waitForPodsReady.blockAdmission to false, if gangs cannot then deadlock",
    ),
    "JobController": (
        "waiting for their pods to be created",
        "Raise kube-controller-manager's --kube-api-qps and --concurrent-job-syncs",
    ),
    "Scheduler": (
        "waiting for the scheduler",
        "Check that the nodes have room for what the quota admits, and the scheduler's client QPS",
    ),
    "Nodes": ("held up by the nodes", "Look at the nodes' load"),
    "HostSaturated": (
        "waiting for the control plane while the sandbox's host was out of CPU",
        "These times are the machine's, not Kueue's; use more cores, or send Jobs at a lower rate",
    ),
}

_OF_STALLS = ("NoStall", "NoStarvation")
OF_FAULTS = {
    "NoPreemptionLoop": (
        "Preemption",
        "Kueue admits a victim again while its preemptor still waits for others; make the victims stop sooner, "
        "or from 0.19.2 turn on the feature gate PrioritizePreemptorWorkloads",
    ),
    "AdmittedJobsStart": (STALLED, "Read Kueue's log for errors about that Job, and try a later release"),
    "AdmissionChecksKept": ("AdmissionCheck", "The checks are not to blame; read Kueue's log, and try a later release"),
    "TopologyKept": ("Topology", "Such pods may not start, or not where they should; try a later release of Kueue"),
}


def _words(scenario: ScenarioData, delay: Delay, cause: str) -> tuple[str, str, list[str]]:
    """What the Jobs were doing, what to change, and the evidence."""
    doing, change = _ADVICE[cause]
    fitted = advice.BY_CAUSE[cause](scenario, delay) if cause in advice.BY_CAUSE else Advice(None)
    return fitted.doing or doing, fitted.change or change, [*_times(delay), *fitted.evidence]


def _times(delay: Delay) -> list[str]:
    times = ((cause, time) for cause, time in delay.by_cause.items() if time >= 0.5)
    unprovable = _unprovable(delay.group.steps)
    return [
        f"{cause}: {units.show_ms(time)} per Job ({delay.group.title})"
        for cause, time in times
        if cause not in unprovable
    ]


def _finding(scenario: ScenarioData, delay: Delay, job_class: str | None = None) -> Finding:
    cause = delay.cause
    if cause == "NoBottleneck":
        message = f"Nothing limited it: a Job was delayed by {units.show_ms(delay.total)} on average."
        return Finding(cause=cause, scenario=scenario.name, message=message, evidence=_times(delay))
    doing, change, evidence = _words(scenario, delay, cause)
    who = f"Jobs of class {job_class}" if job_class else "Jobs"
    time = delay.by_cause[cause]
    message = f"{who} spent {units.show_ms(time)} {doing}, {time / delay.total:.0%} of their delay. {change}."
    return Finding(cause=cause, scenario=scenario.name, class_name=job_class, message=message, evidence=evidence)


def _of_stall(scenario: ScenarioData) -> Finding | None:
    """A stall is told however little of the mean it makes, and in whichever step it was."""
    found = [(stall, group) for group in scenario.groups for data in group.steps if (stall := data.proven_stall)]
    if not found:
        return None
    stall, group = max(found, key=lambda each: each[0].length)
    _, change, evidence = _words(scenario, delays.of(scenario, group, [stall.job_class]), STALLED)
    length = units.show_ms(stall.length / 1000)
    return Finding(
        cause=STALLED,
        scenario=scenario.name,
        class_name=stall.job_class if len(group.steps[0].classes) > 1 else None,
        message=f"For {length}, Kueue did not admit a Job of class {stall.job_class} that had room. {change}.",
        evidence=[stall.event.cite(), *evidence],
    )


def _differs(scenario: ScenarioData, of_class: Delay, overall: Delay) -> bool:
    """Two classes can both lack quota, and need different changes. Across many queues, which is named is chance."""
    if of_class.cause != overall.cause:
        return True
    if of_class.cause not in ("Quota", "HeadOfLine") or advice.queues_of(of_class) > 1:
        return False
    changes = (_words(scenario, delay, delay.cause)[1].partition(". ")[0] for delay in (of_class, overall))
    return len(set(changes)) > 1


def _of_largest_step(scenario: ScenarioData) -> list[Finding]:
    through_kueue = (delay for delay in delays.by_result(scenario) if not delay.group.steps[0].step.direct)
    overall = max(through_kueue, key=lambda delay: delay.group.result.count, default=None)
    if overall is None or not overall.classes or not any(data.awaited.completed for data in overall.group.steps):
        return []
    by_class = [delays.of(scenario, overall.group, [name]) for name in overall.classes]
    apart = [
        delay
        for delay in sorted(by_class, key=lambda delay: -delay.total)
        if _differs(scenario, delay, overall) and delay.by_cause.get(delay.cause, 0) >= SUFFERING_MILLISECONDS
    ]
    of_classes = [_finding(scenario, delay, delay.classes[0]) for delay in apart[:MAX_CLASS_FINDINGS]]
    main = _finding(scenario, overall)
    # Where one class alone has the overall cause, it is that class's finding.
    sharing = [delay for delay in by_class if not _differs(scenario, delay, overall)]
    if len(by_class) > 1 and len(sharing) == 1 and overall.cause != "NoBottleneck":
        main = _finding(scenario, sharing[0], sharing[0].classes[0])
    return of_classes if of_classes and overall.cause == "NoBottleneck" else [main, *of_classes]


def _of_fault(check: Check) -> Finding:
    cause, change = OF_FAULTS[check.name]
    message = f"{check.name} failed: {check.message}. {change}."
    return Finding(cause=cause, scenario=check.scenario, message=message, evidence=check.evidence or [])


def _unprovable(steps: list[StepData]) -> set[str]:
    """The causes that an observation cannot name. They are what is left of a wait when the ledger has explained all."""
    if not steps[0].step.watched:
        return set()
    if any(data.unsound for data in steps):
        return {*_ADVICE, "NoBottleneck"}
    causes = {"KueueThroughput", STALLED} if any(data.stall_excuse for data in steps) else set()
    # Those that were there at the start are not in the mean, and may have waited for ever.
    if any(data.edges.total.waiting_at_start or data.edges.total.in_gaps for data in steps):
        causes.add("NoBottleneck")
    return causes


def findings(scenario: ScenarioData, checks: list[Check]) -> list[Finding]:
    """Where a check has shown Kueue at fault, that comes first, and in the place of the usual advice for its cause."""
    stall = _of_stall(scenario)
    faults = [stall] if stall else []
    faults += [_of_fault(check) for check in checks if check.outcome == "Failed" and check.name in OF_FAULTS]
    causes = {fault.cause for fault in faults} | ({"NoBottleneck"} if faults else set())
    causes |= _unprovable(scenario.steps)
    return [*faults, *(finding for finding in _of_largest_step(scenario) if finding.cause not in causes)]


def is_proven(finding: Finding, checks: list[Check]) -> bool:
    """Whether a failed check stands behind it."""
    failed = (check.name for check in checks if check.outcome == "Failed" and check.scenario == finding.scenario)
    causes = {STALLED if name in _OF_STALLS else OF_FAULTS.get(name, ("",))[0] for name in failed}
    return finding.cause in causes
