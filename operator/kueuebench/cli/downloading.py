"""Brings a run's files into a folder."""

from pathlib import Path

from kueuebench.api import conditions
from kueuebench.api.errors import UserError
from kueuebench.api.names import RUNS, Json
from kueuebench.api.run import TERMINAL_PHASES, RunStatus
from kueuebench.artifacts.reader import RECORD, read_record
from kueuebench.cli import terminal
from kueuebench.cli.remote import Remote


def check_folder(folder: Path, uid: str | None) -> None:
    """Another run's files may be the only copy, so they are never overwritten."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"-o: {folder} is a file; name a folder")
    if (folder / RECORD).exists() and (record := read_record(folder)).uid != uid:
        raise UserError(f"-o: {folder} holds the files of another run ({record.name}); name a new folder")


async def download(remote: Remote, run: Json, folder: Path) -> None:
    name, status = run["metadata"]["name"], RunStatus.model_validate(run.get("status", {}))
    if status.phase not in TERMINAL_PHASES:
        raise UserError(f"BenchmarkRun {name} has not ended, so it has no files yet; wait for it, or set spec.cancel")
    if not status.artifacts:
        why = conditions.find(status.conditions, "ArtifactsStored") or conditions.find(status.conditions, "Stalled")
        raise UserError(f"BenchmarkRun {name} has no files: {why.message if why else 'it stored none'}")
    check_folder(folder, run["metadata"]["uid"])
    for artifact in status.artifacts:
        await remote.download(RUNS, name, artifact, folder)
    terminal.say(f"Files: {folder.resolve()} ({', '.join(artifact.name for artifact in status.artifacts)})")
