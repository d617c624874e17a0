"""The test raced with a controller, or with a cache."""

import re
from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite

CAUSE = Cause(
    "TestRace",
    "Get and update the object inside Eventually. Before creating an object, wait for those that it refers to.",
)
CONFLICT = signature(r"the object has been modified|denied the request.*not found")
UNSEEN = signature(r'[\w.]+ \\?"[^"\\]+\\?" not found')
JUST_CREATED_SECONDS = 2
_MISSING = re.compile(r'([\w-]+)[\w.-]* "([^"]+)" not found')


@CAUSE.in_logs
def raced(case: Case) -> Iterator[Hit]:
    failure = case.failure
    if failure.kind == "unit":
        return
    # In an object that the test prints, a conflict is a controller's.
    if (said := case.said(CONFLICT)) and not any(said[0] in dump.entries for dump in failure.dumps):
        message = "The test's request lost a race: the object had changed, or what it refers to was not yet known."
        # If it was retried until a timeout, something else may have kept it failing.
        yield Hit(52 if failure.timed_out else 94, message, cite(said[:1], CONFLICT))


@CAUSE.in_logs
def read_too_early(case: Case) -> Iterator[Hit]:
    """A read that is not retried, of an object that a controller or a cache has yet to get to."""
    failure, step = case.failure, case.failure.last_step
    missing = _MISSING.search(failure.assertion.observed) if failure.assertion.form == "error" else None
    is_beside_the_point = failure.wait or failure.kind == "unit" or "After" in (failure.node or "")
    if not missing or is_beside_the_point or not (said := case.said(UNSEEN)):
        return
    what = f"{missing[1]} {missing[2]}"
    gap = failure.failed_at - step.time if step and step.at and failure.failed_at else None
    if step and gap is not None and gap <= JUST_CREATED_SECONDS and re.search(r"[Cc]reat", step.text):
        message = f"The test read {what} {gap * 1000:.0f} ms after its step of creating began, before it could be seen."
        yield Hit(80 if missing[2] in step.text else 66, message, cite(said[:1], UNSEEN) + cite([step]))
    elif not (step and re.search(r"[Dd]elet", step.text)):
        message = f"The test read {what} once, with no Eventually around it, and it may not have been there yet."
        yield Hit(54, message, cite(said[:1], UNSEEN))
