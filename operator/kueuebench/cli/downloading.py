"""Brings the files of a run, or a schedule's history, into a folder, and writes their report."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from kueuebench import report
from kueuebench.api import conditions
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, RUNS, SCHEDULES, Json
from kueuebench.api.run import TERMINAL_PHASES, RunStatus
from kueuebench.api.schedule import ScheduleStatus
from kueuebench.artifacts import history
from kueuebench.artifacts.reader import RECORD, read_record
from kueuebench.cli import terminal
from kueuebench.cli.remote import Remote, UnreachableError
from kueuebench.kube.client import Client, path
from kueuebench.report.text import counted

# A history that has just grown is ahead of its checksum in status for a moment.
STATUS_LAG_SECONDS = 3


def check_folder(folder: Path, uid: str | None) -> None:
    """Another object's files may be the only copy, so they are never overwritten."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"-o: {folder} is a file; name a folder")
    if (folder / RECORD).exists() and (record := read_record(folder)).uid != uid:
        raise UserError(
            f"-o: {folder} holds the files of another run ({record.namespace}/{record.name}); name a new folder"
        )
    try:
        first = history.read(folder).slice(0, 1).to_pylist()
    except UserError as error:
        raise UserError(f"-o: in {folder}, {error}; name a new folder") from None
    if first and first[0]["schedule_uid"] != uid:
        raise UserError(
            f"-o: {folder} holds the history of another schedule ({first[0]['schedule']}); name a new folder"
        )


def _report(write: Callable[[Path], list[Path]], folder: Path) -> None:
    terminal.say(f"Report: {write(folder)[0].resolve()}")
    if not report.can_draw():
        terminal.say(report.NO_CHARTS)


async def download_files(remote: Remote, run: Json, folder: Path) -> list[str]:
    name, status = run["metadata"]["name"], RunStatus.model_validate(run.get("status", {}))
    if status.phase not in TERMINAL_PHASES:
        raise UserError(f"BenchmarkRun {name} has not ended, so it has no files yet; wait for it, or set spec.cancel")
    if not status.artifacts:
        why = conditions.find(status.conditions, "ArtifactsStored") or conditions.find(status.conditions, "Stalled")
        raise UserError(f"BenchmarkRun {name} has no files: {why.message if why else 'it stored none'}")
    check_folder(folder, run["metadata"]["uid"])
    for artifact in status.artifacts:
        await remote.download(RUNS, name, artifact, folder)
    return [artifact.name for artifact in status.artifacts]


async def download(remote: Remote, run: Json, folder: Path) -> None:
    names = await download_files(remote, run, folder)
    terminal.say(f"Files: {folder.resolve()} ({', '.join(names)})")
    _report(report.write, folder)


async def download_history(client: Client, remote: Remote, schedule: Json, folder: Path) -> None:
    from kueuebench.report import trends

    metadata, status = schedule["metadata"], ScheduleStatus.model_validate(schedule.get("status", {}))
    if not status.artifacts:
        stored = conditions.find(status.conditions, "HistoryStored")
        why = stored.message if stored and stored.message else "none of its runs has ended yet"
        raise UserError(f"BenchmarkSchedule {metadata['name']} has no history: {why}")
    check_folder(folder, metadata["uid"])
    try:
        await remote.download(SCHEDULES, metadata["name"], status.artifacts[0], folder)
    except UnreachableError:
        raise
    except UserError:
        await asyncio.sleep(STATUS_LAG_SECONDS)
        live = await client.get(path(API_VERSION, SCHEDULES, metadata["namespace"], metadata["name"]))
        if live is None or live["status"].get("artifacts") == schedule["status"]["artifacts"]:
            raise
        return await download_history(client, remote, live, folder)
    terminal.say(f"Files: {folder.resolve()} ({history.FILE}, with {counted(status.history_runs or 0, 'run')})")
    return _report(trends.write, folder)
