"""Every victim was one that the preemptor's ClusterQueue allows it to take."""

from collections import deque
from itertools import takewhile
from typing import NamedTuple

from kueuebench.analysis.borrowing import SLACK, Borrowing
from kueuebench.analysis.checks.registry import Answer, failed, not_checkable, passed, step_check
from kueuebench.analysis.delivery import Need
from kueuebench.analysis.preemption_bounds import Bounds, Suspect
from kueuebench.analysis.reducer import Reducer, StepContext
from kueuebench.analysis.stalls import MAX_STALL
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event

_FAIR = "InCohortFairSharing"
_RECLAIM = "InCohortReclamation"
_MAY_BE_ADDED = ("cpu", "memory", "ephemeral-storage")
"""By a LimitRange, or as a pod's overhead."""
_REASONS = ("InClusterQueue", _RECLAIM, "InCohortReclaimWhileBorrowing", _FAIR)


def _objection(context: StepContext, reason: str | None, victim: JobTimes, preemptor: JobTimes) -> str | None:
    queues = context.queues
    own, other = preemptor.cluster_queue or "", victim.cluster_queue or ""
    policy = queues.cluster_queues[own]
    low, high = victim.priority or 0, preemptor.priority or 0
    priorities = f"the victim's priority is {low} and the preemptor's {high}"
    if reason == "InClusterQueue":
        rule = policy.within_cluster_queue
        queued_at = context.queued_at(preemptor) or preemptor.created_stamp
        newer = rule == "LowerOrNewerEqualPriority" and low == high and victim.created_stamp > queued_at
        if own != other:
            return "they are in different ClusterQueues"
        return None if rule != "Never" and (low < high or newer) else f"withinClusterQueue is {rule}, and {priorities}"
    if own == other or queues.pool(own) != queues.pool(other):
        return "they are not in two ClusterQueues of one cohort"
    rule = policy.reclaim_within_cohort
    if rule == "Never" or (rule == "LowerPriority" and low >= high):
        return f"reclaimWithinCohort is {rule}, and {priorities}"
    if reason == _FAIR and context.configuration is not None and "fairSharing" not in context.configuration:
        return "Kueue's Configuration has no fairSharing"
    if reason == "InCohortReclaimWhileBorrowing":
        most = policy.max_priority_threshold
        if policy.borrow_within_cohort != "LowerPriority" or low >= high or (most is not None and low > most):
            return f"borrowWithinCohort is {policy.borrow_within_cohort} with threshold {most}, and {priorities}"
    return None


class _Reclaim(NamedTuple):
    """A preemption across queues that the policy allows, if the victim's side was borrowing."""

    event: Event
    preemptor_queue: str
    since: int
    """Kueue decided on it no sooner than this."""
    suspect: Suspect | None
    resources: set[str] | None
    """All that the preemptor can have been short of, if that is known."""


class Preemptions(Reducer):
    """Judges each preemption by what the two Workloads and their queues were at that moment."""

    kinds = ("preempted", "quota_reserved", "quota_reclaimed", "quota_released")

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self.legal = 0
        self.unknown = 0
        self.in_gaps = 0
        """Observed preemptions that were in a gap, or too near to one or to the start to tell who borrowed."""
        self.across_queues = False
        self.shares_unjudged = 0
        self.first_illegal: tuple[Event, str] | None = None
        """The event, and what is wrong with it."""
        self.first_by_usage: tuple[Event, str] | None = None
        """Likewise, of a victim whose side did not borrow enough. It holds only if the log has all the usage."""
        settings = context.configuration or {}
        strategies = (settings.get("fairSharing") or {}).get("preemptionStrategies") or []
        self._bounds = Bounds(context.queues, strategies) if len(context.queues.own) > 1 else None
        self._knows_charges = context.configuration is not None and not (settings.get("resources") or {}).get(
            "transformations"
        )
        self._borrowing = Borrowing(context.queues) if len(context.queues.own) > 1 else None
        self._reclaims: deque[_Reclaim] = deque()

    def _is_known(self, job: JobTimes) -> bool:
        return job.workloads > 0 and job.cluster_queue in self.context.queues.cluster_queues and not job.reprioritized

    def take(self, event: Event, job: JobTimes | None) -> None:
        while self._reclaims and self._reclaims[0].event.observed_at + SLACK < event.observed_at:
            self._judge_reclaim(self._reclaims.popleft())
        if event.event == "preempted":
            self._judge(event, job)
        elif self._borrowing:
            self._borrowing.take(event)
            if self._bounds:
                self._bounds.take(event)

    def _judge(self, event: Event, job: JobTimes | None) -> None:
        preemptor = self.context.job(event.preemptor) if event.preemptor else None
        coverage = self.context.coverage
        if coverage and coverage.is_late(event.observed_at):
            self.in_gaps += 1
            return
        if not (job and preemptor and self._is_known(job) and self._is_known(preemptor) and event.reason in _REASONS):
            self.unknown += 1
            return
        objection = _objection(self.context, event.reason, job, preemptor)
        if objection:
            self.first_illegal = self.first_illegal or (event, objection)
            return
        self.legal += 1
        if event.reason != "InClusterQueue":
            self.across_queues = True
            since = (preemptor.released_at or preemptor.submitted_at) - SLACK
            is_bounded = event.reason in (_FAIR, _RECLAIM)
            suspect = self._bounds.suspect(event, preemptor, since) if self._bounds and is_bounded else None
            asked = {*preemptor.shape.charge, *_MAY_BE_ADDED} if self._knows_charges else None
            self._reclaims.append(_Reclaim(event, preemptor.cluster_queue or "", since, suspect, asked))

    def _judge_reclaim(self, reclaim: _Reclaim) -> None:
        if self.first_by_usage or not (self._borrowing and self._bounds):
            return
        victim = reclaim.event.cluster_queue or ""
        shield = self._borrowing.within_quota(victim, reclaim.preemptor_queue, reclaim.since, reclaim.resources)
        objection = f"{shield} was not borrowing" if shield else None
        if reclaim.suspect and not objection:
            judge = (
                self._bounds.against_strategies if reclaim.event.reason == _FAIR else self._bounds.against_reclaiming
            )
            objection = judge(reclaim.suspect)
        if objection:
            at = reclaim.event.observed_at
            coverage = self.context.coverage
            if coverage and not coverage.is_clear(max(reclaim.since, at - MAX_STALL), at + SLACK):
                self.legal -= 1
                self.in_gaps += 1
            else:
                self.first_by_usage = (reclaim.event, objection)

    def finish(self) -> None:
        while self._reclaims:
            self._judge_reclaim(self._reclaims.popleft())
        self._borrowing = None
        self.shares_unjudged = self._bounds.unjudged if self._bounds else 0
        self._bounds = None


def _creations(data: StepData, preempted: Event) -> list[Event]:
    """Of the victim's Workload and of the preemptor's."""
    jobs = (preempted.job, preempted.preemptor)
    earlier = takewhile(lambda event: event != preempted, data.events())
    found = {event.job: event for event in earlier if event.event == "workload_created" and event.job in jobs}
    return [found[job] for job in jobs if job in found]


@step_check("PreemptionLegal", "Correctness", reducer=Preemptions)
def check(data: StepData) -> Answer | None:
    if data.step.direct:
        return None
    if data.unsound:
        return not_checkable(data.unsound)
    found = data.reduced(Preemptions)
    doubt = data.unseen_use or data.doubt_of_configuration or data.doubt(Need.SHORT_TIMES)
    illegal = found.first_illegal or (None if doubt else found.first_by_usage)
    if illegal and illegal[0].reason == _FAIR and data.doubt_of_configuration:
        return not_checkable(data.doubt_of_configuration)
    if illegal:
        event, objection = illegal
        message = f"{event.preemptor} preempted {event.job} ({event.reason}), but {objection}"
        return failed(message, event, *_creations(data, event))
    if evicted := data.interference.others_preempted:
        return not_checkable(f"the run preempted {evicted} Workloads of other people, which its log does not describe")
    if not data.counts.preemptions:
        return passed("no Workload was preempted")
    if found.in_gaps:
        return not_checkable(f"{found.in_gaps} preemptions were at the start or at a gap; {found.legal} were legal")
    if found.unknown:
        stranger = "was not observed" if data.coverage else "is not the run's"
        return not_checkable(
            f"{found.unknown} preemptions were by a Workload that {stranger}, after a change of priority, or "
            f"for an unknown reason; {found.legal} were legal"
        )
    if found.first_by_usage:
        return not_checkable(f"the log does not show that every victim's queue borrowed enough, and {doubt}")
    if data.coverage and data.unseen_use and found.across_queues:
        return not_checkable(f"all {found.legal} preemptions follow the priorities, but {data.unseen_use}")
    rest = f"; the shares of {found.shares_unjudged} were not compared" if found.shares_unjudged else ""
    return passed(f"all {found.legal} preemptions follow the queue's policy{rest}")
