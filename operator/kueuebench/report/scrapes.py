"""The scrapes of a run as lines over time. What was not measured is a gap, and counters are subtracted per process."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import filterfalse, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from kueuebench.analysis import telemetry
from kueuebench.analysis.telemetry import INFLIGHT, Page
from kueuebench.api.log import SECOND, Sample
from kueuebench.artifacts import tables
from kueuebench.report.source import Source, rows

Line = list[tuple[int, float]]
"""Times and values. NaN is a gap."""

BUCKETS = f"{telemetry.REQUESTS}_bucket"
# A chart is no wider than this, so a longer run's histograms are subtracted over several scrapes at a time.
MAX_WINDOWS = 300
# A step's last scrape may follow the one before it at once, and a rate over so short a time is noise.
MIN_WINDOW = SECOND // 2


def _samples(table: pa.Table, stride: int) -> Iterator[Sample]:
    table = table.filter(pc.field("window") != "quiet")
    is_bucket = pc.field("name") == BUCKETS
    times = table.filter(is_bucket)["observed_at"].unique().sort()
    if stride > 1 and len(times):
        kept = times.take(pa.array([*range(0, len(times), stride), len(times) - 1]))
        table = table.filter(~is_bucket | pc.field("observed_at").isin(kept))
    for batch in table.to_batches():
        yield from tables.samples_of(batch)


def _pages_by_source(samples: Iterator[Sample]) -> dict[str, list[Page]]:
    found: dict[str, list[Page]] = defaultdict(list)
    pages = telemetry.pages(filterfalse(telemetry.is_failure, samples))
    for page in sorted(pages, key=lambda page: page.at):
        found[page.source].append(page)
    return found


def _stretches(pages: list[Page], failures: list[int]) -> Iterator[list[Page]]:
    """Scrapes of one process, with no failed scrape between them."""
    found: dict[tuple[str, int], list[Page]] = {}
    for page in pages:
        found.setdefault((page.instance, sum(failed < page.at for failed in failures)), []).append(page)
    yield from found.values()


def _gauge(pages: list[Page], name: str, *wanted: tuple[str, str]) -> Line:
    def read(page: Page) -> float:
        values = [value for found, labels, value in page.series if found == name and set(wanted) <= set(labels)]
        return sum(values) if values else math.nan

    return [(page.at, read(page)) for page in pages]


def _windows(pages: list[Page], name: str) -> Iterator[tuple[Page, Page]]:
    having = [page for page in pages if page.value(name) is not None]
    ends = having[:1]
    for page in having[1:]:
        if page.at - ends[-1].at >= MIN_WINDOW:
            ends.append(page)
    return pairwise(ends)


def _over(windows: Iterator[tuple[Page, Page]], value: Callable[[Page, Page], float | None]) -> Line:
    """Each value is drawn across the window that it stands for."""
    line: Line = []
    for first, last in windows:
        known = value(first, last)
        line += [(at, math.nan if known is None else known) for at in (first.at, last.at)]
    return line


def _cores(first: Page, last: Page) -> float | None:
    used = (last.value(telemetry.CPU) or 0) - (first.value(telemetry.CPU) or 0)
    return used * SECOND / (last.at - first.at) if used >= 0 else None


def _quantile(share: float) -> Callable[[Page, Page], float | None]:
    def between(first: Page, last: Page) -> float | None:
        before, after = (page.histogram(telemetry.REQUESTS, telemetry.is_single_object) for page in (first, last))
        return (after - before).quantile(share)

    return between


def _lines(source: str, pages: list[Page]) -> dict[str, Line]:
    if source == "kueue":
        return {"memory": _gauge(pages, telemetry.MEMORY), "cpu": _over(_windows(pages, telemetry.CPU), _cores)}
    return {
        "p95": _over(_windows(pages, BUCKETS), _quantile(0.95)),
        "p99": _over(_windows(pages, BUCKETS), _quantile(0.99)),
        "reads": _gauge(pages, INFLIGHT, ("request_kind", "readOnly")),
        "writes": _gauge(pages, INFLIGHT, ("request_kind", "mutating")),
    }


def lines(source: Source) -> dict[str, Line]:
    """memory in bytes, cpu in cores, p95 and p99 in seconds, and the reads and writes in flight."""
    wanted = pc.field("name").isin(["up", telemetry.MEMORY, telemetry.CPU, INFLIGHT, BUCKETS])
    by_step = source.metrics(wanted & pc.field("source").isin(["kueue", "apiserver"]))
    answered = (pc.field("name") == "up") & (pc.field("source") == "apiserver")
    stride = math.ceil(sum(len(table.filter(answered)) for table in by_step) / MAX_WINDOWS)
    found: dict[str, Line] = defaultdict(list)
    for table in by_step:
        failed = list(
            rows(table.filter((pc.field("name") == "up") & (pc.field("value") == 0)), "source", "observed_at")
        )
        for name, pages in _pages_by_source(_samples(table, stride)).items():
            for stretch in _stretches(pages, [at for whose, at in failed if whose == name]):
                for figure, line in _lines(name, stretch).items():
                    found[figure] += [*line, (stretch[-1].at, math.nan)]
    return found
