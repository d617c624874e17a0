"""The kubelet killed a container that failed its liveness probe."""

from collections.abc import Iterator

from kueuebench.diagnose import outage
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite

CAUSE = Cause(
    "LivenessKill",
    "Find why the probe got no answer, such as CPU starvation or a slow start, and give the pod more CPU or time.",
    shown_by="kubelet",
)
KILLED = signature(r"failed (liveness|startup) probe, will be restarted", "kubelet", anywhere=True)
CAUSE.when_said(KILLED, 89, "The kubelet killed a container that failed its liveness probe.")


@CAUSE.in_logs
def killed(case: Case) -> Iterator[Hit]:
    for entry in case.logged(KILLED):
        if outage.is_controller(case, entry.subject):
            score = outage.score(case, entry, entry.subject)
        else:
            score = 64 if case.is_own(entry) and case.during_wait(entry) else 0
        if score:
            message = (
                f"The kubelet killed {entry.subject or 'a container'} {entry.when} for failing its liveness probe."
            )
            yield Hit(score + 2, message, cite([entry], KILLED) + outage.restart_of(case, entry.subject))
