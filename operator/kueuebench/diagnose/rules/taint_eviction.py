"""A pod was deleted because its node got a NoExecute taint."""

from collections.abc import Iterator

from kueuebench.diagnose import outage
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase

CAUSE = Cause(
    "TaintEviction",
    "Find what tainted the node, such as another test or the node going NotReady, and keep the two apart.",
    shown_by="controller-manager",
    holds_up="start",
    on_purpose=r"taint",
)
EVICTED = signature(
    r"TaintManagerEviction|DeletionByTaintManager|NoExecuteTaintManager is deleting"
    r"|taint_eviction.go:\d+\] .Deleting pod",
    "controller-manager",
    "kubelet",
)
_CALLED_OFF = "Cancelling deletion"


@CAUSE.in_logs
def evicted(case: Case) -> Iterator[Hit]:
    if said := [entry for entry in case.said(EVICTED) if _CALLED_OFF not in entry.text]:
        yield Hit(83, "A pod was evicted by a taint on its node.", cite(said[:1], EVICTED))
    kueue = [entry for entry in case.logged(EVICTED) if outage.is_kueue(entry.subject) and case.during_wait(entry)]
    for entry in case.own(EVICTED) + kueue:
        if _CALLED_OFF not in entry.text:
            message = f"{entry.subject or 'A pod'} was evicted {entry.when} by a taint on its node."
            yield Hit(74, message, cite([entry], EVICTED))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    found = [fact for fact in run.of("Event", saying=EVICTED) if _CALLED_OFF not in fact.words]
    if found and (run.is_stuck or run.of("Job", "Failed")):
        yield Hit(83, "Pods were evicted by a taint on their node.", cite_facts(found))
