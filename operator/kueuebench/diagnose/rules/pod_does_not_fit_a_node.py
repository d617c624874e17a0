"""Kueue admitted it, and the scheduler found no node for its pod."""

import re
from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.signatures import ABANDONED, ADDED, BOUND, signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase, total

CAUSE = Cause(
    "PodDoesNotFitANode",
    "Make the quota and flavors agree with the nodes, and check the pod's requests, selectors and tolerations.",
    shown_by="scheduler",
    deeper=("LeftoverPods",),
    agrees_with=("Scheduler",),
    holds_up="start",
    on_purpose=r"unschedulable|no node|(not|n't|never) (be )?(fit|schedul)|cordon",
)
NO_FIT = signature(r"Unable to schedule pod; no fit|0/\d+ nodes are available", "scheduler")
# kind's control plane is tainted, so every such message lists it.
_CONTROL_PLANE = re.compile(r"\d+ node\(s\) had untolerated taint ?(\{node-role[^}]*\}|\(s\))[,.] ?")
CAUSE.when_said(NO_FIT, 78, "A pod was admitted, and fitted no node.")


def unscheduled(case: Case) -> list[Entry]:
    return case.stuck(NO_FIT, BOUND, ADDED, ABANDONED)


@CAUSE.in_logs
def no_node(case: Case) -> Iterator[Hit]:
    for entry in unscheduled(case):
        found = re.search(r'nodes are available: (.*?)(?: no new claims| preemption:|"|$)', entry.text)
        why = _CONTROL_PLANE.sub("", found[1]).strip(" .,") if found else ""
        message = f"{entry.subject or 'A pod'} fitted no node before the failure{f': {why}' if why else ''}."
        yield Hit(70, message, cite([entry], NO_FIT))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    if found := run.stuck("Pod", "Unschedulable"):
        # While other pods run, these may only be waiting for their turn on the nodes.
        score = 82 if run.is_idle else 62
        yield Hit(score, f"{total(found)} pods fit no node ({found[0].seen.message}).", cite_facts(found))
    if found := [fact for fact in run.of("Pod", "NeverStarted") if fact.seen.reason == "Unschedulable"]:
        message = f"{total(found)} pods had fitted no node when their Jobs failed."
        yield Hit(76, message, cite_facts(found, run.of("Event", saying=NO_FIT)))
