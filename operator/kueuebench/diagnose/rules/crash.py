"""A controller panicked or ran out of memory, or the test itself panicked."""

import re
from collections.abc import Iterator
from dataclasses import replace

from kueuebench.diagnose import account, outage
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite import gotest, races, values

CAUSE = Cause(
    "Crash",
    "For a panic, fix the code at the top of the stack that follows the cited line. For OOMKilled, raise the limit.",
    shown_by="kueue",
)
PANIC = signature(r"Observed a panic|(^|[ \t])(panic|fatal error): ", "kueue", "controller", anywhere=True)
OOM = signature(r"OOMKilled", "kubelet", "describe", anywhere=True)
_FINISHED = re.compile(r"OOMKilled[^}]*?finishedAt\W+([-\dT:]+Z)")


@CAUSE.in_logs
def said_so(case: Case) -> Iterator[Hit]:
    """`go test` ends a test that hangs with a panic of its own."""
    if said := [entry for entry in case.said(PANIC) if gotest.TIMED_OUT not in entry.text]:
        yield Hit(86, "A process panicked.", cite(said[:1], PANIC))


@CAUSE.in_logs
def test_panicked(case: Case) -> Iterator[Hit]:
    if case.failure.state == "PANICKED" and (value := account.panic_value(case.failure)):
        frame = races.own_frame(races.stack(case.failure.message))
        where = f" at {frame.short_place}" if frame else ""
        message = f"The test itself panicked{where}: {values.shortened(value.text, 160).removeprefix('panic: ')}."
        yield Hit(88, message, cite([value, *([frame.entry] if frame else [])]))


@CAUSE.in_logs
def panicked(case: Case) -> Iterator[Hit]:
    for entry in case.logged(PANIC):
        pod = file.pod if (file := case.file_of(entry)) else None
        recovered = "Observed a panic" in entry.text or not outage.ends_its_log(case, entry)
        if recovered and lines.namespaces(entry.text):
            # The process lives on, so only the object that was being reconciled suffers.
            score = 89 if case.is_own(entry) and case.during_test(entry) else 0
        else:
            score = outage.score(case, entry, pod)
        if score:
            message = f"{pod or 'Kueue'} panicked {entry.when}."
            yield Hit(score + 1, message, cite([entry], PANIC) + outage.restart_of(case, pod))


@CAUSE.in_logs
def out_of_memory(case: Case) -> Iterator[Hit]:
    for entry in case.logged(OOM):
        # A pod's status goes on showing its last termination, so the line's own time says little.
        found = _FINISHED.search(entry.text)
        death = replace(entry, at=lines.instant(found[1])) if found else entry
        if outage.is_controller(case, entry.subject) and (score := outage.score(case, death, entry.subject)):
            message = f"{entry.subject} was killed {death.when} for exceeding its memory limit."
            yield Hit(score + 1, message, cite([entry], OOM) + outage.restart_of(case, entry.subject))
    if (said := case.said(OOM)) and any("kueue-controller-manager" in entry.text for entry in case.failure.message):
        yield Hit(86, "Kueue was killed for exceeding its memory limit.", cite(said[:1], OOM))
