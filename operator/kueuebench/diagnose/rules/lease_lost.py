"""A controller could not renew its leader lease, and exited."""

import re
from collections.abc import Iterator

from kueuebench.diagnose import outage
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite

CAUSE = Cause(
    "LeaseLost",
    "Look at the apiserver's and etcd's latency and at the node's CPU at that time, or lengthen the lease.",
    shown_by="kueue",
    deeper=("ApiServerStall",),
)
LOST = signature(
    r"[Ff]ailed to renew lease|[Ll]eader ?election lost",
    "kueue",
    "controller",
    "controller-manager",
    "scheduler",
    anywhere=True,
)
# An orderly shutdown gives up the lease in the same words.
_ORDERLY = re.compile(r"after stop sequence was engaged|context canceled")
CAUSE.when_said(LOST, 87, "A controller lost its leader lease.")


@CAUSE.in_logs
def lost(case: Case) -> Iterator[Hit]:
    for entry in case.logged(LOST):
        pod = file.pod if (file := case.file_of(entry)) else None
        if _ORDERLY.search(entry.text) or not outage.ends_its_log(case, entry):
            continue
        if score := outage.score(case, entry, pod):
            message = f"{pod or 'A controller'} lost its leader lease {entry.when}, and exited."
            yield Hit(score, message, cite([entry], LOST) + outage.restart_of(case, pod))
