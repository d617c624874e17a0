"""Workloads that could run wait behind one that cannot."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.signatures import ADMITTED, TRIED, WORKLOAD_CREATED, WORKLOAD_DELETED, signature
from kueuebench.diagnose.rules.registry import LEAD, Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase, total

CAUSE = Cause(
    "HeadOfLine",
    "Use BestEffortFIFO, or remove, shrink or make room for the Workload at the head of the queue.",
    shown_by="kueue",
    holds_up="admission",
    on_purpose=r"strict ?fifo|block",
)
REQUEUED = signature(r'Workload re-queued["\t]', "kueue", anywhere=True)
UPDATED = signature(r"Workload update event", "kueue")
MIN_REQUEUES = 3
DEEP = 20


def _unevaluated(case: Case) -> list[Entry]:
    def looked_at(workload: str | None) -> bool:
        later = case.about(workload, TRIED, REQUEUED, ADMITTED, WORKLOAD_DELETED)
        return any(entry.time <= case.failed_at for entry in later)

    created = {entry.subject: entry for entry in case.own(WORKLOAD_CREATED)}
    return (
        [] if case.crowded or not case.expects_progress else [e for e in created.values() if not looked_at(e.subject)]
    )


@CAUSE.in_logs
def blocked(case: Case) -> Iterator[Hit]:
    behind = _unevaluated(case)
    by_queue: dict[str | None, list[Entry]] = {}
    for entry in filter(case.during_wait, case.logged(REQUEUED)):
        by_queue.setdefault(lines.field(entry.text, "clusterQueue"), []).append(entry)
    for queue, requeues in by_queue.items():
        head = requeues[-1]
        if len(requeues) < MIN_REQUEUES or any(entry.subject != head.subject for entry in requeues):
            continue
        if any(head.time < entry.time <= case.failed_at for entry in case.about(head.subject, ADMITTED)):
            continue
        waiting = []
        for entry in behind:
            queues = {lines.field(e.text, "clusterQueue") for e in case.about(entry.subject, WORKLOAD_CREATED, UPDATED)}
            if (queue and queue in queues) or (queues == {None} and case.is_own(head)):
                waiting.append(entry)
        if waiting:
            message = (
                f"Kueue tried {head.subject} again and again, and never looked at {waiting[0].subject}, "
                f"which was behind it in the ClusterQueue {queue}."
            )
            yield Hit(83, message, cite(requeues, REQUEUED) + cite(waiting, WORKLOAD_CREATED))
        elif case.is_own(head):
            yield Hit(LEAD, f"Kueue tried {head.subject} again and again.", cite(requeues, REQUEUED))


@CAUSE.in_logs
def draining(case: Case) -> Iterator[Hit]:
    admitted = list({entry.subject: entry for entry in case.own(ADMITTED) if case.during_wait(entry)}.values())
    if len(admitted) >= DEEP and admitted[-1].time >= case.failed_at - case.wait / 10 and (left := _unevaluated(case)):
        message = (
            f"The queue was still draining, one Workload to a cycle: {len(admitted)} were admitted during the wait, "
            f"and {len(left)} had not had their turn."
        )
        yield Hit(60, message, cite(admitted, ADMITTED) + cite(left[:1], WORKLOAD_CREATED))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    if not run.is_served:
        return
    for fitting in run.stuck("Queueing", "Fits"):
        too_big = [fact for fact in run.of("Queueing", "DoesNotFit") if fact.seen.names == fitting.seen.names]
        others = run.of("Neighbours", "Waiting")
        if too_big or (total(others) and run.idle_seconds):
            head = "one of the run's own that does not" if too_big else "someone else's"
            message = (
                f"{fitting.seen.count} Workloads fit in the free quota, but the queue is StrictFIFO and they wait "
                f"behind {head}."
            )
            yield Hit(85, message, cite_facts([fitting], too_big or others, run.of("Workload", "Pending|Unevaluated")))
