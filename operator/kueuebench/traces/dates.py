"""One date and time, in the formats of programs and spreadsheets."""

import re
from datetime import datetime, timedelta, timezone

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME = re.compile(
    r"(?:^|[ t_:-]|, | at )(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?(?![\d:])"
    r" ?(?P<half>[ap]\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)?"
    r" ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: [a-z]{3,5})?)?",
    re.ASCII,
)
_IN_FIGURES = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})(?!\d)", re.ASCII)
_COMPACT = re.compile(r"(19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d", re.ASCII)
_NOT_A_DATE = "is not a date and time; write it like 2024-01-31T09:30:00, with an offset such as +01:00 or with none"


def is_compact(text: str) -> bool:
    """20240131093000, which as a count of milliseconds would be centuries away."""
    return bool(_COMPACT.fullmatch(text))


def possible_orders(text: str) -> set[str] | None:
    """The orders of day and month that the date allows. None if its format leaves no doubt."""
    match = _IN_FIGURES.match(_WEEKDAY.sub("", text.lower()))
    if not match or len(match[1]) > 2:
        return None
    first, separator, second = int(match[1]), match[2], int(match[3])
    orders = set()
    if second <= 12:
        orders.add("dmy")
    # Where dates have dots, the day comes first.
    if first <= 12 and (separator != "." or second > 12):
        orders.add("mdy")
    if separator == "-" and len(match[4]) == 2 and second <= 12 and int(match[4]) <= 31:
        orders.add("ymd")
    return orders


def _year(text: str) -> int:
    if len(text) != 2:
        return int(text)
    return int(text) + (1900 if int(text) >= 70 else 2000)


def _day(text: str, order: str | None) -> tuple[int, int, int]:
    """The year, the month and the day."""
    if match := _IN_FIGURES.fullmatch(text):
        written = "ymd" if len(match[1]) > 2 else order or "dmy"
        parts = dict(zip(written, (match[1], match[3], match[4]), strict=True))
        return _year(parts["y"]), int(parts["m"]), int(parts["d"])
    (word,) = re.findall(r"[^\W\d]+", re.sub(r"(?<=\d)(st|nd|rd|th)", "", text))
    (month,) = (index for index, name in enumerate(_MONTHS, start=1) if name.startswith(word))
    day, year = re.findall(r"\d+", text)
    if len(day) > 2 or order == "ymd":
        day, year = year, day
    return _year(year), month, int(day)


def _zone(time: re.Match[str]) -> timezone | None:
    if not (time["sign"] or time["utc"]):
        return None
    offset = timedelta(hours=int(time["hours"] or 0), minutes=int(time["minutes"] or 0))
    return timezone(-offset if time["sign"] == "-" else offset)


def _parse_free_form(text: str, order: str | None) -> datetime:
    text = _WEEKDAY.sub("", " ".join(text.lower().split()))
    time = _TIME.search(text)
    if not time:
        return datetime(*_day(text, order))  # noqa: DTZ001 - the caller adds the trace's zone
    day = _day(f"{text[: time.start()]} {text[time.end() :]}".strip(" ,"), order)
    hour = int(time["hour"])
    if time["half"] and hour <= 12:
        hour = hour % 12 + (12 if time["half"].startswith("p") else 0)
    microsecond = int((time["fraction"] or "").ljust(6, "0")[:6])
    return datetime(*day, hour, int(time["minute"]), int(time["second"] or 0), microsecond, tzinfo=_zone(time))


def date(text: str, order: str | None) -> datetime:
    """It has a zone only if the text has one. `order` is for a date such as 01/02/2024."""
    try:
        return datetime.fromisoformat(f"{text[:8]}T{text[8:]}" if is_compact(text) else text)
    except ValueError:
        pass
    try:
        return _parse_free_form(text, order)
    except (ValueError, OverflowError):
        raise ValueError(_NOT_A_DATE) from None
