"""From whatever the user named to its diagnosis."""

import hashlib
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from kueuebench.api.errors import UserError
from kueuebench.api.evidence import EVIDENCE
from kueuebench.artifacts import files, history
from kueuebench.artifacts.reader import RECORD
from kueuebench.diagnose import runs, several
from kueuebench.diagnose.inputs import archives, github, prow
from kueuebench.diagnose.logs import layout
from kueuebench.diagnose.logs.layout import Tree
from kueuebench.diagnose.model import Diagnosis
from kueuebench.diagnose.several import Entrant
from kueuebench.diagnose.suite import job as jobs
from kueuebench.diagnose.suite import source as sources

_TAKES = "name a downloaded run, a Prow job's folder, a `kind export logs` tree, an archive of one, or a build log"
MAX_JOBS = 200
MAX_PASTED_BYTES = 1 << 30
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Options:
    source: Path | None = None
    into: Path = Path("build-logs")
    storage_url: str | None = None
    github_api_url: str | None = None
    source_url: str | None = None
    say: Callable[[str], None] = lambda text: None


def _server(given: str | None, url: str, public: str) -> str:
    """An address on this machine is a mirror, and then nothing is asked of the public servers."""
    parts = urlsplit(url)
    return (given or (f"{parts.scheme}://{parts.netloc}" if parts.hostname in _LOOPBACK else public)).rstrip("/")


def _download(url: str, options: Options, notes: list[str], *, is_one_of_several: bool) -> Path:
    try:
        address, issue = prow.Address.of(url), github.issue_path(url)
    except ValueError:
        address = issue = None
    if issue and not address:
        links = github.prow_links(f"{_server(options.github_api_url, url, 'https://api.github.com')}/{issue}")
        if not links:
            raise UserError(f"{url} links to no Prow job; name the job's own address")
        address = next(iter(links))
        notes.append(f"The issue links to these Prow jobs, and the first is diagnosed: {' '.join(links.values())}")
    if not address:
        raise UserError(
            f"{url} is not the address of a Prow job (/view/gs/BUCKET/.../BUILD), of its files "
            "(/gcs/BUCKET/.../BUILD) or of a GitHub issue"
        )
    storage = _server(options.storage_url, url, "https://storage.googleapis.com")
    return prow.fetch(address, storage, options.into, options.say, with_junit=is_one_of_several)


def _from_standard_input(into: Path) -> Path:
    """It is saved, so that citations open."""
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_PASTED_BYTES + 1)
    if not data.strip() or len(data) > MAX_PASTED_BYTES:
        raise UserError("standard input is empty, or over 1 GiB; pipe a test's output into it, or name a file")
    path = into / f"stdin-{hashlib.sha256(data).hexdigest()[:12]}" / "stdin.txt"
    files.write(path, data)
    return path


def _local(path: Path, options: Options, notes: list[str]) -> Path:
    if not path.exists():
        raise UserError(f"{path} does not exist; {_TAKES}")
    if path.is_dir():
        return path
    if not path.is_file() or layout.is_secret(path.name) or layout.is_secret(path.resolve().name):
        raise UserError(f"{path} is not read, as it is a kubeconfig or not a plain file; {_TAKES}")
    if archives.is_archive(path):
        return archives.unpack(path, options.into, notes)
    if path.name.endswith((".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2", ".zip")):
        raise UserError(f"{path} is a damaged archive; download it again")
    return path.parent if path.name in (RECORD, EVIDENCE) else path


def _is_url(target: str) -> bool:
    return target.startswith(("http://", "https://"))


def _path(target: str, options: Options, notes: list[str], *, is_one_of_several: bool) -> Path:
    if _is_url(target):
        return _download(target, options, notes, is_one_of_several=is_one_of_several)
    return _local(_from_standard_input(options.into) if target == "-" else Path(target), options, notes)


def _stored_run(path: Path) -> Path | None:
    if (path / RECORD).is_file():
        return path
    records = list(path.glob(f"*/{RECORD}")) if path.is_dir() else []
    return records[0].parent if len(records) == 1 and not Tree.of_folder(path).files else None


def _entrant(name: str, tree: Tree, target: str, options: Options, notes: list[str]) -> Entrant:
    entrant = Entrant(name, tree, jobs.read(tree, notes))
    if options.source and not entrant.job.passed:
        entrant.find = sources.checkout(options.source, entrant.job.commit, notes)
    elif _is_url(target):
        raw = _server(options.source_url, target, "https://raw.githubusercontent.com")
        entrant.find = github.source(entrant.job, raw, options.into, notes)
    return entrant


def _diagnose(targets: Sequence[str], options: Options) -> Diagnosis:
    notes: list[str] = []
    trees: dict[Path, tuple[str, Tree]] = {}
    for target in targets:
        path = _path(target, options, notes, is_one_of_several=len(targets) > 1)
        if run := _stored_run(path):
            if len(targets) > 1:
                raise UserError(f"{target} is a BenchmarkRun, which is diagnosed alone; name nothing else beside it")
            return runs.diagnose(run)
        if (path / history.FILE).is_file():
            raise UserError(f"{target} holds a schedule's history; fetch one of its runs, and diagnose that")
        tree = Tree.of_folder(path) if path.is_dir() else Tree.of_file(path)
        if not tree.files:
            raise UserError(
                " ".join(
                    [f"{target} holds no logs that can be diagnosed; {_TAKES}.", *layout.skipped_note(tree.skipped)]
                )
            )
        trees[path.resolve()] = target, tree
    notes += layout.skipped_note([name for _, tree in trees.values() for name in tree.skipped])
    root = Path(os.path.commonpath([tree.root for _, tree in trees.values()]))
    parts = [
        (os.path.relpath(path / name, root), part.under(root), target)
        for path, (target, tree) in trees.items()
        for name, part in (tree.jobs() or {"": tree}).items()
    ]
    if len(parts) > MAX_JOBS:
        raise UserError(f"these are {len(parts)} jobs; name at most {MAX_JOBS} at once")
    return several.diagnose(root, [_entrant(*part, options, notes) for part in parts], notes)


def diagnose(target: str | Sequence[str], options: Options) -> Diagnosis:
    """Of one path or address, or of several jobs together. `-` is standard input."""
    targets = [target] if isinstance(target, str) else list(dict.fromkeys(target))
    if options.source and not options.source.is_dir():
        raise UserError(f"--source: {options.source} is not a folder; name a checkout of Kueue")
    try:
        return _diagnose(targets, options)
    except OSError as error:
        raise UserError(f"cannot use {error.filename or targets[0]}: {error.strerror or error}") from None
