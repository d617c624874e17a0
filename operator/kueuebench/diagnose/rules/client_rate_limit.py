"""Requests waited in the client's own rate limiter."""

import re
from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import LEAD, Cause, Hit, cite

CAUSE = Cause(
    "ClientRateLimit",
    "Raise the client's QPS and burst (clientConnection, in Kueue's configuration), or make fewer requests.",
    shown_by="kueue",
    agrees_with=("KueueThroughput",),
)
THROTTLED = signature(r"client-side throttling", "kueue", "controller-manager", anywhere=True)
_DELAY = re.compile(r"(?:Waited for |delay\W+)(\d[\d.hmsµ]*)")


def _delay(entry: Entry) -> float:
    return lines.seconds(found[1]) if (found := _DELAY.search(entry.text)) else 0


@CAUSE.in_logs
def throttled(case: Case) -> Iterator[Hit]:
    waits = case.said(THROTTLED) + [entry for entry in case.logged(THROTTLED) if case.during_wait(entry)]
    if waits:
        delay, worst = sum(map(_delay, waits)), max(waits, key=_delay)
        # A short wait now and then is the limiter doing its job.
        heavy = case.expects_progress and (delay >= min(4, case.wait / 4) or len(waits) >= 20)
        message = f"At least {len(waits)} requests waited in a client's rate limiter, one for {_delay(worst):.1f} s."
        yield Hit(61 if heavy else LEAD, message, cite([worst], THROTTLED) + cite(waits, THROTTLED))
