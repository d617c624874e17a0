"""The container runtime could not start a container."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import STARTED, signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase, total

CAUSE = Cause(
    "StartFailure",
    "Read the runtime's error in the cited line, and containerd's log. If the node was at fault, run it again.",
    shown_by="kubelet",
    agrees_with=("Nodes",),
    holds_up="start",
)
FAILED = signature(
    r"failed to create containerd task|RunContainerError|CreateContainer(Config)?Error|StartError"
    r"|Failed to create (pod )?sandbox",
    "kubelet",
    "containerd",
)
CAUSE.when_said(FAILED, 83, "The container runtime could not start a container.")


@CAUSE.in_logs
def failed(case: Case) -> Iterator[Hit]:
    for entry in case.stuck(FAILED, STARTED):
        yield Hit(74, f"A container of {entry.subject or 'a pod'} could not be started.", cite([entry], FAILED))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    if found := run.of("Pod", "Failed|NeverStarted", FAILED) + run.stuck("Pod", "Waiting", FAILED):
        yield Hit(84, f"The containers of {total(found)} pods could not start ({found[0].words}).", cite_facts(found))
