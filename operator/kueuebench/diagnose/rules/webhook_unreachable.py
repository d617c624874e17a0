"""The apiserver could not reach an admission or conversion webhook."""

import math
import re
from collections.abc import Iterator

from kueuebench.diagnose import outage
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import LEAD, Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase

CAUSE = Cause(
    "WebhookUnreachable",
    "After Kueue starts or restarts, wait until every replica's webhook answers, or retry the first request.",
    run_advice="Check that Kueue's pods are running and ready and why they stopped, then apply the run again",
    shown_by="apiserver",
    deeper=("LivenessKill", "LeaseLost", "Crash"),
)
UNREACHABLE = signature(
    r"(failed calling webhook|conversion webhook for .* failed).*(connection refused|reset by peer|EOF"
    r"|no endpoints available|deadline exceeded|i/o timeout|no route to host|Client.Timeout|handshake timeout"
    r"|could not find the requested resource)",
    "apiserver",
    "controller-manager",
    "kueue",
    anywhere=True,
)
_RESTART = re.compile(r"Kueue restarted")
_WEBHOOK = re.compile(r'webhook \\*"([^"\\]+)')


@CAUSE.in_logs
def unreachable(case: Case) -> Iterator[Hit]:
    logged = [
        entry for entry in case.logged(UNREACHABLE) if case.during_wait(entry) and "failing open" not in entry.text
    ]
    if said := case.said(UNREACHABLE):
        name = found[1] if (found := _WEBHOOK.search(said[0].text)) else ""
        restarts = [entry for entry in case.failure.output if _RESTART.search(entry.text) and case.during_test(entry)]
        message = f"The apiserver could not reach the webhook {name}".strip()
        message += ", after the test had restarted Kueue." if restarts else "."
        confirmed = [entry for entry in logged if name in entry.text]
        yield Hit(85, message, cite(said[:1], UNREACHABLE) + cite(confirmed[-1:], UNREACHABLE) + cite(restarts[-1:]))
    elif near := [entry for entry in logged if case.is_own(entry) or not lines.namespaces(entry.text)]:
        # One failed call is retried. To explain a timeout, calls must still fail in the second half of the wait.
        lasted = near[-1].time >= case.failed_at - case.wait / 2
        if math.isinf(case.wait):
            # With no test to go by, they must fail to the end of the log: some do at each start of Kueue.
            lasted = outage.ends_its_log(case, near[-1])
        score = LEAD if not (lasted and case.expects_progress) else 68 if any(map(case.is_own, near)) else 54
        yield Hit(score, f"Calls to a webhook failed, the last {near[-1].when}.", cite(near, UNREACHABLE))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    refused, probe = run.of("Ending", saying=UNREACHABLE), run.stuck("Webhook", saying=UNREACHABLE)
    if found := refused or probe:
        name = hook[1] if (hook := _WEBHOOK.search(found[0].words)) else "of a conversion"
        down = run.of("Kueue", "Unreachable")
        message = f"The apiserver could not reach the webhook {name}"
        message += ", and Kueue's metrics did not answer either: Kueue was down." if down else "."
        # Another webhook being down now does not say why Jobs that it had let through are stuck.
        if refused or name.endswith("kb.io"):
            yield Hit(95, message, cite_facts(refused, run.of("Webhook", saying=UNREACHABLE), down))
