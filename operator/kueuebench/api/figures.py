"""Result figures by name, for thresholds and comparisons: `admissionLatency.p95`, or its path in status."""

import re
import typing
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from kueuebench.api import units
from kueuebench.api.base import Model
from kueuebench.api.results import ClassResult, Percentiles, Result

Unit = Literal["Milliseconds", "Microseconds", "Millicores", "Bytes", "BasisPoints", "Thousandths", ""]
TIMES = ("Milliseconds", "Microseconds")
BOUND = rf"-?({units.DURATION}|{units.QUANTITY}|{units.PERCENT})"


@dataclass(frozen=True)
class Figure:
    name: str
    """As the user wrote it."""
    attributes: tuple[str, ...]
    unit: Unit
    description: str = ""
    """Of its field. A percentile has that of the time that it is taken from."""

    def read(self, result: Result | ClassResult) -> int | None:
        value: typing.Any = result
        for attribute in self.attributes:
            value = getattr(value, attribute, None)
        return typing.cast(int | None, value)

    @property
    def needs_unit(self) -> bool:
        """Whether a plain number would be ambiguous: is 2 seconds or milliseconds, is 1 all or one percent?"""
        return self.unit in (*TIMES, "BasisPoints") and not self.name.endswith(self.unit)

    @property
    def is_of_speed(self) -> bool:
        """Whether a slower machine makes it worse."""
        return self.unit in TIMES or any(word in self.name for word in ("PerHour", "PerMinute", "Utilisation"))

    def bound(self, written: str | int) -> Fraction:
        """A threshold's `min` or `max` in the figure's own unit."""
        text = str(written)
        if text.startswith("-"):
            return -self.bound(text[1:])
        if self.unit in TIMES and re.fullmatch(units.DURATION, text):
            return units.exact_milliseconds(text) * (1000 if self.unit == "Microseconds" else 1)
        if self.unit == "BasisPoints" and text.endswith("%"):
            return units.share(text) * 10_000
        if self.needs_unit or not re.fullmatch(units.QUANTITY, text):
            example = "2s" if self.unit in TIMES else {"BasisPoints": "99%", "Bytes": "2Gi"}.get(self.unit, "100")
            raise ValueError(f"{text!r} is not in the unit of {self.name}; write it like {example}")
        is_milli = self.unit in ("Millicores", "Thousandths")
        in_wholes = is_milli and (text.endswith("m") or not self.name.endswith(self.unit))
        return units.quantity(text) * (1000 if in_wholes else 1)

    def show(self, value: float) -> str:
        if self.unit in TIMES:
            in_ms = value if self.unit == "Milliseconds" else value / 1000
            return units.show_ms(in_ms) if self.unit == "Milliseconds" or in_ms >= 10 else f"{value:.0f} µs"
        if self.unit == "Bytes":
            return units.show_bytes(value)
        if self.unit == "BasisPoints":
            return f"{value / 100:g}%"
        if self.unit == "Thousandths":
            return f"{value / 1000:,.1f}"
        return f"{value:,.0f}" + ("m" if self.unit == "Millicores" else "")


def _collect(
    model: type[Model], prefix: str = "", attributes: tuple[str, ...] = (), about: str | None = None
) -> dict[str, Figure]:
    found: dict[str, Figure] = {}
    for attribute, field in model.model_fields.items():
        if typing.get_origin(kind := (typing.get_args(field.annotation) or (field.annotation,))[0]) or kind is None:
            continue
        path = f"{prefix}{field.alias}"
        if issubclass(kind, Model):
            shared = field.description if kind is Percentiles else None
            found |= _collect(kind, f"{path}.", (*attributes, attribute), shared)
        elif kind is int and path not in ("count", "repeats"):
            unit = next(unit for unit in typing.get_args(Unit) if path.endswith(unit))
            for name in (path.removesuffix(unit), path):
                found[name] = Figure(name, (*attributes, attribute), unit, about or field.description or "")
    return found


RESULT_FIGURES = _collect(Result)
CLASS_FIGURES = _collect(ClassResult)
FIGURES = CLASS_FIGURES | RESULT_FIGURES
