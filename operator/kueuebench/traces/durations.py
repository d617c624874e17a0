"""Lengths of time, in microseconds."""

import re
from decimal import Decimal

from kueuebench.api.log import SECOND
from kueuebench.traces import limits, numbers
from kueuebench.traces.numbers import Number

MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
UNITS: dict[str, Number] = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], SECOND),
    **dict.fromkeys(["min", "m", "mins", "minute", "minutes"], MINUTE),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], HOUR),
    **dict.fromkeys(["d", "day", "days"], DAY),
    **dict.fromkeys(["ms", "millis", "milliseconds"], 1000),
    **dict.fromkeys(["us", "micros", "microseconds"], 1),
    **dict.fromkeys(["ns", "nanos", "nanoseconds"], Decimal("0.001")),
}
UNKNOWN = -1
"""How SWF, and the tables that are made from it, say that a value is unknown."""

# Slurm's 2-03:04:05, and Python's "2 days, 3:04:05".
_CLOCK = re.compile(r"(?:(\d{1,9})(?:-| days?,? ))?(\d{1,9}):([0-5]?\d)(?::([0-5]?\d))?(?:[.,](\d{1,9}))?", re.ASCII)
_PART = r"(\d{1,15}(?:\.\d{1,9})?) ?([a-z]+) ?"
_ISO = re.compile(r"p(\d+d)?t(.+)")


def checked(microseconds: Number) -> int:
    if not -limits.DURATION <= microseconds <= limits.DURATION:
        raise ValueError(f"is longer than the limit of {limits.YEARS} years; correct it, or its unit")
    return round(microseconds)


def _of_clock(match: re.Match[str], unit: Number | None) -> Number:
    days, first, second, third, fraction = match.groups()
    if third:
        hours, minutes, seconds = first, second, third
    elif days or unit == HOUR:
        hours, minutes, seconds = first, second, "0"
    elif fraction or unit == MINUTE:
        hours, minutes, seconds = "0", first, second
    else:
        raise ValueError("may be hours and minutes, or minutes and seconds; add :h or :min to the name in --column")
    whole = int(days or 0) * DAY + int(hours) * HOUR + int(minutes) * MINUTE + int(seconds) * SECOND
    return whole + Decimal(f"0.{fraction}") * SECOND if fraction else whole


def _of_parts(text: str) -> Number:
    """Go's 1h30m, ISO's PT1H30M, or 90 min."""
    if iso := _ISO.fullmatch(text):
        text = (iso[1] or "") + iso[2]
    parts = re.findall(_PART, text[:100], re.ASCII)
    if not parts or re.sub(_PART, "", text[:100]) or any(unit not in UNITS for _, unit in parts):
        raise ValueError("is not a length of time; write it like 90, 90s, 1h30m or 1-02:30:00")
    return sum(Decimal(count) * UNITS[unit] for count, unit in parts)


def duration(text: str, unit: Number | None = None, mark: str = ".") -> int | None:
    """`unit` is that of a bare number, by default seconds, and that of the first part of 01:30. None for -1."""
    if clock := _CLOCK.fullmatch(text):
        return checked(_of_clock(clock, unit))
    count, own_unit = numbers.split_unit(text.lower())
    if own_unit and (own_unit not in UNITS or not numbers.is_number(count)):
        return checked(_of_parts(text.lower()))
    value = numbers.number(count, mark)
    if value == UNKNOWN:
        return None
    return checked(value * (UNITS[own_unit] if own_unit else unit or SECOND))
