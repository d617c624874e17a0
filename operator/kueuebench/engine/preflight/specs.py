"""Cuts the cluster's specs and Kueue's Configuration down to what bears on a run, and names no other tenant."""

from collections.abc import Iterable
from typing import Any

from kueuebench.api.names import Json
from kueuebench.api.queue_specs import admission_checks
from kueuebench.api.specs import Specs
from kueuebench.kube import kueue_versions
from kueuebench.kube.kueue_configuration import Installed
from kueuebench.scenarios.planner import Plan
from kueuebench.scenarios.site import ClusterSnapshot

# Where Kueue listens and with what credentials has no bearing on results, and is the platform's business.
_OF_THE_PROCESS = (
    "apiVersion",
    "kind",
    "namespace",
    "health",
    "webhook",
    "pprofBindAddress",
    "bindAddress",
    "internalCertManagement",
    "visibilityServer",
    "tls",
    "clusterProfile",
)
# Of other people's, beside the quota and policy that `Queues` holds: what decides how much of a cohort they get.
_OF_OTHERS = ("fairSharing", "flavorFungibility")


def _without(value: Any, keys: Iterable[str] = ()) -> Any:
    """Without those keys at any depth, and without selectors, which name other tenants' namespaces and labels."""
    if not isinstance(value, dict):
        return value
    selectors = {key for key, inner in value.items() if isinstance(inner, dict) and str(key).endswith("Selector")}
    return {key: _without(inner, keys) for key, inner in value.items() if key not in keys and key not in selectors}


def configuration(installed: Installed, may_keep: bool) -> tuple[Json | None, str | None]:
    """It, or why it is left out."""
    if not may_keep:
        return None, "the platform's limit kueueConfiguration is off"
    if installed.configuration is None:
        return None, installed.why_unread
    if installed.is_stale:
        return None, "its ConfigMap has changed since Kueue started, so Kueue may run with another"
    return _without(kueue_versions.newest_configuration(installed.configuration), _OF_THE_PROCESS), None


def _picked(specs: dict[str, Json], names: Iterable[str]) -> dict[str, Json]:
    return {name: _without(specs[name]) for name in sorted(names) if name in specs}


def _aliased(specs: dict[str, Json], aliases: dict[str, str]) -> dict[str, Json]:
    found = {}
    for name, spec in _picked(specs, aliases).items():
        is_own = aliases[name] == name
        found[aliases[name]] = spec if is_own else {key: spec[key] for key in _OF_OTHERS if key in spec}
    return found


def of_run(plan: Plan, cluster: ClusterSnapshot, installed: Installed) -> Specs:
    """Temporary queues are not among them: the run's spec says all about those."""
    every = cluster.specs
    queue_aliases, cohort_aliases = cluster.all_queues.aliases(set(plan.queues.local_queues))
    own = _picked(every.cluster_queues, plan.queues.own)
    flavors = {quota.flavor for name in own for quota in plan.queues.cluster_queues[name].quotas}
    topologies = {spec.get("topologyName", "") for spec in _picked(every.resource_flavors, flavors).values()}
    checks = {name for spec in own.values() for name in admission_checks(spec)}
    classes = {shape.priority_class_name for step in plan.steps for shape in step.shapes.values()}
    cohorts = _aliased(every.cohorts, cohort_aliases)
    for spec in cohorts.values():
        # They may be of flavors that only others use. `Queues` has the rest.
        spec.pop("resourceGroups", None)
    kept, omitted = configuration(installed, cluster.limits.kueue_configuration)
    return Specs(
        local_queues=_picked(every.local_queues, plan.queues.local_queues),
        cluster_queues=_aliased(every.cluster_queues, queue_aliases),
        cohorts=cohorts,
        resource_flavors=_picked(every.resource_flavors, flavors),
        topologies=_picked(every.topologies, topologies),
        admission_checks=_picked(every.admission_checks, checks),
        priority_classes={name: value for name, value in sorted(cluster.priority_classes.items()) if name in classes},
        configuration=kept,
        configuration_omitted=omitted,
    )
