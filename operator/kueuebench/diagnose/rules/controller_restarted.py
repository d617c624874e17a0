"""A controller restarted. Its logs, if they are at hand, give the deeper cause."""

from collections.abc import Iterator

from kueuebench.diagnose import outage
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.rules.registry import LEAD, Cause, Hit, cite

CAUSE = Cause(
    "ControllerRestarted",
    "Read the end of that container's earlier log, and its node's kubelet log at that time.",
    deeper=("LivenessKill", "LeaseLost", "Crash"),
)


@CAUSE.in_logs
def counted(case: Case) -> Iterator[Hit]:
    for entry in case.failure.message:
        if found := outage.RESTARTED.search(entry.text):
            ends = [case.last_lines.get(f.name) for f in case.files if f.pod and f.pod.endswith(f"/{found[1]}")]
            first_end = sorted(filter(None, ends), key=lambda end: end.time)[:1]
            evidence = [entry.cite(outage.RESTARTED), *cite(first_end)]
            yield Hit(77, f"The pod {found[1]} had restarted, which the suite forbids.", evidence)


@CAUSE.in_logs
def meanwhile(case: Case) -> Iterator[Hit]:
    for file in sorted(case.files, key=lambda file: file.name):
        end = case.last_lines.get(file.name)
        is_followed = any(other.container == file.container and other.restart > file.restart for other in case.files)
        if file.role in ("kueue", "controller") and is_followed and end and case.during_wait(end):
            message = f"A log of {file.pod} ends {end.when}, and its container was started again."
            yield Hit(LEAD, message, cite([end]) + outage.restart_of(case, file.pod))
