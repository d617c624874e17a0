"""When a run will end: estimated from its plan, and corrected by how long its steps have really taken."""

import math
from collections import Counter

from kueuebench.api import units
from kueuebench.api.log import SECOND
from kueuebench.api.plan import Shape, Step
from kueuebench.api.quota import Ledger
from kueuebench.api.record import RunRecord
from kueuebench.kube.clock import Clock
from kueuebench.scenarios import pacing

STEP_SECONDS = 2
"""What a step takes besides its Jobs: scrapes, clean-up and analysis."""
HANDOVER_SECONDS = 1
"""From a Job's end until its quota runs the next."""
JOBS_PER_SECOND = 20
"""About what a Kueue with its stock client QPS gets through."""
TREND_SECONDS = 10
"""How long a pace must have been seen before it is trusted over the plan."""


def _seconds(shape: Shape) -> float:
    if shape.vary and shape.vary.duration:
        return shape.vary.duration.mean(units.milliseconds) / 1000
    return shape.duration_milliseconds / 1000


def _planned_seconds(step: Step, record: RunRecord, ledger: Ledger) -> float:
    if step.watched:
        return (step.window_milliseconds or 0) / 1000
    rates = {batch.namespace: record.jobs_per_second or 0 for batch in step.batches}
    sending = pacing.step_seconds(step, rates, drawn=False)
    if step.window_milliseconds:
        return sending + STEP_SECONDS
    awaited = [batch for batch in step.batches if not step.stage(batch.job_class).background]
    queueing: Counter[str] = Counter()
    for batch in awaited:
        if batch.queue:
            shape, queue = step.shapes[batch.job_class], record.queues.local_queues[batch.queue]
            slots = max(1, ledger.room(queue, shape.typical()).slots())
            queueing[queue] += round(1000 * batch.count * (_seconds(shape) + HANDOVER_SECONDS) / slots)
    longest = max((_seconds(step.shapes[batch.job_class]) for batch in awaited), default=0)
    unqueued = max(sending, step.awaited_jobs / JOBS_PER_SECOND) + longest
    wave = longest + HANDOVER_SECONDS
    queued = wave * math.ceil(max(queueing.values(), default=0) / 1000 / wave)
    return max(unqueued, queued) + STEP_SECONDS


class Forecast:
    """It is for a person who waits, and no result rests on it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._to_do: dict[int, float] = {}
        """The planned seconds of each step that has not begun, by its index."""
        self._known: set[int] = set()
        self._step: Step | None = None
        self._began = 0.0
        self._planned = 0.0
        self._first_ending: tuple[float, int] | None = None
        self._finished = 0
        self._planned_so_far = 0.0
        self._taken_so_far = 0.0

    def _now(self) -> float:
        return self._clock.now() / SECOND

    def plan(self, record: RunRecord) -> None:
        """Takes the steps that it has not seen yet."""
        self._known |= {attempt.step for attempt in record.attempts if attempt.counts}
        if new := [step for step in record.steps if step.index not in self._known]:
            ledger = Ledger(record.queues)
            self._to_do |= {step.index: _planned_seconds(step, record, ledger) for step in new}
            self._known |= self._to_do.keys()

    def begin(self, step: Step, started_at: int | None = None) -> None:
        """A step that begins again, as after a pause, teaches nothing about the pace. Nor does a fixed window."""
        if step.index in self._to_do:
            if self._step and not self._step.window_milliseconds:
                self._planned_so_far += self._planned
                self._taken_so_far += self._now() - self._began
            self._planned = self._to_do.pop(step.index)
        self._step = step
        self._began = self._now() if started_at is None else started_at / SECOND
        self._first_ending = None
        self._finished = 0

    def count(self, finished: int) -> None:
        self._finished = finished
        if finished and self._first_ending is None:
            self._first_ending = (self._now(), finished)

    def _pace(self) -> float:
        """Seconds taken for each one planned. One short step must not decide it."""
        return (self._taken_so_far + TREND_SECONDS) / (self._planned_so_far + TREND_SECONDS)

    def _left_of_step(self) -> float:
        step, now = self._step, self._now()
        if step is None:
            return 0
        if step.window_milliseconds:
            return max(0, self._began + self._planned - now)
        since, finished_then = self._first_ending or (now, 0)
        if now - since >= TREND_SECONDS and self._finished > finished_then and not step.background:
            rate = (self._finished - finished_then) / (now - since)
            return (step.jobs - self._finished) / rate + STEP_SECONDS
        return max(STEP_SECONDS, self._began + self._planned * self._pace() - now)

    def end(self) -> int:
        """In microseconds since the epoch."""
        left = self._left_of_step() + sum(self._to_do.values()) * self._pace()
        return self._clock.now() + round(left * SECOND)
