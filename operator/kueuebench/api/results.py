"""What a run measured and concluded. Figures are integers with the unit in the name; one not measured is absent."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from kueuebench.api import captions
from kueuebench.api.base import Model

Verdict = Literal["Passed", "Failed", "Inconclusive"]
Outcome = Literal["Passed", "Failed", "NotCheckable"]
WORST_FIRST: tuple[Outcome, ...] = ("Failed", "NotCheckable", "Passed")
"""The order of outcomes, wherever checks are merged, listed or cut short."""


class Percentiles(Model):
    """Nearest-rank percentiles."""

    p50_milliseconds: int
    """The median."""
    p95_milliseconds: int
    """The 95th percentile."""
    p99_milliseconds: int
    """The 99th percentile."""
    max_milliseconds: int
    """The largest value."""


class ControlPlane(Model):
    """What the control plane did while the steps ran, everyone's traffic included."""

    kueue_cpu_millicores: int | None = None
    """Mean CPU use of Kueue's leader."""
    kueue_peak_memory_bytes: int | None = None
    """Highest resident memory of Kueue's leader at any scrape."""
    kueue_restarts: int | None = None
    """Restarts and changes of leader between scrapes."""
    kueue_peak_pending: int | None = None
    """Most pending Workloads that Kueue reported for the run's ClusterQueues at any scrape."""
    kueue_admission_attempts: int | None = None
    """Scheduling cycles that Kueue ran."""
    kueue_writes: int | None = None
    """Writes to Workloads and queues, and patches of the run's kind of job, that the run did not send itself."""
    kueue_writes_per_admission_thousandths: int | None = None
    """Those writes over the run's admissions. 1,000 is one write each."""
    event_writes: int | None = None
    """Writes of Events, by Kueue and by everyone else."""
    apiserver_p95_milliseconds: int | None = None
    """p95 of single-object requests (no LIST, WATCH or CONNECT), interpolated in the apiserver's histogram."""
    apiserver_p99_milliseconds: int | None = None
    """p99 of the same requests."""
    apiserver_list_p95_milliseconds: int | None = None
    """p95 of LIST requests."""
    apiserver_reference_p95_milliseconds: int | None = None
    """The p95 that the policy compares with: the direct arm's, else the quiet time's before the steps."""
    apiserver_requests: int | None = None
    """Single-object requests behind the percentiles."""
    apiserver_sampled: bool | None = None
    """True if several apiservers answer at one address. Counts are then a sample of their requests, not the total."""
    apiserver_peak_inflight: int | None = None
    """Most requests in flight, reads and writes together, at any scrape."""
    apiserver_rejections: int | None = None
    """Requests that priority and fairness rejected."""
    webhook_p95_milliseconds: int | None = None
    """p95 of calls to admission webhooks."""
    scheduler_attempt_p95_milliseconds: int | None = None
    """p95 of kube-scheduler's scheduling attempts."""
    scheduler_attempt_mean_microseconds: int | None = None
    """Mean time of kube-scheduler's scheduling attempts."""
    failed_scrapes: int | None = None
    """Scrapes that gave no answer."""
    overlapped: bool | None = None
    """True if another run was measuring at the same time. Such figures are kept out of comparisons."""


class TimeSplit(Model):
    """The mean time of a completed Job, by part. The parts add up to the mean turnaround."""

    submit_milliseconds: int | None = None
    """From sending the create request to its reply."""
    workload_creation_milliseconds: int | None = None
    """Until Kueue has created the Workload."""
    quota_wait_milliseconds: int | None = None
    """Waiting while the queue had no room for the Job, Kueue's 1 s requeue batch included."""
    admission_milliseconds: int | None = None
    """Waiting for Kueue while there was room, until the Job is admitted and resumed."""
    preempted_milliseconds: int | None = None
    """Holding quota that an eviction then took away."""
    pod_creation_milliseconds: int | None = None
    """Until the Job controller has created the pods."""
    ungating_milliseconds: int | None = None
    """Until Kueue has lifted the pods' topology gate."""
    victim_stop_milliseconds: int | None = None
    """Unschedulable while pods that the run had evicted were still on their nodes."""
    scheduling_milliseconds: int | None = None
    """The rest of the time until the pods are bound to nodes."""
    start_milliseconds: int | None = None
    """Until the containers have started."""
    run_milliseconds: int | None = None
    """Until the containers have exited."""
    exit_report_milliseconds: int | None = None
    """Until the nodes have reported that."""
    finish_milliseconds: int | None = None
    """Until the Job is marked complete."""


class PreemptionCost(Model):
    """What preemption cost."""

    time_to_free_quota: Percentiles | None = None
    """From a preemption to the release of the victim's quota, over preemptions."""
    time_to_stop: Percentiles | None = None
    """From a preemption until the victim's last pod has ended and left room on its node."""
    time_to_readmit: Percentiles | None = None
    """From the quota's release to the victim's next admission."""
    lost_cpu_milliseconds: int | None = None
    """Requested CPU times the time that victims had run. 1,000 is one CPU-second."""
    victims_not_started: int | None = None
    """Preemptions of a Job none of whose containers had started. They lose no work, and end sooner."""
    loops: int | None = None
    """Jobs preempted more than once."""


class VersusDirect(Model):
    """Kueue minus direct at the same count. Ratios are relative to direct; 100 basis points are 1%."""

    throughput_basis_points: int | None = None
    """Relative change of completedPerHour."""
    completion_ratio_basis_points: int | None = None
    """Difference of the completion ratios."""
    turnaround_p95_milliseconds: int | None = None
    """Difference of the turnaround p95."""
    turnaround_p99_milliseconds: int | None = None
    """Difference of the turnaround p99."""
    overhead_p50_milliseconds: int | None = None
    """Difference of the median overhead."""
    queue_wait_p50_milliseconds: int | None = None
    """Difference of the median time from sending a Job to its first pod, which is the wait that both arms have."""


class Pods(Model):
    """Pod start-up, over pods, for affinity and gang scenarios."""

    scheduled_per_minute: int | None = None
    """Bindings per minute, from the first pod's creation to the last binding."""
    create_to_schedule: Percentiles | None = None
    """From a pod's creation to its binding."""
    schedule_to_run: Percentiles | None = None
    """From its binding until its container starts."""
    startup: Percentiles | None = None
    """From its creation until its container starts."""
    versus_plain_basis_points: int | None = None
    """Mean createToSchedule as a ratio to the variant `none`. 10,000 is no cost."""
    gang_start: Percentiles | None = None
    """From sending a Job until all its pods run."""
    partly_started_gangs: int | None = None
    """Jobs of which some pod ran, but never all at once."""


class AtLeast(Model):
    """Percentiles in which a Workload that never got that far counts with its time until it was last seen."""

    admission_latency: Percentiles | None = None
    """With those that were still waiting or were withdrawn."""
    queue_wait: Percentiles | None = None
    """Likewise."""
    turnaround: Percentiles | None = None
    """With those that were unfinished."""


class Observed(Model):
    """How observed Workloads lie in the window. The other percentiles hold only times whose two ends were seen."""

    arrived: int
    """Workloads that appeared in the window."""
    running_at_start: int
    """Workloads that were admitted when it began."""
    waiting_at_start: int
    """Workloads that were waiting then."""
    running_at_end: int
    """Workloads that were admitted and unfinished when they were last seen."""
    waiting_at_end: int
    """Workloads that were waiting when they were last seen."""
    withdrawn: int
    """Workloads that were deleted or ended without an admission."""
    deleted: int
    """Workloads that were deleted after an admission, before they had finished."""
    in_gaps: int
    """Workloads that appeared, changed or went while the record had a gap."""
    longest_wait_at_end_milliseconds: int | None = None
    """The age of the oldest Workload that was still waiting for its first admission."""
    at_least: AtLeast | None = None
    """Lower bounds, where some that arrived are missing from a percentile because they were not done waiting."""


class ObservedWindow(Observed):
    """The same for all classes, and how much of the window was seen."""

    window_milliseconds: int
    """The time from its start to its end."""
    gaps: int
    """Times that the record was interrupted, as by a restart of the operator."""
    gap_milliseconds: int
    """Their length together."""


class ClassResult(Model):
    """The figures of one class of Jobs."""

    name: str
    """The class."""
    namespace: str | None = None
    """Where it was sent, if not in the run's namespace."""
    background: bool | None = None
    """True if its Jobs did not have to finish. Percentiles then cover only those that got that far."""
    submitted: int
    """Jobs sent."""
    admitted: int | None = None
    """Jobs admitted at least once."""
    completed: int
    """Jobs that completed."""
    preemptions: int | None = None
    """Times that a Job of this class was preempted."""
    admission_latency: Percentiles | None = None
    """From sending a Job to its first admission."""
    mean_admission_milliseconds: int | None = None
    """The mean of that latency."""
    mean_last_admission_milliseconds: int | None = None
    """Mean time from a Workload's creation to its last admission, as Kueue's performance tests define it."""
    turnaround: Percentiles | None = None
    """From sending a Job to its completion."""
    start_latency: Percentiles | None = None
    """From sending a Job until all its pods have started."""
    share_basis_points: int | None = None
    """fairShare: its part of what all classes held of the contended resource, over the window."""
    share_due_basis_points: int | None = None
    """fairShare: the part that quotas, limits and weights entitle it to."""
    observed: Observed | None = None
    """observe: its Workloads at the window's edges."""


class ResourceUse(Model):
    """One resource of one flavor in a ClusterQueue. Amounts are quantities, and means are over the makespan."""

    flavor: str
    """The flavor."""
    resource: str
    """The resource."""
    nominal: str
    """The queue's own quota."""
    used: str
    """The mean that the run held."""
    peak_used: str
    """The most that it held."""
    borrowed: str | None = None
    """The mean that it held beyond the nominal quota."""
    peak_borrowed: str | None = None
    """The most that it held beyond that."""
    lent: str | None = None
    """The mean of its idle quota that the run's other queues used. Lenders give in proportion to what they offer."""


class QueueResult(Model):
    """The figures of one ClusterQueue."""

    name: str
    """The ClusterQueue."""
    resources: list[ResourceUse]
    """Each flavor and resource that the run's Jobs could take."""
    time_to_reclaim: Percentiles | None = None
    """As the result's, for this queue's Jobs."""
    borrowed_share_basis_points: int | None = None
    """Its part of all that it and the run's other queues of its cohort borrowed of the scarcest resource."""
    weight_share_basis_points: int | None = None
    """Its part of those queues' weights."""


class Omission(Model):
    """Why figures are absent."""

    figures: str
    """The figures."""
    reason: str
    """The reason."""


class Result(Model):
    """The figures of one scenario, variant and count, with the repeats pooled."""

    scenario: str
    """The scenario's name."""
    variant: str
    """kueue, direct, observed, an affinity variant, or a capacity probe's rate."""
    count: int
    """The size of one step; 0 for one that observes."""
    repeats: int = 1
    """Steps pooled here."""
    partial: bool | None = None
    """True if a step was cut short. Percentiles then cover only the Jobs that got that far."""
    submitted: int
    """Jobs sent."""
    admitted: int | None = None
    """Jobs admitted at least once. Absent for direct Jobs."""
    completed: int
    """Jobs that completed."""
    failed: int
    """Jobs that failed, were refused, or were deleted by someone else."""
    oom_killed: int | None = None
    """Jobs with a container killed for lack of memory."""
    preemptions: int | None = None
    """Times that a Job was preempted."""
    peak_pending: int | None = None
    """Most Workloads waiting for quota reservation at one time."""
    inversions: int | None = None
    """Reservations made while a Workload that ranks higher in the same ClusterQueue was waiting."""
    completion_ratio_basis_points: int | None = None
    """Completed Jobs as a share of those planned, both without the background, rounded down. 10,000 is all."""
    completed_per_hour: int | None = None
    """Completions over the time from the first send to the last ending."""
    sent_per_minute: int | None = None
    """The rate at which Jobs left."""
    makespan_milliseconds: int | None = None
    """Mean time of a step, from the first send to the last ending."""
    quota_utilisation_basis_points: int | None = None
    """What the run held of the scarcest resource, as a share of its queues' nominal quota, over the makespan."""
    net_quota_utilisation_basis_points: int | None = None
    """The same, less what was held by Jobs that were then preempted."""
    scarcest_resource: str | None = None
    """The resource of which the run held the largest share of what its queues have or may borrow."""
    admission_latency: Percentiles | None = None
    """From sending a Job to its first admission."""
    start_latency: Percentiles | None = None
    """From sending a Job until all its pods have started."""
    gate_removal: Percentiles | None = None
    """From a Job's admission until Kueue has lifted the last scheduling gate of its pods."""
    time_to_reclaim: Percentiles | None = None
    """From sending a Job to its admission within its queue's own quota, if it had to preempt a borrower for that."""
    queue_wait: Percentiles | None = None
    """From the Workload's creation to its first quota reservation."""
    turnaround: Percentiles | None = None
    """From sending a Job to its completion."""
    overhead: Percentiles | None = None
    """Turnaround less the Job's own duration."""
    scheduling_latency: Percentiles | None = None
    """From a pod's creation to its binding; for each Job, its slowest pod."""
    time_split: TimeSplit | None = None
    """Where the time went."""
    preemption_cost: PreemptionCost | None = None
    """What preemption cost."""
    versus_direct: VersusDirect | None = None
    """Kueue against the direct arm."""
    pods: Pods | None = None
    """Pod start-up."""
    control_plane: ControlPlane | None = None
    """What the control plane did."""
    recorder_lag_milliseconds: int | None = None
    """The latest that the recorder's own timer fired. Recorded times may be late by as much."""
    reaction_p95_milliseconds: int | None = None
    """For bare Workloads: p95 of our own delay in finishing them or acknowledging an eviction."""
    retries: int | None = None
    """Requests of the run that had to be sent again."""
    classes: list[ClassResult] | None = None
    """Figures per class, where a step has several."""
    queues: list[QueueResult] | None = None
    """Figures per ClusterQueue, where a step has up to 64."""
    observed: ObservedWindow | None = None
    """observe: the Workloads at the window's edges, and the gaps."""
    omitted: list[Omission] | None = None
    """Why figures are absent."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.scenario, self.variant, self.count

    @property
    def caption(self) -> str:
        """With several classes, `count` need not be the number of Jobs."""
        if self.partial:
            return captions.caption(self.variant, None if self.classes else self.count)
        return captions.caption(self.variant, self.submitted // max(1, self.repeats))


def by_scenario(results: Iterable[Result]) -> dict[str, list[Result]]:
    found: dict[str, list[Result]] = {}
    for result in results:
        found.setdefault(result.scenario, []).append(result)
    return found


class Capacity(Model):
    """The highest rate that passed in a capacity search, and the lowest that failed."""

    scenario: str
    """The scenario's name."""
    passed_per_minute: int | None = None
    """The highest arrival rate that kept the thresholds."""
    failed_per_minute: int | None = None
    """The lowest arrival rate that broke one."""


class Check(Model):
    """One question about a scenario, and its answer."""

    name: str
    """The check."""
    scenario: str
    """The scenario's name."""
    kind: Literal["Correctness", "Validity", "Policy"]
    """A failed Validity check makes the verdict Inconclusive; the other kinds make it Failed."""
    outcome: Outcome
    """Passed, Failed or NotCheckable."""
    message: str = ""
    """What was seen."""
    evidence: list[str] | None = None
    """The events that prove a failure."""
    metric: str | None = None
    """For a Threshold, the figure that it bounds."""

    @property
    def is_threshold(self) -> bool:
        return self.name == "Threshold"

    @property
    def reason(self) -> str:
        """How it stands among the reasons for a verdict."""
        return f"{self.name} in {self.scenario}: {self.message}"


class Finding(Model):
    """Why a run failed, or what limited it."""

    cause: str
    """The kind of cause, in CamelCase."""
    scenario: str | None = None
    """The scenario that it concerns."""
    class_name: str | None = None
    """The class that it concerns, if something else held up the others."""
    message: str
    """What happened, and what to change."""
    evidence: list[str] = Field(default_factory=list)
    """What shows it."""
