"""Picks a few families out of Prometheus text, summed over the labels that are not kept.

An apiserver's page has 20,000 samples or more, and prometheus-client's parser takes a second of CPU for it. This reads
only the wanted families, and each label set once for all buckets of a histogram.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kueuebench.api.log import Labels

_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(r"\\(.)")

Series = dict[tuple[str, Labels], float]


@dataclass(frozen=True)
class Family:
    name: str
    keep: tuple[str, ...] = ()
    histogram: bool = False
    accept: Callable[[dict[str, str]], bool] | None = None


def _lines(text: str, prefix: str) -> Iterator[str]:
    start = text.find(f"\n{prefix}")
    while start >= 0:
        end = text.find("\n", start + 1)
        yield text[start + 1 : end]
        start = end if text.startswith(prefix, end + 1) else text.find(f"\n{prefix}", end)


def _kept(family: Family, label_text: str) -> Labels | None:
    labels = {
        name: _ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], value)
        for name, value in _LABEL.findall(label_text)
    }
    if family.accept and not family.accept(labels):
        return None
    return tuple((name, labels[name]) for name in family.keep if name in labels)


def select(text: str, families: list[Family]) -> Series:
    text = f"\n{text}\n"
    series: Series = {}
    for family in families:
        names = [family.name + part for part in ("_bucket", "_sum", "_count")] if family.histogram else [family.name]
        known: dict[str, Labels | None] = {}
        for line in _lines(text, family.name):
            head, brace, tail = line.rpartition("}")
            name, _, label_text = head.partition("{") if brace else line.partition(" ")
            if name not in names:
                continue
            value = float((tail if brace else label_text).split()[0])
            bound: Labels = ()
            if family.histogram and name == names[0]:
                before, _, after = f",{label_text}".rpartition(',le="')
                upper, _, rest = after.partition('"')
                label_text, bound = before[1:] + rest, (("le", upper),)
            if label_text not in known:
                known[label_text] = _kept(family, label_text)
            if (labels := known[label_text]) is not None and math.isfinite(value):
                key = (name, labels + bound)
                series[key] = series.get(key, 0.0) + value
    return series
