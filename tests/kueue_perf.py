"""Kueue's own performance configurations, read from the module that the sandbox builds."""

from functools import cache

import yaml

from kueuebench.sandbox import perf_runner


@cache
def configs():
    return perf_runner().module / "test/performance/scheduler/configs"


def generator(*, cohorts, queues, scale=1.0):
    """The baseline, with fewer or more cohorts, queues and Workloads."""
    config = yaml.safe_load((configs() / "baseline/generator.yaml").read_text())
    (cohort,) = config["cohorts"]
    (queue,) = cohort["queuesSets"]
    cohort["count"], queue["count"] = cohorts, queues
    for workloads in queue["workloadsSets"]:
        workloads["count"] = round(workloads["count"] * scale)
    return config
