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
    timeline, *of_evictions = evictions.charts(featured)
    charts = [
        latency.where_time_went(record),
        timeline,
        *performance.charts(record),
        quota.chart(featured),
        latency.distributions(record, latencies),
        *of_evictions,
        *observe.charts(source, steps),
    ]
    return [chart for chart in charts if chart.panels]
