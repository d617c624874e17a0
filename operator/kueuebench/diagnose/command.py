"""From whatever the user named to its diagnosis."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from kueuebench.api.errors import UserError
from kueuebench.api.evidence import EVIDENCE
from kueuebench.artifacts.reader import RECORD
from kueuebench.diagnose import runs, trees
from kueuebench.diagnose.inputs import archives, github, prow
from kueuebench.diagnose.logs import layout
from kueuebench.diagnose.logs.layout import Tree
from kueuebench.diagnose.model import Diagnosis
from kueuebench.diagnose.suite import job as jobs
from kueuebench.diagnose.suite import source as sources

_TAKES = "name a downloaded run, a Prow job's folder, a `kind export logs` tree, an archive of one, or a build log"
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


def _download(url: str, options: Options, notes: list[str]) -> Path:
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
    return prow.fetch(address, storage, options.into, options.say)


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


def _diagnose(target: str, options: Options) -> Diagnosis:
    notes: list[str] = []
    is_url = target.startswith(("http://", "https://"))
    path = _download(target, options, notes) if is_url else _local(Path(target), options, notes)
    if (path / RECORD).is_file():
        return runs.diagnose(path)
    tree = Tree.of_folder(path) if path.is_dir() else Tree.of_file(path)
    if not tree.files:
        if len(records := list(path.glob(f"*/{RECORD}"))) == 1:
            return runs.diagnose(records[0].parent)
        raise UserError(f"{target} holds no logs that can be diagnosed; {_TAKES}")
    job, find = jobs.read(tree, notes), None
    if options.source:
        find = sources.checkout(options.source, job.commit, notes)
    elif is_url:
        raw = _server(options.source_url, target, "https://raw.githubusercontent.com")
        find = github.source(job, raw, options.into, notes)
    return trees.diagnose(tree, job, find, notes)


def diagnose(target: str, options: Options) -> Diagnosis:
    if options.source and not options.source.is_dir():
        raise UserError(f"--source: {options.source} is not a folder; name a checkout of Kueue")
    try:
        return _diagnose(target, options)
    except OSError as error:
        raise UserError(f"cannot use {error.filename or target}: {error.strerror or error}") from None
