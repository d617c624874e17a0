"""Prow ended the job, at its timeout or because it was aborted."""

from collections.abc import Iterator

from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite.job import Job

CAUSE = Cause(
    "ProwStoppedTheJob",
    "If a newer push aborted it, ignore it. If it timed out, find the step that hung, or raise the job's timeout.",
)
STOPPED = signature(r"Process did not finish before .*timeout|Entrypoint received interrupt", "build")


@CAUSE.in_job
def stopped(job: Job) -> Iterator[Hit]:
    if found := job.having(STOPPED):
        how = "at its timeout" if "timeout" in found[0].text else "with an interrupt"
        # A test that had already failed by itself has a cause of its own.
        alone = all(failure.state == "INTERRUPTED" for failure in job.failures)
        yield Hit(96 if alone else 59, f"Prow stopped the job {how}.", cite(found, STOPPED))
