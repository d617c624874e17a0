"""The test raced with a controller, or with a cache."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite

CAUSE = Cause(
    "TestRace",
    "Get the object afresh and change it inside Eventually, and wait for what it refers to before creating it.",
)
CONFLICT = signature(r"the object has been modified|denied the request.*not found")


@CAUSE.in_logs
def raced(case: Case) -> Iterator[Hit]:
    if said := case.said(CONFLICT):
        message = "The test's request lost a race: the object had changed, or what it refers to was not yet known."
        # If it was retried until a timeout, something else may have kept it failing.
        yield Hit(52 if case.failure.timed_out else 94, message, cite(said[:1], CONFLICT))
