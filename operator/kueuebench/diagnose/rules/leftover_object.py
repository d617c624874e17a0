"""An object of an earlier test was still there."""

import re
from collections.abc import Iterator

from kueuebench.diagnose import intent, stories
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.signatures import ADMITTED, WORKLOAD_DELETED, signature
from kueuebench.diagnose.rules.registry import LEAD, Cause, Hit, cite
from kueuebench.diagnose.rules.waiting_for_quota_or_topology import FULL

CAUSE = Cause(
    "LeftoverObject",
    "Make the earlier test wait until the object is gone, and fix that test first if it failed. Or generate its name.",
)
EXISTS = signature(r'[\w.]+ \\?"[^"\\]+\\?" already exists')
_NAMED = re.compile(r'(\w+)[\w.-]* "([^"]+)" already exists')
_OF_THE_CLUSTER = (
    "ResourceFlavor ClusterQueue Cohort AdmissionCheck Topology WorkloadPriorityClass PriorityClass Namespace Node "
    "MultiKueueCluster MultiKueueConfig ProvisioningRequestConfig RuntimeClass ClusterRole ClusterRoleBinding"
)
_KINDS = {
    re.sub("ys$", "ies", f"{kind.lower()}{'es' if kind.endswith('s') else 's'}"): kind
    for kind in _OF_THE_CLUSTER.split()
}


@CAUSE.in_logs
def in_the_way(case: Case) -> Iterator[Hit]:
    failure = case.failure
    named = _NAMED.search(failure.assertion.observed) if failure.assertion.form == "error" else None
    if not named or not (said := case.said(EXISTS)):
        return
    what = f"{_KINDS.get(named[1], named[1])} {named[2]}"
    is_going = "object is being deleted" in failure.assertion.observed
    made_here = [
        turn for turn in stories.turns(failure.output) if turn.thing.name == named[2] and turn.what == "created"
    ]
    # A test has a namespace of its own, and a retried request can meet what its first try made.
    if made_here or (named[1] not in _KINDS and "Before" not in (failure.node or "")):
        yield Hit(LEAD, f"{what} existed already.", cite(said[:1], EXISTS))
        return
    message = f"{what} was left by an earlier test{', and was still being deleted' if is_going else ''}."
    left = [
        entry for thing, entries in stories.outliving(failure).items() if thing.name == named[2] for entry in entries
    ]
    if left and failure.previous:
        message += f" It was made by the one before: {failure.previous.name}."
    score = 86 if named[1] in _KINDS and not failure.wait else 64
    yield Hit(score, message, cite(said[:1], EXISTS) + cite(left, stories.TOLD))


@CAUSE.in_logs
def holding_quota(case: Case) -> Iterator[Hit]:
    if intent.wish(case.failure) != "admission":
        return
    for waiting in case.stuck(FULL, ADMITTED, WORKLOAD_DELETED):
        queue = lines.field(waiting.text, "clusterQueue")
        for thing, entries in stories.outliving(case.failure).items():
            last = entries[-1]
            holds = lines.field(last.text, "status") == "admitted" and "delete event" not in last.text
            if thing.kind == "Workload" and holds and queue and lines.field(last.text, "clusterQueue") == queue:
                message = f"{waiting.subject} found no quota in {queue}, where {thing} of an earlier test held some."
                yield Hit(70, message, cite([waiting], FULL) + cite(entries, stories.TOLD))
