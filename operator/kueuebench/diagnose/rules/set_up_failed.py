"""The cluster was up, and a step between that and the suite failed."""

import re
from collections.abc import Iterator

from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.cluster_bring_up import WHY
from kueuebench.diagnose.rules.download_or_build import BROKEN
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite import buildlog
from kueuebench.diagnose.suite.job import Job
from kueuebench.diagnose.suite.values import shortened

CAUSE = Cause(
    "SetUpFailed",
    "Read the pods' logs and events of what that step installs. If it was only slow, give the step more time.",
)
NOT_READY = signature(
    r"timed out waiting for the condition on (deployment|pod|daemonset|statefulset|customresourcedefinition|job)"
    r'|deployment "[^"]+" exceeded its progress deadline',
    "build",
)
_WHAT = re.compile(r'condition on (\w+?)s?(?:\.[\w.]+)?/(\S+)|(deployment) "([^"]+)"')


@CAUSE.in_job
def before_the_suite(job: Job) -> Iterator[Hit]:
    if job.suite_started or job.failures:
        return
    if waits := [entry for entry in job.tail if entry in NOT_READY]:
        found = _WHAT.search(waits[-1].text)
        kind, name = filter(None, found.groups()) if found else ("a", "component")
        yield Hit(83, f"{kind.capitalize()} {name} was not ready, so no suite started.", cite(waits[-1:], NOT_READY))
    elif any(entry in BROKEN or entry in WHY for entry in job.tail):
        # What fails after a download or a cluster has failed follows from that.
        return
    elif (complaints := [entry for entry in job.tail if entry in buildlog.COMPLAINT]) and job.having(buildlog.FAILED):
        message = f"A step failed, and no suite started. Its last error is: {shortened(complaints[-1].text, 200)}"
        yield Hit(57, message, cite(complaints[-1:], buildlog.COMPLAINT))
