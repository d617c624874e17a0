"""How large and how small a value may be.

A range holds for what a user writes now, which `loading.validate` reads. A stored run is read without it, since an
earlier release may have taken a value that this one refuses.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from pydantic import AfterValidator, ValidationInfo

from kueuebench.api import units

FROM_USER = object()
"""The validation context in which ranges hold."""


@dataclass(frozen=True)
class Range:
    """The sizes that a value other than 0 may have. The ends are written as a user would, for messages and docs."""

    least: str
    most: str
    size_of: Callable[[str], Fraction]

    def check(self, value: object) -> None:
        size = self.size_of(str(value))
        if size > self.size_of(self.most):
            raise ValueError(f"{value} is over the limit of {self.most}; lower it")
        if 0 < size < self.size_of(self.least):
            raise ValueError(f"{value} is under the limit of {self.least}; raise it")


# Those of Go's time.Duration.
DURATIONS = Range("0.000001ms", "2562047h", units.exact_milliseconds)
# Kubernetes keeps nothing finer, and Kueue counts thousandths in 64 bits.
QUANTITIES = Range("1n", "8Pi", units.quantity)
PERCENTAGES = Range("0.000001%", "1000000%", units.share)


def on_user_input(check: Callable[[Any], None]) -> AfterValidator:
    """Applies a check, which raises ValueError, to what a user writes and not to what is stored."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        if info.context is FROM_USER:
            check(value)
        return value

    return AfterValidator(validate)
