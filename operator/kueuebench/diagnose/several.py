"""Diagnoses one job or several: each by itself, and then their failures together."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from kueuebench.diagnose import parting, trees
from kueuebench.diagnose.logs.layout import Tree
from kueuebench.diagnose.model import Diagnosis, Group, Subject
from kueuebench.diagnose.suite import buildlog, ginkgo_report, junit, source
from kueuebench.diagnose.suite.failure import Failure
from kueuebench.diagnose.suite.job import Job


@dataclass
class Entrant:
    """One job among those that were named."""

    name: str
    tree: Tree
    job: Job
    find: source.Find | None = None
    subjects: list[Subject] = field(default_factory=list)

    @cached_property
    def runs(self) -> Counter[str]:
        """How often its JUnit files have each test."""
        return sum((junit.runs(self.tree.path(file), file) for file in self.tree.having("junit")), Counter())

    def passing(self, key: str) -> Failure | None:
        """The report has the most exact times."""
        readers = {"report": ginkgo_report.passing, "build": buildlog.passing, "junit": junit.passing}
        for file in (*self.tree.having("report"), *self.tree.having("build"), *self.tree.having("junit")):
            if found := readers[file.role](self.tree.path(file), file, key):
                return found
        return None


def _line(failure: Failure) -> str | None:
    """Jobs check the code out in different places."""
    logged, _, number = (failure.location or "").rpartition(":")
    return f"{source.repository_path(logged) or logged}:{number}" if logged else None


def _group(members: list[tuple[Entrant, Failure, Subject]], entrants: list[Entrant], subjects: list[Subject]) -> Group:
    _, failure, first = members[0]
    by_job = Counter(entrant.name for entrant, _, _ in members)
    runs = sum(entrant.runs[failure.key] for entrant in entrants)
    failed = sum(min(by_job[entrant.name], entrant.runs[failure.key]) for entrant in entrants)
    own = {id(subject) for _, _, subject in members}
    return Group(
        name=first.name,
        failing_line=_line(failure),
        failures=len(members),
        jobs=list(by_job),
        causes=[cause for cause, _ in Counter(subject.findings[0].cause for _, _, subject in members).most_common()],
        # A rate that leaves out every failure would be 0.
        runs=runs if failed else None,
        rate=round(failed / runs, 4) if failed else None,
        subjects=[place for place, subject in enumerate(subjects) if id(subject) in own],
    )


def _add_partings(members: list[tuple[Entrant, Failure, Subject]], entrants: list[Entrant]) -> None:
    key = members[0][1].key
    for entrant in sorted(entrants, key=lambda each: not each.job.passed):
        if passed := entrant.passing(key):
            for _, failure, subject in members:
                if passed.steps or passed.output:
                    subject.parting = parting.claims(failure, passed, entrant.name)
            return


def diagnose(root: Path, entrants: list[Entrant], notes: list[str]) -> Diagnosis:
    is_alone = len(entrants) == 1
    members: dict[tuple[str, str | None], list[tuple[Entrant, Failure, Subject]]] = {}
    for entrant in (entrant for entrant in entrants if not entrant.job.passed):
        entrant.subjects = trees.subjects_of(entrant.tree, entrant.job, entrant.find, notes)
        for subject in entrant.subjects:
            subject.job = None if is_alone else entrant.name
        for failure, subject in zip(entrant.job.failures, entrant.subjects, strict=False):
            members.setdefault((failure.key, _line(failure)), []).append((entrant, failure, subject))
    subjects = [subject for entrant in entrants for subject in entrant.subjects]
    passed = [entrant.name for entrant in entrants if entrant.job.passed]
    if is_alone and passed:
        notes.append("The job passed, so there is no failure to explain.")
    elif passed:
        notes.append(f"Of {len(entrants)} jobs, these passed: {', '.join(passed)}.")
    diagnosis = Diagnosis.of(str(root), subjects, notes)
    if is_alone:
        return diagnosis
    for own in members.values():
        diagnosis.groups.append(_group(own, entrants, subjects))
        _add_partings(own, entrants)
    diagnosis.groups.sort(key=lambda group: -group.failures)
    if unrated := [entrant.name for entrant in entrants if not entrant.tree.having("junit")]:
        diagnosis.notes.append(f"These jobs have no JUnit file, and count in no rate: {', '.join(unrated)}.")
    return diagnosis
