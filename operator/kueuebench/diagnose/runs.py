"""Diagnoses one of our own runs, from the evidence that the operator kept before teardown."""

import re
from pathlib import Path

from pydantic import ValidationError

from kueuebench.analysis import bottleneck
from kueuebench.api.errors import UserError
from kueuebench.api.evidence import EVIDENCE, Evidence, Observation
from kueuebench.api.record import RunRecord
from kueuebench.api.results import Finding
from kueuebench.artifacts.reader import RECORD, read_record
from kueuebench.diagnose import rules
from kueuebench.diagnose.logs.entry import quote
from kueuebench.diagnose.model import UNDETERMINED, Citation, Claim, Diagnosis, Explanation, Moment, Subject
from kueuebench.diagnose.rules.registry import CONVINCING
from kueuebench.diagnose.run_case import Fact, RunCase

IN_STATUS = 3
_KIND = re.compile(r'"kind"\s*:')
_NOT_A_FAILURE = ("Completed", "Cancelled")


def _facts(data: bytes) -> list[Fact]:
    text = data.decode("utf-8-sig", "replace")
    observations = Evidence.model_validate_json(text).observations
    places = [
        (number, line, found) for number, line in enumerate(text.split("\n"), 1) for found in _KIND.finditer(line)
    ]
    return [
        Fact(seen, Citation(file=EVIDENCE, line=number, text=quote(line[found.start() :].rstrip("},\r"))))
        for seen, (number, line, found) in zip(observations, places, strict=True)
    ]


def _cases(record: RunRecord, facts: list[Fact]) -> list[RunCase]:
    """The last step first, as that is where the run ended."""
    steps = {fact.seen.step for fact in facts}
    return [
        RunCase(record, step, [fact for fact in facts if fact.seen.step == step.index])
        for step in reversed(record.steps)
        if step.index in steps
    ]


def _explanations(case: RunCase) -> list[Explanation]:
    found = [each for each in rules.of_run(case) if each.score >= CONVINCING]
    for each in found:
        each.subject = case.step.title
    return found


def findings(record: RunRecord, evidence: bytes | None) -> list[Finding]:
    """For status: Kueue's proven faults, the diagnosed causes, how the run ended, then the other bottlenecks."""
    diagnosed: dict[tuple[str, str], Finding] = {}
    for case in _cases(record, _facts(evidence)) if evidence else []:
        for each in _explanations(case):
            finding = Finding(
                cause=each.cause,
                scenario=case.step.scenario,
                message=f"{each.message} {each.recommendation.rstrip('.')}.",
                evidence=[f"{cited.file}:{cited.line}: {cited.text}" for cited in each.evidence[:3]],
            )
            diagnosed.setdefault((each.cause, case.step.scenario), finding)
    ending = record.ending
    ended = [Finding(cause=ending.reason, message=ending.message)] if ending and ending.phase == "Failed" else []
    proven = [finding for finding in record.findings if bottleneck.is_proven(finding, record.checks)]
    # Kueue's last word was then about quota, which is not what held the Workloads up.
    for finding in proven:
        diagnosed.pop(("WaitingForQuotaOrTopology", finding.scenario or ""), None)
    bottlenecks = [
        finding
        for finding in record.findings
        if finding not in proven
        and all(
            finding.cause in rules.CAUSES[cause].agrees_with for cause, where in diagnosed if where == finding.scenario
        )
    ]
    return [*proven, *list(diagnosed.values())[:IN_STATUS], *ended, *bottlenecks]


def _describe(seen: Observation) -> str:
    state = " ".join(filter(None, (seen.state, seen.reason and f"({seen.reason})")))
    if seen.kind in ("Job", "Workload", "Pod"):
        return f"{seen.count} {seen.kind}s: {state}"
    return f"{seen.kind}: {state}" + (f", {seen.count}" if seen.kind in ("Progress", "Neighbours", "Queueing") else "")


def _subject(case: RunCase) -> Subject:
    dated = sorted((f for f in case.facts if f.seen.at), key=lambda fact: fact.seen.at or "")
    return Subject(
        name=case.step.title,
        namespaces=[case.record.namespace],
        observed="; ".join(_describe(fact.seen) for fact in case.facts if fact.seen.kind in ("Job", "Ending"))
        or "no Jobs",
        expected=f"all {case.step.jobs} Jobs to complete",
        facts=[
            Claim(says=_describe(fact.seen), evidence=[fact.citation])
            for fact in case.facts
            if fact.seen.kind not in ("Event", "KueueLog")
        ],
        placement=[
            Claim(says=f"{fact.seen.state} pods were on {', '.join(fact.seen.nodes)}", evidence=[fact.citation])
            for fact in case.of("Pod")
            if fact.seen.nodes
        ],
        timeline=[Moment(time=f.seen.at or "", source=f.seen.kind, **f.citation.model_dump()) for f in dated],
        findings=_explanations(case),
    )


class _RecordText:
    def __init__(self, folder: Path) -> None:
        self._lines = (folder / RECORD).read_bytes().decode("utf-8-sig", "replace").split("\n")

    def cite(self, *words: str) -> list[Citation]:
        """The line of the last of these words, each being looked for from the line of the one before."""
        index = 0
        for word in words:
            index = next((i for i in range(index, len(self._lines)) if word in self._lines[i]), -1)
            if index < 0:
                return []
        return [Citation(file=RECORD, line=index + 1, text=quote(self._lines[index], words[-1]))]


def _verdict(record: RunRecord, text: _RecordText, *, explained: bool, missing: list[str]) -> list[Explanation]:
    """What the record itself says went wrong. It ranks below every diagnosed cause."""
    found, ending = [], record.ending
    if ending and ending.phase not in _NOT_A_FAILURE:
        evidence = text.cite('"ending"', '"message"')
        if ending.reason == "Stalled" and not explained:
            message = f"The run stalled, and its files do not show why: {ending.message}."
            message += f" Missing: {', '.join(missing)}." if missing else ""
            found.append(Explanation(cause=UNDETERMINED, message=message, evidence=evidence, missing=missing))
        else:
            found.append(Explanation(cause=ending.reason, message=ending.message, evidence=evidence))
    for check in record.checks:
        # A step that is cut short fails its checks for that reason alone.
        if check.outcome == "Failed" and (not ending or ending.phase == "Completed"):
            evidence = text.cite('"checks"', f'"{check.name}"', '"Failed"', '"message"')
            cause = "ThresholdMissed" if check.is_threshold else f"{check.name}Failed"
            found.append(Explanation(cause=cause, message=f"In {check.scenario}: {check.message}", evidence=evidence))
    return found


def _limits_where_thresholds_failed(record: RunRecord) -> list[str]:
    """Told beside the causes, not among them: what delayed the Jobs need not be what missed a limit on memory."""
    missed = {check.scenario for check in record.checks if check.is_threshold and check.outcome == "Failed"}
    return [
        f"The run's finding for {finding.scenario} is {finding.cause}. {finding.message}"
        for finding in record.findings
        if finding.scenario in missed
    ]


def diagnose(folder: Path) -> Diagnosis:
    record, notes, path = read_record(folder), [], folder / EVIDENCE
    text = _RecordText(folder)
    try:
        facts = _facts(path.read_bytes()) if path.is_file() else []
    except (ValidationError, ValueError, OSError) as error:
        raise UserError(f"{path} cannot be read ({str(error).splitlines()[0]}); fetch the run again") from None
    missing = [] if facts else [EVIDENCE]
    if facts and not any(fact.seen.kind == "KueueLog" for fact in facts):
        gaps = (fact.seen.message for fact in facts if (fact.seen.kind, fact.seen.state) == ("Gap", "kueue_log"))
        why = next(gaps, "the platform's limit kueueLogs")
        missing.append(f"Kueue's log ({why})")
    ending = record.ending
    if not facts and ending and ending.phase == "Failed" and record.attempts:
        seen = Observation(step=record.attempts[-1].step, kind="Ending", reason=ending.reason, message=ending.message)
        facts = [Fact(seen, citation) for citation in text.cite('"ending"', '"message"')]
    subjects = [_subject(case) for case in _cases(record, facts)]
    explained = any(subject.findings for subject in subjects)
    so_far = f"the verdict {record.verdict}" if record.verdict else "no verdict yet"
    if verdict := _verdict(record, text, explained=explained, missing=missing):
        subjects.append(
            Subject(
                name=f"The run {record.name}",
                namespaces=[record.namespace],
                observed=so_far,
                expected="the run to pass",
                findings=verdict,
            )
        )
        notes += _limits_where_thresholds_failed(record)
    elif not explained:
        how = "was cancelled" if ending and ending.phase == "Cancelled" else f"has {so_far}"
        notes.append(f"The run {record.name} {how}, and there is no failure to explain.")
        notes += record.reasons if ending and ending.phase == "Completed" else []
    return Diagnosis.of(str(folder.resolve()), subjects, notes)
