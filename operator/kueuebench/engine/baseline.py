"""Finds the figures that spec.baseline names. Nothing outside the run's namespace can be named."""

import asyncio

from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, RUNS, SCHEDULES, Json
from kueuebench.api.policy import Baseline
from kueuebench.api.record import Reference
from kueuebench.api.run import TERMINAL_PHASES
from kueuebench.api.schedule import Maker, spec_digest
from kueuebench.artifacts import history
from kueuebench.artifacts.reader import read_record
from kueuebench.engine.halt import RefusalError
from kueuebench.engine.services import Services
from kueuebench.kube.client import path
from kueuebench.record.objects import conditions
from kueuebench.scenarios.site import Problem

WAITING = "WaitingForBaseline"


class BaselinePendingError(Exception):
    """The baseline has no figures yet, but may get them. The message names what is waited for."""

    def __init__(self, awaited: str, if_not_created: RefusalError | None = None) -> None:
        super().__init__(awaited)
        self.if_not_created = if_not_created


def _missing(message: str) -> RefusalError:
    return RefusalError([Problem("BaselineMissing", message)])


def _is_unfinished(run: Json) -> bool:
    return run.get("status", {}).get("phase") not in TERMINAL_PHASES


async def _refuse_a_circle(services: Services, run: Json) -> None:
    """Runs that wait for each other would never start."""
    chain = [run["metadata"]["name"]]
    while name := run["spec"].get("baseline", {}).get("run"):
        if name in chain:
            circle = " -> ".join([*chain, name])
            raise _missing(f"baseline.run: the baselines form a circle ({circle}); name a run that can finish first")
        awaited = await services.client.get(path(API_VERSION, RUNS, run["metadata"]["namespace"], name))
        if awaited is None or not _is_unfinished(awaited):
            return
        run, chain = awaited, [*chain, name]


async def _of_run(services: Services, namespace: str, name: str) -> Reference:
    run = await services.client.get(path(API_VERSION, RUNS, namespace, name))
    if run is None:
        absent = _missing(
            f"baseline.run: there is no BenchmarkRun {name} in namespace {namespace}; name one that exists"
        )
        raise BaselinePendingError(f"its baseline, BenchmarkRun {name}, to be created", absent)
    try:
        record = await asyncio.to_thread(read_record, services.volume.folder(namespace, run["metadata"]["uid"]))
    except UserError:
        if not _is_unfinished(run):
            raise _missing(f"baseline.run: BenchmarkRun {name} has no stored results; name one that passed") from None
        await _refuse_a_circle(services, run)
        raise BaselinePendingError(f"its baseline, BenchmarkRun {name}, to end") from None
    if not record.repeats:
        raise _missing(
            f"baseline.run: BenchmarkRun {name} has no valid result to compare with (its verdict is {record.verdict}); "
            "name one that passed"
        )
    return Reference(description=f"run {name}", repeats=record.repeats)


async def _is_under_way(services: Services, schedule: Json) -> bool:
    """Not if its run waits for a baseline too, which may be the very run that asks."""
    for active in schedule.get("status", {}).get("active", [])[:1]:
        run = await services.client.get(path(API_VERSION, RUNS, schedule["metadata"]["namespace"], active["name"]))
        return run is not None and conditions(run).get("Reconciling", {}).get("reason") != WAITING
    return False


async def _of_history(
    services: Services, namespace: str, name: str, uid: str | None, wanted: int, *, is_own: bool
) -> Reference:
    """Only runs of the schedule's present template count: figures of another load say nothing about Kueue."""
    schedule = await services.client.get(path(API_VERSION, SCHEDULES, namespace, name))
    if schedule is None or uid not in (None, schedule["metadata"]["uid"]):
        absent = _missing(
            f"baseline: there is no BenchmarkSchedule {name} in namespace {namespace}"
            f"{' that made this run' if uid else ''}; name an existing one in baseline.schedule"
        )
        raise BaselinePendingError(f"its baseline, BenchmarkSchedule {name}, to be created", absent)
    folder = services.volume.folder(namespace, schedule["metadata"]["uid"])
    digest = spec_digest(schedule["spec"]["runTemplate"]["spec"])
    try:
        runs, repeats = await asyncio.to_thread(lambda: history.last_passed(history.read(folder), digest, wanted))
    except UserError as error:
        raise _missing(f"baseline: the history of BenchmarkSchedule {name} cannot be read: {error}") from None
    if not runs and not is_own:
        none_passed = _missing(
            f"baseline.schedule: no run of BenchmarkSchedule {name} has passed with its present runTemplate; "
            "start one with the annotation kueuebench.io/run-now"
        )
        is_running = await _is_under_way(services, schedule)
        awaited = f"its baseline, a run of BenchmarkSchedule {name}, to pass"
        raise BaselinePendingError(awaited, None if is_running else none_passed)
    which = {0: "the history", 1: "the last passed run"}.get(runs, f"the last {runs} passed runs")
    return Reference(description=f"{which} of schedule {name}", repeats=repeats)


async def resolve(services: Services, namespace: str, baseline: Baseline, maker: Maker | None) -> Reference:
    """`maker` is the schedule that made the run."""
    schedule, schedule_uid = maker or (None, None)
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
