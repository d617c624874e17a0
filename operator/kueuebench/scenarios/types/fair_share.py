"""Keeps every class backlogged for a while, and holds the share that each got against the share that it is due."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

from kueuebench.api import units
from kueuebench.api.answers import Answer, failed, passed
from kueuebench.api.base import Rule
from kueuebench.api.log import Event
from kueuebench.api.plan import Batch, Shape, Shares, Stage, Step
from kueuebench.api.queue_specs import read_weight
from kueuebench.api.results import Omission, Result
from kueuebench.api.scenario_fields import Classes, Window
from kueuebench.api.scenario_type import ScenarioType, StepProof
from kueuebench.scenarios import classes, shares
from kueuebench.scenarios.classes import Resolved
from kueuebench.scenarios.outline import Outline, Size

if TYPE_CHECKING:
    from kueuebench.analysis.scenario import ScenarioData
    from kueuebench.analysis.step import StepData
    from kueuebench.scenarios.context import Context

DEFAULT_WINDOW = "1m"
LEAST_BACKLOGGED = 0.95
"""Of the window."""
JOBS_PER_WINDOW = 6
SPREAD = 0.5
"""Jobs that all end at once free the whole quota, which Kueue then hands out by turns, whatever the weights."""
CLOSE_BASIS_POINTS = 500
SHORTEST_MS = 100
"""What a Job of no duration is calculated to hold its quota for."""


class FairShareFields(Classes, Window):
    """The classes that compete, and for how long."""

    rules = (
        Rule(
            "has(self.classes) && size(self.classes) >= 2",
            lambda s: len(s.classes or []) >= 2,
            "fairShare needs at least two classes; list one for each queue that competes",
        ),
    )


class BackloggedProof(StepProof):
    """Each class had a Workload waiting throughout the window. One that had none could not have taken its share."""

    events = frozenset({"workload_created", "requeued", "quota_reserved", "workload_deleted"})

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._waiting: dict[str | None, set[str | None]] = {name: set() for name in step.shapes}
        self._empty_since: dict[str | None, int] = dict.fromkeys(step.shapes, 0)
        self._empty: list[tuple[str | None, int, int]] = []

    def see(self, event: Event) -> None:
        waiting = self._waiting.setdefault(event.job_class, set())
        if event.event in ("workload_created", "requeued"):
            waiting.add(event.job)
        else:
            waiting.discard(event.job)
        if not waiting:
            self._empty_since.setdefault(event.job_class, event.observed_at)
        elif event.job_class in self._empty_since:
            self._empty.append((event.job_class, self._empty_since.pop(event.job_class), event.observed_at))

    def answer(self, data: StepData) -> Answer:
        end = data.attempt.ended_at or 0
        window = (self.step.window_milliseconds or 0) * 1000
        idle: Counter[str | None] = Counter()
        for name, since, until in [*self._empty, *((name, since, end) for name, since in self._empty_since.items())]:
            idle[name] += max(0, min(until, end) - max(since, end - window))
        for name, time in idle.most_common(1):
            if time > (1 - LEAST_BACKLOGGED) * window:
                return failed(
                    f"class {name} had nothing waiting for {time / window:.0%} of the window; "
                    "give it a higher count, or lengthen job.duration"
                )
        held = _shares_held([data])
        if not held:
            return failed("no class held any quota in the window")
        due = self.step.shares.due_basis_points if self.step.shares else {}
        is_as_due = bool(due) and all(abs(share - due[name]) <= CLOSE_BASIS_POINTS for name, share in held.items())
        outlast = max(shape.duration_milliseconds for shape in self.step.shapes.values()) * 1000 > window
        if outlast and not (data.counts.preemptions or is_as_due):
            return failed(
                "the first Jobs outlasted the wait for the window and none was preempted, so the shares show only "
                "which class arrived first; make job.duration shorter than window"
            )
        parts = [
            f"{name} held {share / 100:.0f}%" + (f" of a due {due[name] / 100:.0f}%" if due else "")
            for name, share in held.items()
        ]
        return passed(f"every class stayed backlogged; {', '.join(parts)}")


def _shares_held(steps: list[StepData]) -> dict[str, int]:
    step = steps[0].step
    resource = step.shares.resource if step.shares else ""
    held = {name: sum(data.quota_use.by_class[name, resource] for data in steps) for name in step.shapes}
    total = sum(held.values())
    return {name: round(shares.BASIS * amount / total) for name, amount in held.items()} if total else {}


def _has_one_duration(shape: Shape) -> bool:
    return shape.known_duration is not None and not (shape.vary and shape.vary.duration)


def _batches(context: Context, each: Resolved, window_ms: int, before_ms: int) -> list[Batch]:
    """Enough to stay backlogged even if the class got all the quota throughout. `before_ms` passes until the window."""
    shape = each.shape
    slots = context.bounded_slots(each.queues[0], shape)
    duration = shape.vary.duration.mean(units.milliseconds) if shape.vary and shape.vary.duration else None
    lasts = duration or shape.known_duration
    if lasts is None and each.entry.count is None:
        raise context.refuse(
            "InvalidSpec",
            f"class {each.entry.name} has no known duration, so its number of Jobs cannot be calculated; set its count",
        )
    turns = math.ceil((before_ms + window_ms) / max(lasts or 0, SHORTEST_MS)) + 2
    return each.batches(context, each.entry.count or slots * turns)


def _shares(context: Context, resolved: list[Resolved]) -> Shares:
    claimants = []
    for each in resolved:
        (queue,) = each.queues
        weight = read_weight(context.site.specs.local_queues.get(queue, {}))
        name = context.queues.local_queues[queue]
        claimants.append(shares.Claimant(each.entry.name, name, each.shape, 1 if weight is None else weight))
    queues = context.queues.around({each.queues[0] for each in resolved})
    if len(queues.pools) > 1:
        raise context.refuse(
            "InvalidSpec", "the classes do not all compete for one quota; give them queues of one cohort"
        )
    found = shares.due(queues, claimants)
    for name, count in Counter(claimant.cluster_queue for claimant in claimants).items():
        local_queues = {each.queues[0] for each in resolved if queues.local_queues[each.queues[0]] == name}
        if count > 1 and not (queues.cluster_queues[name].usage_based_order and len(local_queues) == count):
            context.note("no share is due to classes in one ClusterQueue, unless it orders their LocalQueues by usage")
            found.due_basis_points = {}
    return found


class FairShare(ScenarioType):
    """Measures how Kueue divides a cohort among teams that all want more than there is."""

    name = "fairShare"
    fields = FairShareFields
    step_proof = BackloggedProof
    reports_classes = True
    needs_one_size = True

    def fills_quota(self, scenario: ScenarioData) -> bool:
        return True

    def least_size(self, outline: Outline) -> Size:
        return classes.least_size(outline)

    def steps(self, context: Context) -> list[Step]:
        window = units.milliseconds(FairShareFields.of(context.scenario).window or DEFAULT_WINDOW)
        if context.scenario.arrivals:
            raise context.refuse("InvalidSpec", "arrivals does not apply to type fairShare; remove it")
        for entry in classes.entries(context):
            classes.refuse_fields(context, entry, "queues", "arrivals", "background")
        usual = max(window // JOBS_PER_WINDOW, 1000)
        resolved = [classes.resolve(context, entry, usual, spread=SPREAD) for entry in classes.entries(context)]
        stages: dict[str, Stage] = {
            each.entry.name: classes.stage_of(each.entry).model_copy(update={"background": True}) for each in resolved
        }
        classes.check_order(context, stages)
        shapes = {each.entry.name: each.shape for each in resolved}
        lead_in = min(max(shape.duration_milliseconds for shape in shapes.values()), window)
        before = lead_in + sum(stage.start_after_milliseconds for stage in stages.values())
        batches = [batch for each in resolved for batch in _batches(context, each, window, before)]
        count = sum(batch.count for batch in batches)
        if any(map(_has_one_duration, shapes.values())):
            context.note("Jobs of one duration end together, which evens the shares out; job.vary.duration avoids that")
        due = _shares(context, resolved)
        if context.site.has_fair_sharing is False and len({each.queues[0] for each in resolved}) > 1:
            context.note("Kueue's Configuration has no fairSharing, so it ignores the weights by which shares are due")
        return [context.step(count, shapes, batches, stages=stages, window_milliseconds=window, shares=due)]

    def add_figures(self, result: Result, steps: list[StepData]) -> list[Omission]:
        step = steps[0].step
        if result.partial or any(data.others for data in steps):
            why = "a step was cut short" if result.partial else "other people's Workloads used the quota"
            return [Omission(figures="classes.share, classes.shareDue", reason=why)]
        held = _shares_held(steps)
        due = step.shares.due_basis_points if step.shares else {}
        for entry in result.classes or []:
            entry.share_basis_points = held.get(entry.name)
            entry.share_due_basis_points = due.get(entry.name)
        if not due:
            return [Omission(figures="classes.shareDue", reason="classes share a ClusterQueue that promises no shares")]
        return []
