"""What each figure means, in a phrase that can stand beside its value."""

import re
from typing import TypeGuard

from kueuebench.api.figures import FIGURES
from kueuebench.report.time_split import PARTS

PERCENTILES = "p50 is the median, and p95 is the time within which 95% fall."
_PERCENTILE = re.compile(r"\.(p50|p95|p99|max)$")
_MEANINGS = {
    "completed": "the Jobs that ran to their end without failing",
    "failed": "Jobs that failed, were refused, or were deleted by someone else",
    "peakPending": "the most Workloads waiting for quota at one time",
    "admissionLatency": "the time from sending a Job until Kueue first admits it",
    "startLatency": "the time from sending a Job until all its pods run",
    "gateRemoval": "the time from a Job's last admission until Kueue lets the pods be scheduled",
    "turnaround": "the time from sending a Job until it completes",
    "overhead": "turnaround less the Job's own duration",
    "completedPerHour": "completions per hour, from the first Job sent to the last one ended",
    "completionRatio": "the share of the planned Jobs that completed",
    "quotaUtilisation": "the mean use of the scarcest resource, as a share of nominal quota",
    "netQuotaUtilisation": "the mean use of quota, less what preempted Jobs held",
    "preemptions": "times that a Job was preempted",
    "meanLastAdmission": "the mean time from a Workload's creation to its last admission",
    "share": "the class's part of the contended resource",
    "shareDue": "the part that quotas and weights entitle it to",
    "timeToReclaim": "the time to get a queue's own quota back from a borrower",
    "versusDirect.throughput": "the change in Jobs per hour",
    "versusDirect.completionRatio": "the change in the share of Jobs that completed",
    "versusDirect.queueWaitP50": "the change in the median time from sending a Job to its first pod",
    "versusDirect.overheadP50": "the change in the median time beyond a Job's own duration",
    "versusDirect.turnaroundP95": "the change in that percentile of the time from sending a Job until it completes",
    "versusDirect.turnaroundP99": "the change in that percentile of the time from sending a Job until it completes",
    "meanAdmission": "the mean time from sending a Job until Kueue first admits it",
    "observed.atLeast.admissionLatency": "the wait for admission, counting those that had not been admitted yet",
    "observed.atLeast.queueWait": "the wait for quota, counting those that had not got it yet",
    "observed.atLeast.turnaround": "the time until completion, counting those that had not completed yet",
    "observed.runningAtStart": "Workloads that were admitted when the window began",
    "observed.waitingAtStart": "Workloads that were waiting when the window began",
    "observed.window": "the length of the window",
    "observed.gap": "the length of all gaps in the record",
    "pods.scheduleToRun": "the time from a pod's binding until its container starts",
    "controlPlane.apiserverRequests": "anyone's requests for one object",
    **{f"timeSplit.{name}": f"a part of a Job's mean time: {part.meaning}" for name, part in PARTS.items()},
    "preemptionCost.timeToFreeQuota": "the time from a preemption until the victim's quota is free",
    "preemptionCost.timeToStop": "the time from a preemption until the victim's last pod has ended",
    "preemptionCost.timeToReadmit": "the time from losing its quota until a victim is admitted again",
    "preemptionCost.lostCpu": "the victims' requested CPUs, times how long they had run",
    "pods.scheduledPerMinute": "pods bound to nodes per minute",
    "pods.startup": "the time from a pod's creation until its container starts",
    "pods.versusPlain": "the mean scheduling time, against pods with no placement rule; 100% is no cost",
    "controlPlane.kueueCpu": "the mean CPU use of Kueue's controller",
    "controlPlane.kueuePeakMemory": "the highest resident memory of Kueue's controller",
    "controlPlane.kueueWritesPerAdmission": "Kueue's writes to the apiserver for each admission",
    "controlPlane.kueueRestarts": "Kueue's restarts and changes of leader",
    "controlPlane.apiserverP95": "the apiserver's time to answer anyone's request for one object",
    "controlPlane.apiserverP99": "the apiserver's time to answer anyone's request for one object",
    "controlPlane.apiserverReferenceP95": "the apiserver's p95 without Kueue, or else before the steps",
    "controlPlane.webhookP95": "the time of a call to an admission webhook",
    "controlPlane.apiserverRejections": "requests that the apiserver turned away as overloaded",
    "controlPlane.failedScrapes": "requests for metrics that got no answer",
}


def is_known(metric: str | None) -> TypeGuard[str]:
    """A stored run may come from a later release, with figures that this one lacks."""
    return metric in FIGURES


def of(metric: str, *, observed: bool = False) -> str:
    """Where no phrase is written here, the first sentence of the field's own description serves.

    Nothing is sent in a run that is `observed`, so its times count from a Workload's arrival.
    """
    figure = FIGURES[metric]
    stem = _PERCENTILE.sub("", metric.removesuffix(figure.unit))
    if stem in _MEANINGS:
        return _MEANINGS[stem].replace("sending a Job", "a Workload's arrival") if observed else _MEANINGS[stem]
    sentence = figure.description.partition(". ")[0].removesuffix(".")
    if sentence.startswith(("Jobs", "Workloads")):
        return sentence
    return sentence[0].lower() + sentence[1:]
