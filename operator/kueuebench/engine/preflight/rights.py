"""The rights that a run needs of its namespace's runner."""

import asyncio

from kueuebench.api import rbac
from kueuebench.api.names import KUEUE_GROUP, RUNNER
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario import Scenario
from kueuebench.api.scenario_fields import Classes
from kueuebench.api.workload_kind import DEFAULT, WorkloadKind, kinds
from kueuebench.kube.access import Right, may
from kueuebench.kube.client import Client
from kueuebench.scenarios import temporary
from kueuebench.scenarios.site import Problem


def _rights(verbs: str, group: str, resources: str, namespace: str | None) -> list[Right]:
    return [Right(verb, group, resource, namespace) for resource in resources.split() for verb in verbs.split()]


def _of_kind(kind: WorkloadKind, namespace: str) -> list[Right]:
    group = kind.resource.group
    return [Right(verb, group, resource, namespace) for resource, verbs in kind.rights().items() for verb in verbs]


def _sends_to(scenario: Scenario, namespace: str) -> bool:
    return any(entry.namespace == namespace for entry in Classes.of(scenario).classes or [])


def needed(spec: RunSpec, namespace: str, own: str) -> dict[str, list[Right]]:
    """By the role that grants them. Every runner has those of the default kind, so a missing runner shows first.

    The run's `own` namespace needs all that the run uses, so that it gains nothing by sending to another.
    """
    scenarios = [each for each in spec.scenarios or [] if namespace == own or _sends_to(each, namespace)]
    wanted: dict[str, list[Right]] = {rbac.RUNNER_ROLE: [], rbac.PLATFORM_RUNNER_ROLE: [], rbac.QUEUE_MANAGER_ROLE: []}
    for kind in dict.fromkeys([kinds()[DEFAULT], *(scenario.kind for scenario in scenarios)]):
        wanted[kind.role] += _of_kind(kind, namespace)
    wanted[rbac.RUNNER_ROLE] += [
        *_rights("list watch", KUEUE_GROUP, "workloads", namespace),
        *_rights("list watch", "", "pods", namespace),
        *_rights("list", "", "events resourcequotas limitranges", namespace),
    ]
    if any(namespace in users for scenario in scenarios for users in temporary.users(scenario, own).values()):
        wanted[rbac.PLATFORM_RUNNER_ROLE] += _rights("create delete watch", KUEUE_GROUP, "localqueues", namespace)
    if namespace == own:
        made = {
            "clusterqueues resourceflavors": any(scenario.queues for scenario in scenarios),
            "cohorts": any(scenario.cohorts for scenario in scenarios),
            "topologies": any(scenario.topologies for scenario in scenarios),
        }
        cluster_wide = " ".join(resources for resources, is_made in made.items() if is_made)
        wanted[rbac.QUEUE_MANAGER_ROLE] += _rights("create delete list watch", KUEUE_GROUP, cluster_wide, None)
    return wanted


def for_observing(namespace: str) -> dict[str, list[Right]]:
    return {rbac.RUNNER_ROLE: _rights("list watch", KUEUE_GROUP, "workloads", namespace)}


def for_pod_groups(api: str, namespace: str) -> dict[str, list[Right]]:
    return {rbac.RUNNER_ROLE: _rights("create delete list watch", api.partition("/")[0], "podgroups", namespace)}


async def check(runner: Client, namespace: str, wanted: dict[str, list[Right]]) -> list[Problem]:
    problems = []
    for role, rights in wanted.items():
        granted = await asyncio.gather(*(may(runner, right) for right in rights))
        missing = [right for right, allowed in zip(rights, granted, strict=True) if not allowed]
        if not missing:
            continue
        if role == rbac.RUNNER_ROLE and not any(granted):
            first = next((right for right in missing if right.verb == "create"), missing[0])
            message = (
                f"namespace {namespace} has no runner, as its service account {RUNNER} may not even {first}; "
                f"apply manifests/tenant there, which creates that account and binds it to the ClusterRole {role}"
            )
            return [Problem("RunnerMissing", message)]
        message = (
            f"the service account {RUNNER} of namespace {namespace} may not {', '.join(map(str, missing))}; "
            f"have the platform team bind it to the ClusterRole {role}"
        )
        problems.append(Problem("RightMissing", message))
    return problems
