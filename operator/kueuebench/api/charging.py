"""What Kueue takes from a quota for a pod, where its Configuration excludes or transforms resources."""

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction

from pydantic import Field

from kueuebench.api import units
from kueuebench.api.base import Model
from kueuebench.api.names import Json


def _scale(resource: str) -> int:
    return 1000 if resource == "cpu" else 1


class Transformation(Model):
    """One entry of `resources.transformations`."""

    outputs: dict[str, str] = Field(default_factory=dict)
    """Quantities, for each unit of the input."""
    strategy: str = "Retain"
    multiply_by: str | None = None


class Charging(Model):
    """Only the rules that bear on one Job's resources, which its Workload's admission would give away in any case."""

    excluded: list[str] = Field(default_factory=list)
    transformations: dict[str, Transformation] = Field(default_factory=dict)
    """By input."""

    @classmethod
    def read(cls, section: Json, resources: Iterable[str]) -> "Charging | None":
        """`section` is the Configuration's `resources`. None if it changes nothing for these."""
        prefixes = tuple(section.get("excludeResourcePrefixes") or ())
        asked = set(resources)
        found = cls(excluded=sorted(name for name in asked if name.startswith(prefixes)))
        for entry in section.get("transformations") or ():
            if entry.get("input") in asked:
                found.transformations[entry["input"]] = Transformation(
                    outputs={name: str(factor) for name, factor in (entry.get("outputs") or {}).items()},
                    strategy=entry.get("strategy") or "Retain",
                    multiply_by=entry.get("multiplyBy"),
                )
        return found if found.excluded or found.transformations else None

    def of_pod(self, requests: dict[str, int]) -> dict[str, int]:
        """Kueue before 0.17.7 rounds each input up to a whole unit first, and so may take more than this."""
        inputs = {
            name: Fraction(amount, _scale(name)) for name, amount in requests.items() if name not in self.excluded
        }
        charged: dict[str, Fraction] = defaultdict(Fraction)
        for name, quantity in inputs.items():
            rule = self.transformations.get(name, Transformation())
            multiplied = quantity * inputs.get(rule.multiply_by or "", 1)
            for output, factor in rule.outputs.items():
                charged[output] += multiplied * units.quantity(factor)
            if rule.strategy == "Retain":
                charged[name] += quantity
        return {name: math.ceil(quantity * _scale(name)) for name, quantity in charged.items() if quantity}
