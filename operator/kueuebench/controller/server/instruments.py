"""The series that are counted as things happen, and those of the operator's processes."""

from collections.abc import Sequence
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, disable_created_metrics

from kueuebench.api import gauges
from kueuebench.engine.recorder.messages import Rows
from kueuebench.record.metrics import Scrape

_START_TIME = "process_start_time_seconds"


class _Processes:
    """The usual process_ series, of several processes as if they were one: the sums, and the earliest start."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._collectors = [ProcessCollector(pid=partial(str, pid), registry=None) for pid in pids]

    def collect(self) -> list[Metric]:
        by_name: dict[str, list[Metric]] = {}
        for collector in self._collectors:
            for family in collector.collect():
                by_name.setdefault(family.name, []).append(family)
        for name, families in by_name.items():
            values = [family.samples[0].value for family in families]
            total = min(values) if name == _START_TIME else sum(values)
            first = families[0]
            first.samples = [first.samples[0]._replace(value=total)]
        return [families[0] for families in by_name.values()]


class Instruments:
    """What runs report as they go, and what the operator's processes use."""

    def __init__(self, pids: Sequence[int]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = CollectorRegistry()
        registry.register(_Processes(pids))
        self.registry = registry
        self._scrapes = Counter(
            "kueuebench_scrapes", "Scrapes of the control plane.", ["source", "outcome"], registry=registry
        )
        self._gaps = Counter("kueuebench_watch_gaps", "Gaps in watches during steps.", ["reason"], registry=registry)
        self._lag = Histogram(
            "kueuebench_recorder_lag_seconds",
            "How late the recorder's timer fired during steps.",
            buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5),
            registry=registry,
        )
        # A counter that appears at 1 shows no increase.
        for source in ("kueue", "apiserver", "scheduler"):
            self._scrapes.labels(source, "ok")
            self._scrapes.labels(source, "failed")
        for reason in ("Disconnected", "Expired", "Silent"):
            self._gaps.labels(reason)

    def on_scrape(self, scrape: Scrape) -> None:
        self._scrapes.labels(scrape.source, "failed" if scrape.error else "ok").inc()

    def on_rows(self, rows: Rows) -> None:
        for reason in rows.gaps:
            self._gaps.labels(reason).inc()
        for gauge in rows.gauges:
            if gauge.name == gauges.LAG:
                self._lag.observe(gauge.value)
