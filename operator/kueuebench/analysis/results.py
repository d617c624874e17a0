"""The figures of one scenario, variant and count, pooled over its repeats."""

from collections.abc import Iterable

from kueuebench.analysis import control_plane, observed_results, queue_results
from kueuebench.analysis.delivery import Need
from kueuebench.analysis.distribution import Distribution
from kueuebench.analysis.split import TimeSpent, mean_split
from kueuebench.analysis.stats import to_ms
from kueuebench.analysis.step import QUEUES_CHANGED, StepData
from kueuebench.analysis.totals import Counts
from kueuebench.api import gauges
from kueuebench.api.log import SECOND
from kueuebench.api.names import queue_namespace
from kueuebench.api.results import ClassResult, Omission, Pods, PreemptionCost, Result, VersusDirect

BASIS = 10_000
OF_CONTAINERS = (
    "containers' times: startLatency; timeSplit.start, run and exitReport; pods.scheduleToRun, startup and gangStart; "
    "preemptionCost.lostCpu and victimsNotStarted"
)


def has_times(result: Result) -> bool:
    """False where the log was not good for times. Whatever else is made from that log must then leave them out too."""
    figures = (result.peak_pending, result.sent_per_minute, result.turnaround, result.scheduling_latency, result.pods)
    return any(figure is not None for figure in figures)


def _first(reasons: Iterable[str | None]) -> str | None:
    return next(filter(None, reasons), None)


def _doubt(steps: list[StepData], need: Need) -> str | None:
    return _first(data.doubt(need) for data in steps)


def _untimed(steps: list[StepData]) -> str | None:
    return _first(data.untimed for data in steps)


def _latency(steps: list[StepData], name: str, job_class: str | None = None) -> Distribution:
    return Distribution.pooled(data.latencies.of(name, job_class) for data in steps)


def _class_result(name: str, steps: list[StepData]) -> ClassResult:
    counts = Counts.pooled(data.totals.by_class.get(name, Counts()) for data in steps)
    result = ClassResult(name=name, submitted=counts.submitted, admitted=counts.admitted, completed=counts.completed)
    step = steps[0].step
    result.namespace = next((batch.namespace for batch in step.batches if batch.job_class == name), None)
    result.background = name in step.background or None
    if step.watched:
        result.namespace = queue_namespace(name)
        result.observed = observed_results.of_class(steps, name)
    if not _doubt(steps, Need.TIMES):
        admission = _latency(steps, "admissionLatency", name)
        result.preemptions = counts.preemptions
        result.admission_latency = admission.percentiles()
        result.mean_admission_milliseconds = admission.mean_ms()
        result.mean_last_admission_milliseconds = _latency(steps, "lastAdmission", name).mean_ms()
        result.turnaround = _latency(steps, "turnaround", name).percentiles()
        if not _untimed(steps):
            result.start_latency = _latency(steps, "startLatency", name).percentiles()
    return result


def _preemption_cost(steps: list[StepData]) -> PreemptionCost:
    totals = [data.preemptions for data in steps]
    cost = PreemptionCost(
        time_to_free_quota=Distribution.pooled(each.times_to_free for each in totals).percentiles(),
        time_to_stop=Distribution.pooled(each.times_to_stop for each in totals).percentiles(),
        time_to_readmit=Distribution.pooled(each.times_to_readmit for each in totals).percentiles(),
        loops=sum(each.loops for each in totals),
    )
    if not _untimed(steps):
        cost.lost_cpu_milliseconds = round(sum(each.lost_cpu for each in totals) / SECOND)
        if steps[0].step.has_pods:
            cost.victims_not_started = sum(each.victims_not_started for each in totals)
    return cost


def _pods(steps: list[StepData], plain: list[StepData]) -> Pods:
    own = _latency(steps, "pods.createToSchedule")
    usual = _latency(plain, "pods.createToSchedule")
    took = sum(data.totals.bindings.length for data in steps)
    result = Pods(
        scheduled_per_minute=round(len(own) * 60 * SECOND / took) if took else None,
        create_to_schedule=own.percentiles(),
    )
    if not _untimed(steps):
        result.schedule_to_run = _latency(steps, "pods.scheduleToRun").percentiles()
        result.startup = _latency(steps, "pods.startup").percentiles()
    if own and sum(usual) and not _doubt(plain, Need.TIMES):
        result.versus_plain_basis_points = round(BASIS * own.mean() / usual.mean())
    return result


def _completed(steps: list[StepData]) -> int:
    """Without the background."""
    return sum(data.measured.completed for data in steps)


def _add_rates(result: Result, steps: list[StepData]) -> None:
    sending = sum(data.totals.sends.length for data in steps)
    if sending:
        intervals = sum(data.measured.submitted - 1 for data in steps if data.measured.submitted)
        result.sent_per_minute = round(intervals * 60 * SECOND / sending)
    if result.partial:
        return
    spans = [(data, data.totals.makespan) for data in steps if data.totals.makespan is not None]
    took = sum(length for _, length in spans)
    if took:
        result.completed_per_hour = round(_completed(steps) * 3600 * SECOND / took)
        result.makespan_milliseconds = to_ms(took / len(spans))


def _add_queueing(result: Result, steps: list[StepData]) -> None:
    result.admission_latency = _latency(steps, "admissionLatency").percentiles()
    result.queue_wait = _latency(steps, "queueWait").percentiles()
    result.gate_removal = _latency(steps, "gateRemoval").percentiles()
    result.peak_pending = max(data.replay.peak_pending for data in steps)
    result.preemptions = sum(data.counts.preemptions for data in steps)
    if not any(queue.usage_based_order for queue in steps[0].own_queues.values()):
        result.inversions = sum(data.order.inversions for data in steps)
    if _doubt(steps, Need.SHORT_TIMES):
        return
    if result.preemptions:
        result.preemption_cost = _preemption_cost(steps)
    reactions = Distribution.pooled(data.telemetry.reactions for data in steps)
    if reactions:
        result.reaction_p95_milliseconds = to_ms(reactions.percentile(95))


def _versus(own: Result, steps: list[StepData], direct: list[StepData]) -> VersusDirect | None:
    other = pool(direct, [], [])
    if not (own.turnaround and other.turnaround) or own.partial or other.partial:
        return None
    if any(data.counts.with_workload for data in direct):
        return None
    versus = VersusDirect(
        completion_ratio_basis_points=(own.completion_ratio_basis_points or 0)
        - (other.completion_ratio_basis_points or 0),
        turnaround_p95_milliseconds=own.turnaround.p95_milliseconds - other.turnaround.p95_milliseconds,
        turnaround_p99_milliseconds=own.turnaround.p99_milliseconds - other.turnaround.p99_milliseconds,
    )
    if own.overhead and other.overhead:
        versus.overhead_p50_milliseconds = own.overhead.p50_milliseconds - other.overhead.p50_milliseconds
    if own.completed_per_hour and other.completed_per_hour:
        versus.throughput_basis_points = round(BASIS * (own.completed_per_hour / other.completed_per_hour - 1))
    own_waits = _latency(steps, "firstPod")
    direct_waits = _latency(direct, "firstPod")
    if own_waits and direct_waits:
        versus.queue_wait_p50_milliseconds = to_ms(own_waits.percentile(50)) - to_ms(direct_waits.percentile(50))
    return versus


def _add_times(result: Result, steps: list[StepData], direct: list[StepData], plain: list[StepData]) -> list[Omission]:
    """Adds the figures that need sound times, and gives those that it left out."""
    step = steps[0].step
    _add_rates(result, steps)
    result.turnaround = _latency(steps, "turnaround").percentiles()
    result.overhead = _latency(steps, "overhead").percentiles()
    result.scheduling_latency = _latency(steps, "schedulingLatency").percentiles()
    result.time_split = mean_split([data.reduced(TimeSpent) for data in steps], _completed(steps))
    if step.scenario_type.reports_pods:
        result.pods = _pods(steps, plain)
    if not step.direct:
        _add_queueing(result, steps)
    if direct:
        result.versus_direct = _versus(result, steps, direct)

    omitted = [] if step.direct else queue_results.add_to(result, steps)
    if any(shape.known_duration is None for name, shape in step.shapes.items() if name not in step.unmeasured):
        result.overhead = None
        omitted.append(Omission(figures="overhead", reason="a Job runs its own command, of no known duration"))
    late = _doubt(steps, Need.SHORT_TIMES)
    if late:
        omitted.append(Omission(figures="preemptionCost, reactionP95", reason=late))
    untimed = _untimed(steps)
    if untimed:
        omitted.append(Omission(figures=OF_CONTAINERS, reason=untimed))
    else:
        result.start_latency = _latency(steps, "startLatency").percentiles()
    omitted += step.scenario_type.add_figures(result, steps)
    if result.partial:
        omitted.append(
            Omission(figures="completedPerHour, makespan, quotaUtilisation, queues", reason="a step was cut short")
        )
    return omitted


def _add_observed(result: Result, steps: list[StepData]) -> list[Omission]:
    """A window has no makespan, and one that was cut short is only a shorter window."""
    result.observed = observed_results.of_window(steps)
    omitted = observed_results.omissions(result.observed, steps)
    if not result.submitted:
        return [*omitted, Omission(figures="times, rates and quota use", reason="no Workload was seen")]
    observed_results.add_rates(result, steps)
    result.turnaround = _latency(steps, "turnaround").percentiles()
    _add_queueing(result, steps)
    result.peak_pending = max(data.edges.peak_pending for data in steps)
    if any(data.attempt.queues_changed for data in steps):
        result.inversions = None
        changed = Omission(figures="quotaUtilisation, queues, timeSplit, inversions", reason=QUEUES_CHANGED)
        return [*omitted, changed]
    omitted += queue_results.add_to(result, steps)
    doubt = _first(data.doubt_of_causes for data in steps)
    spent = [data.reduced(TimeSpent) for data in steps]
    split = None if doubt else mean_split(spent, sum(data.edges.explained_completions for data in steps))
    result.time_split = split and split.model_copy(update={"submit_milliseconds": None})
    return [*omitted, Omission(figures="timeSplit", reason=doubt)] if doubt else omitted


def pool(steps: list[StepData], direct: list[StepData], plain: list[StepData]) -> Result:
    """`direct` and `plain` are the steps of the same count without Kueue, and of the type's reference variant."""
    step = steps[0].step
    counts = Counts.pooled(data.counts for data in steps)
    awaited = sum(data.step.awaited_jobs for data in steps)
    lags = [lag for data in steps for lag in data.telemetry.gauges.get(gauges.LAG, ())]
    result = Result(
        scenario=step.scenario,
        variant=step.variant,
        count=step.count,
        repeats=len(steps),
        partial=any(data.cut_short for data in steps) or None,
        submitted=counts.submitted,
        admitted=None if step.direct else counts.admitted,
        completed=counts.completed,
        failed=counts.failed,
        oom_killed=counts.oom_killed if step.has_pods else None,
        completion_ratio_basis_points=BASIS * sum(data.awaited.completed for data in steps) // awaited
        if awaited
        else None,
        recorder_lag_milliseconds=round(max(lags) * 1000) if lags else None,
        retries=sum(data.attempt.retries for data in steps),
    )
    if len(step.shapes) > 1 or step.scenario_type.reports_classes:
        classes = dict.fromkeys(name for data in steps for name in data.classes)
        result.classes = [_class_result(name, steps) for name in classes] or None
    result.control_plane, omitted = control_plane.figures(steps, direct)
    doubt = _doubt(steps, Need.TIMES)
    if doubt:
        omitted.append(Omission(figures="times, rates and preemptions", reason=doubt))
    elif step.watched:
        omitted += _add_observed(result, steps)
    else:
        omitted += _add_times(result, steps, direct, plain)
    result.omitted = omitted or None
    return result
