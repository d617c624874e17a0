"""Turns the generator and rangespec files of Kueue's own performance tests into a run's spec."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from kueuebench.api.base import Input, Quantity
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.api.scenario_fields import MAX_QUEUES
from kueuebench.scenarios.nodes import HOST

SCENARIO = "kueue-perf"
Whole = Annotated[int, Field(ge=0)]


class Template(Input):
    class_name: str
    runtime_ms: Whole = 0
    priority: int = 0
    request: Quantity
    pod_count: Whole = 1
    tas_constraint: Literal["required", "preferred", "balanced", ""] | None = None
    tas_level: str | None = None
    slice_size: int | None = None

    def topology(self) -> Json | None:
        """The runner's `balanced` is a request for slices. Without a size, Kueue takes each pod as one."""
        if not (self.tas_level and self.tas_constraint):
            return None
        if self.tas_constraint == "balanced":
            return {"sliceRequired": self.tas_level, "sliceSize": self.slice_size or 1}
        return {self.tas_constraint: self.tas_level}


class WorkloadsSet(Input):
    count: Whole
    creation_interval_ms: Whole = 0
    workloads: list[Template]


class QueuesSet(Input):
    class_name: str
    count: Whole
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    workloads_sets: list[WorkloadsSet] = Field(default_factory=list)


class CohortSet(Input):
    class_name: str
    count: Whole
    queues_sets: list[QueuesSet]


class Level(Input):
    name: str | None = None
    count: Annotated[int, Field(ge=1)]
    node_label: str
    capacity: dict[str, Quantity] = Field(default_factory=dict)


class Topology(Input):
    name: str | None = None
    levels: Annotated[list[Level], Field(min_length=1)]


class Flavor(Input):
    name: str | None = None
    node_label: str | None = None
    topology_name: str | None = None


class Generator(Input):
    cohorts: Annotated[list[CohortSet], Field(min_length=1)]
    topology: Topology | None = None
    resource_flavor: Flavor | None = None

    def _node_labels(self) -> dict[str, str]:
        if self.resource_flavor is None or not self.resource_flavor.node_label:
            raise UserError("resourceFlavor.nodeLabel is missing; add it for the topology, or pass --ignore-topology")
        return {self.resource_flavor.node_label: "tas"}

    def placement(self) -> Json:
        """The scenario's flavors and topologies."""
        if self.topology is None:
            return {}
        levels = [{"nodeLabel": level.node_label} for level in self.topology.levels]
        flavor = {"name": "tas", "nodeLabels": self._node_labels(), "topologyName": "tas"}
        return {"flavors": [flavor], "topologies": [{"name": "tas", "levels": levels}]}

    def node_pools(self) -> list[Json]:
        """As a Sandbox has them. The runner makes one node for each domain of the last level."""
        if self.topology is None:
            return []
        levels = self.topology.levels
        pool = {
            "name": "tas",
            "count": math.prod(level.count for level in levels),
            "allocatable": levels[-1].capacity,
            "labels": self._node_labels(),
            "topology": [
                {"label": level.node_label, "count": level.count} for level in levels if level.node_label != HOST
            ],
        }
        return [pool]


class Command(Input):
    max_wall_ms: Whole | None = None
    # Limits on a process that Kueue's runner starts itself, in older files.
    m_cpu: Whole | None = Field(None, alias="mCPU")
    maxrss: Whole | None = None


class Ranges(Input):
    cmd: Command = Field(default_factory=Command)
    cluster_queue_classes_min_usage: dict[str, float] = Field(default_factory=dict)
    wl_classes_max_avg_time_to_admission_ms: dict[str, Whole] = Field(default_factory=dict)


@dataclass
class Conversion:
    has_topology: bool = False
    queues: list[Json] = field(default_factory=list)
    classes: list[tuple[str, Json]] = field(default_factory=list)
    """Each with its name in the generator."""
    notes: list[str] = field(default_factory=list)

    def add_stream(self, queues: list[str], workloads: WorkloadsSet, template: Template) -> None:
        # The runner ignores podCount unless the Workload has a topology level.
        pods = (template.pod_count or 1) if template.tas_level else 1
        job: Json = {"cpu": template.request, "duration": f"{template.runtime_ms}ms"}
        if pods > 1:
            job["pods"] = pods
        if self.has_topology and template.topology():
            job["topology"] = template.topology()
        # A set's templates take turns, with the interval before each.
        pause = workloads.creation_interval_ms * len(workloads.workloads)
        arrivals = {"perSecond": round(1000 / pause, 6) if pause else 100_000, "pattern": "ClosedLoop"}
        stream = {"count": workloads.count, "priority": template.priority, "job": job, "arrivals": arrivals}
        namesakes = [entry for name, entry in self.classes if name == template.class_name]
        for entry in namesakes:
            if stream.items() <= entry.items():
                entry["queues"] += queues
                return
        name = template.class_name.lower() + (f"-{len(namesakes) + 1}" if namesakes else "")
        if namesakes:
            self.notes.append(
                f"class {template.class_name} is defined in more than one way, so {name} has results of its own"
            )
        self.classes.append((template.class_name, {"name": name, **stream, "queues": list(queues)}))

    def add_queues(self, cohort: str, position: int, queues: QueuesSet) -> None:
        names = [f"{cohort}-{queues.class_name.lower()}-{position}-{number}" for number in range(queues.count)]
        policy = {
            "cohort": cohort,
            "quota": {"cpu": queues.nominal_quota},
            **({} if queues.borrowing_limit is None else {"borrowingLimit": {"cpu": queues.borrowing_limit}}),
            "preemption": {
                "withinClusterQueue": queues.within_cluster_queue,
                "reclaimWithinCohort": queues.reclaim_within_cohort,
            },
        }
        self.queues += [{"name": name, **policy} for name in names]
        for workloads in queues.workloads_sets:
            for template in workloads.workloads if workloads.count and names else ():
                self.add_stream(names, workloads, template)

    def thresholds(self, generator: Generator, ranges: Ranges) -> list[Json]:
        found: list[Json] = []
        if ranges.cmd.max_wall_ms:
            found.append({"metric": "makespan", "max": f"{ranges.cmd.max_wall_ms}ms"})
        if ranges.cmd.m_cpu or ranges.cmd.maxrss:
            self.notes.append(
                "cmd.mCPU and cmd.maxrss are left out: they bound minimalkueue, which is not what runs here"
            )
        queue_classes = {queues.class_name for cohorts in generator.cohorts for queues in cohorts.queues_sets}
        for name, percent in ranges.cluster_queue_classes_min_usage.items():
            if queue_classes == {name}:
                found.append({"metric": "quotaUtilisation", "min": f"{percent:g}%"})
            else:
                self.notes.append(
                    f"the minimum usage of queue class {name} is left out: utilisation is measured over all queues"
                )
        for name, most in ranges.wl_classes_max_avg_time_to_admission_ms.items():
            classes = [entry["name"] for original, entry in self.classes if original == name]
            if not classes:
                raise UserError(
                    f"wlClassesMaxAvgTimeToAdmissionMs.{name}: the generator has no such class; "
                    "pass the rangespec that belongs to it"
                )
            found += [{"metric": "meanLastAdmission", "className": entry, "max": f"{most}ms"} for entry in classes]
        return [{"scenario": SCENARIO} | threshold for threshold in found]


def convert(generator: Generator, ranges: Ranges | None, *, ignore_topology: bool) -> tuple[Json, list[str]]:
    """The spec, and what differs from Kueue's runner."""
    conversion = Conversion(has_topology=generator.topology is not None and not ignore_topology)
    if generator.topology and ignore_topology:
        conversion.notes.append("the topology is left out, so Kueue has less to do than in the original")
    elif generator.topology and len(generator.topology.levels) > 1 and generator.topology.levels[-1].node_label == HOST:
        conversion.notes.append("each node has a host name of its own, where Kueue's runner repeats them in every rack")
    total = sum(cohorts.count * queues.count for cohorts in generator.cohorts for queues in cohorts.queues_sets)
    if total > MAX_QUEUES:
        raise UserError(
            f"cohorts: the generator makes {total} queues, over the limit of {MAX_QUEUES} per scenario; lower a count"
        )
    for cohorts in generator.cohorts:
        for number in range(min(cohorts.count, MAX_QUEUES)):
            for position, queues in enumerate(cohorts.queues_sets):
                conversion.add_queues(f"{cohorts.class_name.lower()}-{number}", position, queues)
    classes = [entry for _, entry in conversion.classes]
    workloads = sum(entry["count"] * len(entry["queues"]) for entry in classes)
    scenario = {
        "name": SCENARIO,
        "type": "mix",
        "workloadKind": "Workload",
        "classes": classes,
        "queues": conversion.queues,
        **(generator.placement() if conversion.has_topology else {}),
    }
    thresholds = conversion.thresholds(generator, ranges) if ranges else []
    spec = {"timeout": "1h" if workloads <= 20_000 else "2h"} | ({"thresholds": thresholds} if thresholds else {})
    return spec | {"scenarios": [scenario]}, conversion.notes
