"""Checks a run against the cluster and plans it. It changes nothing."""

from dataclasses import dataclass, field

from kueuebench import __version__
from kueuebench.api import units
from kueuebench.api.names import KUEUE_GROUP, Json, runner_user
from kueuebench.api.run import Environment, RunSpec
from kueuebench.api.settings import Brake, Settings
from kueuebench.api.specs import Specs
from kueuebench.engine.preflight import abroad, dry_run, rights, specs, watched
from kueuebench.engine.preflight.snapshot import read_snapshot
from kueuebench.engine.telemetry import kueue_pods
from kueuebench.engine.workers import Workers
from kueuebench.kube import kueue_configuration
from kueuebench.kube.client import Client
from kueuebench.kube.kueue import Kueue
from kueuebench.scenarios import kueue_memory, limits, planner
from kueuebench.scenarios.kueue_memory import KueueMemory
from kueuebench.scenarios.manifests import Owner
from kueuebench.scenarios.planner import Plan
from kueuebench.scenarios.site import ClusterSnapshot, Problem


@dataclass
class Inspection:
    """A run's plan, with all that stands in its way."""

    plan: Plan
    environment: Environment = field(default_factory=Environment)
    specs: Specs | None = None
    volume_trouble: str | None = None
    kueue_room: int | None = None
    """The bytes by which Kueue's memory may grow. None where that is not guarded."""
    jobs_per_second_abroad: dict[str, float] = field(default_factory=dict)

    @classmethod
    def refused(cls, spec: RunSpec, problems: list[Problem]) -> "Inspection":
        return cls(Plan(spec, problems=problems))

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


def _guard_kueue(plan: Plan, memory: KueueMemory, brake: Brake) -> None:
    plan.notes += kueue_memory.unguarded(plan.steps, memory)
    for problem in kueue_memory.check([step for step in plan.steps if not step.watched], memory, brake):
        if brake.enabled:
            plan.problems.append(problem)
        else:
            plan.notes.append(f"the brake is off, so Kueue may be killed: {problem.message}")
    policy = plan.spec.policy
    if memory.limit and policy and "max_kueue_memory" not in policy.model_fields_set:
        plan.spec.policy = policy.model_copy(update={"max_kueue_memory": units.format_quantity("memory", memory.limit)})


def _plan(
    spec: RunSpec, cluster: ClusterSnapshot, run_uid: str, settings: Settings, memory: KueueMemory, stored_bytes: int
) -> Plan:
    plan = planner.plan(spec, cluster, run_uid)
    if spec.pprof and cluster.limits.profiles and not settings.kueue.pprof_url:
        message = (
            "pprof needs kueue.pprofUrl in the operator's settings; have the platform team set it, or remove pprof"
        )
        plan.problems.append(Problem("InvalidSpec", message))
    _guard_kueue(plan, memory, cluster.limits.brake)
    if not plan.problems:
        plan.problems += limits.volume_problems(plan, cluster.limits, stored_bytes)
    return plan


async def _check_access(operator: Client, own: str, spec: RunSpec) -> list[Problem]:
    """Nothing of another namespace is read, and nothing is asked as its runner, before it has consented."""
    for namespace in (own, *spec.abroad(own)):
        refusal = None if namespace == own else await abroad.consent(operator, namespace, own)
        if refusal:
            return [refusal]
        runner = operator.acting_as(runner_user(namespace))
        problems = await rights.check(runner, namespace, rights.needed(spec, namespace, own))
        if problems:
            return problems
    return []


async def inspect(
    operator: Client,
    settings: Settings,
    namespace: str,
    owner: Owner,
    spec: RunSpec,
    stored_bytes: int,
    memory: KueueMemory,
    workers: Workers,
) -> Inspection:
    kueue = await Kueue.discover(operator)
    if kueue is None:
        message = (
            f"Kueue is not installed, as the cluster serves neither v1beta2 nor v1beta1 of {KUEUE_GROUP}; install it"
        )
        return Inspection.refused(spec, [Problem("KueueAbsent", message)])
    watchable = await watched.find(operator, kueue, namespace, spec) if spec.observes else watched.Watchable()
    problems = watchable.problems if spec.observes else await _check_access(operator, namespace, spec)
    if problems:
        return Inspection.refused(spec, problems)
    pods = await kueue_pods.running_if_allowed(operator, settings.kueue)
    installed = await kueue_configuration.read(operator, settings.kueue.namespace, pods)
    configuration, _ = specs.configuration(installed, settings.limits_for(namespace).kueue_configuration)
    cluster = await read_snapshot(operator, kueue, namespace, spec, settings, configuration, watchable.abroad)
    cluster = cluster.charged_by((installed.configuration or {}).get("resources") or {})
    plan = await workers.plan(lambda: _plan(spec, cluster, owner.uid, settings, memory, stored_bytes))
    plan.notes += watchable.notes
    grouped = {(step.pod_group_api, name) for step in plan.steps for name in step.namespaces(namespace)}
    for api, name in sorted((api, name) for api, name in grouped if api):
        plan.problems += await rights.check(
            operator.acting_as(runner_user(name)), name, rights.for_pod_groups(api, name)
        )
    if not plan.problems:
        plan.problems += await dry_run.check(operator, kueue, cluster, owner, plan.steps)
    version = await operator.request("GET", "/version")
    kept = specs.of_run(plan, cluster, installed)
    delays = [cluster.stand_in_delays[name] for name in kept.admission_checks if name in cluster.stand_in_delays]
    environment = Environment(
        kubernetes_version=version["gitVersion"],
        kueue_api_version=kueue.version,
        kueue_client_qps=settings.kueue.client_qps or kueue_configuration.client_qps(kept.configuration or {}),
        kueue_memory_limit_bytes=memory.limit,
        kueuebench_version=__version__,
        nodes=len(cluster.nodes),
        simulated_nodes=cluster.simulated_nodes,
        admission_check_stand_in_milliseconds=max(delays, default=None),
    )
    rates = {name: there.limits.jobs_per_second for name, there in cluster.abroad.items()}
    room = kueue_memory.guarded_room(memory, cluster.limits.brake)
    return Inspection(plan, environment, kept, kueue_room=room, jobs_per_second_abroad=rates)
