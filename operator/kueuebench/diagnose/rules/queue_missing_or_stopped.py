"""The Workload's queue does not exist, is stopped, or does not take its namespace."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import ADMITTED, TRIED, WORKLOAD_DELETED, signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase, total

CAUSE = Cause(
    "QueueMissingOrStopped",
    "Create the queues and wait until they are Active before the Job; check stopPolicy, flavors and namespaceSelector.",
    run_advice="Set the queue's stopPolicy to None, or restore what it lacks, then apply the run again",
    shown_by="kueue",
    holds_up="admission",
    on_purpose=r"inactive|\bstop|\bhold\b|(not|n't) exist|non-?exist|missing",
)
CLOSED = signature(
    r"(Local|Cluster)Queue (\S+ )?(doesn.{1,6}t exist|is inactive|is stopped|not found)|missing (Local|Cluster)Queue"
    r"|match ClusterQueue selector|(Local|Cluster)QueueStopped|[Rr]eason\W+(Misconfigured|Suspended)\W",
    "kueue",
)


@CAUSE.in_logs
def closed(case: Case) -> Iterator[Hit]:
    # Suspended is also the reason on every Job that waits, so it counts only on a Workload's QuotaReserved.
    text = case.failure.actual
    for index, entry in enumerate(text):
        nearby = " ".join(other.text for other in text[max(0, index - 8) : index + 4])
        if entry in CLOSED and ("Suspended" not in entry.text or "QuotaReserved" in nearby):
            yield Hit(82, "A Workload's queue was missing or not active.", cite([entry], CLOSED))
    for entry in case.stuck(CLOSED, ADMITTED, WORKLOAD_DELETED, TRIED):
        message = f"The queue of {entry.subject or 'a Workload'} was missing or not active, and it was never admitted."
        yield Hit(67, message, cite([entry], CLOSED))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    queues, waiting = run.stuck("LocalQueue", "Inactive|Missing"), run.stuck("Workload", "Pending|Evicted", CLOSED)
    held = total(run.of("Workload", "Pending|Evicted|Unevaluated"))
    if held and (found := queues + waiting):
        message = f"The queue was stopped or missing while {held} Workloads waited in it ({found[0].words})."
        yield Hit(90, message, cite_facts(queues, waiting))
