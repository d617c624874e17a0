"""A table's columns of times, read together: they share one unit, one order of day and month, and one zone."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from kueuebench.api.errors import UserError
from kueuebench.api.log import SECOND
from kueuebench.traces import dates, durations, limits, numbers
from kueuebench.traces.column import Column, quoted
from kueuebench.traces.draft import Tally
from kueuebench.traces.flags import DATE_ORDERS, Flags
from kueuebench.traces.numbers import Number

Times = list[int | None]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ORDER_WORDS = {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"}
# A count since 1970 that is this large would, in the next larger unit, be past the year 5000.
_UNITS_BY_SIZE = ((10**17, "nanoseconds"), (10**14, "microseconds"), (10**11, "milliseconds"))
_SPREADSHEET_DAYS = (36_526, 54_789)
"""The years 2000 to 2049, as a spreadsheet keeps them."""
_DAY_IN_FIGURES = re.compile(r"20[0-4]\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


def checked(microseconds: Number) -> int:
    if not 0 <= microseconds <= limits.TIME:
        raise ValueError(f"is not a time between 1970 and {limits.LAST_YEAR}; correct it, or its unit")
    return round(microseconds)


def since_epoch(moment: datetime) -> int:
    return checked((moment - _EPOCH) // _MICROSECOND)


def zone_of(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UserError(f"--time-zone: {quoted(name or '')} is unknown; write it like Europe/Berlin or UTC") from None


def _is_count(text: str) -> bool:
    return ":" not in text and numbers.is_number(text) and not dates.is_compact(text)


def _count(text: str, mark: str) -> Number | None:
    value = numbers.number(text, mark)
    if not isinstance(value, int) and value >= 10**9 and len(value.as_tuple().digits) <= 6:
        raise ValueError("has lost its last digits in a spreadsheet; export the column again, as whole numbers")
    return None if value == durations.UNKNOWN else value


def _unit_by_size(column: Column, counts: list[Number], tally: Tally) -> Number:
    if not counts:
        return SECOND
    low, high = _SPREADSHEET_DAYS
    are_days = all(low <= count <= high for count in counts) and any(count % 1 for count in counts)
    if are_days or all(map(_DAY_IN_FIGURES.fullmatch, column.values)):
        advice = f"save the column as dates with times, or add --column submit={column.name}:s"
        raise column.refusal(column.values[0], f"may be a spreadsheet's date or a count of seconds; {advice}")
    middle = sorted(counts)[len(counts) // 2]
    name = next((name for least, name in _UNITS_BY_SIZE if middle >= least), "seconds")
    tally.note(f"Times are taken as {name}.")
    return durations.UNITS[name]


def _of_counts(columns: Sequence[Column], units: Sequence[Number | None], mark: str, tally: Tally) -> list[Times]:
    shared = next(filter(None, units), None)
    if shared is None:
        counts = [count for count in columns[0].read(partial(_count, mark=mark)) if count is not None]
        shared = _unit_by_size(columns[0], counts, tally)

    def time(text: str, unit: Number) -> int | None:
        count = _count(text, mark)
        return None if count is None else checked(count * unit)

    return [column.read(partial(time, unit=unit or shared)) for column, unit in zip(columns, units, strict=True)]


def _date_order(columns: Sequence[Column], tally: Tally) -> str | None:
    left = set(DATE_ORDERS)
    first = None
    for column in columns:
        for text in column.values:
            orders = None if text[:4].isdigit() else dates.possible_orders(text)
            if not orders:
                continue
            if not left & orders:
                raise column.refusal(text, "has day and month in another order than the dates before it; correct it")
            left &= orders
            first = first or (column, text)
    if not first:
        return None
    if len(left) > 1:
        choices = " or ".join(f"--date-order {order}" for order in sorted(left))
        raise first[0].refusal(first[1], f"does not show which is the day and which the month; add {choices}")
    (order,) = left
    tally.note(f"Dates are read as {_ORDER_WORDS[order]}.")
    return order


def _of_dates(columns: Sequence[Column], flags: Flags, tally: Tally) -> list[Times]:
    order = flags.date_order or _date_order(columns, tally)
    zone = zone_of(flags.time_zone)
    zoneless: list[str] = []
    at_a_change: list[str] = []

    def time(text: str) -> int | None:
        if text in ("0", "-1"):
            return None
        moment = dates.date(text, order)
        if moment.tzinfo is None:
            zoneless.append(text)
            moment = moment.replace(tzinfo=zone)
            if flags.time_zone and moment.utcoffset() != moment.replace(fold=1).utcoffset():
                at_a_change.append(text)
        return since_epoch(moment)

    read = [column.read(time) for column in columns]
    if zoneless and not flags.time_zone:
        tally.note("Times without a zone are taken as UTC. If they are local, name the zone with --time-zone.")
    if at_a_change:
        tally.note(
            f"The clocks changed at {len(at_a_change):,} of the times, such as {at_a_change[0]}. "
            "They are taken as before the change, and may be an hour off."
        )
    return read


def read(
    columns: Sequence[Column], units: Sequence[Number | None], mark: str, flags: Flags, tally: Tally
) -> list[Times]:
    """The first column is the arrival. `units` are those that the columns' names or the flags state."""
    values = columns[0].values
    if 2 * sum(map(_is_count, values)) > len(values):
        return _of_counts(columns, units, mark, tally)
    return _of_dates(columns, flags, tally)
