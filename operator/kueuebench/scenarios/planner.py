"""A whole run's plan, or all that stands in its way."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING

from kueuebench.api import units
from kueuebench.api.plan import Step
from kueuebench.api.policy import Policy, Threshold
from kueuebench.api.queues import Queues
from kueuebench.api.record import RunRecord
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario import Scenario
from kueuebench.api.scenario_fields import CompareDirect, Counts
from kueuebench.api.settings import Limits
from kueuebench.scenarios import limits, namespace, sharing, warm_up
from kueuebench.scenarios.context import Context
from kueuebench.scenarios.nodes import room_by_node
from kueuebench.scenarios.profiles import PROFILES
from kueuebench.scenarios.site import Problem, RefusedError, Site

if TYPE_CHECKING:
    from kueuebench.analysis.scenario import ScenarioData


@dataclass
class Plan:
    spec: RunSpec
    """With every default filled in."""
    steps: list[Step] = field(default_factory=list)
    queues: Queues = field(default_factory=Queues)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def repeated(steps: list[Step], repeats: int) -> list[Step]:
    """The order of variants is reversed from one count or repeat to the next, so that none always goes first."""
    by_count = [list(group) for _, group in groupby(steps, key=lambda step: step.count)]
    return [
        step.model_copy(update={"repeat": repeat + 1})
        for repeat in range(repeats)
        for position, group in enumerate(by_count)
        for step in (reversed(group) if (repeat + position) % 2 else group)
    ]


def _plan_scenario(context: Context) -> tuple[list[Step], list[Problem]]:
    problems: list[Problem] = []
    try:
        steps = context.scenario.scenario_type.steps(context)
        for step in steps:
            for batch in step.batches:
                if batch.queue:
                    context.slots(batch.queue, step.shapes[batch.job_class])
            problems += [*sharing.check(context, step), *namespace.check(context, step)]
            if any(batch.arrivals for batch in step.batches):
                step.max_unfinished = sharing.most_at_once(context, step)
    except RefusedError as refusal:
        return [], [*problems, refusal.problem]
    for name, shape in steps[0].shapes.items() if context.site.nodes and not context.scenario.bare else ():
        queue = next(batch.queue for batch in steps[0].batches if batch.job_class == name)
        if queue and not any(room_by_node(context, queue, shape).values()):
            context.note("no node fits its pods now; they will wait unless the cluster adds one")
    return repeated(steps, context.scenario.repeats or 1), problems


def _profile_scenarios(spec: RunSpec, site: Site, run_uid: str, notes: list[str]) -> list[Scenario]:
    """The profile's scenarios, less those that this queue rules out."""
    profile = PROFILES[spec.profile or "local-safe"]
    direct = "default" not in site.queues.local_queues
    control = Scenario.model_validate(
        {
            "name": "control",
            "type": "control",
            "counts": profile.counts,
            "repeats": profile.repeats,
            "compareDirect": direct,
        }
    )
    if not direct:
        notes.append("the direct arm is left out: a LocalQueue named default would capture its Jobs")
    context = Context(spec, control, site, run_uid)
    steps, _ = _plan_scenario(context)
    if steps and (most := sharing.most_at_once(context, steps[0])) and most < max(profile.counts):
        Counts.of(control).counts = [count for count in profile.counts if count < most] + [most]
        notes.append(f"counts stop at {most}, the run's share of a quota that other namespaces use")
    if direct and any("direct Jobs" in problem.message for problem in _plan_scenario(context)[1]):
        CompareDirect.of(control).compare_direct = False
        notes.append("the direct arm is left out: it would take too much of the nodes")
    scenarios = [control]
    if profile.fills_quota:
        for scenario in (Scenario(name="backlog", type="backlog"), Scenario(name="preemption", type="preemption")):
            steps, problems = _plan_scenario(Context(spec, scenario, site, run_uid))
            if problems := problems or list(limits.check(spec, steps, site)):
                notes.append(f"{scenario.name} is left out: {problems[0].message}")
            else:
                scenarios.append(scenario)
    return scenarios


def _threshold_problems(spec: RunSpec, steps: list[Step]) -> list[Problem]:
    def applies(threshold: Threshold, step: Step) -> bool:
        if step.scenario_type.has_next_steps:  # its variants and counts are not known yet
            return threshold.scenario in (None, step.scenario)
        return threshold.selects(*step.group) and threshold.class_name in (None, *step.shapes)

    return [
        Problem(
            "InvalidSpec", f"thresholds[{position}] selects no result; check its scenario, variant, count and className"
        )
        for position, threshold in enumerate(spec.thresholds or [])
        if not any(applies(threshold, step) for step in steps)
    ]


def plan(spec: RunSpec, site: Site, run_uid: str) -> Plan:
    profile, notes = PROFILES[spec.profile or "local-safe"], list[str]()
    scenarios = spec.scenarios or _profile_scenarios(spec, site, run_uid, notes)
    resolved = {
        "profile": spec.profile or "local-safe",
        "job": profile.job.overridden_by(spec.job),
        "scenarios": scenarios,
        "policy": spec.policy or Policy(),
        "timeout": spec.timeout or min(profile.timeout, site.limits.run_duration, key=units.milliseconds),
        "cancel": None,
    }
    result, queues = Plan(spec.model_copy(update=resolved), notes=notes), site.queues
    warmed: set[str] = set()
    for scenario in scenarios:
        context = Context(spec, scenario, site, run_uid)
        steps, problems = _plan_scenario(context)
        if steps:
            steps[0].warm_up = warm_up.plan(context, steps, warmed)
        result.steps += steps
        result.problems += problems
        result.notes += dict.fromkeys(context.notes)
        queues = queues.merged(context.queues)
    for index, step in enumerate(result.steps):
        step.index = index
        if step.warm_up:
            step.warm_up.index = index
    result.problems += limits.check(result.spec, result.steps, site)
    result.problems = list(dict.fromkeys(result.problems)) or _threshold_problems(spec, result.steps)
    result.queues = queues.around({name for step in result.steps for name in step.local_queues})
    return result


def next_steps(record: RunRecord, scenario: "ScenarioData", allowed: Limits) -> list[Step]:
    """What to add to the record once a scenario's planned steps are done. Nothing if that would pass a limit."""
    spec = record.spec.scenario(scenario.name)
    more = repeated(spec.scenario_type.next_steps(scenario), spec.repeats or 1)
    planned = record.steps + more
    if sum(step.jobs for step in planned) > allowed.jobs_per_run:
        return []
    if sum(step.pods for step in planned) > allowed.pods_per_run:
        return []
    for index, step in enumerate(more, start=len(record.steps)):
        step.index = index
    return more
