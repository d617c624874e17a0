"""What a scenario type is. Each is one file in scenarios/types/, where it is found by itself.

`Scenario` is made from the types' fields, so a type's file is imported before `Scenario` exists. It may import
`Scenario`, and all that is built on it (`RunSpec`, `Context`, `StepData`), only for typing.
"""

from __future__ import annotations

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from kueuebench.api.scenario_fields import Fields

if TYPE_CHECKING:
    from kueuebench.analysis.scenario import ScenarioData
    from kueuebench.analysis.step import StepData
    from kueuebench.api.answers import Answer
    from kueuebench.api.log import Event, EventKind
    from kueuebench.api.plan import Step
    from kueuebench.api.policy import Threshold
    from kueuebench.api.record import Conclusion
    from kueuebench.api.results import Omission, Result
    from kueuebench.scenarios.context import Context
    from kueuebench.scenarios.outline import Outline, Size

PACKAGE = "kueuebench.scenarios.types"


@dataclass(frozen=True)
class RunRule:
    """What a scenario asks of the run around it. In `cel`, `self` is the run's spec and `s` is the scenario."""

    cel: str
    holds: Callable[[Any, Any], bool]
    """Takes the run's spec and the scenario."""
    message: str


class StepProof(ABC):
    """Shows that one step did what its scenario is for. It sees the events as they pass, so the log is read once."""

    events: ClassVar[frozenset[EventKind]] = frozenset()
    """The kinds that `see` is given."""

    def __init__(self, step: Step) -> None:
        self.step = step

    def see(self, event: Event) -> None:
        """Called in the log's order."""
        return

    @abstractmethod
    def answer(self, data: StepData) -> Answer:
        """Called after the last event."""


class ScenarioType(ABC):
    """All that differs between types, so that nothing else needs to know their names.

    A type must have a proof: `step_proof`, `prove_scenario`, or both.
    """

    name: ClassVar[str]
    fields: ClassVar[type[Fields]] = Fields
    run_rules: ClassVar[tuple[RunRule, ...]] = ()
    step_proof: ClassVar[type[StepProof] | None] = None

    needs_pods: ClassVar[bool] = False
    """Whether it means nothing for a workload kind without pods."""
    needs_one_size: ClassVar[bool] = False
    """Whether it calculates exactly how many Jobs fill a quota or the nodes, so job.vary may not change their size."""
    scrapes_scheduler: ClassVar[bool] = False
    preempts: ClassVar[bool] = False
    """Whether its Jobs are meant to be preempted."""
    reports_pods: ClassVar[bool] = False
    """Whether its results have the figures under `pods`."""
    reports_classes: ClassVar[bool] = False
    """Whether its results have `classes` even when there is only one."""
    reference_variant: ClassVar[str | None] = None
    """The variant that the others' pod figures are compared with."""
    judges_thresholds: ClassVar[bool] = False
    """Whether it breaks its thresholds on purpose, so that the Threshold check leaves it alone."""
    comparable: ClassVar[bool] = True
    """Whether its results can be compared with those of another run."""
    observes: ClassVar[bool] = False
    """Whether it sends nothing, and records other people's Workloads. Its steps then have `watched`."""

    @abstractmethod
    def least_size(self, outline: Outline) -> Size:
        """Of one repeat, by arithmetic. Jobs and pods may turn out more on a cluster, and the rest may not."""

    @abstractmethod
    def steps(self, context: Context) -> list[Step]:
        """The steps of one repeat. Repeats, limits and the guards of shared queues are applied to them."""

    def next_steps(self, scenario: ScenarioData) -> list[Step]:
        """One repeat of what follows from the results so far. Asked whenever all planned steps are done."""
        return []

    def may_select(self, threshold: Threshold, step: Step) -> bool:
        """Whether the threshold could apply to this planned step, or to one of those that follow from it."""
        if self.has_next_steps:
            return threshold.scenario in (None, step.scenario)
        return threshold.applies_to(step)

    def fills_quota(self, scenario: ScenarioData) -> bool:
        """Whether its load is made to exceed the quota, so that a wait for quota does not call for more."""
        return False

    def prove_scenario(self, scenario: ScenarioData) -> Answer | None:
        """For a proof that needs the results of all steps."""
        return None

    def add_figures(self, result: Result, steps: list[StepData]) -> list[Omission]:
        """Adds its own figures to a result whose times are sound, and gives those that it had to leave out."""
        return []

    def add_to_conclusion(self, conclusion: Conclusion, scenario: ScenarioData) -> None:
        """Adds what it found over all of a scenario's results."""
        return

    @property
    def has_next_steps(self) -> bool:
        """Whether steps may be added to those that were planned."""
        return type(self).next_steps is not ScenarioType.next_steps


def _defined_in(module: ModuleType) -> ScenarioType:
    classes = [entry for entry in vars(module).values() if isinstance(entry, type)]
    own = [entry for entry in classes if issubclass(entry, ScenarioType) and entry.__module__ == module.__name__]
    if len(own) != 1:
        raise TypeError(
            f"{module.__name__} must define one ScenarioType, and import Scenario, Context and StepData only for typing"
        )
    found = own[0]
    if found.step_proof is None and found.prove_scenario is ScenarioType.prove_scenario:
        raise TypeError(f"the scenario type {found.name} has no proof; give it step_proof or prove_scenario")
    return found()


@cache
def scenario_types() -> Mapping[str, ScenarioType]:
    """Every type, by name."""
    found: dict[str, ScenarioType] = {}
    for file in pkgutil.iter_modules(importlib.import_module(PACKAGE).__path__):
        scenario_type = _defined_in(importlib.import_module(f"{PACKAGE}.{file.name}"))
        if scenario_type.name in found:
            raise TypeError(f"two scenario types are called {scenario_type.name}; rename the one in {file.name}.py")
        found[scenario_type.name] = scenario_type
    return dict(sorted(found.items()))
