"""A set-up as a replay uses it: its queues and priorities, and none of what goes by the wall clock."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.api.queue_specs import admission_checks, read_queues
from kueuebench.api.queues import Queues
from kueuebench.api.specs import Specs
from kueuebench.kube import kueue_versions
from kueuebench.setups.setup import Entry, Setup

WALL_CLOCK = {
    "admissionChecks": "their controllers answer by the wall clock",
    "admissionFairSharing": "its usage decays by the wall clock",
    "waitForPodsReady": "its timeouts and backoffs go by the wall clock",
}
LIMIT_RANGES = "limitRanges"
OPTIONAL = (*WALL_CLOCK, LIMIT_RANGES)
"""What --without takes."""
_QUEUE_FIELDS = {
    "admissionChecks": ("admissionChecks", "admissionChecksStrategy"),
    "admissionFairSharing": ("admissionScope",),
}
_KINDS = {"admissionChecks": "AdmissionCheck", LIMIT_RANGES: "LimitRange"}


def features(flags: list[str]) -> list[str]:
    """The values of --without."""
    known = {name.lower(): name for name in OPTIONAL}
    asked = [word.strip() for flag in flags for word in flag.split(",")]
    for word in asked:
        if word.lower() not in known:
            raise UserError(f"--without {word[:80]}: use one of {', '.join(OPTIONAL)}")
    return sorted({known[word.lower()] for word in asked})


def _wall_clock_uses(setup: Setup) -> Iterator[tuple[str, str]]:
    """Each feature, with the place that turns it on."""
    configuration = kueue_versions.newest_configuration(setup.configuration) if setup.configuration else {}
    for feature in WALL_CLOCK:
        if feature in configuration:
            yield feature, f"{setup.configuration_file}: the Configuration has {feature}"
    for entry in setup.of("ClusterQueue"):
        if checks := admission_checks(entry.spec):
            yield "admissionChecks", f"{entry.place} has AdmissionCheck {', '.join(sorted(checks))}"
        if entry.spec.get("admissionScope", {}).get("admissionMode") == "UsageBasedAdmissionFairSharing":
            yield "admissionFairSharing", f"{entry.place} has admissionScope UsageBasedAdmissionFairSharing"


def refuse_wall_clock(setup: Setup) -> None:
    places: dict[str, list[str]] = {}
    for feature, place in _wall_clock_uses(setup):
        places.setdefault(feature, []).append(place)
    if places:
        lines = [
            f"{feature} cannot follow virtual time, as {WALL_CLOCK[feature]} ({'; '.join(found[:3])})."
            for feature, found in places.items()
        ]
        fix = f"Pass --without {','.join(places)} to replay the rest, or use `kueuebench experiment`, in real time."
        raise UserError("\n".join([*lines, fix]))


def _without_fields(entry: Entry, fields: list[str]) -> Entry:
    if entry.kind != "ClusterQueue" or not isinstance(entry.obj.get("spec"), dict):
        return entry
    spec = {name: value for name, value in entry.obj["spec"].items() if name not in fields}
    return entry.model_copy(update={"obj": entry.obj | {"spec": spec}})


def reduced(setup: Setup, without: Collection[str]) -> Setup:
    """Only bare Workloads are sent, so it also loses the integrations, which would need controllers of their own."""
    kinds = [_KINDS.get(feature) for feature in without]
    fields = [field for feature in without for field in _QUEUE_FIELDS.get(feature, ())]
    entries = [_without_fields(entry, fields) for entry in setup.entries if entry.kind not in kinds]
    configuration = setup.configuration
    if configuration:
        configuration = {name: value for name, value in configuration.items() if name not in without}
        configuration["integrations"] = {"frameworks": ["batch/job"]}
    return setup.model_copy(update={"entries": entries, "configuration": configuration})


@dataclass(frozen=True)
class Policy:
    """What the replay itself has to know of a set-up. The rest is for Kueue."""

    queues: Queues
    priorities: dict[str, int]
    resource_rules: Json
    """The Configuration's `resources`."""
    has_fair_sharing: bool
    stopping_at_preemption: frozenset[str]
    """The ClusterQueues whose search of flavors stops at one in which they might preempt."""
    with_limit_range: frozenset[str]
    """Namespaces."""

    @classmethod
    def of(cls, setup: Setup) -> Self:
        def specs(kind: str) -> dict[str, Json]:
            return {entry.name: entry.spec for entry in setup.of(kind)}

        cluster_queues = specs("ClusterQueue")
        queues = Specs(
            local_queues={f"{entry.namespace}/{entry.name}": entry.spec for entry in setup.of("LocalQueue")},
            cluster_queues=cluster_queues,
            cohorts=specs("Cohort"),
            resource_flavors=specs("ResourceFlavor"),
        )
        classes = [*setup.of("PriorityClass"), *setup.of("WorkloadPriorityClass")]
        configuration = kueue_versions.newest_configuration(setup.configuration) if setup.configuration else {}
        stopping = [
            name
            for name, spec in cluster_queues.items()
            if spec.get("flavorFungibility", {}).get("whenCanPreempt", "TryNextFlavor") != "TryNextFlavor"
        ]
        return cls(
            queues=read_queues(queues),
            priorities={entry.name: entry.obj.get("value", 0) for entry in classes},
            resource_rules=configuration.get("resources") or {},
            has_fair_sharing="fairSharing" in configuration,
            stopping_at_preemption=frozenset(stopping),
            with_limit_range=frozenset(entry.namespace for entry in setup.of("LimitRange")),
        )
