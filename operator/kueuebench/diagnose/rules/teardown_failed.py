"""The tests passed, and the job failed afterwards."""

from collections.abc import Iterator

from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite import buildlog
from kueuebench.diagnose.suite.job import Job
from kueuebench.diagnose.suite.values import shortened

CAUSE = Cause(
    "TeardownFailed",
    "The code under test is not at fault. Run the job again, and have its clean-up retry or tolerate that step.",
)
UNDELETED = signature(r"failed to delete (cluster|nodes)|cannot remove container|could not kill container", "build")
SUITE_FAILED = signature(r"FAIL!|Test Suite Failed|--- FAIL", "build")


@CAUSE.in_job
def after_the_suite(job: Job) -> Iterator[Hit]:
    passes = [entry for entry in job.having(buildlog.PASSED) if "EXIT_VALUE" not in entry.text]
    if job.failures or job.having(SUITE_FAILED) or not job.having(buildlog.FAILED):
        return
    later = [
        entry for entry in job.tail if not passes or (entry.file == passes[-1].file and entry.line > passes[-1].line)
    ]
    if passes and (undeleted := [entry for entry in later if entry in UNDELETED]):
        message = "The tests passed, and deleting the cluster failed."
        yield Hit(90, message, cite(undeleted, UNDELETED) + cite(passes[-1:], buildlog.PASSED))
    elif passes and (complaints := [entry for entry in later if entry in buildlog.COMPLAINT]):
        message = f"The tests passed, and a later step failed: {shortened(complaints[-1].text, 200)}"
        yield Hit(66, message, cite(complaints[-1:], buildlog.COMPLAINT) + cite(passes[-1:], buildlog.PASSED))
