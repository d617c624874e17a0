"""What a run has done so far."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kueuebench.api import units
from kueuebench.api.plan import Step
from kueuebench.api.record import WARM_UP, Attempt, Ending, RunRecord
from kueuebench.engine.endings import RunEndedError
from kueuebench.kube.clock import Clock

MAX_CRASHES = 5


class RunState:
    """The only writer of a run's record. Each change makes a new record, so one that was handed out never changes.

    A checkpoint is the record as it stands, and a state made from one goes on where that left off.
    """

    def __init__(self, record: RunRecord, clock: Clock, on_change: Callable[[RunRecord], None]) -> None:
        self._record = record
        self._clock = clock
        self._on_change = on_change
        self._timing_since: int | None = None
        # An attempt that a checkpoint shows as running was cut off by a kill.
        crashed = {"state": "Crashed"}
        self._change(attempts=[a.model_copy(update=crashed) if a.state == "Running" else a for a in record.attempts])

    @property
    def record(self) -> RunRecord:
        if self._timing_since is None:
            return self._record
        measured = self._record.measured_milliseconds + (self._clock.now() - self._timing_since) // 1000
        return self._record.model_copy(update={"measured_milliseconds": measured})

    def _change(self, **fields: Any) -> None:
        self._record = self._record.model_copy(update=fields)
        self._on_change(self._record)

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Only time in here counts against spec.timeout: not a pause, an analysis, or time without an operator."""
        self._timing_since = self._clock.now()
        try:
            yield
        finally:
            self._record = self.record
            self._timing_since = None

    def seconds_left(self) -> float:
        record = self.record
        return (units.milliseconds(record.spec.timeout or "0s") - record.measured_milliseconds) / 1000

    def next_step(self, scenario: str) -> Step | None:
        done = {attempt.step for attempt in self._record.attempts if attempt.counts}
        return next((step for step in self._record.steps if step.scenario == scenario and step.index not in done), None)

    def begin_attempt(self, step: Step) -> tuple[Step, Attempt]:
        """What to send next for this step. A warm-up that was interrupted has begun its pulls, and is not repeated."""
        earlier = [attempt for attempt in self._record.attempts if attempt.step == step.index]
        if sum(attempt.state == "Crashed" for attempt in earlier) >= MAX_CRASHES:
            raise RunEndedError(
                "OperatorCrashed",
                f"the operator was killed {MAX_CRASHES} times during {step.title}; check its memory limit and its log",
            )
        if earlier:
            number = earlier[-1].attempt + 1
        elif step.warm_up:
            step = step.warm_up
            number = WARM_UP
        else:
            number = 1
        attempt = Attempt(step=step.index, attempt=number)
        self._change(attempts=[*self._record.attempts, attempt])
        return step, attempt

    def resume_attempt(self, step: Step) -> Attempt | None:
        """For a step that observes: its attempt goes on, if an earlier operator had begun its window."""
        latest = self._record.attempts[-1] if self._record.attempts else None
        if latest is None or latest.step != step.index or latest.started_at is None:
            return None
        crashes = (latest.crashes or 0) + (latest.state == "Crashed")
        self.update_attempt(state="Running", crashes=crashes or None)
        return self._record.attempts[-1]

    def update_attempt(self, **fields: Any) -> None:
        """Of the latest."""
        *earlier, latest = self._record.attempts
        self._change(attempts=[*earlier, latest.model_copy(update=fields)])

    def add_steps(self, steps: list[Step]) -> None:
        self._change(steps=[*self._record.steps, *steps])

    def note_short_of_memory(self, scenario: str) -> None:
        if scenario not in self._record.searches_short_of_memory:
            self._change(searches_short_of_memory=[*self._record.searches_short_of_memory, scenario])

    def note_kueue_version(self, version: str | None) -> None:
        environment = self._record.environment
        if version and not environment.kueue_version:
            self._change(environment=environment.model_copy(update={"kueue_version": version}))

    def note_left_behind(self, left: str | None) -> None:
        self._change(left_behind=left)

    def end(self, ending: Ending) -> None:
        """The first ending stands."""
        if self._record.ending is None:
            self._change(ending=ending)

    def finish(self) -> None:
        self._change(finished_at=self._clock.timestamp())
