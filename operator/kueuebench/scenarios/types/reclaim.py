"""One class borrows all that it can. Then another asks for its own quota, and should get it back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kueuebench.api import names, units
from kueuebench.api.answers import Answer, failed, passed
from kueuebench.api.base import Rule
from kueuebench.api.log import Event
from kueuebench.api.plan import Step
from kueuebench.api.queues import Queues
from kueuebench.api.quota import Ledger
from kueuebench.api.scenario_fields import Classes
from kueuebench.api.scenario_type import ScenarioType, StepProof
from kueuebench.scenarios import classes
from kueuebench.scenarios.classes import Resolved
from kueuebench.scenarios.outline import Outline, Size

if TYPE_CHECKING:
    from kueuebench.analysis.scenario import ScenarioData
    from kueuebench.analysis.step import StepData
    from kueuebench.scenarios.context import Context

BORROWER_MS = 600_000
"""It should end only by being preempted."""
OWNER_MS = 10_000
OWNER_MS_PER_JOB = 250
"""The owner's first Job should still run when its last is admitted, or that one needs to reclaim nothing."""


class ReclaimFields(Classes):
    """The borrower, and then the owner."""

    rules = (
        Rule(
            "has(self.classes) && size(self.classes) == 2",
            lambda s: len(s.classes or []) == 2,
            "reclaim needs two classes; list first the one that borrows, then the one that asks for its own quota",
        ),
    )


class ReclaimedProof(StepProof):
    """The owner took quota from the borrower by preemption."""

    events = frozenset({"preempted", "quota_reserved", "quota_released"})

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._borrower, self._owner = step.batches[0].job_class, step.batches[1].job_class
        self._victims: set[str | None] = set()
        self._holding: set[str | None] = set()
        self._most_at_once = 0

    def see(self, event: Event) -> None:
        if event.event == "preempted":
            if event.job_class == self._borrower and event.preemptor:
                self._victims.add(event.job)
        elif event.event == "quota_released":
            self._holding.discard(event.job)
        elif event.job_class == self._owner:
            self._holding.add(event.job)
            self._most_at_once = max(self._most_at_once, len(self._holding))

    def answer(self, data: StepData) -> Answer:
        borrower, owner = self._borrower, self._owner
        if not data.quota_use.has_borrowed(data.queues.local_queues[self.step.batches[0].queue or ""]):
            return failed(
                f"{borrower} was not borrowing when {owner} asked; raise its count, or lengthen its job.duration"
            )
        if not self._victims and data.totals.by_class[owner].waited_for_quota:
            return failed(
                f"no Job of {borrower} was preempted, so {owner} got its quota only as they ended; "
                f"lengthen the job.duration of {borrower}"
            )
        if not self._victims:
            return failed(f"{owner} fitted beside {borrower}, so nothing was reclaimed; raise the counts")
        message = f"{owner} reclaimed its quota from {len(self._victims)} Jobs of {borrower}"
        asked = self.step.batches[1].count
        if self._most_at_once < asked:
            message += f", but held it for at most {self._most_at_once} of its {asked} Jobs at once"
        return passed(message)


def _own_slots(context: Context, each: Resolved) -> int:
    """The Jobs that fit in the queue's nominal quota."""
    name = context.queues.local_queues[each.queues[0]]
    alone = context.queues.cluster_queues[name].model_copy(update={"cohort": None})
    return Ledger(Queues(cluster_queues={name: alone})).room(name, each.shape).slots()


def _check_policy(context: Context, borrower: Resolved, owner: Resolved) -> None:
    theirs, own = (context.queues.local_queues[each.queues[0]] for each in (borrower, owner))
    shown, shown_theirs = names.without_run(own), names.without_run(theirs)
    if own == theirs or context.queues.pool(own) != context.queues.pool(theirs):
        raise context.refuse(
            "NothingToReclaim",
            f"the classes go to ClusterQueues {shown_theirs} and {shown}, which do not lend to each other; "
            "give them two queues of one cohort",
        )
    policy = context.queues.cluster_queues[own].reclaim_within_cohort
    if policy == "Never" or (policy == "LowerPriority" and owner.shape.priority <= borrower.shape.priority):
        why = "" if policy == "Never" else f", and {owner.entry.name} has no higher priority than {borrower.entry.name}"
        raise context.refuse(
            "QueueCannotPreempt",
            f"ClusterQueue {shown} does not get its quota back until the borrower's Jobs end, as its "
            f"preemption.reclaimWithinCohort is {policy}{why}; set that to Any, or time the wait in a mix with waitFor",
        )


class Reclaim(ScenarioType):
    """Measures how long a team waits for its own quota when another has borrowed it."""

    name = "reclaim"
    fields = ReclaimFields
    step_proof = ReclaimedProof
    preempts = True
    reports_classes = True
    needs_one_size = True

    def fills_quota(self, scenario: ScenarioData) -> bool:
        return True

    def least_size(self, outline: Outline) -> Size:
        return classes.least_size(outline)

    def steps(self, context: Context) -> list[Step]:
        first, second = classes.entries(context)
        classes.refuse_fields(context, first, "queues", "waitFor")
        classes.refuse_fields(context, second, "queues", *(["background"] if second.background else []))
        borrower = classes.resolve(context, first, BORROWER_MS)
        owner = classes.resolve(context, second)
        _check_policy(context, borrower, owner)
        borrowed = context.bounded_slots(borrower.queues[0], borrower.shape)
        if borrowed <= _own_slots(context, borrower):
            raise context.refuse(
                "NothingToReclaim",
                f"{first.name} cannot borrow enough for one more Job than its own quota holds; make its Jobs smaller, "
                "or look at its queue's borrowingLimit and the others' lendingLimit",
            )
        context.bounded_slots(owner.queues[0], owner.shape)
        owned = _own_slots(context, owner)
        if not owned:
            raise context.refuse(
                "NothingToReclaim", f"no Job of {second.name} fits in its queue's nominal quota; make its Jobs smaller"
            )
        count = second.count or owned
        owner = classes.resolve(context, second, min(OWNER_MS + OWNER_MS_PER_JOB * count, BORROWER_MS // 2))
        stages = {
            first.name: classes.stage_of(first).model_copy(update={"background": first.background is not False}),
            second.name: classes.stage_of(second).model_copy(update={"wait_for": second.wait_for or first.name}),
        }
        classes.check_order(context, stages)
        batches = borrower.batches(context, first.count or borrowed) + owner.batches(context, count)
        lasts = units.format_duration(owner.shape.duration_milliseconds)
        context.note(
            f"{first.name} sends {batches[0].count} Jobs, and then {second.name} sends {count} that run for {lasts}"
        )
        shapes = {first.name: borrower.shape, second.name: owner.shape}
        return [context.step(sum(batch.count for batch in batches), shapes, batches, stages=stages)]
