"""Parses one line: CRI or journal on the outside, and klog, zap or logfmt within. Times are seconds since the epoch."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

# A browser's copy of a log replaces the escape character of a colour code, or drops it.
ANSI = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\ufffd\u241b]?\[(?:[01]|38;5;\d+)m(?!\])")
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)"
_CRI = re.compile(rf"({_STAMP}) std(?:out|err) [FP] ?")
_JOURNAL = re.compile(rf"({'|'.join(_MONTHS)}) ([ \d]\d) (\d\d):(\d\d):(\d\d) \S+ [^\s:]+: ?")
_KLOG = re.compile(r"\s*[IWEF](\d\d)(\d\d) (\d\d):(\d\d):(\d\d\.\d+) +\d+ [^ \]]+\] ")
_ZAP = re.compile(rf"\s*({_STAMP})\t[^\t]+\t(?:(?:[^\t]+\t)?[^\t ]+\.go:\d+\t)?")
_LOGFMT = re.compile(rf'time="({_STAMP})" (?:level=\w+ )?')
_JSON_TIME = re.compile(rf'"ts": ?"({_STAMP})"')
_GINKGO = re.compile(r"@ (\d\d)/(\d\d)/(\d\d) (\d\d:\d\d:\d\d(?:\.\d+)?)")
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(h|ms|m|s|µs|us|ns)")
_UNIT = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "µs": 1e-6, "us": 1e-6, "ns": 1e-9}

SOME_TIME = 1.7e9
"""For the year of a line that has none, where nothing tells it and nothing depends on it."""
NAME = r"[a-z0-9][-a-z0-9.]*"
_KEYS = r"(?:pods?|object|[wW]orkload)"
# pod="ns/name", pods=["ns/name"] and "pod": "ns/name"; then zap's and the tests' {"name": ..., "namespace": ...}.
_SLASHED = re.compile(rf'{_KEYS}"?[=:] ?\[?"?({NAME}/{NAME})')
_NESTED = re.compile(rf'{_KEYS}"[=:] ?\{{"name"[=:] ?"({NAME})",? ?"namespace"[=:] ?"({NAME})"')
# The line of a preemption names the preemptor first, and is about its victim.
_VICTIM = re.compile(rf'"targetWorkload": ?\{{"name": ?"({NAME})", ?"namespace": ?"({NAME})"')
_OF_EVENT = re.compile(rf'"object": ?\{{"kind": ?"\w+", ?"namespace": ?"({NAME})", ?"name": ?"({NAME})"')
_SANDBOX = re.compile(rf'[Nn]ame:\\?"?({NAME})\\?"?,? ?[Uu]id:\S+?,? ?[Nn]amespace:\\?"?({NAME})')
_NAMESPACE = re.compile(rf'[Nn]amespace\\?"?[=:] ?\\?"?({NAME})|/namespaces/({NAME})')


class Parsed(NamedTuple):
    at: float | None
    start: int
    """Where the message begins, after the envelope and the header."""


def instant(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%H:%M:%S.%f}"[:-3]


def stamp(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%S.%f}Z"


def seconds(duration: str) -> float:
    """A Go duration."""
    return sum(float(number) * _UNIT[unit] for number, unit in _DURATION.findall(duration))


def ginkgo_time(text: str) -> float | None:
    found = _GINKGO.search(text)
    return instant(f"20{found[3]}-{found[1]}-{found[2]}T{found[4]}") if found else None


@lru_cache(maxsize=512)
def _midnight(month: int, day: int, near: float) -> float | None:
    """These formats have no year. The one nearest to a known time is right across New Year too."""
    year = datetime.fromtimestamp(near, UTC).year
    days = [instant(f"{candidate:04}-{month:02}-{day:02}") for candidate in (year - 1, year, year + 1)]
    return min((at for at in days if at is not None), key=lambda at: abs(at - near), default=None)


def _yearless(month: int, header: re.Match[str], near: float) -> float | None:
    midnight = _midnight(month, int(header[2]), near)
    return None if midnight is None else midnight + int(header[3]) * 3600 + int(header[4]) * 60 + float(header[5])


def parse(text: str, near: float) -> Parsed:
    """Any text is a line; one in no known format has no time. `near` is a time within half a year of the log's."""
    at, start = None, 0
    if cri := _CRI.match(text):
        at, start = instant(cri[1]), cri.end()
    elif journal := _JOURNAL.match(text):
        start = journal.end()
        at = _yearless(_MONTHS.index(journal[1]) + 1, journal, near)
    if klog := _KLOG.match(text, start):
        return Parsed(at if cri else _yearless(int(klog[1]), klog, near), klog.end())
    if stamped := _ZAP.match(text, start) or _LOGFMT.match(text, start):
        return Parsed(at if cri else instant(stamped[1]), stamped.end())
    if not cri and (stamped := _JSON_TIME.search(text, start, start + 200)):
        at = instant(stamped[1])
    return Parsed(at, start)


def subject(text: str) -> str | None:
    """The pod or Workload that the line is about, as namespace/name."""
    if nested := _VICTIM.search(text) or _NESTED.search(text):
        return f"{nested[2]}/{nested[1]}"
    if event := _OF_EVENT.search(text):
        return f"{event[1]}/{event[2]}"
    if slashed := _SLASHED.search(text):
        return slashed[1]
    sandbox = _SANDBOX.search(text)
    return f"{sandbox[2]}/{sandbox[1]}" if sandbox else None


def namespaces(text: str) -> set[str]:
    named = {first or second for first, second in _NAMESPACE.findall(text)}
    return named | {reference.partition("/")[0] for reference in _SLASHED.findall(text)}


def field(text: str, key: str) -> str | None:
    """A plain value, or the name in a reference, in klog's or zap's format."""
    found = re.search(rf'\b{key}"?[=:] ?(?:\{{"name": ?)?"?([^"\s,}}]+)', text)
    return found[1] if found else None
