"""A gang scheduler would not place some pods without the rest."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import ABANDONED, ADDED, BOUND, signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase

CAUSE = Cause(
    "GangIncomplete",
    "Check that the PodGroup's minimum is no more than the Job's pods, and that the nodes have room for all at once.",
    shown_by="scheduler",
    agrees_with=("Scheduler",),
    holds_up="start",
)
INCOMPLETE = signature(
    r"tasks in gang unschedulable|cannot find enough sibling pods|gets rejected due to Pod", "scheduler"
)
CAUSE.when_said(INCOMPLETE, 81, "A gang's pods could not all be placed at once.")


@CAUSE.in_logs
def incomplete(case: Case) -> Iterator[Hit]:
    for entry in case.stuck(INCOMPLETE, BOUND, ADDED, ABANDONED):
        yield Hit(
            73, f"The gang of {entry.subject or 'a pod'} could not be placed all at once.", cite([entry], INCOMPLETE)
        )


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    if run.stuck("Pod", "Unschedulable|Unscheduled") and (
        found := run.of("Pod", saying=INCOMPLETE) + run.of("Event", saying=INCOMPLETE)
    ):
        yield Hit(84, f"A gang's pods could not all be placed at once ({found[0].words}).", cite_facts(found))
