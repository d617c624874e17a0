"""The user's cache of programs. An entry is a folder that is either whole or absent."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kueuebench.api.errors import UserError

Say = Callable[[str], None]


def silent(_: str) -> None:
    """The `Say` of a caller that wants no progress."""


def root() -> Path:
    if override := os.environ.get("KUEUEBENCH_CACHE"):
        return Path(override).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "kueuebench"


@contextmanager
def locked(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Holds an existing file or folder exclusively. The kernel lets go when the holder dies."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def has(name: str) -> bool:
    return (root() / name).is_dir()


def entry(name: str, fill: Callable[[Path], None], say: Say) -> Path:
    """The entry's folder. If it is absent, `fill` writes it under another name first."""
    final = root() / name
    if final.is_dir():
        return final
    work = root() / ".work" / name
    try:
        work.mkdir(parents=True, exist_ok=True)
        with locked(work, lambda: say(f"Waiting for another process that is installing {name}")):
            if not final.is_dir():
                _fill_and_rename(work, fill, final)
    except OSError as error:
        raise UserError(
            f"cannot install {name} in {root()}: {error}. Set KUEUEBENCH_CACHE to a writable folder with room."
        ) from error
    return final


def _fill_and_rename(work: Path, fill: Callable[[Path], None], final: Path) -> None:
    for abandoned in work.iterdir():
        shutil.rmtree(abandoned, ignore_errors=True)
    partial = Path(tempfile.mkdtemp(dir=work))
    try:
        fill(partial)
        partial.chmod(0o755)
        partial.rename(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
