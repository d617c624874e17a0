"""What a rule is given about one failure in a tree of logs."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.entry import Entry, Role
from kueuebench.diagnose.logs.layout import KUEUE_NAMESPACE, LogFile
from kueuebench.diagnose.logs.signatures import Signature
from kueuebench.diagnose.suite.failure import Failure
from kueuebench.diagnose.suite.job import Job
from kueuebench.diagnose.suite.races import Race

CLUSTER_ROLES: tuple[Role, ...] = (
    "kubelet",
    "containerd",
    "scheduler",
    "controller-manager",
    "apiserver",
    "etcd",
    "kueue",
    "controller",
    "describe",
)
# A call that fails at once can still have hung for a webhook's timeout.
CALL_SECONDS = 10
CLOCK_SLACK_SECONDS = 1


def concerns(failure: Failure, file: LogFile, *, by_folder: bool) -> bool:
    if by_folder and failure.folder is not None and file.folder != failure.folder:
        return False
    return file.role in CLUSTER_ROLES or (file.role == "pod" and file.namespace in failure.namespaces)


def files_for(failure: Failure, files: list[LogFile]) -> set[LogFile]:
    """The logs of its own suite, where the report lies among them."""
    by_folder = any(file.folder == failure.folder for file in files if file.role in CLUSTER_ROLES)
    return {file for file in files if concerns(failure, file, by_folder=by_folder)}


@dataclass
class Case:
    failure: Failure
    job: Job
    files: set[LogFile]
    is_whole_cluster: bool = False
    """No test failed, so there is neither a namespace nor a time to go by."""
    entries: list[Entry] = field(default_factory=list)
    """From the cluster's logs, by time."""
    last_lines: dict[str, Entry] = field(default_factory=dict)
    crowded: set[tuple[str, bool]] = field(default_factory=set)
    """The roles whose lines did not all fit, and whether those were the case's own. Absence proves nothing there."""

    @cached_property
    def failed_at(self) -> float:
        return self.failure.failed_at or math.inf

    @cached_property
    def wait_start(self) -> float:
        """When the test began to wait for what never came."""
        failure = self.failure
        if not failure.failed_at:
            return -math.inf
        step = failure.last_step
        fallback = step.time if step and failure.timed_out else failure.failed_at - CALL_SECONDS
        return failure.failed_at - failure.wait if failure.wait else fallback

    @property
    def wait(self) -> float:
        """Infinite if the failure has no time."""
        return self.failed_at - self.wait_start

    @property
    def expects_progress(self) -> bool:
        """Whether something being stuck could explain the failure."""
        return self.is_whole_cluster or self.failure.timed_out

    def during_wait(self, entry: Entry, before: float = 0) -> bool:
        if not self.failure.failed_at or entry.at is None:
            return self.is_whole_cluster or entry.role == "test"
        # A line of the test's with no time of its own has that of its step, which began just before the wait.
        step = self.failure.last_step if entry.role == "test" else None
        if entry.role == "test" and entry.at == (step.at if step else self.failure.started_at):
            return True
        return self.wait_start - before <= entry.at <= self.failed_at + CLOCK_SLACK_SECONDS

    def during_test(self, entry: Entry) -> bool:
        began = min(self.failure.started_at or math.inf, self.wait_start)
        return entry.at is None or began - CLOCK_SLACK_SECONDS <= entry.at <= self.failed_at

    def is_own(self, entry: Entry) -> bool:
        """Whether it is about the test's namespace or, for a failure with none, about Kueue's."""
        if self.is_whole_cluster:
            return True
        own = self.failure.namespaces.keys() or {KUEUE_NAMESPACE}
        if entry.subject and (self.failure.namespaces or entry.role != "test"):
            return entry.subject.partition("/")[0] in own
        named = lines.namespaces(entry.text)
        if entry.role == "test":
            return not (named and self.failure.namespaces) or not named.isdisjoint(own)
        return not named.isdisjoint(own) or any(f'"{name}/' in entry.text or f" {name}/" in entry.text for name in own)

    def said(self, kind: Signature) -> list[Entry]:
        """In the failure's message. What a suite's check of the controllers' logs quotes did not happen to the test."""
        if self.failure.is_log_check:
            return []
        return [entry for entry in self.failure.actual if entry in kind]

    @property
    def races(self) -> list[Race]:
        """The detector can write its reports to files of their own."""
        is_blamed = any("race detected during execution" in entry.text for entry in self.failure.message)
        return self.failure.races or (self.job.races if is_blamed else [])

    @cached_property
    def _by_kind(self) -> dict[Signature, list[Entry]]:
        return {}

    def logged(self, kind: Signature) -> list[Entry]:
        """In the test's output or the cluster's logs, about anything, by time."""
        if kind not in self._by_kind:
            pool = (*self.failure.output, *(entry for entry in self.entries if entry.role in kind.roles))
            self._by_kind[kind] = sorted((entry for entry in pool if entry in kind), key=lambda entry: entry.time)
        return self._by_kind[kind]

    def own(self, kind: Signature) -> list[Entry]:
        """About the test's own objects, from its start to its failure."""
        return [entry for entry in self.logged(kind) if self.during_test(entry) and self.is_own(entry)]

    @cached_property
    def _by_subject(self) -> dict[str | None, list[Entry]]:
        found: dict[str | None, list[Entry]] = {}
        for entry in sorted((*self.failure.output, *self.entries), key=lambda entry: entry.time):
            found.setdefault(entry.subject, []).append(entry)
        return found

    def about(self, subject: str | None, *kinds: Signature) -> list[Entry]:
        return [entry for entry in self._by_subject.get(subject, []) if any(entry in kind for kind in kinds)]

    def stuck(self, trouble: Signature, *relief: Signature) -> list[Entry]:
        """For each of the test's objects, its last trouble, if no relief followed before the failure."""
        if not self.expects_progress or any(own for _, own in self.crowded):
            return []
        last = {entry.subject: entry for entry in self.own(trouble)}

        def relieved(entry: Entry) -> bool:
            later = self.about(entry.subject, *relief) if entry.subject else [e for k in relief for e in self.own(k)]
            return any(entry.time < other.time <= self.failed_at and other not in trouble for other in later)

        return [entry for entry in last.values() if not relieved(entry)]

    def has(self, role: Role) -> bool:
        """Whether such a log reaches as far as the wait."""
        ends = (self.last_lines.get(file.name) for file in self.files if file.role == role)
        return any(end and (role not in ("kubelet", "kueue") or end.time >= self.wait_start) for end in ends)

    def file_of(self, entry: Entry) -> LogFile | None:
        return next((file for file in self.files if file.name == entry.file), None)
