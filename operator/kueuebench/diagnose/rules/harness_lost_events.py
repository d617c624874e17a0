"""The harness's own watch broke, so it never saw work end."""

from collections.abc import Iterator

from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import LEAD, Cause, Hit, cite
from kueuebench.diagnose.suite.job import Job

CAUSE = Cause(
    "HarnessLostEvents",
    "The fault is the harness's: make it list again after a broken watch. Do not trust this run's figures.",
)
BROKEN = signature(r"[Ww]atch ended with error|watch of \S+ ended with", "build")
UNFINISHED = signature(
    r"([Nn]ever|[Nn]ot|[Uu]n) ?finish|[Tt]imed out|context deadline exceeded|[Tt]imeout (reached|waiting|exceeded)",
    "build",
)


@CAUSE.in_job
def lost(job: Job) -> Iterator[Hit]:
    # Watches end all the time, and Ginkgo's suites poll. It matters only to a harness that then waited in vain.
    if job.suite_started or not (broken := [entry for entry in job.tail if entry in BROKEN]):
        return
    waited = [
        entry for entry in job.tail if entry in UNFINISHED and entry not in BROKEN and entry.line > broken[0].line
    ]
    message = "The harness's watch broke" + (", and it then waited in vain for Workloads to finish." if waited else ".")
    yield Hit(82 if waited else LEAD, message, cite(broken[:1], BROKEN) + cite(waited[:1], UNFINISHED))
