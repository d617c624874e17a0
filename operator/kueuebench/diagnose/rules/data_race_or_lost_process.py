"""Go's race detector fired, or one of Ginkgo's processes never reported back."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite.job import Job
from kueuebench.diagnose.suite.races import Race, own_frame

CAUSE = Cause(
    "DataRaceOrLostProcess",
    "For a race, guard the two accesses in the report. For a lost process, look for a panic or an exit in its output.",
)
RACE = signature(r"WARNING: DATA RACE|race detected during execution of test", "build", "race")
LOST = signature(r"Ginkgo timed out waiting for all parallel procs", "build")


def _hit(score: int, races: list[Race], marks: list[Entry]) -> Hit:
    if not races:
        return Hit(score, "Go's race detector found a data race.", cite(marks, RACE))
    lines = []
    for access in races[0].accesses:
        frame = own_frame(access.frames)
        lines += [access.entry, *([frame.entry] if frame else [])]
    more = f" It found {len(races) - 1} more." if len(races) > 1 else ""
    evidence = [entry.cite() for entry in lines] + cite(marks[:1], RACE)
    return Hit(score, f"Go's race detector found that {races[0]}.{more}", evidence)


@CAUSE.in_job
def raced(job: Job) -> Iterator[Hit]:
    # It fails the job by itself, but says nothing of why a test's assertion failed.
    score = 59 if any(failure.failed_at for failure in job.failures) else 94
    if job.having(RACE) or job.races:
        yield _hit(score, job.races, job.having(RACE))
    if lost := job.having(LOST):
        yield Hit(score - 9, "One of Ginkgo's parallel processes never reported back.", cite(lost, LOST))


@CAUSE.in_logs
def in_the_test(case: Case) -> Iterator[Hit]:
    if not case.is_whole_cluster and (case.said(RACE) or case.races):
        yield _hit(94, case.races, case.said(RACE))
