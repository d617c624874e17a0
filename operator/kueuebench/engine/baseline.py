"""Finds the figures that spec.baseline names. Nothing outside the run's namespace can be named."""

import asyncio

from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, RUNS, SCHEDULES
from kueuebench.api.policy import Baseline
from kueuebench.api.record import Reference
from kueuebench.api.schedule import spec_digest
from kueuebench.artifacts import history
from kueuebench.artifacts.reader import read_record
from kueuebench.engine.admission import RefusalError
from kueuebench.engine.services import Services
from kueuebench.kube.client import path
from kueuebench.scenarios.site import Problem


def _missing(message: str) -> RefusalError:
    return RefusalError([Problem("BaselineMissing", message)])


async def _of_run(services: Services, namespace: str, name: str) -> Reference:
    run = await services.client.get(path(API_VERSION, RUNS, namespace, name))
    if run is None:
        raise _missing(
            f"baseline.run: there is no BenchmarkRun {name} in namespace {namespace}; name one that has finished"
        )
    try:
        record = await asyncio.to_thread(read_record, services.volume.folder(namespace, run["metadata"]["uid"]))
    except UserError:
        raise _missing(f"baseline.run: BenchmarkRun {name} has no stored results; name one that has finished") from None
    if not record.repeats:
        raise _missing(
            f"baseline.run: BenchmarkRun {name} has no valid result to compare with (its verdict is {record.verdict}); "
            "name one that passed"
        )
    return Reference(description=f"run {name}", repeats=record.repeats)


async def _of_history(
    services: Services, namespace: str, name: str, uid: str | None, wanted: int, *, is_own: bool
) -> Reference:
    """Only runs of the schedule's present template count: figures of another load say nothing about Kueue."""
    schedule = await services.client.get(path(API_VERSION, SCHEDULES, namespace, name))
    if schedule is None or uid not in (None, schedule["metadata"]["uid"]):
        raise _missing(
            f"baseline: there is no BenchmarkSchedule {name} in namespace {namespace}"
            f"{' that made this run' if uid else ''}; name an existing one in baseline.schedule"
        )
    folder = services.volume.folder(namespace, schedule["metadata"]["uid"])
    digest = spec_digest(schedule["spec"]["runTemplate"]["spec"])
    try:
        runs, repeats = await asyncio.to_thread(lambda: history.last_passed(history.read(folder), digest, wanted))
    except UserError as error:
        raise _missing(f"baseline: the history of BenchmarkSchedule {name} cannot be read: {error}") from None
    if not runs and not is_own:
        raise _missing(
            f"baseline.schedule: no run of BenchmarkSchedule {name} has passed with its present runTemplate; "
            "start one with the annotation kueuebench.io/run-now"
        )
    which = {0: "the history", 1: "the last passed run"}.get(runs, f"the last {runs} passed runs")
    return Reference(description=f"{which} of schedule {name}", repeats=repeats)


async def resolve(
    services: Services, namespace: str, baseline: Baseline, schedule: str | None, schedule_uid: str | None = None
) -> Reference:
    """`schedule` and `schedule_uid` are of the schedule that made the run."""
    if baseline.run:
        if baseline.schedule:
            raise _missing("baseline.schedule goes with lastPassed, not with run; remove one of them")
        return await _of_run(services, namespace, baseline.run)
    name = baseline.schedule or schedule
    if name is None:
        raise _missing("baseline.lastPassed: no BenchmarkSchedule made this run; name one in baseline.schedule")
    is_own = name == schedule
    uid = schedule_uid if is_own else None
    return await _of_history(services, namespace, name, uid, baseline.last_passed or 1, is_own=is_own)
