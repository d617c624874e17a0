"""One step's scrapes, reduced to what happened inside its window. Counters are subtracted only within one process."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from kueuebench.analysis.histogram import Histogram
from kueuebench.api.log import SECOND, Labels, Sample, Source, Window

REQUESTS = "apiserver_request_duration_seconds"
WEBHOOKS = "apiserver_admission_webhook_admission_duration_seconds"
ATTEMPTS = "scheduler_scheduling_attempt_duration_seconds"
CPU = "process_cpu_seconds_total"
MEMORY = "process_resident_memory_bytes"
# The recorder's own gauges.
LAG = "recorder_lag_seconds"
WATCH_DELAY = "watch_delay_seconds"
REACTION = "reaction_seconds"
OTHERS_HOLDING = "other_workloads_holding"
OTHERS_WAITING = "other_workloads_waiting"
SEVERAL_APISERVERS = "several_apiservers"

# Scrapes must span this much of a step for a figure to stand for it. Any part that Kueue's miss could hide a restart,
# while behind a load balancer the same apiserver cannot always be reached at the very end.
MIN_COVERAGE: dict[Source, float] = {"kueue": 1, "apiserver": 0.9, "scheduler": 0.9}


def is_single_object(labels: Labels) -> bool:
    return dict(labels).get("verb") not in ("LIST", "DELETECOLLECTION")


@dataclass
class Page:
    """One successful scrape."""

    at: int
    instance: str
    window: Window
    series: list[tuple[str, Labels, float]] = field(default_factory=list)

    def value(self, name: str) -> float | None:
        values = [value for found, _, value in self.series if found == name]
        return sum(values) if values else None

    def histogram(self, name: str, wanted: Callable[[Labels], bool] = lambda labels: True) -> Histogram:
        return Histogram.of(name, (row for row in self.series if wanted(row[1])))


def pages(
    samples: Iterable[Sample],
) -> tuple[dict[Source, list[Page]], dict[Source, list[str]], dict[str, list[tuple[int, float]]]]:
    """Each source's pages in order, each source's failures, and the recorder's gauges."""
    found: dict[tuple[Source, int], Page] = {}
    failures: dict[Source, list[str]] = {}
    gauges: dict[str, list[tuple[int, float]]] = {}
    shared: dict[Labels, Labels] = {}
    for sample in samples:
        if sample.source == "recorder":
            gauges.setdefault(sample.name, []).append((sample.observed_at, sample.value))
        elif sample.name == "up" and not sample.value:
            failures.setdefault(sample.source, []).append(dict(sample.labels).get("error", ""))
        else:
            key = (sample.source, sample.observed_at)
            if key not in found:
                found[key] = Page(sample.observed_at, sample.instance, sample.window)
            found[key].series.append((sample.name, shared.setdefault(sample.labels, sample.labels), sample.value))
    by_source: dict[Source, list[Page]] = {}
    for (source, _), page in sorted(found.items(), key=lambda item: item[0]):
        by_source.setdefault(source, []).append(page)
    return by_source, failures, gauges


def spans(scraped: list[Page]) -> list[tuple[Page, Page]]:
    """The first and last page of each process that was seen twice."""
    by_instance: dict[str, list[Page]] = {}
    for page in scraped:
        by_instance.setdefault(page.instance, []).append(page)
    return [(seen[0], seen[-1]) for seen in by_instance.values() if len(seen) > 1]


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


def _increase(found: list[tuple[Page, Page]], name: str) -> float:
    return sum((last.value(name) or 0) - (first.value(name) or 0) for first, last in found)


def _peak(scraped: list[Page], name: str) -> int | None:
    values = [value for page in scraped if (value := page.value(name)) is not None]
    return round(max(values)) if values else None


@dataclass
class Telemetry:
    """None is not measured, and `missing` says why."""

    gauges: dict[str, list[float]]
    watch_delays: list[tuple[int, float]]
    failed_scrapes: int
    missing: dict[Source, str] = field(default_factory=dict)
    kueue_instance: str | None = None
    kueue_restarts: int | None = None
    kueue_cpu_seconds: float | None = None
    kueue_wall_seconds: float = 0
    kueue_peak_memory: int | None = None
    kueue_peak_pending: int | None = None
    kueue_attempts: int | None = None
    requests: Histogram | None = None
    quiet_requests: Histogram = field(default_factory=Histogram)
    quiet_seconds: float = 0
    lists: Histogram | None = None
    webhooks: Histogram | None = None
    is_sample: bool = False
    rejections: int | None = None
    peak_inflight: int | None = None
    scheduling: Histogram | None = None

    def most(self, gauge: str) -> float:
        return max(self.gauges.get(gauge, ()), default=0)


def _kueue(result: Telemetry, scraped: list[Page], covered: bool, instance_before: str | None) -> None:
    restarts = sum(
        earlier.instance != later.instance or (later.value(CPU) or 0) < (earlier.value(CPU) or 0)
        for earlier, later in pairwise(scraped)
    )
    within = restarts
    if scraped:
        result.kueue_instance = scraped[-1].instance
        restarts += instance_before not in (None, scraped[0].instance)
    result.kueue_restarts = restarts if restarts or covered else None
    if within:
        result.missing["kueue"] = "Kueue restarted or changed its leader, so its counters cannot be subtracted"
    if covered or within:
        result.kueue_peak_memory = _peak(scraped, MEMORY)
        result.kueue_peak_pending = _peak(scraped, "kueue_pending_workloads")
    if covered and not within:
        ((first, last),) = found = spans(scraped)
        result.kueue_cpu_seconds = None if last.value(CPU) is None else _increase(found, CPU)
        result.kueue_wall_seconds = (last.at - first.at) / SECOND
        result.kueue_attempts = round(_increase(found, "kueue_admission_attempts_total"))


def _apiserver(result: Telemetry, scraped: list[Page]) -> None:
    found = spans(scraped)
    if any(_growth([span], REQUESTS).went_backwards for span in found):
        result.missing["apiserver"] = "its counters went backwards"
        return
    result.is_sample = len({page.instance for page in scraped}) > 1 or bool(result.most(SEVERAL_APISERVERS))
    result.requests = _growth(found, REQUESTS, is_single_object)
    result.lists = _growth(found, REQUESTS, lambda labels: ("verb", "LIST") in labels)
    result.webhooks = _growth(found, WEBHOOKS)
    result.rejections = round(_increase(found, "apiserver_flowcontrol_rejected_requests_total"))
    result.peak_inflight = _peak(scraped, "apiserver_current_inflight_requests")


def reduce(samples: Iterable[Sample], start: int, end: int, kueue_before: str | None) -> Telemetry:
    """`kueue_before` is the instance that the step before this one last saw."""
    by_source, failures, gauges = pages(samples)
    values = {name: [value for _, value in seen] for name, seen in gauges.items()}
    result = Telemetry(values, gauges.get(WATCH_DELAY, []), sum(map(len, failures.values())))
    inside = {source: [page for page in seen if page.window != "quiet"] for source, seen in by_source.items()}
    for source, share in MIN_COVERAGE.items():
        expected = source != "scheduler" or source in by_source or source in failures
        if expected and not _covers(spans(inside.get(source, [])), start, end, share):
            why = failures.get(source, ["no one process was reached at both ends"])[-1]
            result.missing[source] = f"its scrapes do not span the step ({why})"
    _kueue(result, inside.get("kueue", []), "kueue" not in result.missing, kueue_before)
    if "apiserver" not in result.missing:
        _apiserver(result, inside["apiserver"])
        quiet = [page for page in by_source["apiserver"] if page.window in ("quiet", "before")]
        result.quiet_requests = _growth(spans(quiet), REQUESTS, is_single_object)
        result.quiet_seconds = sum(last.at - first.at for first, last in spans(quiet)) / SECOND
    if "scheduler" in inside and "scheduler" not in result.missing:
        result.scheduling = _growth(spans(inside["scheduler"]), ATTEMPTS)
    return result
