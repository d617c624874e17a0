"""No flavor of the queue could ever take the Workload."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import ADMITTED, WORKLOAD_DELETED, signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase, total

CAUSE = Cause(
    "CanNeverFit",
    "Make the Job's requests, selectors and tolerations agree with the ClusterQueue's resources, quota and flavors.",
    shown_by="kueue",
    holds_up="admission",
    on_purpose=r"(not|n't|never) (be )?(fit|admit)|inadmissible|exceed|too (big|large)",
)
NEVER = signature(
    r"unavailable in ClusterQueue|(>|u003e) maximum capacity|untolerated taint .* in flavor"
    r"|flavor \S+ doesn.{1,6}t match node affinity|NoMatchingFlavor|ExceedsMaxQuota",
    "kueue",
)


def _is_hopeless(text: str) -> bool:
    """Kueue gives a reason for each flavor. One that is only full will take the Workload later."""
    return "insufficient unused quota" not in text


@CAUSE.in_logs
def never(case: Case) -> Iterator[Hit]:
    if said := [entry for entry in case.said(NEVER) if _is_hopeless(entry.text)]:
        yield Hit(80, "A Workload fits no flavor of its ClusterQueue, even when that is empty.", cite(said[:1], NEVER))
    for entry in case.stuck(NEVER, ADMITTED, WORKLOAD_DELETED):
        if _is_hopeless(entry.text):
            message = f"{entry.subject or 'A Workload'} fits no flavor of its ClusterQueue, even when that is empty."
            yield Hit(66, message, cite([entry], NEVER))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    if found := [fact for fact in run.stuck("Workload", "Pending", NEVER) if _is_hopeless(fact.words)]:
        yield Hit(80, f"{total(found)} Workloads can never be admitted ({found[0].words}).", cite_facts(found))
