"""Puts a replay's report together from the passes that were made, whole or cut short."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from kueuebench.api.conditions import timestamp
from kueuebench.api.log import SECOND, moment
from kueuebench.replay import figures
from kueuebench.replay.figures import Window
from kueuebench.replay.jobs import Job
from kueuebench.replay.policy import Policy
from kueuebench.replay.results import ArmResult, Report
from kueuebench.replay.stepping import LOOP, Stepper
from kueuebench.report.text import counted
from kueuebench.traces.trace import Trace

MOST_REASONS = 5
MAY_VARY = "Another pass could give different start times; --passes 3 measures by how much."


@dataclass
class Replayed:
    """One arm's first pass, and the jobs of those that repeated it."""

    name: str
    policy: Policy
    stepper: Stepper
    notes: list[str]
    kueue_version: str | None = None
    repeats: list[list[Job]] = field(default_factory=list)

    @property
    def jobs(self) -> list[Job]:
        return self.stepper.jobs


def reading(trace: Trace) -> list[str]:
    remarks = [f"{each.rows:,} {each.action}: {each.reason} (first at {each.example})." for each in trace.remarks]
    return [*trace.notes, *remarks]


def _why_never(jobs: list[Job]) -> list[str]:
    """For each queue, by Kueue's reason without its amounts. The most frequent comes first."""
    alike = defaultdict(list)
    for job in jobs:
        if job.outcome in ("NeverStarted", "NeverResumed"):
            alike[job.request.queue, re.sub(r"\([^()]*\)|\d+ more", "", job.refusal or "")].append(job)
    groups = sorted(alike.values(), key=len, reverse=True)
    notes = [
        f"{counted(len(own), 'job')} never {'starts' if len(own) == 1 else 'start'}, "
        f"such as {own[0].source.id} in {own[0].request.queue}: {own[0].refusal or 'Kueue was not asked why'}."
        for own in groups[:MOST_REASONS]
    ]
    if others := sum(map(len, groups[MOST_REASONS:])):
        notes.append(f"{others:,} more never start, for the reasons in jobs.parquet.")
    return notes


def _on_carried_over(jobs: list[Job]) -> list[str]:
    victims = sum(job.source.at_start == "Running" and job.preemptions > 0 for job in jobs)
    note = (
        f"Work that was running when the record began was preempted ({counted(victims, 'job')}). "
        "It repeats only what it had left then, so the lost work is too low."
    )
    return [note] if victims else []


def _doubts(replayed: Replayed) -> list[str]:
    stepper = replayed.stepper
    doubts = []
    if not stepper.is_complete:
        doubts.append(
            f"It was cut short with {stepper.tally.finished:,} of {counted(len(stepper.jobs), 'job')} finished. "
            "Its waits are of the jobs that had started, so they may be too low, and it is compared with no other arm."
        )
    if stepper.tally.surprises:
        doubts.append(
            f"In {counted(stepper.tally.surprises, 'audit')}, Kueue started a job that the replay's quota arithmetic "
            "had ruled out. Other such jobs may have waited too long; please report this set-up."
        )
    if stepper.tally.loops:
        doubts.append(
            f"Preemption went round in a loop ({counted(stepper.tally.loops, 'time')}). The replay ends one by holding "
            f"back a job that was preempted {LOOP} times at one instant. A real Kueue would go on."
        )
    return doubts


def _arm(replayed: Replayed, window: Window) -> ArmResult:
    stepper, queues, jobs = replayed.stepper, replayed.policy.queues, replayed.jobs
    if not stepper.is_complete:
        window = Window(window.start, min(window.end, stepper.now))
    is_unrepeated = stepper.tally.may_vary and not replayed.repeats
    quota = figures.reachable_quota(queues, jobs)
    return ArmResult(
        name=replayed.name,
        kueue_version=replayed.kueue_version,
        is_complete=stepper.is_complete,
        reached=timestamp(moment(stepper.now)),
        cycles=stepper.tally.cycles,
        total=figures.group(None, jobs, window, quota),
        groups=[figures.group(key, own, window, quota) for key, own in figures.grouped(jobs).items()],
        quota=figures.quota_use(queues, jobs, window),
        spread=figures.spread([jobs, *replayed.repeats]) if replayed.repeats else None,
        doubts=_doubts(replayed),
        notes=[*_why_never(jobs), *_on_carried_over(jobs), *replayed.notes, *[MAY_VARY] * is_unrepeated],
    )


def conclude(name: str, trace: Trace, without: list[str], arms: list[Replayed]) -> Report:
    """The first arm is the base."""
    base, *others = arms
    window = Window.of(base.stepper.begins_at, base.jobs)
    results = [_arm(arm, window) for arm in arms]
    used = results[0].total.utilisation
    return Report(
        trace=name,
        format=trace.format,
        rows=trace.rows,
        jobs=len(trace.jobs),
        left_out=without,
        reading=reading(trace),
        dropped_rows=sum(each.rows for each in trace.remarks if each.action == "dropped"),
        guessed_run_times=sum(job.is_run_time_guessed for job in trace.jobs),
        utilisation_seconds=(window.end - window.start) / SECOND,
        main_resource=max(used, key=used.__getitem__, default=None),
        arms=results,
        comparisons=[
            figures.compare(arm.name, arm.jobs, base.name, base.jobs) for arm in others if arm.stepper.is_complete
        ],
    )
