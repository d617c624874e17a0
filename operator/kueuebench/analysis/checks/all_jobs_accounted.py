"""Every Job was sent once and ended once, and none ran without being admitted."""

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes

_ONCE = {"submitted": "sent", "workload_created": "given a Workload", "completed": "ended", "failed": "ended"}


def _repeated(data: StepData) -> dict[str | None, str]:
    awaited: dict[str, set[str | None]] = {what: set(data.jobs) for what in _ONCE.values()}
    twice = {}
    for event in data.events():
        if what := _ONCE.get(event.event):
            if event.job not in awaited[what]:
                twice[event.job] = what
            awaited[what].discard(event.job)
    return twice


def _fault(data: StepData, job: JobTimes, twice: dict[str | None, str]) -> str | None:
    if job.name in twice:
        return f"was {twice[job.name]} twice"
    if job.outcome == "deleted":
        return "was deleted by someone else before it ended"
    if data.cut_short:
        return None
    if job.outcome == "unfinished":
        return "never ended"
    if not data.step.direct and job.admitted_at is None and (job.outcome == "completed" or job.first_pod_at):
        return "ran without being admitted"
    return None


@step_check("AllJobsAccounted", "Correctness")
def check(data: StepData) -> Answer:
    if data.incomplete:
        return not_checkable(data.incomplete)
    twice = _repeated(data)
    faults = [(job, fault) for job in data.jobs.values() if (fault := _fault(data, job, twice))]
    if faults:
        job, fault = faults[0]
        more = f", and {len(faults) - 1} more Jobs are not accounted for" if len(faults) > 1 else ""
        return failed(
            f"{job.name} {fault}{more}", *reversed([event for event in data.events() if event.job == job.name])
        )
    if data.cut_short:
        return not_checkable("a step was cut short")
    if len(data.jobs) != data.step.jobs:
        return failed(f"{len(data.jobs)} Jobs were sent, of {data.step.jobs} planned")
    return passed("every Job was sent once and ended once")
