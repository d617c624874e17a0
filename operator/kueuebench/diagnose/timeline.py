"""Where the pods of a case ran, and what happened when."""

from kueuebench.diagnose import outage, stories
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.signatures import ADDED, BOUND, SIGNATURES
from kueuebench.diagnose.model import Citation, Claim, Moment
from kueuebench.diagnose.suite.failure import STEP

MAX_PODS = 30
MAX_MOMENTS = 80


def placement(case: Case) -> list[Claim]:
    """By the scheduler's word where its log is there, and else by the kubelet's, or by where the pod's log lies."""
    found: dict[tuple[str, str], Citation] = {}

    def place(pod: str | None, node: str | None, entry: Entry) -> None:
        if pod and node and (outage.is_kueue(pod) or case.is_whole_cluster or pod.split("/")[0] in namespaces):
            found.setdefault((pod, node), entry.cite())

    namespaces = case.failure.namespaces
    for entry in case.logged(BOUND):
        if entry.time <= case.failed_at:
            place(entry.subject, lines.field(entry.text, "node"), entry)
    for entry in case.logged(ADDED) + [entry for entry in case.entries if entry.role == "describe"]:
        if entry.time <= case.failed_at:
            place(entry.subject, entry.node, entry)
    for file in sorted(case.files, key=lambda file: file.name):
        if file.name in case.last_lines:
            place(file.pod, file.node, case.last_lines[file.name])
    kueue = [key for key in found if outage.is_kueue(key[0])]
    shown = kueue[-MAX_PODS:] + [key for key in found if key not in kueue][:MAX_PODS]
    return [Claim(says=f"{pod} was on {node}", evidence=[found[pod, node]]) for pod, node in shown]


def _cite(entry: Entry) -> Citation:
    """From the start of its message, unless what it was kept for comes later."""
    citation = entry.cite()
    kinds = [kind for kind in SIGNATURES if entry.role in kind.roles and entry in kind]
    return entry.cite(kinds[0].pattern) if kinds and not kinds[0].pattern.search(citation.text) else citation


def timeline(case: Case, cited: list[Citation]) -> list[Moment]:
    """The test's steps, its objects' lives and every cited line. If that is too much, those nearest the failure."""
    failure, places = case.failure, {(citation.file, citation.line) for citation in cited}
    pool = [*case.entries, *case.last_lines.values(), *failure.output]
    essential = [entry for entry in pool if (entry.file, entry.line) in places and entry.role != "test"]
    essential += [entry for entry in failure.output if STEP.match(entry.text)][-MAX_MOMENTS // 4 :]
    told = [turn.entry for turn in stories.turns(failure.output) if turn.thing.kind == "Workload"]
    began = failure.started_at or case.wait_start
    others = [entry for entry in (*case.entries, *told) if case.is_own(entry) and entry.time >= began]
    others.sort(key=lambda entry: abs(entry.time - case.failed_at) if failure.failed_at else -entry.time)
    unique = {(entry.file, entry.line, entry.at): entry for entry in (*essential, *others) if entry.at}
    moments = [(entry.time, entry) for entry in list(unique.values())[:MAX_MOMENTS]]
    if failure.located_by and failure.failed_at:
        moments.append((failure.failed_at, failure.located_by))
    return [
        Moment(
            time=lines.stamp(at),
            source="test fails" if entry is failure.located_by else entry.role,
            **_cite(entry).model_dump(),
        )
        for at, entry in sorted(moments, key=lambda moment: moment[0])
    ]
