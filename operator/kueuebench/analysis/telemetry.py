"""One step's scrapes, reduced to what happened inside its window. Counters are subtracted only within one process."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from kueuebench.analysis.distribution import Distribution
from kueuebench.analysis.histogram import Histogram
from kueuebench.analysis.host import HostLoad
from kueuebench.api import gauges
from kueuebench.api.log import SECOND, Labels, Sample, Source, Window

REQUESTS = "apiserver_request_duration_seconds"
WEBHOOKS = "apiserver_admission_webhook_admission_duration_seconds"
ATTEMPTS = "scheduler_scheduling_attempt_duration_seconds"
CPU = "process_cpu_seconds_total"
MEMORY = "process_resident_memory_bytes"
CYCLES = "kueue_admission_attempts_total"
WRITES = "apiserver_request_total"
PENDING = "kueue_pending_workloads"
INFLIGHT = "apiserver_current_inflight_requests"

# Scrapes must span this much of a step for a figure to stand for it. Any part that Kueue's miss could hide a restart,
# while behind a load balancer the same apiserver cannot always be reached at the very end.
MIN_COVERAGE: dict[Source, float] = {"kueue": 1, "apiserver": 0.9, "scheduler": 0.9}
_PEAKS: dict[Source, tuple[str, ...]] = {"kueue": (MEMORY, PENDING), "apiserver": (INFLIGHT,)}


def is_single_object(labels: Labels) -> bool:
    return dict(labels).get("verb") not in ("LIST", "DELETECOLLECTION")


@dataclass
class Page:
    """One successful scrape."""

    source: Source
    at: int
    instance: str
    window: Window
    series: list[tuple[str, Labels, float]] = field(default_factory=list)

    def value(self, name: str, wanted: Callable[[Labels], bool] = lambda labels: True) -> float | None:
        values = [value for found, labels, value in self.series if found == name and wanted(labels)]
        return sum(values) if values else None

    def histogram(self, name: str, wanted: Callable[[Labels], bool] = lambda labels: True) -> Histogram:
        return Histogram.of(name, (row for row in self.series if wanted(row[1])))


def pages(samples: Iterable[Sample]) -> Iterator[Page]:
    """Puts the rows of each scrape together again. The rows of two scrapes of one source never interleave."""
    reading: dict[Source, Page] = {}
    for at, source, instance, name, labels, value, window in samples:
        page = reading.get(source)
        if page is None or page.at != at or page.window != window or page.instance != instance:
            if page:
                yield page
            page = reading[source] = Page(source, at, instance, window)
        page.series.append((name, labels, value))
    yield from reading.values()


class _Ends:
    """The first and the last page of each process, which is all that subtracting its counters takes."""

    def __init__(self) -> None:
        self.by_instance: dict[str, tuple[Page, Page]] = {}

    def add(self, page: Page) -> None:
        first, last = self.by_instance.get(page.instance, (page, page))
        if page.at < first.at:
            first = page
        if page.at >= last.at:
            last = page
        self.by_instance[page.instance] = (first, last)

    def spans(self) -> list[tuple[Page, Page]]:
        """Of the processes that were seen twice."""
        return [(first, last) for first, last in self.by_instance.values() if first is not last]


class _Sighting(NamedTuple):
    """What shows whether Kueue was still the same process."""

    at: int
    instance: str
    cpu_seconds: float


class _Scrapes:
    """What is kept of one source's scrapes."""

    def __init__(self) -> None:
        self.inside = _Ends()
        self.quiet = _Ends()
        self.peaks: dict[str, int] = {}
        self.sightings: list[_Sighting] = []
        self.last_failure: str | None = None
        self.peak_write_rate: float = 0
        self._writes: dict[str, tuple[int, float]] = {}
        """Of each apiserver: a time, and its count then."""

    def _note_writes(self, page: Page) -> None:
        count = page.value(WRITES) or 0
        since, before = self._writes.setdefault(page.instance, (page.at, count))
        if page.at - since >= SECOND:
            self.peak_write_rate = max(self.peak_write_rate, (count - before) * SECOND / (page.at - since))
            self._writes[page.instance] = (page.at, count)

    def add(self, page: Page) -> None:
        if page.window in ("quiet", "before"):
            self.quiet.add(page)
        if page.window == "quiet":
            return
        self.inside.add(page)
        for name in _PEAKS.get(page.source, ()):
            value = page.value(name)
            if value is not None:
                self.peaks[name] = max(round(value), self.peaks.get(name, 0))
        if page.source == "apiserver":
            self._note_writes(page)
        if page.source == "kueue":
            self.sightings.append(_Sighting(page.at, page.instance, page.value(CPU) or 0))


def _covers(found: list[tuple[Page, Page]], start: int, end: int, share: float) -> bool:
    covered, reached = 0, start
    for first, last in sorted(found, key=lambda span: span[0].at):
        covered += max(0, min(last.at, end) - max(first.at, reached))
        reached = max(reached, last.at)
    return bool(found) and covered >= share * (end - start)


def _growth(
    found: list[tuple[Page, Page]], name: str, wanted: Callable[[Labels], bool] = lambda labels: True
) -> Histogram:
    return sum((last.histogram(name, wanted) - first.histogram(name, wanted) for first, last in found), Histogram())


def _increase(
    found: list[tuple[Page, Page]], name: str, wanted: Callable[[Labels], bool] = lambda labels: True
) -> float:
    return sum((last.value(name, wanted) or 0) - (first.value(name, wanted) or 0) for first, last in found)


@dataclass
class StepMetrics:
    """What the scrapes and the recorder's own gauges say of one step. None is not measured, and `missing` says why."""

    gauges: dict[str, list[float]] = field(default_factory=dict)
    """Those that are noted once a second."""
    watch_delays: list[tuple[int, float]] = field(default_factory=list)
    reactions: Distribution = field(default_factory=Distribution)
    failed_scrapes: int = 0
    missing: dict[Source, str] = field(default_factory=dict)
    kueue_instance: str | None = None
    kueue_restarts: int | None = None
    kueue_cpu_seconds: float | None = None
    kueue_wall_seconds: float = 0
    kueue_peak_memory: int | None = None
    kueue_peak_pending: int | None = None
    kueue_attempts: int | None = None
    kueue_admitting_cycles: int | None = None
    """Those of its attempts that admitted something, in anybody's queue."""
    requests: Histogram | None = None
    quiet_requests: Histogram = field(default_factory=Histogram)
    quiet_seconds: float = 0
    lists: Histogram | None = None
    webhooks: Histogram | None = None
    writes: Counter[Labels] = field(default_factory=Counter)
    """Those that may be Kueue's, by API group, resource and verb."""
    peak_write_rate: float = 0
    """The most of those for each second between two scrapes."""
    host: HostLoad = field(default_factory=HostLoad)
    is_sample: bool = False
    rejections: int | None = None
    peak_inflight: int | None = None
    scheduling: Histogram | None = None

    def most(self, gauge: str) -> float:
        return max(self.gauges.get(gauge, ()), default=0)


def _kueue(result: StepMetrics, scrapes: _Scrapes, instance_before: str | None) -> None:
    covered = "kueue" not in result.missing
    seen = sorted(scrapes.sightings, key=lambda sighting: sighting.at)
    within = sum(
        earlier.instance != later.instance or later.cpu_seconds < earlier.cpu_seconds
        for earlier, later in pairwise(seen)
    )
    restarts = within
    if seen:
        result.kueue_instance = seen[-1].instance
        restarts += instance_before not in (None, seen[0].instance)
    result.kueue_restarts = restarts if restarts or covered else None
    if within:
        result.missing["kueue"] = "Kueue restarted or changed its leader, so its counters cannot be subtracted"
    if covered or within:
        result.kueue_peak_memory = scrapes.peaks.get(MEMORY)
        result.kueue_peak_pending = scrapes.peaks.get(PENDING)
    if covered and not within:
        found = scrapes.inside.spans()
        first, last = found[0]
        result.kueue_cpu_seconds = None if last.value(CPU) is None else _increase(found, CPU)
        result.kueue_wall_seconds = (last.at - first.at) / SECOND
        result.kueue_attempts = round(_increase(found, CYCLES))
        result.kueue_admitting_cycles = round(_increase(found, CYCLES, lambda labels: ("result", "success") in labels))


def _apiserver(result: StepMetrics, scrapes: _Scrapes) -> None:
    quiet = scrapes.quiet.spans()
    result.quiet_requests = _growth(quiet, REQUESTS, is_single_object)
    result.quiet_seconds = sum(last.at - first.at for first, last in quiet) / SECOND
    found = scrapes.inside.spans()
    if any(_growth([span], REQUESTS).went_backwards for span in found):
        result.missing["apiserver"] = "its counters went backwards"
        return
    result.is_sample = len(scrapes.inside.by_instance) > 1 or bool(result.most(gauges.SEVERAL_APISERVERS))
    result.requests = _growth(found, REQUESTS, is_single_object)
    result.lists = _growth(found, REQUESTS, lambda labels: ("verb", "LIST") in labels)
    result.webhooks = _growth(found, WEBHOOKS)
    for first, last in found:
        result.writes.update({labels: round(value) for name, labels, value in last.series if name == WRITES})
        result.writes.subtract({labels: round(value) for name, labels, value in first.series if name == WRITES})
    result.peak_write_rate = scrapes.peak_write_rate
    result.rejections = round(_increase(found, "apiserver_flowcontrol_rejected_requests_total"))
    result.peak_inflight = scrapes.peaks.get(INFLIGHT)


def is_failure(sample: Sample) -> bool:
    """Whether it stands for a scrape that gave no answer."""
    return sample.name == "up" and not sample.value


def _scraped(samples: Iterable[Sample], result: StepMetrics, by_source: dict[Source, _Scrapes]) -> Iterator[Sample]:
    """Passes on the rows of the scrapes that succeeded, and notes the others."""
    for sample in samples:
        if sample.source == "recorder" and sample.name == gauges.REACTION:
            result.reactions.extend((round(sample.value * SECOND),))
        elif sample.source == "recorder" and sample.name in (gauges.HOST_BUSY, gauges.HOST_FOREIGN):
            result.host.take(sample)
        elif sample.source == "recorder":
            result.gauges.setdefault(sample.name, []).append(sample.value)
            if sample.name == gauges.WATCH_DELAY:
                result.watch_delays.append((sample.observed_at, sample.value))
        elif is_failure(sample):
            result.failed_scrapes += 1
            by_source[sample.source].last_failure = dict(sample.labels).get("error", "")
        else:
            yield sample


def reduce(samples: Iterable[Sample], start: int, end: int, kueue_before: str | None) -> StepMetrics:
    """`kueue_before` is the instance that the step before this one last saw."""
    result = StepMetrics()
    by_source: dict[Source, _Scrapes] = defaultdict(_Scrapes)
    for page in pages(_scraped(samples, result, by_source)):
        by_source[page.source].add(page)
    has_scheduler = "scheduler" in by_source
    for source, share in MIN_COVERAGE.items():
        scrapes = by_source[source]
        if (source != "scheduler" or has_scheduler) and not _covers(scrapes.inside.spans(), start, end, share):
            why = (
                "no single process answered at both its start and its end"
                if scrapes.last_failure is None
                else scrapes.last_failure
            )
            result.missing[source] = f"its scrapes do not span the step ({why})"
    _kueue(result, by_source["kueue"], kueue_before)
    if "apiserver" not in result.missing:
        _apiserver(result, by_source["apiserver"])
    if has_scheduler and "scheduler" not in result.missing:
        result.scheduling = _growth(by_source["scheduler"].inside.spans(), ATTEMPTS)
    return result
