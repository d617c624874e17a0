"""One scenario of a run: the fields that all types have, and those that each type adds."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, create_model

from kueuebench.api import composing
from kueuebench.api.arrivals import Arrivals
from kueuebench.api.base import Input, Rule, ShortName, distinct, keyed_by
from kueuebench.api.job import JobSpec
from kueuebench.api.scenario_fields import BY_LIST_TYPE, MAX_QUEUES
from kueuebench.api.scenario_type import ScenarioType, scenario_types
from kueuebench.api.temporary_queues import (
    QueuePreemption,
    TemporaryCohort,
    TemporaryFlavor,
    TemporaryQueue,
    TemporaryTopology,
)
from kueuebench.api.workload_kind import DEFAULT, WorkloadKind, kinds
from kueuebench.scenarios.types.capacity import Search

__all__ = ["Arrivals", "QueuePreemption", "Scenario", "Search", "TemporaryQueue"]

if TYPE_CHECKING:
    TypeName = str
    KindName = str
else:
    TypeName = Literal[tuple(scenario_types())]
    KindName = Literal[tuple(kinds())]


class _CommonFields(Input):
    """What a scenario of any type has."""

    name: ShortName
    """Its name in results, thresholds and labels."""
    type: TypeName
    """The scenario type, such as control or backlog. It decides which Jobs are sent, and when."""
    job: JobSpec | None = None
    """Overrides the run's job."""
    repeats: Annotated[int, Field(ge=1, le=50)] | None = None
    """How many times each step is run; 1 by default. Comparing runs needs at least 2, and works well from 3."""
    arrivals: Arrivals | None = None
    """Without it, Jobs are sent as fast as the API and the namespace's limit allow."""
    queues: (
        Annotated[list[TemporaryQueue], Field(min_length=1, max_length=MAX_QUEUES, json_schema_extra=keyed_by("name"))]
        | None
    ) = None
    """Temporary queues, used in place of queueName. Needs the platform's runner."""
    flavors: Annotated[list[TemporaryFlavor], Field(min_length=1, max_length=16)] | None = None
    """The flavors of the temporary queues."""
    cohorts: Annotated[list[TemporaryCohort], Field(min_length=1, max_length=100)] | None = None
    """The Cohorts of the temporary queues."""
    topologies: Annotated[list[TemporaryTopology], Field(min_length=1, max_length=4)] | None = None
    """The Topologies of those flavors."""
    workload_kind: KindName | None = None
    """Job (the default), JobSet, Pod, or Workload for bare Workloads, which need the platform's runner."""


if TYPE_CHECKING:
    _AllFields = _CommonFields
else:
    _AllFields = create_model("_AllFields", __base__=_CommonFields, **composing.fields())

_NEED_PODS = [name for name, scenario_type in scenario_types().items() if scenario_type.needs_pods]
_HAVE_PODS = [name for name, kind in kinds().items() if kind.has_pods]


class Scenario(_AllFields):
    """One experiment. It is run as steps: one for each count, repeat and variant."""

    rules = (
        *composing.scenario_rules(),
        Rule(
            f"!has(self.workloadKind) || self.workloadKind in {_HAVE_PODS} || "
            f"!(self.type in {_NEED_PODS} || (has(self.compareDirect) && self.compareDirect))",
            lambda s: s.has_pods or not (s.type in _NEED_PODS or s.compare_direct),
            f"bare Workloads have no pods, so {', '.join(_NEED_PODS)} and compareDirect "
            f"need workloadKind {' or '.join(_HAVE_PODS)}",
        ),
        Rule(
            BY_LIST_TYPE,
            lambda s: distinct([queue.name for queue in s.queues or []]),
            "two queues have one name; rename one",
        ),
        Rule(
            "has(self.queues) || !(has(self.flavors) || has(self.cohorts) || has(self.topologies))",
            lambda s: bool(s.queues) or not (s.flavors or s.cohorts or s.topologies),
            "flavors, cohorts and topologies are for temporary queues; add queues or remove them",
        ),
    )

    @property
    def scenario_type(self) -> ScenarioType:
        return scenario_types()[self.type]

    @property
    def kind(self) -> WorkloadKind:
        return kinds()[self.workload_kind or DEFAULT]

    @property
    def has_pods(self) -> bool:
        return self.kind.has_pods
