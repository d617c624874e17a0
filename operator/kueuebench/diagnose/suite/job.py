"""All that a job says of itself, from its build log, its reports and Prow's records."""

import re
from dataclasses import dataclass, field

from kueuebench.diagnose.logs import lines, reading
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.layout import Tree
from kueuebench.diagnose.logs.signatures import Signature
from kueuebench.diagnose.suite import buildlog, ginkgo_report, gotest, junit, pasted
from kueuebench.diagnose.suite.failure import MAX_FAILURES, Failure
from kueuebench.diagnose.suite.races import Race

_SHA = r"([0-9a-f]{40})"
SAME_FAILURE_SECONDS = 2


@dataclass
class Job:
    failures: list[Failure] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    """The lines with a signature in the build log, the clusters' create logs and race reports."""
    tail: list[Entry] = field(default_factory=list)
    races: list[Race] = field(default_factory=list)
    suites_succeeded: list[bool] = field(default_factory=list)
    records: dict[str, str] = field(default_factory=dict)
    """Prow's small JSON files, by name."""

    def having(self, kind: Signature) -> list[Entry]:
        return [entry for entry in self.entries if entry in kind]

    def _recorded(self, name: str, pattern: str) -> str | None:
        found = re.search(pattern, self.records.get(name, ""), re.DOTALL)
        return found[1] if found else None

    @property
    def passed(self) -> bool:
        if verdict := self._recorded("finished.json", r'"passed"\s*:\s*(true|false)'):
            return verdict == "true" and not self.failures
        says_so = self.having(buildlog.PASSED) or (self.suites_succeeded and all(self.suites_succeeded))
        return bool(says_so) and not self.failures and not self.having(buildlog.FAILED)

    @property
    def suite_started(self) -> bool:
        """Of Ginkgo. A log's end alone shows that by the suite's verdict."""
        has_spec = any(failure.job_kind != "unit" for failure in self.failures)
        has_verdict = any("EXIT_VALUE" not in entry.text for entry in self.having(buildlog.PASSED))
        return has_spec or has_verdict or bool(self.having(buildlog.SUITE_STARTED))

    @property
    def started_at(self) -> float | None:
        return float(stamp) if (stamp := self._recorded("started.json", r'"timestamp"\s*:\s*(\d{9,10})\b')) else None

    @property
    def commit(self) -> str | None:
        """For a pull request this is a merge that Prow made, which no other repository has."""
        built = (buildlog.COMMIT.pattern.search(entry.text) for entry in self.entries)
        return (
            self._recorded("started.json", rf'"repo-commit"\s*:\s*"{_SHA}')
            or next((found[2] for found in built if found), None)
            or self._recorded("clone-records.json", rf'"final_sha"\s*:\s*"{_SHA}')
        )

    @property
    def pull_head(self) -> str | None:
        return self._recorded("prowjob.json", rf'"pulls".*?"sha"\s*:\s*"{_SHA}') or self._recorded(
            "finished.json", rf'"revision"\s*:\s*"{_SHA}'
        )

    @property
    def nodes(self) -> set[str]:
        return {node for entry in self.having(buildlog.NODES) for node in re.findall(rf'"({lines.NAME})"', entry.text)}


def _is_same(printed: Failure, reported: Failure) -> bool:
    if printed.namespaces and reported.namespaces:
        return printed.namespaces.keys() == reported.namespaces.keys() and printed.location == reported.location
    times = (printed.failed_at, reported.failed_at)
    close = not (times[0] and times[1]) or abs(times[0] - times[1]) < SAME_FAILURE_SECONDS
    return printed.location in (None, reported.location) and printed.spec in (None, reported.spec) and close


def _merge(printed: list[Failure], reported: list[Failure]) -> list[Failure]:
    """The build log is what people read, so it is cited. The report knows the exact times and the suite's folder."""
    for failure in printed:
        if twin := next((other for other in reported if _is_same(failure, other)), None):
            reported = [other for other in reported if other is not twin]
            # The build log has local time, with no zone.
            shift = (
                round((twin.failed_at - failure.failed_at) / 900) * 900 if twin.failed_at and failure.failed_at else 0
            )
            for entry in failure.output:
                entry.at = entry.at and entry.at + shift
            failure.started_at, failure.folder = twin.started_at or failure.started_at, twin.folder
            failure.failed_at = twin.failed_at or failure.failed_at
            failure.message, failure.namespaces = failure.message or twin.message, failure.namespaces or twin.namespaces
            failure.previous = twin.previous or failure.previous
    return printed + reported


def _without_ginkgos_frame(tree: Tree, job: Job, notes: list[str]) -> list[Failure]:
    """Plain Go tests, and pasted text. Every Ginkgo suite that fails is a failed Go test too, so these come last."""
    failures = []
    marked = {entry.file for entry in job.having(buildlog.GO_TEST_FAILED)}
    whole = {entry.file for kind in (buildlog.SUITE_STARTED, buildlog.PASSED) for entry in job.having(kind)}
    for file in tree.having("build"):
        path = tree.path(file)
        of_go = gotest.read(path, file.name, notes) if file.name in marked else []
        if job.having(buildlog.GINKGO_RAN):
            of_go = [failure for failure in of_go if failure.message]
        if not any(failure.message for failure in of_go):
            of_go = pasted.read(pasted.lines_of(path, file.name, notes), is_whole_log=file.name in whole) or of_go
        failures += of_go
    return failures


def _take_issue(job: Job, text: list[Entry]) -> None:
    """What its author supposes is no evidence. It may quote some failures from a log, and others from Prow's page."""
    if not (quoted := {entry.line for entry in pasted.fenced(text)}):
        return
    own = [entry for entry in job.tail if entry.file == text[0].file and entry not in buildlog.FENCE]
    if any(entry.line in quoted for entry in own):
        job.tail = [entry for entry in job.tail if entry not in own or entry.line in quoted]
    if job.failures:
        known = {(e.file, e.line) for failure in job.failures for e in (*failure.message, *failure.output)}
        places = {failure.location for failure in job.failures}
        for failure in pasted.read(text, is_whole_log=True):
            if failure.location not in places and any((e.file, e.line) not in known for e in failure.message[:1]):
                job.failures.append(failure)


def read(tree: Tree, notes: list[str]) -> Job:
    job = Job()
    for file in tree.having("metadata"):
        head = next(reading.pieces(tree.path(file), notes), b"")
        job.records[file.name.rpartition("/")[2]] = head.decode(errors="replace")
    for file in tree.having("build", "create", "race"):
        log = buildlog.read(tree.path(file), file.name, notes, file.role)
        job.entries += log.entries
        job.failures += log.failures
        job.races += log.races
        job.tail += log.tail if file.role == "build" else []
        if any(entry in buildlog.FENCE for entry in log.entries):
            _take_issue(job, pasted.lines_of(tree.path(file), file.name, notes))
    for file in tree.having("report"):
        head = next(reading.pieces(tree.path(file), []), b"")
        job.suites_succeeded += [word == b"true" for word in re.findall(rb'"SuiteSucceeded"\s*:\s*(\w+)', head)]
    reported = [found for file in tree.having("report") for found in ginkgo_report.read(tree.path(file), file, notes)]
    job.failures = _merge(job.failures, reported) or _without_ginkgos_frame(tree, job, notes)
    if not any(failure.message for failure in job.failures):
        of_junit = [found for file in tree.having("junit") for found in junit.read(tree.path(file), file, notes)]
        job.failures = of_junit or job.failures
        if not tree.having("build"):
            job.suites_succeeded += [True for file in tree.having("junit") if junit.runs(tree.path(file), file)]
    if len(job.failures) > MAX_FAILURES:
        notes.append(f"More than {MAX_FAILURES} tests failed; only the first {MAX_FAILURES} are diagnosed.")
        del job.failures[MAX_FAILURES:]
    return job
