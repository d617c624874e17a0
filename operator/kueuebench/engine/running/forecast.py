"""When a run will end: estimated from its plan, and corrected by how long its steps have really taken."""

import math
from collections import defaultdict
from typing import NamedTuple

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
MOST_SECONDS = 366 * 86400


class _Length(NamedTuple):
    seconds: float
    is_fixed: bool
    """A window takes as long on a slow cluster."""


class _Lengths:
    """How long steps should take. It works on the controller's loop, so each distribution is read only once."""

    def __init__(self, record: RunRecord) -> None:
        self._queues = record.queues
        self._ledger = Ledger(record.queues)
        self._rates: dict[str | None, float] = defaultdict(lambda: record.jobs_per_second or 0)
        self._rates.update((record.jobs_per_second_abroad or {}).items())
        self._medians: dict[tuple[str, str], Shape] = {}

    def _median(self, step: Step, job_class: str) -> Shape:
        shape, key = step.shapes[job_class], (step.scenario, job_class)
        if shape.vary and key not in self._medians:
            self._medians[key] = shape.median()
        return self._medians.get(key, shape)

    def of(self, step: Step) -> _Length:
        if step.watched:
            return _Length((step.window_milliseconds or 0) / 1000, is_fixed=True)
        sending = pacing.step_seconds(step, self._rates, drawn=False)
        if step.window_milliseconds:
            return _Length(sending + STEP_SECONDS, is_fixed=True)
        longest = 0.0
        queueing: dict[str, float] = defaultdict(float)
        for batch in step.batches:
            if step.stage(batch.job_class).background:
                continue
            shape = self._median(step, batch.job_class)
            duration = shape.duration_milliseconds / 1000
            longest = max(longest, duration)
            if batch.queue:
                queue = self._queues.local_queues[batch.queue]
                slots = max(1, self._ledger.room(queue, shape).slots())
                queueing[queue] += batch.count * (duration + HANDOVER_SECONDS) / slots
        wave = longest + HANDOVER_SECONDS
        queued = wave * math.ceil(round(max(queueing.values(), default=0) / wave, 6))
        unqueued = max(sending, step.awaited_jobs / JOBS_PER_SECOND) + longest
        return _Length(max(unqueued, queued) + STEP_SECONDS, is_fixed=False)


class Forecast:
    """It is for a person who waits, and no result rests on it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._known: set[int] = set()
        self._to_do: dict[int, _Length] = {}
        """By the index of each step that has not ended."""
        self._step: Step | None = None
        self._began = 0.0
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
            lengths = _Lengths(record)
            self._to_do |= {step.index: lengths.of(step) for step in new}
            self._known |= self._to_do.keys()

    def begin_step(self, step: Step, started_at: int | None = None) -> None:
        """After a pause the same step begins again."""
        self._step = step
        self._began = self._now() if started_at is None else started_at / SECOND
        self._first_ending = None
        self._finished = 0

    def count(self, finished: int) -> None:
        self._finished = finished
        if finished and self._first_ending is None:
            self._first_ending = (self._now(), finished)

    def end_step(self) -> None:
        length = self._to_do.pop(self._step.index, None) if self._step else None
        if length and not length.is_fixed:
            self._planned_so_far += length.seconds
            self._taken_so_far += self._now() - self._began
        self._step = None

    def _at_this_pace(self, length: _Length) -> float:
        """One short step must not decide the pace."""
        pace = (self._taken_so_far + TREND_SECONDS) / (self._planned_so_far + TREND_SECONDS)
        return length.seconds if length.is_fixed else length.seconds * pace

    def _left_of(self, step: Step, length: _Length) -> float:
        now = self._now()
        since, finished_then = self._first_ending or (now, 0)
        has_trend = now - since >= TREND_SECONDS and self._finished > finished_then
        if has_trend and not (length.is_fixed or step.background):
            rate = (self._finished - finished_then) / (now - since)
            return (step.jobs - self._finished) / rate + STEP_SECONDS
        return max(0 if length.is_fixed else STEP_SECONDS, self._began + self._at_this_pace(length) - now)

    def end(self) -> int:
        """In microseconds since the epoch."""
        left = 0.0
        for index, length in self._to_do.items():
            if self._step and index == self._step.index:
                left += self._left_of(self._step, length)
            else:
                left += self._at_this_pace(length)
        return self._clock.now() + round(min(left, MOST_SECONDS) * SECOND)
