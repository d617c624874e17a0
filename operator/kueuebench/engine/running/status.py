"""A run's status as it changes. The controller decides when to write it."""

import logging
from collections.abc import Callable

from kueuebench.api import conditions
from kueuebench.api.conditions import State
from kueuebench.api.log import moment
from kueuebench.api.plan import Step
from kueuebench.api.record import Conclusion, Ending, RunRecord
from kueuebench.api.results import Finding, Result
from kueuebench.api.run import Progress, RunStatus
from kueuebench.engine.recorder.messages import Counts
from kueuebench.engine.running.finishing import Finished
from kueuebench.engine.running.forecast import Forecast
from kueuebench.kube.clock import Clock
from kueuebench.report.text import counted

Announce = Callable[[str, str, bool], None]
"""Posts a Kubernetes Event: reason, message, and whether it is a warning."""
logger = logging.getLogger(__name__)


class RunStatusBuilder:
    """It is told what happens to a run, and tells `on_change` when there is something new to write."""

    def __init__(self, status: RunStatus, clock: Clock, announce: Announce, on_change: Callable[[], None]) -> None:
        self.status = status
        self._forecast = Forecast(clock)
        self._announce = announce
        self._on_change = on_change
        self._total: int | None = None
        self._step: Step | None = None
        self._observes = False
        self._awaits_window = False
        """An observation stays Pending until its watches are open, so all that comes once it is Running is timed."""
        self._with_background: dict[tuple[str, str, int], Step] = {}
        self._let_go = 0
        """Background Jobs of the finished steps, which were planned but are not waited for any more."""
        self._of_earlier_steps = Counts()
        self._of_this_step: Counts | None = None

    @property
    def has_started(self) -> bool:
        return self.status.started_at is not None

    def _put(self, kind: str, state: State, reason: str, message: str = "") -> None:
        conditions.put(self.status.conditions, kind, state, reason, message)

    def _update_progress(self) -> None:
        if self._total is not None:
            earlier = self._of_earlier_steps
            live = self._of_this_step or Counts()
            finished = earlier.finished + live.finished
            total = earlier.submitted + live.submitted if self._observes else self._total - self._let_go
            self.status.progress = Progress(
                total=total,
                submitted=earlier.submitted + live.submitted,
                admitted=earlier.admitted + live.admitted,
                finished=finished,
                summary=f"{finished}/{total}",
                step=self._step.title if self._step else None,
                estimated_finish_at=conditions.timestamp(moment(self._forecast.end())),
            )
        self._on_change()

    def working(self, reason: str, message: str, *, announce: bool = True) -> None:
        before = conditions.find(self.status.conditions, "Reconciling")
        self.status.phase = "Running" if self.has_started and not self._awaits_window else "Pending"
        if announce and (before is None or (before.reason, before.message) != (reason, message)):
            self._announce(reason, message, False)
        conditions.mark_working(self.status.conditions, reason, message)
        self._on_change()

    def warn(self, reason: str, message: str) -> None:
        self._announce(reason, message, True)

    def planned(self, record: RunRecord) -> None:
        """The plan can grow, and Kueue's version is learnt in the first step."""
        self.status.started_at = record.started_at
        self.status.environment = record.environment
        self._observes = record.spec.observes
        try:
            self._forecast.plan(record)
        except Exception:  # an estimate is not worth a run
            logger.exception("The end of %s/%s cannot be estimated", record.namespace, record.name)
        self._total = sum(step.jobs for step in record.steps)
        self._with_background = {step.group: step for step in record.steps if step.background}
        self._update_progress()

    def _plan(self, record: RunRecord) -> str:
        load = "with nothing to send" if self._observes else f"with {counted(self._total or 0, 'Job')}"
        return f"{counted(len(record.steps), 'step')} {load}"

    def started(self, record: RunRecord, notes: list[str]) -> None:
        self.planned(record)
        self._awaits_window = record.spec.observes
        plan = self._plan(record)
        self._put("PreflightPassed", "True", "Planned", ".\n".join([plan, *notes]))
        self.working("Started", f"Preflight passed: {plan}")

    def resumed(self, record: RunRecord) -> None:
        self.planned(record)
        if not conditions.find(self.status.conditions, "PreflightPassed"):
            self._put("PreflightPassed", "True", "Planned", self._plan(record))
        how = "with a gap in the record" if self._observes else "from the last finished step"
        self.working("Resumed", f"Going on {how} after a restart of the operator")

    def measuring(self, step: Step) -> None:
        is_new_scenario = self._step is None or self._step.scenario != step.scenario
        self._step = step
        self._forecast.begin_step(step)
        self._of_this_step = Counts()
        self._update_progress()
        self.working("Measuring", f"Running scenario {step.scenario}", announce=is_new_scenario)

    def observing(self, step: Step, started_at: int) -> None:
        self._awaits_window = False
        self._step = step
        self._forecast.begin_step(step, started_at)
        self._of_this_step = Counts()
        self._update_progress()
        until = conditions.timestamp(moment(started_at + (step.window_milliseconds or 0) * 1000))
        self.working("Measuring", f"Observing for scenario {step.scenario} until {until}")

    def counted(self, counts: Counts) -> None:
        """Only a step that is being measured shows, and so no warm-up."""
        if self._of_this_step is not None and counts != self._of_this_step:
            self._of_this_step = counts
            self._forecast.count(counts.finished)
            self._update_progress()

    def concluded(self, conclusion: Conclusion) -> None:
        results = conclusion.results
        status = self.status
        status.results = results or None
        status.checks = conclusion.checks or None
        status.capacity = conclusion.capacity or None
        status.findings = conclusion.findings or None
        status.admission_p95_milliseconds = _highest_admission_p95(results)
        self._forecast.end_step()
        self._of_this_step = None
        self._let_go = sum(_let_go(self._with_background.get(result.key), result) for result in results)
        self._of_earlier_steps = Counts(
            submitted=sum(result.submitted for result in results),
            admitted=sum(result.admitted or 0 for result in results),
            finished=sum(result.completed + result.failed for result in results),
        )
        self._update_progress()

    def never_started(self, ending: Ending) -> None:
        if ending.phase == "Failed":
            self._put("PreflightPassed", "False", ending.reason, ending.message)
        self.ended_without_results(ending)

    def ended_without_results(self, ending: Ending) -> None:
        """Before anything was sent, or because the analysis itself failed."""
        is_failure = ending.phase == "Failed"
        self.status.findings = [Finding(cause=ending.reason, message=ending.message)] if is_failure else None
        self._end(ending, Conclusion(verdict="Inconclusive"), conditions.timestamp())

    def ended(self, finished: Finished) -> None:
        record = finished.record
        self._step = None
        self.planned(record)
        self.concluded(record)
        self.status.artifacts = finished.artifacts or None
        if record.left_behind:
            message = f"{record.left_behind}. Deleting the run removes what it owns in its namespace"
            self._put("CleanedUp", "False", "ObjectsRemain", message)
        else:
            self._put("CleanedUp", "True", "ObjectsGone")
        if finished.volume_trouble:
            message = (
                f"The artifact volume refused the run's files ({finished.volume_trouble}), so its results are in "
                "status only; have the platform team free or repair the volume"
            )
            self._put("ArtifactsStored", "False", "VolumeUnwritable", message)
            self.warn("VolumeUnwritable", message)
        else:
            self._put("ArtifactsStored", "True", "Stored")
        self._end(record.ending or Ending(phase="Failed", reason="Unknown"), record, record.finished_at)

    def _end(self, ending: Ending, conclusion: Conclusion, at: str | None) -> None:
        self.status.phase = ending.phase
        self.status.verdict = conclusion.verdict
        self.status.finished_at = at
        if self.status.progress:
            self.status.progress.estimated_finish_at = None
        has_passed = conclusion.verdict == "Passed"
        reason, message = _last_word(ending, conclusion)
        mark = conditions.mark_ready if has_passed else conditions.mark_stalled
        mark(self.status.conditions, reason, message)
        self._announce(reason, message, not has_passed)
        self._on_change()


def _highest_admission_p95(results: list[Result]) -> int | None:
    """`kubectl get` shows no note beside it, so observed Workloads that still wait count with their time so far."""
    latencies = [result.admission_latency for result in results]
    latencies += [
        each.observed.at_least.admission_latency for each in results if each.observed and each.observed.at_least
    ]
    return max((latency.p95_milliseconds for latency in latencies if latency), default=None)


def _let_go(step: Step | None, result: Result) -> int:
    if step is None or result.partial:
        return 0
    return step.jobs * result.repeats - result.completed - result.failed


def _last_word(ending: Ending, conclusion: Conclusion) -> tuple[str, str]:
    """The reason and message of the Ready condition."""
    if conclusion.verdict == "Passed":
        return "Passed", "Every check that applies has passed"
    if ending.phase != "Completed":
        return ending.reason, ending.message
    reason = "ChecksFailed" if conclusion.verdict == "Failed" else "Inconclusive"
    return reason, ".\n".join(conclusion.reasons)
