"""What a set-up must meet beyond each object's schema: names that lead somewhere, and quotas that Kueue accepts."""

from collections.abc import Iterator
from typing import NamedTuple

from kueuebench.api import loading, units
from kueuebench.api.names import Json
from kueuebench.kube.kueue_versions import NEWEST, version_of
from kueuebench.setups.setup import Entry, Setup


class Reference(NamedTuple):
    field: str
    kind: str
    name: str


def _references(entry: Entry) -> Iterator[Reference]:
    """A cohort needs no object, so naming one is no reference."""
    spec = entry.obj.get("spec", {})
    if entry.kind == "LocalQueue":
        yield Reference("spec.clusterQueue", "ClusterQueue", spec.get("clusterQueue", ""))
    if spec.get("topologyName"):
        yield Reference("spec.topologyName", "Topology", spec["topologyName"])
    for position, group in enumerate(spec.get("resourceGroups", [])):
        for index, flavor in enumerate(group["flavors"]):
            yield Reference(f"spec.resourceGroups[{position}].flavors[{index}].name", "ResourceFlavor", flavor["name"])
    for index, name in enumerate(spec.get("admissionChecks", [])):
        yield Reference(f"spec.admissionChecks[{index}]", "AdmissionCheck", name)
    for index, rule in enumerate(spec.get("admissionChecksStrategy", {}).get("admissionChecks", [])):
        yield Reference(f"spec.admissionChecksStrategy.admissionChecks[{index}].name", "AdmissionCheck", rule["name"])


def dangling(setup: Setup) -> Iterator[tuple[Entry, Reference]]:
    known = {(entry.kind, entry.name) for entry in setup.entries}
    for entry in setup.entries:
        for reference in _references(entry):
            if (reference.kind, reference.name) not in known:
                yield entry, reference


def unusable(setup: Setup) -> set[str]:
    """The titles of the objects that name a missing one, directly or through others."""
    found = {entry.title for entry, _ in dangling(setup)}
    for kind in ("ClusterQueue", "LocalQueue"):
        for entry in setup.of(kind):
            if any(f"{reference.kind} {reference.name}" in found for reference in _references(entry)):
                found.add(entry.title)
    return found


def _in_resource(resource: Json, has_cohort: bool, cohort_field: str) -> Iterator[str]:
    for limit in ("borrowingLimit", "lendingLimit"):
        if limit in resource and not has_cohort:
            yield f"{limit}: this needs {cohort_field}; add that, or remove the limit"
    if units.quantity(resource.get("lendingLimit", 0)) > units.quantity(resource["nominalQuota"]):
        yield "lendingLimit: this is more than nominalQuota; lower it"


def _in_quotas(entry: Entry) -> Iterator[str]:
    spec = entry.spec
    has_cohort = bool(spec.get("cohortName") or spec.get("parentName"))
    cohort_field = "spec.cohortName" if version_of(entry.obj) == NEWEST else "spec.cohort"
    if entry.kind == "Cohort":
        cohort_field = "spec.parentName"
    seen: set[tuple[str, str]] = set()
    for position, group in enumerate(spec.get("resourceGroups", [])):
        path = f"spec.resourceGroups[{position}]"
        covered = group["coveredResources"]
        members = {("resource", name) for name in covered} | {("flavor", each["name"]) for each in group["flavors"]}
        for what, name in sorted(members & seen):
            yield f"{path}: the {what} {name} is in an earlier group too; keep it in one"
        seen |= members
        for index, flavor in enumerate(group["flavors"]):
            here = f"{path}.flavors[{index}].resources"
            if sorted(resource["name"] for resource in flavor["resources"]) != sorted(covered):
                yield f"{here}: these must be the group's coveredResources; list {', '.join(covered)}"
            for number, resource in enumerate(flavor["resources"]):
                yield from (f"{here}[{number}].{line}" for line in _in_resource(resource, has_cohort, cohort_field))


def _in_preemption(entry: Entry) -> Iterator[str]:
    preemption = entry.spec.get("preemption", {})
    borrows = preemption.get("borrowWithinCohort", {}).get("policy", "Never") != "Never"
    if borrows and preemption.get("reclaimWithinCohort", "Never") == "Never":
        yield "spec.preemption.borrowWithinCohort: this needs a reclaimWithinCohort other than Never; set that too"


def mistakes(setup: Setup) -> Iterator[str]:
    """For objects that fit their schemas. A live cluster may well hold a queue that is out of use, so that stands."""
    for entry in setup.entries:
        yield from (f"{entry.place}: {line}" for line in [*_in_quotas(entry), *_in_preemption(entry)])
    for entry, (field, kind, name) in dangling(setup):
        if not entry.was_inactive:
            others = [other.name for other in setup.of(kind)][: loading.MAX_MISTAKES]
            fix = f"add it, or {loading.suggestion(name, others)}" if others else "add it"
            yield f"{entry.place}: {field}: the set-up has no {kind} {name!r}; {fix}"
