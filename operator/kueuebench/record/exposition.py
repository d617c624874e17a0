"""Picks a few families out of Prometheus text, summed over the labels that are not kept.

An apiserver's page has 20,000 samples or more, and prometheus-client's parser takes a second of CPU for it. This reads
only the wanted families, and remembers from one scrape to the next which series a line belongs to.
"""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from kueuebench.api.log import Labels

_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(r"\\(.)")
_HEADING = b"\n# TYPE "
_REMEMBERED_LINES = 32_768

Series = dict[tuple[str, Labels], float]


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    keep: tuple[str, ...] = ()
    histogram: bool = False
    accept: Callable[[dict[str, str]], bool] | None = None


@lru_cache(maxsize=16)
def _kept(family: Family, label_text: str) -> Labels | None:
    labels = {
        name: _ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], value)
        for name, value in _LABEL.findall(label_text)
    }
    if family.accept and not family.accept(labels):
        return None
    return tuple((name, labels[name]) for name in family.keep if name in labels)


@lru_cache(maxsize=_REMEMBERED_LINES)
def _series_of(family: Family, head: str) -> tuple[str, Labels] | None:
    """`head` is a line without its value."""
    name, _, label_text = head.removesuffix("}").partition("{")
    bound: Labels = ()
    if name != family.name and name.endswith("_bucket"):
        before, _, after = f",{label_text}".rpartition(',le="')
        upper, _, rest = after.partition('"')
        label_text, bound = before[1:] + rest, (("le", upper),)
    labels = _kept(family, label_text)
    return None if labels is None else (name, labels + bound)


def without_others(chunks: Iterable[bytes], families: list[Family]) -> str:
    """The page, less what stands under the TYPE line of another family. It has megabytes, so comes in chunks."""
    wanted = tuple(f"{family.name} ".encode() for family in families)
    kept = []
    is_wanted = True
    unfinished = b"\n"
    for chunk in chunks:
        lines, newline, rest = (unfinished + chunk).rpartition(b"\n")
        unfinished = newline + rest
        continued, *sections = lines.split(_HEADING)
        if is_wanted:
            kept.append(continued)
        for section in sections:
            is_wanted = section.startswith(wanted)
            if is_wanted:
                kept += (_HEADING, section)
    if is_wanted:
        kept.append(unfinished)
    return b"".join(kept).decode()


def select(text: str, families: list[Family]) -> Series:
    text = f"\n{text}\n"
    series: Series = {}
    for family in families:
        name = family.name + ("_(?:bucket|sum|count)" if family.histogram else "")
        if (start := text.find(f"\n{family.name}")) < 0:
            continue
        end = text.find("\n", text.rfind(f"\n{family.name}") + 1)
        for head, number in re.compile(rf"\n({name}(?:\{{.*\}})?)[ \t]+(\S+)").findall(text, start, end):
            if (key := _series_of(family, head)) and math.isfinite(value := float(number)):
                series[key] = series.get(key, 0.0) + value
    return series
