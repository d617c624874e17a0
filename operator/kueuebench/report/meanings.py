"""What each figure means, in a phrase that can stand beside its value."""

import re
from typing import TypeGuard

from kueuebench.api.figures import FIGURES

PERCENTILES = "p50 is the median, and p95 is the time within which 95% fall."
_PERCENTILE = re.compile(r"\.(p50|p95|p99|max)$")
_MEANINGS = {
    "completed": "Jobs that completed, of those sent",
    "failed": "Jobs that failed, were refused, or were deleted by someone else",
    "peakPending": "the most Workloads waiting for quota at one time",
    "admissionLatency": "the time from sending a Job until Kueue first admits it",
    "startLatency": "the time from sending a Job until all its pods run",
    "gateRemoval": "the time from admission until Kueue lets the pods be scheduled",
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
    "versusDirect.queueWaitP50": "the added time from sending a Job to its first pod",
    "versusDirect.overheadP50": "the added time beyond the Job's own duration",
    "versusDirect.turnaroundP95": "the added time from sending a Job until it completes",
    "versusDirect.turnaroundP99": "the added time from sending a Job until it completes",
    "observed.atLeast.admissionLatency": "the wait for admission, counting those that had not been admitted yet",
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


def of(metric: str) -> str:
    """Where no phrase is written here, the first sentence of the field's own description serves."""
    figure = FIGURES[metric]
    stem = _PERCENTILE.sub("", metric.removesuffix(figure.unit))
    if stem in _MEANINGS:
        return _MEANINGS[stem]
    sentence = figure.description.partition(". ")[0].removesuffix(".")
    if sentence.startswith(("Jobs", "Workloads")):
        return sentence
    return sentence[0].lower() + sentence[1:]
