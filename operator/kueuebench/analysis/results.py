"""The figures of one scenario, variant and count, pooled over its repeats."""

from collections.abc import Iterable, Iterator

from kueuebench.analysis import control_plane, telemetry
from kueuebench.analysis.split import mean_split
from kueuebench.analysis.stats import mean_ms, percentiles, to_ms
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import SECOND
from kueuebench.api.results import ClassResult, Omission, Pods, PreemptionCost, Result, VersusDirect

BASIS = 10_000
OF_CONTAINERS = (
    "containers' times: timeSplit.start, run and exitReport; pods.scheduleToRun, startup and gangStart; "
    "preemptionCost.lostCpu and victimsNotStarted"
)


def _between(pairs: Iterable[tuple[int | None, int | None]]) -> Iterator[int]:
    return (end - start for start, end in pairs if start is not None and end is not None)


def _jobs(steps: list[StepData]) -> list[JobTimes]:
    return [job for data in steps for job in data.jobs.values()]


def _admission_latencies(jobs: list[JobTimes]) -> Iterator[int]:
    return _between((job.submitted_at, job.admitted_at) for job in jobs)


def _turnarounds(jobs: list[JobTimes]) -> Iterator[int]:
    return (job.turnaround for job in jobs if job.turnaround is not None)


def _class_result(name: str, jobs: list[JobTimes], timed: bool) -> ClassResult:
    result = ClassResult(
        name=name,
        submitted=len(jobs),
        admitted=sum(job.admitted_at is not None for job in jobs),
        completed=sum(job.outcome == "completed" for job in jobs),
    )
    if timed:
        result.preemptions = sum(job.preemptions for job in jobs)
        result.admission_latency = percentiles(_admission_latencies(jobs))
        result.mean_admission_milliseconds = mean_ms(_admission_latencies(jobs))
        result.mean_last_admission_milliseconds = mean_ms(
            _between((job.workload_created_at, job.last_admitted_at) for job in jobs)
        )
        result.turnaround = percentiles(_turnarounds(jobs))
    return result


def _untimed(steps: list[StepData]) -> str | None:
    return next((data.timeline.untimed for data in steps if data.timeline.untimed), None)


def _preemption_cost(steps: list[StepData], jobs: list[JobTimes]) -> PreemptionCost:
    cost = PreemptionCost(
        time_to_free_quota=percentiles(time for data in steps for time in data.timeline.times_to_free),
        time_to_stop=percentiles(time for data in steps for time in data.timeline.times_to_stop),
        time_to_readmit=percentiles(time for data in steps for time in data.timeline.times_to_readmit),
        loops=sum(job.preemptions > 1 for job in jobs),
    )
    if not _untimed(steps):
        cost.lost_cpu_milliseconds = round(sum(data.timeline.lost_cpu for data in steps) / SECOND)
        if not steps[0].step.bare:
            cost.victims_not_started = sum(data.timeline.victims_not_started for data in steps)
    return cost


def _scheduling_times(steps: list[StepData]) -> list[int]:
    return list(_between((pod.created_at, pod.scheduled_at) for data in steps for pod in data.timeline.pods))


def _pods(steps: list[StepData], plain: list[StepData]) -> Pods:
    pods = [pod for data in steps for pod in data.timeline.pods]
    bound = [[pod for pod in data.timeline.pods if pod.scheduled_at] for data in steps]
    took = sum(
        max(pod.scheduled_at or 0 for pod in some) - min(pod.created_at for pod in some) for some in bound if some
    )
    own, usual = _scheduling_times(steps), _scheduling_times(plain)
    result = Pods(
        scheduled_per_minute=round(len(own) * 60 * SECOND / took) if took else None,
        create_to_schedule=percentiles(own),
    )
    if not _untimed(steps):
        result.schedule_to_run = percentiles(_between((pod.scheduled_at, pod.started_at) for pod in pods))
        result.startup = percentiles(_between((pod.created_at, pod.started_at) for pod in pods))
    if own and sum(usual) and not any(data.hole for data in plain):
        result.versus_plain_basis_points = round(BASIS * (sum(own) / len(own)) / (sum(usual) / len(usual)))
    return result


def _rates(result: Result, steps: list[StepData]) -> None:
    sends = [[job.submitted_at for job in data.jobs.values()] for data in steps]
    if sending := sum(max(times) - min(times) for times in sends if times):
        result.sent_per_minute = round(sum(len(times) - 1 for times in sends if times) * 60 * SECOND / sending)
    if result.partial:
        return
    spans = [(data, span[1] - span[0]) for data in steps if (span := data.timeline.span)]
    if took := sum(length for _, length in spans):
        result.completed_per_hour = round(result.completed * 3600 * SECOND / took)
        result.makespan_milliseconds = to_ms(took / len(spans))
    if offered := sum(length * queue.nominal("cpu") for data, length in spans for queue in data.own_queues.values()):
        result.quota_utilisation_basis_points = round(BASIS * sum(data.replay.held_cpu for data, _ in spans) / offered)


def _timings(result: Result, steps: list[StepData], jobs: list[JobTimes], plain: list[StepData]) -> None:
    step = steps[0].step
    _rates(result, steps)
    result.turnaround = percentiles(_turnarounds(jobs))
    result.overhead = percentiles(
        job.turnaround - job.shape.duration_milliseconds * 1000 for job in jobs if job.turnaround is not None
    )
    result.scheduling_latency = percentiles(
        job.scheduling_latency for job in jobs if job.scheduling_latency is not None
    )
    result.time_split = mean_split(jobs, bare=step.bare)
    if step.scenario_type.reports_pods:
        result.pods = _pods(steps, plain)
    if step.direct:
        return
    result.admission_latency = percentiles(_admission_latencies(jobs))
    result.queue_wait = percentiles(_between((job.workload_created_at, job.reserved_at) for job in jobs))
    result.peak_pending = max(data.replay.peak_pending for data in steps)
    result.preemptions = sum(job.preemptions for job in jobs)
    if not any(queue.usage_based_order for queue in steps[0].own_queues.values()):
        result.inversions = sum(data.order.inversions for data in steps)
    if result.preemptions:
        result.preemption_cost = _preemption_cost(steps, jobs)
    reactions = percentiles(
        round(value * SECOND) for data in steps for value in data.telemetry.gauges.get(telemetry.REACTION, ())
    )
    result.reaction_p95_milliseconds = reactions.p95_milliseconds if reactions else None


def _versus(own: Result, own_jobs: list[JobTimes], direct: list[StepData]) -> VersusDirect | None:
    other = pool(direct, [], [])
    if not (own.turnaround and other.turnaround and own.overhead and other.overhead) or own.partial or other.partial:
        return None
    if any(job.workload_created_at for job in _jobs(direct)):
        return None
    waits = [
        percentiles(_between((job.submitted_at, job.first_pod_at) for job in jobs))
        for jobs in (own_jobs, _jobs(direct))
    ]
    throughput = (
        own.completed_per_hour and other.completed_per_hour and own.completed_per_hour / other.completed_per_hour
    )
    return VersusDirect(
        throughput_basis_points=round(BASIS * (throughput - 1)) if throughput else None,
        completion_ratio_basis_points=(own.completion_ratio_basis_points or 0)
        - (other.completion_ratio_basis_points or 0),
        turnaround_p95_milliseconds=own.turnaround.p95_milliseconds - other.turnaround.p95_milliseconds,
        turnaround_p99_milliseconds=own.turnaround.p99_milliseconds - other.turnaround.p99_milliseconds,
        overhead_p50_milliseconds=own.overhead.p50_milliseconds - other.overhead.p50_milliseconds,
        queue_wait_p50_milliseconds=waits[0].p50_milliseconds - waits[1].p50_milliseconds
        if waits[0] and waits[1]
        else None,
    )


def pool(steps: list[StepData], direct: list[StepData], plain: list[StepData]) -> Result:
    """`direct` and `plain` are the steps of the same count without Kueue, and without a placement rule."""
    step, jobs = steps[0].step, _jobs(steps)
    completed = sum(job.outcome == "completed" for job in jobs)
    lags = [lag for data in steps for lag in data.telemetry.gauges.get(telemetry.LAG, ())]
    result = Result(
        scenario=step.scenario,
        variant=step.variant,
        count=step.count,
        repeats=len(steps),
        partial=any(data.cut_short for data in steps) or None,
        submitted=len(jobs),
        admitted=None if step.direct else sum(job.admitted_at is not None for job in jobs),
        completed=completed,
        failed=sum(job.outcome in ("failed", "deleted") for job in jobs),
        oom_killed=None if step.bare else sum(job.oom_killed for job in jobs),
        completion_ratio_basis_points=BASIS * completed // sum(data.step.jobs for data in steps),
        recorder_lag_milliseconds=round(max(lags) * 1000) if lags else None,
        retries=sum(data.attempt.retries for data in steps),
    )
    result.control_plane, omitted = control_plane.figures(steps, direct)
    if hole := next((data.hole for data in steps if data.hole), None):
        omitted.append(Omission(figures="times, rates and preemptions", reason=hole))
    else:
        _timings(result, steps, jobs, plain)
        result.versus_direct = _versus(result, jobs, direct) if direct else None
        if late := next((data.late for data in steps if data.late), None):
            result.preemption_cost = result.reaction_p95_milliseconds = None
            omitted.append(Omission(figures="preemptionCost, reactionP95", reason=late))
        if untimed := _untimed(steps):
            omitted.append(Omission(figures=OF_CONTAINERS, reason=untimed))
        omitted += step.scenario_type.add_figures(result, steps)
        if result.partial:
            omitted.append(
                Omission(figures="completedPerHour, makespan, quotaUtilisation", reason="a step was cut short")
            )
    if len(step.shapes) > 1 or step.scenario_type.reports_classes:
        result.classes = [
            _class_result(name, [job for job in jobs if job.job_class == name], not hole) for name in step.shapes
        ]
    result.omitted = omitted or None
    return result
