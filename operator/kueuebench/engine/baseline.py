"""Finds the figures that spec.baseline names."""

import asyncio

from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, RUNS
from kueuebench.api.policy import Baseline
from kueuebench.api.record import Reference
from kueuebench.artifacts.reader import read_record
from kueuebench.engine.admission import RefusalError
from kueuebench.engine.services import Services
from kueuebench.kube.client import path
from kueuebench.scenarios.site import Problem


def _missing(message: str) -> RefusalError:
    return RefusalError([Problem("BaselineMissing", message)])


async def resolve(services: Services, namespace: str, baseline: Baseline, schedule: str | None) -> Reference:
    """`schedule` is the one that made the run. Nothing outside the namespace can be named."""
    run = await services.client.get(path(API_VERSION, RUNS, namespace, baseline.run))
    if run is None:
        raise _missing(
            f"baseline.run: there is no BenchmarkRun {baseline.run} in namespace {namespace}; "
            "name one that has finished"
        )
    try:
        record = await asyncio.to_thread(read_record, services.volume.folder(namespace, run["metadata"]["uid"]))
    except UserError:
        raise _missing(
            f"baseline.run: BenchmarkRun {baseline.run} has no stored results; name one that has finished"
        ) from None
    return Reference(description=f"run {baseline.run}", repeats=record.repeats)
