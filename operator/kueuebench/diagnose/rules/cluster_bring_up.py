"""kind could not start a cluster."""

from collections.abc import Iterator

from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite.job import Job

CAUSE = Cause(
    "ClusterBringUp",
    "Run the job again. If it recurs, read the cluster's create log, and check the load and free ports of the host.",
)
GAVE_UP = signature(r"Unable to start the .*cluster", "build")
WHY = signature(
    r"could not find a log line that matches|error execution phase|port is already allocated"
    r"|timed out waiting for the condition on nodes/|failed to create cluster|failed to join node with kubeadm",
    "build",
    "create",
)


@CAUSE.in_job
def before_the_suite(job: Job) -> Iterator[Hit]:
    if job.suite_started:
        return
    if gave_up := job.having(GAVE_UP):
        evidence = cite(gave_up[-1:], GAVE_UP) + cite(job.having(WHY), WHY)
        yield Hit(95, "A kind cluster did not come up in any of its tries, so no suite started.", evidence)
    elif why := [entry for entry in job.tail if entry in WHY]:
        yield Hit(85, "A kind cluster did not come up, and no suite started.", cite(why, WHY))
