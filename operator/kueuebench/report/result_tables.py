"""A run's results as tables of text. A column or row with nothing measured is left out."""

from kueuebench.api import units
from kueuebench.api.figures import FIGURES
from kueuebench.api.record import RunRecord
from kueuebench.api.results import ClassResult, Result
from kueuebench.report import meanings
from kueuebench.report.content import flags
from kueuebench.report.table import ABSENT, Table, with_figures

_KEY = ["Scenario", "Load"]
_OF_COUNTS = {"Repeats": "the steps whose Jobs are pooled in the row", "Completed": meanings.of("completed")}
OF_QUEUES = {
    "Nominal": "the queue's own quota",
    "Mean used": "what the run held, on average",
    "Peak used": "the most that it held",
    "Mean borrowed": "what it held beyond its own quota",
    "Mean lent": "an estimate of the idle quota that the run's other queues used",
    "Longest reclaim": meanings.of("timeToReclaim.max"),
    "Of the borrowing": "its part of all that the cohort's queues borrowed",
    "Of the weights": "its part of those queues' fair sharing weights",
}
_OF_CAPACITY = {
    "Highest rate that passed": "Jobs arrived this fast, and every threshold held",
    "Lowest rate that failed": "Jobs arrived this fast, and a threshold broke",
}

_JOBS = {
    "failed": "Failed",
    "peakPending": "Peak pending",
    "admissionLatency.p50": "Admission p50",
    "admissionLatency.p95": "Admission p95",
    "startLatency.p95": "Start p95",
    "gateRemoval.p95": "Gate removal p95",
    "turnaround.p95": "Turnaround p95",
    "overhead.p50": "Overhead p50",
    "completedPerHour": "Jobs per hour",
    "quotaUtilisation": "Quota used",
}
_VERSUS = {
    "versusDirect.throughput": "Throughput",
    "versusDirect.completionRatio": "Completion ratio",
    "versusDirect.queueWaitP50": "Wait for a pod p50",
    "versusDirect.overheadP50": "Overhead p50",
    "versusDirect.turnaroundP95": "Turnaround p95",
    "versusDirect.turnaroundP99": "Turnaround p99",
}
_CLASSES = {
    "preemptions": "Preemptions",
    "admissionLatency.p50": "Admission p50",
    "admissionLatency.p95": "Admission p95",
    "meanLastAdmission": "Mean last admission",
    "startLatency.p95": "Start p95",
    "turnaround.p95": "Turnaround p95",
    "share": "Share",
    "shareDue": "Share due",
}
_OBSERVED = {
    "observed.arrived": "Arrived",
    "observed.runningAtStart": "Running at start",
    "observed.waitingAtStart": "Waiting at start",
    "observed.runningAtEnd": "Running at end",
    "observed.waitingAtEnd": "Waiting at end",
    "observed.withdrawn": "Withdrawn",
    "observed.deleted": "Deleted",
    "observed.inGaps": "In gaps",
    "observed.longestWaitAtEnd": "Longest wait at end",
    "observed.atLeast.admissionLatency.p95": "Admission p95, at least",
}
_PREEMPTION = {
    "preemptions": "Preemptions",
    "netQuotaUtilisation": "Quota used, net",
    "timeToReclaim.p95": "Time to reclaim p95",
    "preemptionCost.timeToFreeQuota.p95": "Time to free quota p95",
    "preemptionCost.timeToStop.p95": "Time to stop p95",
    "preemptionCost.timeToReadmit.p50": "Time to re-admit p50",
    "preemptionCost.timeToReadmit.p95": "Time to re-admit p95",
    "preemptionCost.lostCpu": "CPU time lost",
    "preemptionCost.victimsNotStarted": "Victims not started",
    "preemptionCost.loops": "Preempted again",
}
_PODS = {
    "pods.scheduledPerMinute": "Bound per minute",
    "pods.createToSchedule.p50": "Scheduling p50",
    "pods.createToSchedule.p99": "Scheduling p99",
    "pods.startup.p99": "Start-up p99",
    "pods.versusPlain": "Of plain pods' time",
    "pods.gangStart.p95": "Gang start p95",
    "pods.partlyStartedGangs": "Partly started",
    "controlPlane.schedulerAttemptMean": "Mean attempt",
}
_CONTROL_PLANE = {
    "controlPlane.kueueCpu": "Kueue CPU",
    "controlPlane.kueuePeakMemory": "Kueue memory",
    "controlPlane.kueueWritesPerAdmission": "Writes per admission",
    "controlPlane.eventWrites": "Events written",
    "controlPlane.kueueRestarts": "Restarts",
    "controlPlane.apiserverP95": "apiserver p95",
    "controlPlane.apiserverReferenceP95": "Reference p95",
    "controlPlane.apiserverP99": "apiserver p99",
    "controlPlane.webhookP95": "Webhook p95",
    "controlPlane.apiserverRejections": "Rejected",
    "controlPlane.failedScrapes": "Failed scrapes",
}


def _show(name: str, subject: Result | ClassResult) -> str:
    value = FIGURES[name].read(subject)
    if value is None:
        return ABSENT
    sign = "" if value < 0 or not name.startswith("versusDirect") else "+" if value else "\u00b1"
    return sign + FIGURES[name].show(value)


def load(result: Result, *, control_plane: bool = False) -> str:
    marks = flags(result, control_plane=control_plane)
    return result.caption + (f" ({', '.join(marks)})" if marks else "")


def _key(result: Result, *, control_plane: bool = False) -> list[str]:
    return [result.scenario, load(result, control_plane=control_plane)]


def _done(subject: Result | ClassResult) -> str:
    return f"{subject.completed:,} of {subject.submitted:,}"


def of_figures(
    title: str,
    lead: list[str],
    columns: dict[str, str],
    rows: list[tuple[list[str], Result | ClassResult]],
    text_columns: int = 2,
) -> Table:
    """`lead` has the headings of the cells that each row brings, and `columns` those of the figures after them."""
    cells = [[*start, *(_show(name, subject) for name in columns)] for start, subject in rows]
    observed = any(subject.observed for _, subject in rows)
    known = _OF_COUNTS | {heading: meanings.of(name, observed=observed) for name, heading in columns.items()}
    return Table(title, [*lead, *columns.values()], cells, text_columns, known)


def control_plane(results: list[Result], columns: dict[str, str]) -> Table:
    return of_figures("Control plane", _KEY, columns, [(_key(r, control_plane=True), r) for r in results])


def _capacity(record: RunRecord) -> Table:
    rows = [
        [found.scenario]
        + [
            ABSENT if rate is None else f"{rate / 60:g} Jobs/s"
            for rate in (found.passed_per_minute, found.failed_per_minute)
        ]
        for found in record.capacity
    ]
    return Table("Capacity", ["Scenario", *_OF_CAPACITY], rows, 1, _OF_CAPACITY)


def class_title(entry: ClassResult) -> str:
    return entry.name + (" (background)" if entry.background else "")


def _percent(basis_points: int | None) -> str:
    return ABSENT if basis_points is None else f"{basis_points / 100:.0f}%"


def _quota_use(results: list[Result]) -> Table:
    """Only where there is more to tell than the utilisation does: several queues or flavors, or a cohort."""
    rows = []
    for result in results:
        uses = [(queue, use) for queue in result.queues or [] for use in queue.resources]
        if len({(queue.name, use.flavor) for queue, use in uses}) == 1 and uses[0][1].borrowed is None:
            continue
        for queue, use in uses:
            amounts = [use.nominal, use.used, use.peak_used, use.borrowed or ABSENT, use.lent or ABSENT]
            of_queue = [ABSENT] * 3
            if use.resource == result.scarcest_resource:
                reclaim = units.show_ms(queue.time_to_reclaim.max_milliseconds) if queue.time_to_reclaim else ABSENT
                of_queue = [
                    reclaim,
                    *map(_percent, (queue.borrowed_share_basis_points, queue.weight_share_basis_points)),
                ]
            rows.append([*_key(result), queue.name, use.flavor, use.resource, *amounts, *of_queue])
    return Table("By queue", [*_KEY, "ClusterQueue", "Flavor", "Resource", *OF_QUEUES], rows, 5, OF_QUEUES)


def _observed(results: list[Result]) -> Table:
    rows: list[tuple[list[str], Result | ClassResult]] = []
    for result in (result for result in results if result.observed and result.submitted):
        rows.append(([result.scenario, "all"], result))
        rows += [([result.scenario, entry.name], entry) for entry in result.classes or []]
    return of_figures("At the window's edges", ["Scenario", "Class"], _OBSERVED, rows)


def results(record: RunRecord) -> list[Table]:
    every = record.results
    found = [
        _capacity(record),
        of_figures(
            "Jobs", [*_KEY, "Repeats", "Completed"], _JOBS, [([*_key(r), str(r.repeats), _done(r)], r) for r in every]
        ),
        of_figures(
            "Through Kueue, against the same Jobs without it",
            _KEY,
            _VERSUS,
            [(_key(r), r) for r in every if r.versus_direct],
        ),
        of_figures(
            "By class",
            [*_KEY, "Class", "Completed"],
            _CLASSES,
            [([*_key(r), class_title(c), _done(c)], c) for r in every for c in r.classes or []],
            text_columns=3,
        ),
        _observed(every),
        _quota_use(every),
        of_figures("Cost of preemption", _KEY, _PREEMPTION, [(_key(r), r) for r in every if r.preemption_cost]),
        of_figures("Pods", _KEY, _PODS, [(_key(r), r) for r in every if r.pods]),
        control_plane(every, _CONTROL_PLANE),
    ]
    return with_figures(found)


def queues(record: RunRecord) -> Table:
    rows = [
        [
            name,
            queue.cohort or ABSENT,
            queue.strategy,
            queue.within_cluster_queue,
            queue.reclaim_within_cohort,
            ", ".join(
                f"{resource} {units.format_quantity(resource, queue.nominal(resource))}"
                for resource in dict.fromkeys(quota.resource for quota in queue.quotas)
            ),
        ]
        for name, queue in record.queues.cluster_queues.items()
    ]
    headings = ["ClusterQueue", "Cohort", "Order", "Preempts within", "Reclaims", "Nominal quota"]
    return Table("Queues", headings, rows, len(headings))
