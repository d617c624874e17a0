"""A Workload is admitted when its admission checks are Ready, and no sooner. One that a check refuses is evicted."""

from kueuebench.analysis import overdue
from kueuebench.analysis.backoffs import Backoffs
from kueuebench.analysis.checks.registry import Answer, not_checkable, passed, step_check
from kueuebench.analysis.faults import FaultFinder
from kueuebench.analysis.layout import Layout
from kueuebench.analysis.reducer import StepContext
from kueuebench.analysis.stalls import MAX_STALL
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import TEARDOWN, Event, EventKind


class AdmissionChecks(FaultFinder):
    """Which checks a Workload needs is read from its queue's spec, since Kueue might leave one off the Workload."""

    kinds: tuple[EventKind, ...] = (
        "check_changed",
        "quota_reserved",
        "admitted",
        "evicted",
        "backoff",
        "quota_released",
        "deleted",
        "workload_created",
    )

    def __init__(self, context: StepContext) -> None:
        own = context.own_queues
        super().__init__(context, applies=any(queue.admission_checks for queue in own) and context.has_full_log)
        if context.coverage and self.applies:
            self.kinds += ("requeued",)
        self.admitted = 0
        self.owed: dict[str, tuple[Event, str]] = {}
        """By Job: the answer that Kueue has yet to act on, and what it must do."""
        self._states: dict[str, dict[str, str]] = {}
        self._backoffs = Backoffs("AdmissionCheck")

    def _needed(self, job: JobTimes) -> set[str]:
        spec = self.context.surroundings.specs.cluster_queues.get(job.cluster_queue or "")
        if spec is None:
            return set(self._states.get(job.name, ()))
        flavors = set((job.flavor or "").split(","))
        rules = (spec.get("admissionChecksStrategy") or {}).get("admissionChecks") or []
        return {rule["name"] for rule in rules if not flavors.isdisjoint(rule.get("onFlavors") or flavors)}

    def _not_ready(self, job: JobTimes) -> list[str]:
        states = self._states.get(job.name, {})
        return sorted(name for name in self._needed(job) if states.get(name) != "Ready")

    def _answered(self, event: Event, job: JobTimes) -> None:
        self._states.setdefault(job.name, {})[event.message or ""] = event.reason or ""
        self.owed.pop(job.name, None)
        if job.holding_since is None or job.last_eviction:
            return
        if event.reason in ("Retry", "Rejected"):
            self.owed[job.name] = (event, f"evicted {job.name}, whose check {event.message} said {event.reason}")
        elif job.checking_since and not self._not_ready(job):
            self.owed[job.name] = (event, f"admitted {job.name}, whose checks were all Ready")

    def take(self, event: Event, job: JobTimes | None) -> None:
        if job is None:
            return
        if early := self._backoffs.take(event):
            self.found(early, event)
        if event.event == "check_changed":
            self._answered(event, job)
        elif event.event == "admitted":
            self.admitted += bool(self._needed(job))
            for name in self._not_ready(job):
                state = self._states.get(job.name, {}).get(name, "absent")
                self.found(f"{job.name} was admitted while its check {name} was {state}", event)
        # Kueue 0.17 leaves a Workload its quota until the end of the backoff that the check asked for.
        if event.event in ("admitted", "evicted", "backoff", "quota_released", "deleted") and event.reason != TEARDOWN:
            self.owed.pop(job.name, None)
        if event.event == "quota_released" and event.reason != "Evicted":
            self._states.pop(job.name, None)


def _may_lack_nodes(data: StepData, job: JobTimes, layout: Layout | None) -> bool:
    """After a check that adds nodes, Kueue tries to place the Job. Only on idle simulated nodes must that succeed."""
    if data.coverage:  # it has no inventory of nodes
        return any(queue.topology_aware for queue in data.own_queues.values())
    flavor = layout.topology_flavor(job.flavor) if layout else None
    if layout is None or flavor is None or job.domains:
        return False
    end = data.attempt.ended_at or 0
    are_busy = any(other.domains and (other.released_at or end) > end - MAX_STALL for other in data.jobs.values())
    return are_busy or not data.surroundings.is_alone or not layout.surely_holds(flavor, job.shape)


@step_check("AdmissionChecksKept", "Correctness", reducer=AdmissionChecks)
def check(data: StepData) -> Answer | None:
    checks = data.reduced(AdmissionChecks)
    if not checks.applies:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    if checks.fault:
        return checks.fault
    for name, (event, owed) in checks.owed.items():
        if answer := overdue.judge(data, event.observed_at, owed, [event]):
            if event.reason == "Ready" and _may_lack_nodes(data, data.jobs[name], checks.context.layout):
                return not_checkable(f"{answer.message}; it may have found no room on the nodes")
            return answer
    if not checks.admitted:
        return not_checkable("no Workload that needs a check was admitted")
    return passed(f"all {checks.admitted} admissions came after their checks were Ready")
