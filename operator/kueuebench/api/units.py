"""Kubernetes quantities and Go durations, parsed exactly: no value passes through a float."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_NUMBER = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)"
QUANTITY = rf"\+?{_NUMBER}([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{{1,2}})?"
DURATION = rf"({_NUMBER}(ms|s|m|h))+"
PERCENT = rf"{_NUMBER}%"

MAX_STORED = 2**61
"""More than any Job can ask for, and still within a 64-bit integer."""

_SUFFIXES: dict[str, Fraction] = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
    **{f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", start=1)},
}
_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}


def quantity(text: str | int) -> Fraction:
    match = re.fullmatch(QUANTITY, str(text))
    if not match:
        raise ValueError(f"{text!r} is not a quantity; write it like 100m, 2, 1e3 or 256Mi")
    suffix = match[3] or ""
    scale = _SUFFIXES[suffix] if suffix in _SUFFIXES else Fraction(10) ** int(suffix[1:])
    return Fraction(match[1]) * scale


def share(percent: str) -> Fraction:
    """A percentage such as 25%, as a part of 1."""
    return Fraction(percent.removesuffix("%")) / 100


def amount(resource: str, text: str | int) -> int:
    """Kueue's own integer for a quantity: millicores for CPU, whole units for the rest, rounded up."""
    return math.ceil(quantity(text) * (1000 if resource == "cpu" else 1))


def amounts(resources: dict[str, str | int] | None) -> dict[str, int]:
    return {name: amount(name, text) for name, text in (resources or {}).items()}


def stored_amount(resource: str, text: str | int) -> int:
    """`amount` of a quantity in someone's object. The apiserver takes negative ones, and exponents of any size."""
    number, _, exponent = str(text).lower().partition("e")
    if number.startswith("-") or not number.strip("+0."):
        return 0
    if re.fullmatch(r"[+-]?[0-9]{3,}", exponent):
        return 1 if exponent.startswith("-") else MAX_STORED
    return min(amount(resource, text), MAX_STORED)


def format_quantity(resource: str, value: int) -> str:
    """The shortest usual quantity that `amount` reads back as `value`."""
    if resource == "cpu":
        return f"{value}m" if value % 1000 else str(value // 1000)
    for suffix in ("Ti", "Gi", "Mi", "Ki") if resource in ("memory", "ephemeral-storage") else ():
        if value and value % _SUFFIXES[suffix] == 0:
            return f"{value // _SUFFIXES[suffix]}{suffix}"
    return str(value)


def exact_milliseconds(text: str) -> Fraction:
    if not re.fullmatch(DURATION, text):
        raise ValueError(f"{text!r} is not a duration; write it with a unit, like 500ms, 90s, 1m30s or 1h")
    parts = re.findall(rf"{_NUMBER}(ms|s|m|h)", text)
    return Fraction(sum(Fraction(number) * _MILLISECONDS[unit] for number, _, unit in parts))


@lru_cache(maxsize=256)
def milliseconds(text: str) -> int:
    """Rounded up."""
    return math.ceil(exact_milliseconds(text))


def seconds(text: str) -> float:
    return milliseconds(text) / 1000


def format_duration(value_ms: int) -> str:
    """The duration that `milliseconds` reads back as `value_ms`."""
    for unit in ("h", "m", "s"):
        if value_ms and value_ms % _MILLISECONDS[unit] == 0:
            return f"{value_ms // _MILLISECONDS[unit]}{unit}"
    return f"{value_ms}ms"


# Earlier names of the two, which other people's code may use.
spell_amount = format_quantity
spell_duration = format_duration


def show_ms(value: float) -> str:
    """A time for people to read, rounded."""
    if abs(value) < 1000:
        return f"{value:.0f} ms"
    return f"{value / 1000:.2f} s" if abs(value) < 10_000 else f"{value / 1000:.1f} s"


def show_bytes(value: float) -> str:
    for suffix in ("Gi", "Mi", "Ki"):
        if value >= _SUFFIXES[suffix]:
            return f"{value / int(_SUFFIXES[suffix]):.1f} {suffix}B"
    return f"{value:.0f} B"


def release(version: str | None) -> tuple[int, ...]:
    """The major and the minor number. Empty if there are none."""
    return tuple(int(number) for number in re.findall(r"\d+", version or "")[:2])
