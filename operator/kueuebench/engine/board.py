"""A run's status as it changes. The controller decides when to write it."""

from collections.abc import Callable

from kueuebench.api import conditions
from kueuebench.api.plan import Step
from kueuebench.api.record import Conclusion, Ending, RunRecord
from kueuebench.api.results import Finding
from kueuebench.api.run import Artifact, Progress, RunStatus
from kueuebench.record.tracker import Tracker

Announce = Callable[[str, str, bool], None]
"""Posts a Kubernetes Event: reason, message, and whether it is a warning."""


class Board:
    def __init__(self, status: RunStatus, announce: Announce) -> None:
        self._status = status
        self._announce = announce
        self._record: RunRecord | None = None
        self._tracker: Tracker | None = None
        self._step: Step | None = None
        self._done = Progress()

    @property
    def has_started(self) -> bool:
        return self._status.started_at is not None

    def snapshot(self) -> RunStatus:
        if record := self._record:
            done, tracker = self._done, self._tracker
            total, finished = sum(step.jobs for step in record.steps), done.finished + (tracker.ended if tracker else 0)
            self._status.environment = record.environment
            self._status.progress = Progress(
                total=total,
                submitted=done.submitted + (len(tracker.jobs) if tracker else 0),
                admitted=done.admitted + (tracker.admitted if tracker else 0),
                finished=finished,
                summary=f"{finished}/{total}",
                step=self._step.title if self._step else None,
            )
        return self._status

    def working(self, reason: str, message: str, *, announce: bool = True) -> None:
        now = conditions.find(self._status.conditions, "Reconciling")
        self._status.phase = "Running" if self.has_started else "Pending"
        if announce and (now is None or (now.reason, now.message) != (reason, message)):
            self._announce(reason, message, False)
        conditions.mark_working(self._status.conditions, reason, message)

    def started(self, record: RunRecord, notes: list[str] | None) -> None:
        """`notes` are preflight's; None when the run is resumed."""
        self._record, self._status.started_at = record, record.started_at
        plan = f"{len(record.steps)} steps with {sum(step.jobs for step in record.steps)} Jobs"
        if notes is not None or not conditions.find(self._status.conditions, "PreflightPassed"):
            conditions.put(
                self._status.conditions, "PreflightPassed", "True", "Planned", ".\n".join([plan, *(notes or [])])
            )
        if notes is None:
            self.working("Resumed", "Going on from the last finished step after a restart of the operator")
        else:
            self.working("Started", f"Preflight passed: {plan}")

    def measuring(self, step: Step, tracker: Tracker) -> None:
        is_new = self._step is None or self._step.scenario != step.scenario
        self._step, self._tracker = step, tracker
        self.working("Measuring", f"Running scenario {step.scenario}", announce=is_new)

    def concluded(self, conclusion: Conclusion) -> None:
        status, results = self._status, conclusion.results
        self._tracker = None
        self._done = Progress(
            submitted=sum(result.submitted for result in results),
            admitted=sum(result.admitted or 0 for result in results),
            finished=sum(result.completed + result.failed for result in results),
        )
        status.results, status.checks = results or None, conclusion.checks or None
        status.capacity, status.findings = conclusion.capacity or None, conclusion.findings or None
        latencies = [result.admission_latency.p95_milliseconds for result in results if result.admission_latency]
        status.admission_p95_milliseconds = max(latencies, default=None)

    def warn(self, reason: str, message: str) -> None:
        self._announce(reason, message, True)

    def refused(self, ending: Ending) -> None:
        conditions.put(self._status.conditions, "PreflightPassed", "False", ending.reason, ending.message)

    def ended_early(self, ending: Ending) -> None:
        """With no conclusion: before anything was sent, or because the analysis itself failed."""
        self._status.findings = (
            [Finding(cause=ending.reason, message=ending.message)] if ending.phase == "Failed" else None
        )
        self._end(ending, Conclusion(verdict="Inconclusive"), conditions.timestamp())

    def ended(self, record: RunRecord, artifacts: list[Artifact], trouble: str | None) -> None:
        status = self._status
        self._record, self._step, status.started_at, status.artifacts = (
            record,
            None,
            record.started_at,
            artifacts or None,
        )
        self.concluded(record)
        if record.left_behind:
            conditions.put(
                status.conditions,
                "CleanedUp",
                "False",
                "ObjectsRemain",
                f"{record.left_behind}. Deleting the run removes what it owns in its namespace",
            )
            self._announce("ObjectsRemain", record.left_behind, True)
        else:
            conditions.put(status.conditions, "CleanedUp", "True", "ObjectsGone")
        if trouble:
            message = (
                f"The artifact volume refused the run's files ({trouble}), so its results are in status only; "
                "have the platform team free or mend the volume"
            )
            conditions.put(status.conditions, "ArtifactsStored", "False", "VolumeUnwritable", message)
            self._announce("VolumeUnwritable", message, True)
        else:
            conditions.put(status.conditions, "ArtifactsStored", "True", "Stored")
        self._end(record.ending or Ending(phase="Failed", reason="Unknown"), record, record.finished_at)

    def _end(self, ending: Ending, conclusion: Conclusion, at: str | None) -> None:
        status = self._status
        status.phase, status.verdict, status.finished_at = ending.phase, conclusion.verdict, at
        if conclusion.verdict == "Passed":
            reason, message = "Passed", "Every check that applies has passed"
            conditions.mark_ready(status.conditions, reason, message)
        else:
            completed = ending.phase == "Completed"
            reason = (
                ("ChecksFailed" if conclusion.verdict == "Failed" else "Inconclusive") if completed else ending.reason
            )
            message = ".\n".join(conclusion.reasons) if completed else ending.message
            conditions.mark_stalled(status.conditions, reason, message)
        self._announce(reason, message, conclusion.verdict != "Passed")
