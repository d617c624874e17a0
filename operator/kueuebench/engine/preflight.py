"""Checks a run against the cluster and plans it. It changes nothing."""

from dataclasses import dataclass, field

from kueuebench import __version__
from kueuebench.api import units
from kueuebench.api.names import KUEUE_GROUP, Json, runner_user
from kueuebench.api.plan import Step
from kueuebench.api.run import Environment, RunSpec
from kueuebench.api.settings import Brake, Settings
from kueuebench.engine import rights
from kueuebench.engine.survey import survey
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue import Kueue
from kueuebench.scenarios import kueue_memory, limits, planner
from kueuebench.scenarios.kueue_memory import KueueMemory
from kueuebench.scenarios.manifests import Manifests, Owner
from kueuebench.scenarios.planner import Plan
from kueuebench.scenarios.site import Problem

TRIAL_SECONDS = 2


@dataclass
class Inspection:
    plan: Plan
    environment: Environment = field(default_factory=Environment)
    volume_trouble: str | None = None
    kueue_room: int | None = None
    """The bytes by which Kueue's memory may grow. None where that is not guarded."""

    def wire(self) -> Json:
        """What `kueuebench preflight` prints."""
        plan = self.plan
        return {
            "problems": [{"reason": problem.reason, "message": problem.message} for problem in plan.problems],
            "notes": plan.notes,
            "spec": plan.spec.wire(),
            "steps": plan.shown_steps(),
            "environment": self.environment.wire(),
        }


def _refused(spec: RunSpec, problems: list[Problem]) -> Inspection:
    return Inspection(Plan(spec, problems=problems))


def _not_ready(error: ApiError) -> Problem:
    return Problem(
        "KueueNotReady", f"Kueue is not ready ({error}); check that its controller is running, then apply the run again"
    )


async def _trial(runner: Client, kueue: Kueue, namespace: str, owner: Owner, steps: list[Step]) -> list[Problem]:
    """A dry run of each kind of Job. It passes through Kueue's webhook and every policy, and stores nothing."""
    tried = set()
    for step in steps:
        manifests = Manifests(owner, step, attempt=0, keep_seconds=0)
        for batch in step.batches:
            if (kind := (step.scenario, step.variant, batch.job_class)) in tried:
                continue
            tried.add(kind)
            name = f"{manifests.prefix}-trial"
            if step.bare:
                url = kueue.path("workloads", namespace)
                obj = kueue.workload(
                    manifests.metadata(name),
                    batch.queue or "",
                    step.shapes[batch.job_class],
                    manifests.template(name, batch),
                )
            else:
                url, obj = path("batch/v1", "jobs", namespace), manifests.job(name, batch)
            try:
                await runner.raw("POST", url, obj, params={"dryRun": "All"})
            except ApiError as error:
                if error.transient and "kb.io" in str(error):
                    return [_not_ready(error)]
                if error.transient and "webhook" not in str(error):
                    raise
                message = f"scenario {step.scenario}: the apiserver refuses its Jobs: {error}"
                return [Problem("JobRefused", message, transient="exceeded quota" in str(error))]
    return []


def _guard_kueue(plan: Plan, memory: KueueMemory, brake: Brake) -> None:
    plan.notes += kueue_memory.unguarded(plan.steps, memory)
    for problem in kueue_memory.check(plan.steps, memory, brake):
        if brake.enabled:
            plan.problems.append(problem)
        else:
            plan.notes.append(f"the brake is off, so Kueue may be killed: {problem.message}")
    policy = plan.spec.policy
    if memory.limit and policy and "max_kueue_memory" not in policy.model_fields_set:
        plan.spec.policy = policy.model_copy(update={"max_kueue_memory": units.spell_amount("memory", memory.limit)})


async def inspect(
    operator: Client,
    settings: Settings,
    namespace: str,
    owner: Owner,
    spec: RunSpec,
    stored_bytes: int,
    memory: KueueMemory,
) -> Inspection:
    too_large = limits.before_planning(spec, settings.limits_for(namespace))
    if too_large:
        return _refused(spec, too_large)
    kueue = await Kueue.discover(operator)
    if kueue is None:
        message = (
            f"Kueue is not installed, as the cluster serves neither v1beta2 nor v1beta1 of {KUEUE_GROUP}; install it"
        )
        return _refused(spec, [Problem("KueueAbsent", message)])
    runner = operator.acting_as(runner_user(namespace))
    if problems := await rights.check(runner, namespace, rights.needed(spec, namespace)):
        return _refused(spec, problems)
    site = await survey(operator, runner, kueue, namespace, settings)
    plan = planner.plan(spec, site, owner.uid)
    for api in {step.pod_group_api for step in plan.steps if step.pod_group_api}:
        plan.problems += await rights.check(runner, namespace, rights.for_pod_groups(api, namespace))
    if spec.pprof and site.limits.profiles and not settings.kueue.pprof_url:
        message = (
            "pprof needs kueue.pprofUrl in the operator's settings; have the platform team set it, or remove pprof"
        )
        plan.problems.append(Problem("InvalidSpec", message))
    _guard_kueue(plan, memory, site.limits.brake)
    if not plan.problems:
        plan.problems += limits.volume_problems(plan, site.limits, stored_bytes)
        hasty = runner.retrying_for(TRIAL_SECONDS)
        plan.problems += await _trial(hasty, kueue, namespace, owner, plan.steps)
    environment = Environment(
        kubernetes_version=(await operator.request("GET", "/version"))["gitVersion"],
        kueue_api_version=kueue.version,
        kueue_client_qps=settings.kueue.client_qps,
        kueue_memory_limit_bytes=memory.limit,
        kueuebench_version=__version__,
        nodes=len(site.nodes),
        simulated_nodes=site.simulated_nodes,
    )
    brake = site.limits.brake
    return Inspection(plan, environment, kueue_room=kueue_memory.room(memory, brake) if brake.enabled else None)
