"""Every chart of a run, in the page's order."""

from kueuebench.report.charts import latency, performance
from kueuebench.report.latencies import Latencies
from kueuebench.report.pictures import Chart
from kueuebench.report.source import Source


def draw(source: Source, latencies: Latencies) -> list[Chart]:
    """A chart with nothing to show is left out."""
    record = source.record
    charts = [latency.time_split(record), *performance.charts(record), latency.distributions(record, latencies)]
    return [chart for chart in charts if chart.panels]
