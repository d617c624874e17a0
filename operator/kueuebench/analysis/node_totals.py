"""What a set of nodes holds, summed exactly, to size a quota."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction

from kueuebench.api import units
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json

_FIRST = ("cpu", "memory", "ephemeral-storage", "pods")


def parse_scale(text: str) -> Fraction:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})(%?)", text)
    if not match or not 0 < (scale := Fraction(match[1]) / (100 if match[2] else 1)) <= 1:
        raise UserError(f"--scale is {text!r}; give a share above 0 and at most 1, like 0.8 or 80%")
    return scale


def is_schedulable(node: Json) -> bool:
    conditions = node.get("status", {}).get("conditions") or []
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    return ready and not node.get("spec", {}).get("unschedulable")


@dataclass
class NodeTotals:
    status_field: str
    """allocatable or capacity."""
    nodes: int = 0
    unschedulable: int = 0
    holders: Counter[str] = field(default_factory=Counter)
    """How many nodes have any of each resource."""
    _sums: dict[str, Fraction] = field(default_factory=dict)

    def add(self, node: Json) -> None:
        self.nodes += 1
        self.unschedulable += not is_schedulable(node)
        for resource, text in (node.get("status", {}).get(self.status_field) or {}).items():
            try:
                quantity = units.quantity(text)
            except ValueError as error:
                raise UserError(
                    f"node {node['metadata']['name']}, {self.status_field} {resource}: {error}; "
                    "leave that node out with --selector"
                ) from None
            self._sums[resource] = self._sums.get(resource, Fraction()) + quantity
            self.holders[resource] += quantity > 0

    def amounts(self, scale: Fraction) -> dict[str, int]:
        """In Kueue's units. Rounded once, and down, so that a quota of this size promises nothing that is not there."""
        order = [name for name in _FIRST if name in self._sums] + sorted(self._sums.keys() - set(_FIRST))
        return {name: math.floor(self._sums[name] * scale * units.amount(name, 1)) for name in order}
