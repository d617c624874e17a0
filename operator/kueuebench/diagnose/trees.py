"""Diagnoses one job's tree of logs: each failed test, and the job as a whole."""

import re
import time

from kueuebench.diagnose import account, missing, rules, stories, timeline
from kueuebench.diagnose.case import Case, files_for
from kueuebench.diagnose.logs import gather, lines, reading
from kueuebench.diagnose.logs.layout import Tree
from kueuebench.diagnose.model import UNDETERMINED, Explanation, Subject
from kueuebench.diagnose.rules.registry import CONVINCING
from kueuebench.diagnose.suite import buildlog, source, values
from kueuebench.diagnose.suite.failure import Failure
from kueuebench.diagnose.suite.job import Job

WHOLE = "The job as a whole"


def _reference_time(tree: Tree, job: Job) -> float:
    """For the year, which the kubelet's lines lack."""
    if known := next((failure.failed_at for failure in job.failures if failure.failed_at), job.started_at):
        return known
    for file in (file for file in tree.files if file.pod or file.role == "containerd"):
        head = next(reading.pieces(tree.path(file), []), b"")[:400].decode(errors="replace")
        if (found := re.search(r"\d{4}-\d\d-\d\dT[\d:]{8}", head)) and (at := lines.instant(found[0])):
            return at
    return time.time()


def _qualify(found: Explanation, case: Case, named: set[str]) -> None:
    """Says which deeper causes the files at hand cannot exclude."""
    deeper = [rules.CAUSES[name] for name in rules.CAUSES[found.cause].deeper if name not in named]
    unseen = {cause.name: cause.shown_by for cause in deeper if cause.shown_by and not case.has(cause.shown_by)}
    if unseen and missing.has_nodes(case):
        found.not_ruled_out = list(unseen)
        found.missing = list(dict.fromkeys(missing.FILES[role] for role in unseen.values()))
        found.message += f" For lack of logs, these deeper causes could not be ruled out: {', '.join(unseen)}."


def _undetermined(case: Case, tree: Tree, subject: Subject) -> Explanation:
    failure, lacking = case.failure, missing.of_case(case, tree)
    if case.is_whole_cluster:
        message = "The files at hand do not show a cause."
        evidence = [entry.cite() for entry in case.job.having(buildlog.FAILED)[:1]]
    else:
        message = f"The files at hand do not show a cause; {account.sentence(subject, failure)}."
        evidence = account.key_lines(failure)
    is_unseen = case.has("kubelet") and not any(e.role == "kubelet" and case.is_own(e) for e in case.entries)
    if failure.namespaces and is_unseen:
        message += f" No kubelet log here shows a pod of {', '.join(failure.namespaces)}."
    advice = "Read the test's code, and what its objects went through."
    return Explanation(
        cause=UNDETERMINED,
        message=message,
        recommendation="Get the missing files, and diagnose again." if lacking else advice,
        evidence=[citation for citation in evidence if citation.text],
        missing=lacking,
    )


def _describe_job(subject: Subject, job: Job, findings: list[Explanation]) -> None:
    """With no test to say it, what was observed is the line that shows the cause, or the job's last complaint."""
    texts = [citation.text for each in findings[:1] for citation in each.evidence]
    remarks = [entry for entry in job.tail if entry in buildlog.REMARK]
    texts += [e.text for e in (*job.having(buildlog.COMPLAINT)[-1:], *remarks[-1:], *job.having(buildlog.FAILED))]
    subject.observed = values.shortened(texts[0]) if texts else "no failed test, and no sign that the job passed"
    subject.expected = "the job to pass"
    if findings and findings[0].cause == "DataRaceOrLostProcess" and job.races:
        subject.observed, subject.expected = str(job.races[0]), "no data race"
        subject.stacks = account.stacks(Failure(WHOLE), job.races)


def _subject(case: Case, tree: Tree, found: list[Explanation]) -> Subject:
    failure = case.failure
    found = sorted(found, key=lambda each: -each.score)
    found = [each for index, each in enumerate(found) if all(each.cause != other.cause for other in found[:index])]
    findings = [each for each in found if each.score >= CONVINCING]
    for each in findings:
        _qualify(each, case, {other.cause for other in findings})
    subject = Subject(
        name=failure.name,
        namespaces=list(failure.namespaces),
        failing_line=failure.location,
        placement=timeline.placement(case),
        timeline=timeline.timeline(case, [citation for each in found for citation in each.evidence]),
        leads=[each for each in found if each.score < CONVINCING],
    )
    if case.is_whole_cluster:
        _describe_job(subject, case.job, findings)
    else:
        account.fill(subject, failure, case.races)
        subject.stories = stories.of_test(failure, case.entries if failure.namespaces else [])
        subject.earlier = stories.earlier(failure)
    subject.findings = findings or [_undetermined(case, tree, subject)]
    for each in subject.findings:
        each.subject = failure.name
    return subject


def subjects_of(tree: Tree, job: Job, find: source.Find | None, notes: list[str]) -> list[Subject]:
    """Those of the job's failures come first, in their order."""
    cases = [Case(failure, job, files_for(failure, tree.files)) for failure in job.failures]
    whole = Failure(WHOLE, message=job.tail)
    alone = Case(whole, job, set() if cases else files_for(whole, tree.files), is_whole_cluster=True)
    gather.gather(tree, cases or [alone], _reference_time(tree, job), notes)
    subjects = [_subject(case, tree, rules.of_case(case)) for case in cases]
    for subject, case in zip(subjects, cases, strict=True):
        subject.code = source.code(case.failure, case.races, find, notes) if find else []
    if cases and not find:
        notes.append("To see the tests' code, name a checkout of Kueue with --source.")
    named = {each.cause for subject in subjects for each in subject.findings}
    of_job = [each for each in rules.of_job(job) if each.cause not in named]
    if not cases:
        subjects.append(_subject(alone, tree, of_job + rules.of_case(alone)))
    elif any(each.score >= CONVINCING for each in of_job):
        subjects.append(_subject(alone, tree, of_job))
    if find and subjects[-1].name == WHOLE and subjects[-1].stacks:
        subjects[-1].code = source.code(whole, job.races, find, notes)
    return subjects
