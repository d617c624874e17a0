"""With nothing arriving and nothing finishing, preemptions come to an end."""

from kueuebench.analysis.checks.registry import Answer, not_checkable, passed, step_check
from kueuebench.analysis.faults import FaultFinder
from kueuebench.analysis.reducer import StepContext
from kueuebench.analysis.step import StepData
from kueuebench.analysis.timeline import JobTimes
from kueuebench.api.log import Event, EventKind

LOOP = 4
"""Times that one Job preempts the same other. A victim can win the race for its own quota once or twice."""


class Rounds(FaultFinder):
    """Counts each pair of preemptor and victim since the last thing that gave Kueue cause to decide again."""

    kinds: tuple[EventKind, ...] = ("preempted", "workload_created", "quota_released")

    def __init__(self, context: StepContext) -> None:
        own = context.own_queues
        preempts = any({queue.within_cluster_queue, queue.reclaim_within_cohort} != {"Never"} for queue in own)
        super().__init__(context, applies=preempts)
        self._pairs: dict[str, dict[tuple[str | None, str], list[Event]]] = {}
        """By pool."""

    @classmethod
    def made_for(cls, context: StepContext) -> "Rounds":
        return _ObservedRounds(context) if context.coverage else cls(context)

    def take(self, event: Event, job: JobTimes | None) -> None:
        if not (self._pairs or event.preemptor) or event.cluster_queue not in self.context.queues.cluster_queues:
            return
        pool = self.context.queues.pool(event.cluster_queue or "")
        if event.preemptor:
            times = self._pairs.setdefault(pool, {}).setdefault((event.job, event.preemptor), [])
            times.append(event)
            if len(times) == LOOP:
                message = f"{event.preemptor} preempted {event.job} {LOOP} times, while nothing arrived or finished"
                self.found(message, *times)
        elif job and _is_news(event, job):
            self._pairs.pop(pool, None)


class _ObservedRounds(Rounds):
    """Other people also change priorities and take Workloads back, and anything may have happened in a gap."""

    kinds = (*Rounds.kinds, "watch_resumed", "reprioritized", "workload_deleted")

    def take(self, event: Event, job: JobTimes | None) -> None:
        if event.event in Rounds.kinds:
            super().take(event, job)
        else:
            self._pairs.clear()


def _is_news(event: Event, job: JobTimes) -> bool:
    """A victim's leaving is part of the loop, and so is the new Workload of a plain pod that is sent again."""
    if event.event == "workload_created":
        return not job.preempted
    was_preempted = job.last_eviction is not None and job.last_eviction[0] == "Preempted"
    return event.event == "quota_released" and not (event.reason == "Evicted" and was_preempted)


@step_check("NoPreemptionLoop", "Correctness", reducer=Rounds)
def check(data: StepData) -> Answer | None:
    if data.step.direct or not data.counts.preemptions:
        return None
    doubt = data.unsound or ("other people's Workloads came and went unrecorded" if data.others else data.unseen_use)
    if doubt:
        return not_checkable(doubt)
    return data.reduced(Rounds).fault or passed("no Job preempted the same victim again and again")
