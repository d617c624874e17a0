"""Diagnoses a tree of logs: each failed test, and the job as a whole."""

import re
import time

from kueuebench.diagnose import rules, timeline
from kueuebench.diagnose.case import Case, files_for
from kueuebench.diagnose.logs import gather, lines, reading
from kueuebench.diagnose.logs.entry import Role
from kueuebench.diagnose.logs.layout import Tree
from kueuebench.diagnose.model import UNDETERMINED, Claim, Diagnosis, Explanation, Subject
from kueuebench.diagnose.rules.registry import CONVINCING
from kueuebench.diagnose.suite import buildlog, source
from kueuebench.diagnose.suite.failure import CREATED, LOCATION, Failure
from kueuebench.diagnose.suite.job import Job

WHOLE = "The job as a whole"
_FILES: dict[Role, str] = {
    "kubelet": "NODE/kubelet.log",
    "containerd": "NODE/containerd.log",
    "scheduler": "NODE/pods/kube-system_kube-scheduler-*/kube-scheduler/0.log",
    "controller-manager": "NODE/pods/kube-system_kube-controller-manager-*/kube-controller-manager/0.log",
    "apiserver": "NODE/pods/kube-system_kube-apiserver-*/kube-apiserver/0.log",
    "etcd": "NODE/pods/kube-system_etcd-*/etcd/0.log",
    "kueue": "NODE/pods/kueue-system_kueue-controller-manager-*/manager/0.log",
}


def _reference_time(tree: Tree, job: Job) -> float:
    """For the year, which the kubelet's lines lack."""
    if known := next((failure.failed_at for failure in job.failures if failure.failed_at), job.started_at):
        return known
    for file in (file for file in tree.files if file.pod or file.role == "containerd"):
        head = next(reading.pieces(tree.path(file), []), b"")[:400].decode(errors="replace")
        if (found := re.search(r"\d{4}-\d\d-\d\dT[\d:]{8}", head)) and (at := lines.instant(found[0])):
            return at
    return time.time()


def _missing(case: Case, tree: Tree) -> list[str]:
    missing = [] if tree.having("build", "report", "junit") else ["build-log.txt"]
    missing += [name for role, name in _FILES.items() if not case.has(role)]
    if case.has("kubelet"):
        nodes = case.job.nodes | {file.node for file in case.files if file.node}
        logged = {file.node for file in case.files if file.role == "kubelet"}
        missing += [f"{node}/kubelet.log" for node in sorted(nodes - logged)]
    return missing


def _qualify(found: Explanation, case: Case, named: set[str]) -> None:
    """Says which deeper causes the files at hand cannot exclude."""
    deeper = [rules.CAUSES[name] for name in rules.CAUSES[found.cause].deeper if name not in named]
    unseen = {cause.name: cause.shown_by for cause in deeper if cause.shown_by and not case.has(cause.shown_by)}
    if unseen:
        found.not_ruled_out = list(unseen)
        found.missing = list(dict.fromkeys(_FILES[role] for role in unseen.values()))
        found.message += f" For lack of logs, these deeper causes could not be ruled out: {', '.join(unseen)}."


def _undetermined(case: Case, tree: Tree) -> Explanation:
    failure, missing = case.failure, _missing(case, tree)
    marks = case.job.having(buildlog.FAILED)[:1] if case.is_whole_cluster else failure.message[:1]
    message = "The files at hand do not show a cause."
    if (
        failure.namespaces
        and case.has("kubelet")
        and not any(e.role == "kubelet" and case.is_own(e) for e in case.entries)
    ):
        message += f" No kubelet log here shows a pod of {', '.join(failure.namespaces)}."
    return Explanation(
        cause=UNDETERMINED,
        message=message + (f" Missing: {', '.join(missing)}." if missing else ""),
        recommendation="Get the missing files, and diagnose again."
        if missing
        else "Read the timeline and the test's code.",
        evidence=[citation for entry in marks if (citation := entry.cite()).text],
        missing=missing,
    )


def _facts(failure: Failure) -> list[Claim]:
    said = [entry for entry in failure.message if entry.text.strip()][:3]
    facts = [(f"The test ended as {failure.state}", [failure.header.cite()] if failure.header else [])]
    facts += [(f"Its namespace is {name}", [entry.cite(CREATED)]) for name, entry in failure.namespaces.items()]
    if failure.located_by:
        facts.append((f"It failed at {failure.location}", [failure.located_by.cite(LOCATION)]))
    if step := failure.last_step:
        facts.append((f"Its last step began {step.when}", [step.cite()]))
    facts.append(("Its message", [entry.cite() for entry in said]))
    return [Claim(says=says, evidence=kept) for says, cited in facts if (kept := [c for c in cited if c.text])]


def _subject(case: Case, tree: Tree, found: list[Explanation]) -> Subject:
    failure = case.failure
    found = sorted(found, key=lambda each: -each.score)
    found = [each for index, each in enumerate(found) if all(each.cause != other.cause for other in found[:index])]
    findings = [each for each in found if each.score >= CONVINCING]
    for each in findings:
        _qualify(each, case, {other.cause for other in findings})
    findings = findings or [_undetermined(case, tree)]
    for each in findings:
        each.subject = failure.name
    return Subject(
        name=failure.name,
        namespaces=list(failure.namespaces),
        failing_line=failure.location,
        facts=[] if failure.name == WHOLE else _facts(failure),
        placement=timeline.placement(case),
        timeline=timeline.timeline(case, [citation for each in found for citation in each.evidence]),
        findings=findings,
        leads=[each for each in found if each.score < CONVINCING],
    )


def diagnose(tree: Tree, job: Job, find: source.Find | None, notes: list[str]) -> Diagnosis:
    if job.passed:
        return Diagnosis.of(str(tree.root), [], [*notes, "The job passed, so there is no failure to explain."])
    cases = [Case(failure, job, files_for(failure, tree.files)) for failure in job.failures]
    whole = Failure(WHOLE, message=job.tail)
    alone = Case(whole, job, set() if cases else files_for(whole, tree.files), is_whole_cluster=True)
    gather.gather(tree, cases or [alone], _reference_time(tree, job), notes)
    subjects = [_subject(case, tree, rules.of_case(case)) for case in cases]
    for subject, case in zip(subjects, cases, strict=True):
        subject.code = source.code(case.failure, find, notes) if find else []
    if cases and not find:
        notes.append("To see the tests' code, name a checkout of Kueue with --source.")
    of_job = rules.of_job(job)
    if not cases:
        subjects.append(_subject(alone, tree, of_job + rules.of_case(alone)))
    elif any(each.score >= CONVINCING for each in of_job):
        subjects.append(_subject(alone, tree, of_job))
    return Diagnosis.of(str(tree.root), subjects, notes)
