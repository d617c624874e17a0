"""Finds the figures that spec.baseline names. Nothing outside the run's namespace can be named."""

from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, RUNS, SCHEDULES, Json
from kueuebench.api.policy import Baseline
from kueuebench.api.record import Reference
from kueuebench.api.run import TERMINAL_PHASES
from kueuebench.api.schedule import ScheduleRef, spec_digest
from kueuebench.artifacts import history
from kueuebench.artifacts.reader import read_record
from kueuebench.artifacts.volume import Volume
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.workers import Workers
from kueuebench.kube.client import Client, path
from kueuebench.record.objects import conditions

WAITING = "WaitingForBaseline"


class BaselinePendingError(Exception):
    """The baseline has no figures yet, but may get them. The message names what is waited for."""

    def __init__(self, awaited: str, if_not_created: RunEndedError | None = None) -> None:
        super().__init__(awaited)
        self.if_not_created = if_not_created
        """Set if nothing is under way that could give the figures."""


def _missing(message: str) -> RunEndedError:
    return RunEndedError("BaselineMissing", message)


def _is_unfinished(run: Json) -> bool:
    return run.get("status", {}).get("phase") not in TERMINAL_PHASES


class Baselines:
    """Reads them from a stored run, or from a schedule's history."""

    def __init__(self, client: Client, volume: Volume, workers: Workers) -> None:
        self._client = client
        self._volume = volume
        self._workers = workers

    async def resolve(self, namespace: str, baseline: Baseline, made_by: ScheduleRef | None) -> Reference:
        if baseline.run:
            if baseline.schedule:
                raise _missing("baseline.schedule goes with lastPassed, not with run; remove one of them")
            return await self._of_run(namespace, baseline.run)
        wanted = baseline.last_passed or 1
        if made_by and baseline.schedule in (None, made_by.name):
            return await self._of_history(namespace, made_by.name, wanted, own_uid=made_by.uid)
        if baseline.schedule is None:
            raise _missing("baseline.lastPassed: no BenchmarkSchedule made this run; name one in baseline.schedule")
        return await self._of_history(namespace, baseline.schedule, wanted, own_uid=None)

    async def _run(self, namespace: str, name: str) -> Json | None:
        return await self._client.get(path(API_VERSION, RUNS, namespace, name))

    async def _refuse_a_circle(self, run: Json) -> None:
        """Runs that wait for each other would never start."""
        chain = [run["metadata"]["name"]]
        while "run" in run["spec"].get("baseline", {}):
            name = run["spec"]["baseline"]["run"]
            if name in chain:
                circle = " -> ".join([*chain, name])
                raise _missing(
                    f"baseline.run: the baselines form a circle ({circle}); name a run that can finish first"
                )
            awaited = await self._run(run["metadata"]["namespace"], name)
            if awaited is None or not _is_unfinished(awaited):
                return
            run = awaited
            chain.append(name)

    async def _of_run(self, namespace: str, name: str) -> Reference:
        run = await self._run(namespace, name)
        if run is None:
            absent = _missing(
                f"baseline.run: there is no BenchmarkRun {name} in namespace {namespace}; name one that exists"
            )
            raise BaselinePendingError(f"its baseline, BenchmarkRun {name}, to be created", absent)
        folder = self._volume.folder(namespace, run["metadata"]["uid"])
        try:
            record = await self._workers.brief(lambda: read_record(folder))
        except UserError:
            if not _is_unfinished(run):
                message = f"baseline.run: BenchmarkRun {name} has no stored results; name one that passed"
                raise _missing(message) from None
            await self._refuse_a_circle(run)
            raise BaselinePendingError(f"its baseline, BenchmarkRun {name}, to end") from None
        if not record.repeats:
            raise _missing(
                f"baseline.run: BenchmarkRun {name} has no valid result to compare with "
                f"(its verdict is {record.verdict}); name one that passed"
            )
        return Reference(description=f"run {name}", repeats=record.repeats)

    async def _is_under_way(self, schedule: Json) -> bool:
        """Not if its run waits for a baseline too, which may be the very run that asks."""
        active = schedule.get("status", {}).get("active")
        run = await self._run(schedule["metadata"]["namespace"], active[0]["name"]) if active else None
        return run is not None and conditions(run).get("Reconciling", {}).get("reason") != WAITING

    async def _of_history(self, namespace: str, name: str, wanted: int, own_uid: str | None) -> Reference:
        """Only runs of the schedule's present template count: figures of another load say nothing about Kueue."""
        schedule = await self._client.get(path(API_VERSION, SCHEDULES, namespace, name))
        if schedule is None or own_uid not in (None, schedule["metadata"]["uid"]):
            absent = _missing(
                f"baseline: there is no BenchmarkSchedule {name} in namespace {namespace}"
                f"{' that made this run' if own_uid else ''}; name an existing one in baseline.schedule"
            )
            raise BaselinePendingError(f"its baseline, BenchmarkSchedule {name}, to be created", absent)
        folder = self._volume.folder(namespace, schedule["metadata"]["uid"])
        digest = spec_digest(schedule["spec"]["runTemplate"]["spec"])
        try:
            runs, repeats = await self._workers.brief(lambda: history.last_passed(history.read(folder), digest, wanted))
        except UserError as error:
            raise _missing(f"baseline: the history of BenchmarkSchedule {name} cannot be read: {error}") from None
        if not runs and own_uid is None:
            awaited = f"its baseline, a run of BenchmarkSchedule {name}, to pass"
            if await self._is_under_way(schedule):
                raise BaselinePendingError(awaited)
            none_passed = _missing(
                f"baseline.schedule: no run of BenchmarkSchedule {name} has passed with its present runTemplate; "
                "start one with the annotation kueuebench.io/run-now"
            )
            raise BaselinePendingError(awaited, none_passed)
        which = {0: "the history", 1: "the last passed run"}.get(runs, f"the last {runs} passed runs")
        return Reference(description=f"{which} of schedule {name}", repeats=repeats)
