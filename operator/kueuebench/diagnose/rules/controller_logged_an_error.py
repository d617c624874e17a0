"""A suite's check of the controllers' logs found an error. No request of the test's failed."""

import re
from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite import values

CAUSE = Cause(
    "ControllerLoggedAnError",
    "Change that controller: a write conflict is to be retried, or logged below the level of an error.",
)


@CAUSE.in_logs
def logged(case: Case) -> Iterator[Hit]:
    if not case.failure.is_log_check:
        return
    shown = case.failure.assertion.shown
    leaves = [leaf for leaf in values.leaves(shown) if leaf.path[:1] == ("0",) and leaf.value]
    logger = next((leaf for leaf in leaves if leaf.path[-1] == "LoggerName"), None)
    errors = [leaf for leaf in leaves if re.search("cannot be fulfilled|has been modified", leaf.value)]
    errors += [leaf for leaf in leaves if leaf.path[-1] in ("Error", "Message")]
    message = f"A controller{f', {logger.value},' if logger else ''} logged an error that the suite's log check forbids"
    message += f": {values.shortened(errors[0].value.replace(chr(92), ''), 160)}." if errors else "."
    yield Hit(86, message, cite([leaf.entry for leaf in (logger, *errors[:1]) if leaf] or shown[:1]))
