"""What can be told of a scenario from its spec alone, before the cluster is read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from kueuebench.api.job import JobSpec
from kueuebench.api.scenario_fields import CompareDirect
from kueuebench.api.settings import Limits
from kueuebench.scenarios.profiles import PROFILES

if TYPE_CHECKING:
    from kueuebench.api.run import RunSpec
    from kueuebench.api.scenario import Scenario


@dataclass(frozen=True)
class Size:
    """How large a plan is. Each figure is summed over its steps."""

    steps: int = 0
    classes: int = 0
    streams: int = 0
    """One for each class and queue."""
    jobs: int = 0
    pods: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def __mul__(self, repeats: int) -> "Size":
        return Size(**{name: value * repeats for name, value in vars(self).items()})


class Outline:
    """A scenario with its defaults. A type calculates its size from this, so a huge run costs nothing to refuse."""

    def __init__(self, spec: "RunSpec", scenario: "Scenario", limits: Limits) -> None:
        self.scenario = scenario
        self.limits = limits
        self.profile = PROFILES[spec.profile or "local-safe"]
        self.stated = (spec.job or JobSpec()).overridden_by(scenario.job)
        """What the spec itself says about the Job, without the profile."""

    @property
    def compares_direct(self) -> bool:
        return bool(CompareDirect.of(self.scenario).compare_direct)

    def pods_of(self, jobs: int, each: int | None = None) -> int:
        """`each` takes the place of the scenario's job.pods."""
        if not self.scenario.has_pods:
            return 0
        return jobs * (each or self.stated.pods or 1)

    def uniform_size(self, counts: list[int], pods_each: int | None = None) -> Size:
        """Of one step for each count and arm, with one class of Job."""
        steps = len(counts)
        jobs = sum(counts)
        one_arm = Size(steps=steps, classes=steps, streams=steps, jobs=jobs, pods=self.pods_of(jobs, pods_each))
        return one_arm * (2 if self.compares_direct else 1)
