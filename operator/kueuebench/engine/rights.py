"""The rights that a run needs of its namespace's runner."""

import asyncio

from kueuebench.api import rbac
from kueuebench.api.names import KUEUE_GROUP, RUNNER
from kueuebench.api.run import RunSpec
from kueuebench.kube.access import Right, may
from kueuebench.kube.client import Client
from kueuebench.scenarios.site import Problem


def _rights(verbs: str, group: str, resources: str, namespace: str | None) -> list[Right]:
    return [Right(verb, group, resource, namespace) for resource in resources.split() for verb in verbs.split()]


def needed(spec: RunSpec, namespace: str) -> dict[str, list[Right]]:
    """By the role that grants them."""
    scenarios = spec.scenarios or []
    platform, manager = [], []
    if any(scenario.bare for scenario in scenarios):
        platform += _rights("create delete", KUEUE_GROUP, "workloads", namespace)
        platform += _rights("patch", KUEUE_GROUP, "workloads/status", namespace)
    if any(scenario.queues for scenario in scenarios):
        platform += _rights("create delete watch", KUEUE_GROUP, "localqueues", namespace)
        manager += _rights("create delete list watch", KUEUE_GROUP, "clusterqueues resourceflavors", None)
    runner = [
        *_rights("create delete get list watch", "batch", "jobs", namespace),
        *_rights("list watch", KUEUE_GROUP, "workloads", namespace),
        *_rights("list watch", "", "pods", namespace),
        *_rights("list", "", "events resourcequotas limitranges", namespace),
    ]
    return {rbac.RUNNER_ROLE: runner, rbac.PLATFORM_RUNNER_ROLE: platform, rbac.QUEUE_MANAGER_ROLE: manager}


def for_pod_groups(api: str, namespace: str) -> dict[str, list[Right]]:
    return {rbac.RUNNER_ROLE: _rights("create delete list watch", api.partition("/")[0], "podgroups", namespace)}


async def check(runner: Client, namespace: str, wanted: dict[str, list[Right]]) -> list[Problem]:
    problems = []
    for role, rights in wanted.items():
        granted = await asyncio.gather(*(may(runner, right) for right in rights))
        missing = [right for right, allowed in zip(rights, granted, strict=True) if not allowed]
        if not missing:
            continue
        who, listed = f"the service account {RUNNER} of namespace {namespace}", ", ".join(map(str, missing))
        if role == rbac.RUNNER_ROLE and not any(granted):
            message = (
                f"namespace {namespace} has no runner, as its service account {RUNNER} may not even {missing[0]}; "
                f"apply manifests/tenant there, which creates that account and binds it to the ClusterRole {role}"
            )
            return [Problem("RunnerMissing", message)]
        problems.append(
            Problem("RightMissing", f"{who} may not {listed}; have the platform team bind it to the ClusterRole {role}")
        )
    return problems
