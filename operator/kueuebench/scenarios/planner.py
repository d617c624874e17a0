"""A whole run's plan, or all that stands in its way."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING

from kueuebench.api import units
from kueuebench.api.inventory import Inventory
from kueuebench.api.names import Json
from kueuebench.api.plan import Step
from kueuebench.api.policy import Policy
from kueuebench.api.queues import Queues
from kueuebench.api.record import RunRecord
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario import Scenario
from kueuebench.api.settings import Limits
from kueuebench.api.stored_steps import shortened
from kueuebench.scenarios import inventory, limits, namespace, observing, sharing, temporary_rules, warm_up
from kueuebench.scenarios.context import Context
from kueuebench.scenarios.profiles import PROFILES
from kueuebench.scenarios.site import ClusterSnapshot, Flavor, Problem, RefusedError

if TYPE_CHECKING:
    from kueuebench.analysis.scenario import ScenarioData

MAX_PROBLEMS = 50


@dataclass
class Plan:
    """What preflight made of a spec. It can be run only if it has no problems."""

    spec: RunSpec
    """With every default filled in."""
    steps: list[Step] = field(default_factory=list)
    queues: Queues = field(default_factory=Queues)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    inventory: Inventory | None = None

    def shown_steps(self) -> list[Json]:
        """For preflight's reply. The nodes' domains are of use only to a run."""
        shown = []
        for step in self.steps:
            if step.spread:
                spread = step.spread.model_copy(update={"domains": {}, "salt": None})
                step = step.model_copy(update={"spread": spread})
            shown.append(step)
        return [step.wire() for step in shortened(shown)]


def repeated(steps: list[Step], repeats: int) -> list[Step]:
    """The order of variants is reversed from one count or repeat to the next, so that none always goes first."""
    by_count = [list(group) for _, group in groupby(steps, key=lambda step: step.count)]
    return [
        step.model_copy(update={"repeat": repeat + 1})
        for repeat in range(repeats)
        for position, group in enumerate(by_count)
        for step in (reversed(group) if (repeat + position) % 2 else group)
    ]


def _note_missing_nodes(context: Context, step: Step) -> None:
    if not context.site.nodes or not step.has_pods:
        return
    for batch in context.distinct_batches(step):
        if batch.job_class in step.unmeasured:
            continue
        if batch.queue and not context.fitting_nodes(batch.queue, step.shapes[batch.job_class]):
            context.note("no node fits its pods now; they will wait unless the cluster adds one")
            return


def _plan_scenario(context: Context) -> tuple[list[Step], list[Problem]]:
    """One repeat is planned and checked. The others share its shapes and batches."""
    mistake = temporary_rules.first_mistake(context.scenario)
    if mistake:
        return [], [context.refuse("InvalidSpec", mistake).problem]
    repeats = context.scenario.repeats or 1
    problems: list[Problem] = []
    try:
        steps = context.scenario.scenario_type.steps(context)
        for step in steps:
            for batch in step.batches:
                if batch.queue and not step.stage(batch.job_class).background:
                    context.slots(batch.queue, step.shapes[batch.job_class])
            problems += [*sharing.check(context, step), *namespace.check(context, step)]
            if any(batch.arrivals for batch in step.batches):
                step.max_unfinished = sharing.most_at_once(context, step)
    except RefusedError as refusal:
        return [], [*problems, refusal.problem]
    # A count that comes from a quota can be too large even to show.
    too_large = list(limits.of_size(limits.size_of(steps) * repeats, context.limits))
    if too_large:
        return [], [*problems, *too_large, *limits.of_jobs(steps, context.site)]
    _note_missing_nodes(context, steps[0])
    return repeated(steps, repeats), problems


def _profile_control(spec: RunSpec, site: ClusterSnapshot, run_uid: str, notes: list[str]) -> Scenario:
    """The profile's control scenario, cut down to what the run may take of the queue and the nodes."""
    profile = PROFILES[spec.profile or "local-safe"]

    def control(counts: list[int], *, direct: bool) -> Context:
        fields = {"counts": counts, "repeats": profile.repeats, "compareDirect": direct}
        return Context(spec, Scenario.model_validate({"name": "control", "type": "control"} | fields), site, run_uid)

    counts = profile.counts
    direct = "default" not in site.queues.local_queues
    if not direct:
        notes.append("the direct arm is left out: a LocalQueue named default would capture its Jobs")
    context = control(counts, direct=direct)
    try:
        most = sharing.most_at_once(context, context.scenario.scenario_type.steps(context)[0])
        if most and most < max(counts):
            counts = [count for count in counts if count < most] + [most]
            notes.append(f"counts stop at {most}, the run's share of a quota that other namespaces use")
            context = control(counts, direct=direct)
        steps = context.scenario.scenario_type.steps(context)
        if any(list(sharing.of_direct_jobs(context, step)) for step in steps):
            notes.append("the direct arm is left out: it would take too much of the nodes")
            context = control(counts, direct=False)
    except RefusedError:
        pass  # it is refused again, with its reason, when it is planned
    return context.scenario


def _profile_scenarios(spec: RunSpec, site: ClusterSnapshot, run_uid: str, notes: list[str]) -> list[Scenario]:
    """The profile's scenarios, less those that this queue rules out."""
    scenarios = [_profile_control(spec, site, run_uid, notes)]
    if PROFILES[spec.profile or "local-safe"].fills_quota:
        for scenario in (Scenario(name="backlog", type="backlog"), Scenario(name="preemption", type="preemption")):
            steps, problems = _plan_scenario(Context(spec, scenario, site, run_uid))
            problems = problems or list(limits.check(spec, steps, site))
            if problems:
                notes.append(f"{scenario.name} is left out: {problems[0].message}")
            else:
                scenarios.append(scenario)
    return scenarios


def _threshold_problems(spec: RunSpec, steps: list[Step]) -> list[Problem]:
    first_repeat = [step for step in steps if step.repeat == 1]
    thresholds = spec.thresholds or []
    mistakes = [
        f"thresholds[{position}] selects no result; check its scenario, variant, count and className"
        for position, threshold in enumerate(thresholds)
        if not any(step.scenario_type.may_select(threshold, step) for step in first_repeat)
    ]
    if not mistakes:
        mistakes = [
            f"thresholds: none holds for every step that {step.scenario} may try; add one with no variant or count"
            for step in first_repeat
            if step.scenario_type.judges_thresholds
            and not any(each.applies_to(step) and not (each.variant or each.count) for each in thresholds)
        ]
    return [Problem("InvalidSpec", mistake) for mistake in dict.fromkeys(mistakes)]


def _fewest(problems: list[Problem]) -> list[Problem]:
    """Each once. Of very many, those are kept that waiting would not fix."""
    distinct = list(dict.fromkeys(problems))
    if len(distinct) > MAX_PROBLEMS:
        distinct.sort(key=lambda problem: problem.transient)
    return distinct[:MAX_PROBLEMS]


def _observation(spec: RunSpec, site: ClusterSnapshot, run_uid: str) -> Plan:
    """Nothing is sent, so there is no Job to size, and no quota, node or neighbour to guard."""
    result = Plan(spec)
    for scenario in spec.scenarios or []:
        context = Context(spec, scenario, site, run_uid)
        result.steps += repeated(scenario.scenario_type.steps(context), scenario.repeats or 1)
        result.notes += context.notes
    for index, step in enumerate(result.steps):
        step.index = index
    timeout = spec.timeout or observing.default_timeout(result.steps)
    result.spec = spec.model_copy(update={"timeout": timeout, "policy": spec.policy or Policy(), "cancel": None})
    result.problems = list(observing.check(timeout, result.steps, site)) or _threshold_problems(spec, result.steps)
    result.queues = site.all_queues.around({name for step in result.steps for name in step.local_queues})
    return result


def plan(spec: RunSpec, site: ClusterSnapshot, run_uid: str) -> Plan:
    too_large = limits.before_planning(spec, site.limits)
    if too_large:
        return Plan(spec, problems=too_large)
    if spec.observes:
        return _observation(spec, site, run_uid)
    profile = PROFILES[spec.profile or "local-safe"]
    longest = [each.limits.run_duration for each in (site, *site.abroad.values())]
    timeout = spec.timeout or min(profile.timeout, *longest, key=units.milliseconds)
    spec = spec.model_copy(update={"timeout": timeout})
    notes: list[str] = []
    scenarios = spec.scenarios or _profile_scenarios(spec, site, run_uid, notes)
    resolved = {
        "profile": spec.profile or "local-safe",
        "job": profile.job.overridden_by(spec.job),
        "scenarios": scenarios,
        "policy": spec.policy or Policy(),
        "cancel": None,
    }
    result = Plan(spec.model_copy(update=resolved), notes=notes)
    queues = site.all_queues
    warmed: set[Hashable] = set()
    flavors: dict[str, Flavor] = {}
    for scenario in scenarios:
        context = Context(spec, scenario, site, run_uid)
        steps, problems = _plan_scenario(context)
        if steps:
            steps[0].warm_up = warm_up.plan(context, steps, warmed)
        result.steps += steps
        result.problems += problems
        result.notes += dict.fromkeys(context.notes)
        queues = queues.merged(context.temporary_queues)
        used = {name for step in steps if step.repeat == 1 for name in step.local_queues}
        flavors |= {name: context.flavor(name) for queue in used for name in context.flavors_of(queue)}
    for index, step in enumerate(result.steps):
        step.index = index
        if step.warm_up:
            step.warm_up.index = index
    result.problems += limits.check(result.spec, result.steps, site)
    result.problems = _fewest(result.problems) or _threshold_problems(spec, result.steps)
    result.queues = queues.around({name for step in result.steps for name in step.local_queues})
    result.inventory = inventory.of_run(result.steps, flavors, site.nodes, run_uid)
    return result


def next_steps(record: RunRecord, scenario: "ScenarioData", allowed: Limits, used_bytes: int = 0) -> list[Step]:
    """What to add to the record once a scenario's planned steps are done. Nothing if that would pass a limit.

    `used_bytes` is what the namespace's other runs store.
    """
    spec = record.spec.scenario(scenario.name)
    more = repeated(spec.scenario_type.next_steps(scenario), spec.repeats or 1)
    longer = Plan(record.spec, record.steps + more, record.queues)
    if not more or list(limits.of_size(limits.size_of(longer.steps), allowed)):
        return []
    if limits.volume_problems(longer, allowed, used_bytes):
        return []
    for index, step in enumerate(more, start=len(record.steps)):
        step.index = index
    return more
