"""A pod of an earlier test still held the node."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.layout import cluster_of
from kueuebench.diagnose.logs.signatures import DELETED, REMOVED, TERMINAL
from kueuebench.diagnose.rules.pod_does_not_fit_a_node import NO_FIT, unscheduled
from kueuebench.diagnose.rules.registry import Cause, Hit, cite

CAUSE = Cause(
    "LeftoverPods",
    "Make the earlier test wait until its pods are gone, and give them a short termination grace period.",
    shown_by="kubelet",
)


@CAUSE.in_logs
def leftovers(case: Case) -> Iterator[Hit]:
    if case.crowded:
        return
    for waiting in (entry for entry in unscheduled(case) if "Insufficient" in entry.text and entry.subject):
        namespace = (waiting.subject or "").partition("/")[0]
        # Had it gone early in the wait, the pod would have been bound then.
        until = waiting.time if case.is_whole_cluster else max(waiting.time, case.failed_at - case.wait / 2)
        for deleted in case.logged(DELETED):
            other = deleted.subject
            if not other or other.startswith(f"{namespace}/") or deleted.time > waiting.time:
                continue
            gone = [entry for entry in case.about(other, TERMINAL, REMOVED) if entry.node == deleted.node]
            log_end = case.last_lines.get(deleted.file, deleted)
            if cluster_of(deleted.node) == cluster_of(waiting.node) and (gone[0] if gone else log_end).time >= until:
                message = (
                    f"{waiting.subject} found no room while {other}, deleted {deleted.when}, "
                    f"was still terminating on {deleted.node}."
                )
                yield Hit(84, message, cite([waiting], NO_FIT) + cite([deleted], DELETED) + cite(gone[:1]))
