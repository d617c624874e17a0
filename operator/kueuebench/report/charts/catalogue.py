"""Every chart of a run, in the page's order."""

from kueuebench.report import queueing
from kueuebench.report.charts import evictions, latency, observe, performance, quota
from kueuebench.report.latencies import Latencies
from kueuebench.report.pictures import Chart
from kueuebench.report.source import Source


def draw(source: Source, latencies: Latencies) -> list[Chart]:
    """A chart with nothing to show is left out."""
    record, steps = source.record, queueing.of(source)
    featured = queueing.featured(steps)
    charts = [
        latency.time_split(record),
        *performance.charts(record),
        latency.distributions(record, latencies),
        quota.chart(featured),
        *evictions.charts(featured),
        *observe.charts(source, steps),
    ]
    return [chart for chart in charts if chart.panels]
