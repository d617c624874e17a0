"""Every Job was sent once and ended once, and none ran without being admitted."""

from collections import deque

from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.delivery import Need
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.answers import MAX_EVIDENCE


def _fault_so_far(job: JobTimes, *, is_replaced: bool) -> str | None:
    if job.sends > 1:
        return "was sent twice"
    if job.workloads > 1 + (job.evictions if is_replaced else 0):
        return "was given a Workload twice"
    if job.endings > 1:
        return "was ended twice"
    if job.outcome == "deleted":
        return "was deleted by someone else before it ended"
    return None


def _fault_at_the_end(job: JobTimes, *, queued: bool) -> str | None:
    if job.outcome == "unfinished":
        return "never ended"
    if queued and job.admitted_at is None and (job.outcome == "completed" or job.first_pod_at):
        return "ran without being admitted"
    return None


class Accounts(Reducer):
    """Counts the Jobs that are not accounted for, and keeps the first."""

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.faults = 0
        self.first: tuple[str, str] | None = None
        """Its name and its fault."""

    def take_rows(self, jobs: list[JobTimes]) -> None:
        step = self.context.step
        background = step.background
        for job in jobs:
            fault = _fault_so_far(job, is_replaced=step.kind.is_replaced)
            # The log stops in the midst of the background's life.
            if fault is None and not self.context.cut_short and job.job_class not in background:
                fault = _fault_at_the_end(job, queued=not step.direct)
            if fault:
                self.faults += 1
                self.first = self.first or (job.name, fault)


@step_check("AllJobsAccounted", "Correctness", reducer=Accounts)
def check(data: StepData) -> Answer | None:
    if data.step.watched:
        return None
    doubt = data.doubt(Need.ORDER)
    if doubt:
        return not_checkable(doubt)
    accounts = data.reduced(Accounts)
    if accounts.first:
        name, fault = accounts.first
        more = f", and {accounts.faults - 1} more Jobs are not accounted for" if accounts.faults > 1 else ""
        last_events = deque((event for event in data.events() if event.job == name), MAX_EVIDENCE)
        return failed(f"{name} {fault}{more}", *reversed(last_events))
    if data.cut_short:
        return not_checkable("a step was cut short")
    if data.awaited.submitted != data.step.awaited_jobs:
        return failed(f"{data.awaited.submitted} Jobs were sent, of {data.step.awaited_jobs} planned")
    if data.step.background:
        return passed("every Job was sent once, and all but the background ended once")
    return passed("every Job was sent once and ended once")
