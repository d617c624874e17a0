"""A performance test ran to its end and missed a limit."""

from collections.abc import Iterator

from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite.job import Job

CAUSE = Cause(
    "ThresholdMissed",
    "Compare with recent runs of the base branch: a step up is a regression, and a wide spread is a noisy host.",
    deeper=("ClientRateLimit",),
)
MISSED = signature(r"is greater than maximum expected|is (more|less) th[ae]n expected", "build")
CAUSE.when_said(MISSED, 80, "A measured figure missed its threshold.")


@CAUSE.in_job
def missed(job: Job) -> Iterator[Hit]:
    if not job.suite_started and (found := job.having(MISSED)):
        yield Hit(80, "A measured figure missed its threshold.", cite(found, MISSED))
