"""The Workload is admitted, and its Job is still suspended."""

import re
from collections.abc import Iterator

from kueuebench.diagnose import intent
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import ADMITTED, UNSUSPENDED, WORKLOAD_CREATED, WORKLOAD_DELETED, signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase, total

CAUSE = Cause(
    "AdmittedNotStarted",
    "Look in Kueue's log for errors of the Job's reconciler; its update of the Job failed or was never made.",
    shown_by="kueue",
    deeper=("LivenessKill", "LeaseLost", "Crash"),
)
SUSPENDED = signature(r'[Ss]uspend"?: ?(<\*bool[^>]*>: )?true')
_IS_ADMITTED = re.compile(
    r'[Tt]ype"?: ?"?Admitted"?,?\s*[Ss]tatus"?: ?"True"|status: "True"\s+type: Admitted|Admitted=True'
)
_IS_PENDING = re.compile(r'Type: "QuotaReserved",\s*Status: "False"|status: "False"\s+type: QuotaReserved')
_ADMITTED_WORD = re.compile(r"Admitted")
MIN_SECONDS = 5


@CAUSE.in_logs
def suspended(case: Case) -> Iterator[Hit]:
    text, said = case.failure.actual, case.said(SUSPENDED)
    whole = "\n".join(entry.text for entry in text)
    # With a Workload that is pending too, the suspended Job may well be that one's.
    if not said or not case.expects_progress or _IS_PENDING.search(whole):
        return
    if intent.wish(case.failure) == "setback":
        return
    if found := _IS_ADMITTED.search(whole):
        line = text[whole.count("\n", 0, found.start() + found[0].index("Admitted"))]
        evidence = [line.cite(_ADMITTED_WORD), *cite(said[:1], SUSPENDED)]
        yield Hit(74, "A Workload was admitted, and its Job was still suspended.", evidence)
        return
    admitted = case.stuck(ADMITTED, WORKLOAD_DELETED)
    created = {entry.subject for entry in case.own(WORKLOAD_CREATED)}
    if admitted and created <= {entry.subject for entry in admitted} and not case.own(UNSUSPENDED):
        entry = admitted[-1]
        if entry.time <= case.failed_at - MIN_SECONDS:
            message = f"{entry.subject} was admitted {entry.when}, and its Job was never unsuspended."
            yield Hit(70, message, cite([entry], ADMITTED) + cite(said[:1], SUSPENDED))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    if run.idle_seconds >= MIN_SECONDS and (found := run.stuck("Job", "AdmittedButSuspended")):
        yield Hit(74, f"{total(found)} Jobs were admitted, and Kueue did not unsuspend them.", cite_facts(found))
