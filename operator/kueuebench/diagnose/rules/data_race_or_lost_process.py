"""Go's race detector fired, or one of Ginkgo's processes never reported back."""

from collections.abc import Iterator

from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite.job import Job

CAUSE = Cause(
    "DataRaceOrLostProcess",
    "For a race, guard the two accesses in the report. For a lost process, look for a panic or an exit in its output.",
)
RACE = signature(r"WARNING: DATA RACE|race detected during execution of test", "build", "race")
LOST = signature(r"Ginkgo timed out waiting for all parallel procs", "build")


@CAUSE.in_job
def raced(job: Job) -> Iterator[Hit]:
    # It fails the job by itself, but says nothing of why a test's assertion failed.
    score = 59 if any(failure.failed_at for failure in job.failures) else 94
    if races := job.having(RACE):
        yield Hit(score, "Go's race detector found a data race.", cite(races, RACE))
    if lost := job.having(LOST):
        yield Hit(score - 9, "One of Ginkgo's parallel processes never reported back.", cite(lost, LOST))


CAUSE.when_said(RACE, 94, "Go's race detector found a data race.")
