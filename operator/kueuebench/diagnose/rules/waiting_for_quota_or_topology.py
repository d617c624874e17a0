"""The Workload would fit, but others hold the quota or the nodes."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import ADMITTED, WORKLOAD_DELETED, signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase, total

CAUSE = Cause(
    "WaitingForQuotaOrTopology",
    "Find what held the quota or the topology's nodes, and wait until it is gone before expecting admission.",
    run_advice="Wait for the queue to empty, add the quota or nodes that it lacks, or give the run more time",
    shown_by="kueue",
    deeper=("SlowExit", "HeadOfLine"),
    agrees_with=("Quota", "KueueThroughput", "Topology"),
    holds_up="admission",
)
FULL = signature(
    r"insufficient unused quota for|Pending the preemption of|allows to fit only|t allow to fit any"
    r"|WaitingForQuota|TopologyPlacementFailed|WaitingForPreemptedWorkloads",
    "kueue",
)
CAUSE.when_said(FULL, 75, "A Workload was still waiting for quota, or for room in its topology.")


@CAUSE.in_logs
def waiting(case: Case) -> Iterator[Hit]:
    for entry in case.stuck(FULL, ADMITTED, WORKLOAD_DELETED):
        message = f"{entry.subject or 'A Workload'} waited for quota or room in its topology until the failure."
        # Many tests keep a Workload waiting on purpose.
        yield Hit(56, message, cite([entry], FULL))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    found, others = run.stuck("Workload", "Pending", FULL), run.of("Neighbours", "Holding")
    # Waiting behind the run's own Jobs is what a backlog is for; if those are stuck, that is the cause.
    # A Workload keeps its last message when its queue is stopped, or Kueue is.
    if found and not run.of("Workload", "Admitted|Reserved") and run.is_served:
        holders = ", which other people's Workloads held" if total(others) else ""
        message = f"The run's Workloads were waiting for quota{holders} ({found[0].words})."
        yield Hit(70, message, cite_facts(found, others))
