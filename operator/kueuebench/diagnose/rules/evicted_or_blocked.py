"""Kueue took the Workload's admission back, or holds admissions until other pods are ready."""

import re
from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import ADMITTED, WORKLOAD_DELETED, signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase, total

CAUSE = Cause(
    "EvictedOrBlocked",
    "For a PodsReady timeout, find why the pods were slow or raise it. For a preemption, find who shares the quota.",
    shown_by="kueue",
    deeper=("PodDoesNotFitANode", "Image", "StartFailure"),
    holds_up="admission",
    on_purpose=r"preempt|evict|push(es)? out|reclaim|pods ?ready|requeu|back ?off",
)
EVICTED = signature(
    r"[Ee]xceed(ed|ing) the PodsReady timeout|Preempted to accommodate"
    r"|[Ww]aiting for all admitted workloads to be in (the )?PodsReady condition|WaitingForPodsReady",
    "kueue",
)
_OVER = re.compile(r"Previously: |Finished waiting")


@CAUSE.in_logs
def evicted(case: Case) -> Iterator[Hit]:
    if said := [entry for entry in case.said(EVICTED) if not _OVER.search(entry.text)]:
        yield Hit(76, "A Workload was evicted, or held back until other pods are ready.", cite(said[:1], EVICTED))
    for entry in case.stuck(EVICTED, ADMITTED, WORKLOAD_DELETED):
        if not _OVER.search(entry.text) and '"reason": "PreemptedWorkload"' not in entry.text:
            message = f"{entry.subject or 'A Workload'} was evicted or held back {entry.when}, and not admitted after."
            yield Hit(60, message, cite([entry], EVICTED))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    found = run.stuck("Workload", "Pending|Evicted|Deactivated", EVICTED)
    if run.step.scenario_type.preempts:
        found = [fact for fact in found if "Preempted" not in fact.words]
    if found:
        yield Hit(72, f"{total(found)} Workloads were evicted or held back ({found[0].words}).", cite_facts(found))
