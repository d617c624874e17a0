"""A linter, or a check that generated files are up to date, failed."""

from collections.abc import Iterator

from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.download_or_build import BROKEN
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite.job import Job

CAUSE = Cause("LintFailed", "Run that make target on the branch, and fix or regenerate what it names.")
TARGET = signature(r"\*\*\* \[(?:[^\]]*: )?([-\w]*(?:verify|lint|fmt|vet)[-\w]*)\] Error", "build")
PLACE = signature(
    r"^In (?:\./)?(\S+) line (\d+):|^(?:\./)?(\S+\.(?:go|md|yaml|sh)):(\d+)(?::\d+)?:? \S|^diff --git a/(\S+) b/",
    "build",
)


@CAUSE.in_job
def failed(job: Job) -> Iterator[Hit]:
    targets = job.having(TARGET)
    if job.failures or not targets or not (target := TARGET.pattern.search(targets[0].text)):
        return
    places = [entry for entry in job.having(PLACE) if entry.line < targets[0].line and entry not in BROKEN]
    if not places and any(entry in BROKEN for entry in job.tail):
        return
    place = PLACE.pattern.search(places[0].text) if places else None
    where = f" at {':'.join(filter(None, place.groups()))}" if place else ""
    # With no complaint to show, the target may as well have failed to fetch its tool.
    score = 84 if place else 62
    yield Hit(score, f"{target[1]} failed{where}.", cite(places[:1], PLACE) + cite(targets[:1], TARGET))
