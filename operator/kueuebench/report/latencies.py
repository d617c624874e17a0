"""The values behind the record's percentiles, in microseconds and in order."""

from collections import defaultdict

from kueuebench.analysis.latencies import OF_CONTAINERS
from kueuebench.report.source import Source

Latencies = dict[tuple[str, str, int], dict[str, list[int]]]
"""By result, then by the latency's name. One class's values are under NAME/CLASS."""


def of(source: Source) -> Latencies:
    found: Latencies = defaultdict(lambda: defaultdict(list))
    for counted in source.timed:
        figures = found[counted.step.group]
        for name, by_class in counted.data.latencies.by_name.items():
            if name in OF_CONTAINERS and counted.data.untimed:
                continue
            for job_class, distribution in by_class.items():
                values = list(distribution)
                figures[name] += [] if job_class in counted.step.unmeasured else values
                figures[f"{name}/{job_class}"] += values
    for figures in found.values():
        for values in figures.values():
            values.sort()
    return found
