"""Unpacks the files of an archive that a diagnosis reads. Only plain files are written, and only inside the folder."""

import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import IO

from kueuebench.api.errors import UserError
from kueuebench.artifacts import files
from kueuebench.diagnose.logs import layout

MAX_BYTES = 20 << 30
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, LZMAError, RuntimeError)
_Member = tuple[str, int, Callable[[], IO[bytes] | None]]


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        if (head := file.read(512)).startswith(b"PK\x03\x04"):
            return True
    try:
        # To tarfile, a file that starts with zeros is an empty archive.
        return any(head) and tarfile.is_tarfile(path)
    except _DAMAGED:
        return False


def _members(path: Path) -> Iterator[_Member]:
    if not tarfile.is_tarfile(path):
        with zipfile.ZipFile(path) as zipped:
            for info in zipped.infolist():
                if not info.is_dir() and not stat.S_ISLNK(info.external_attr >> 16):
                    yield info.filename, info.file_size, partial(zipped.open, info)
        return
    with tarfile.open(path) as tar:
        for member in tar:
            if member.isfile():
                yield member.name, member.size, partial(tar.extractfile, member)


def _extract(path: Path, folder: Path, notes: list[str]) -> None:
    written = 0
    skipped = []
    for name, size, opened in _members(path):
        if not layout.is_plain(name):
            notes.append(f"The archive's {name!r} was left out, as it points outside the archive.")
            continue
        plain = PurePosixPath(name)
        if not (layout.classify(str(plain)) or layout.may_be_read(str(plain))):
            skipped.append(name)
            continue
        if (written := written + size) > MAX_BYTES:
            raise UserError(f"{path} holds over {MAX_BYTES >> 30} GiB of logs; unpack it yourself, and name the folder")
        (folder / plain).parent.mkdir(parents=True, exist_ok=True)
        if content := opened():
            with content, (folder / plain).open("wb") as file:
                shutil.copyfileobj(content, file)
    notes += layout.skipped_note(skipped)


def unpack(path: Path, into: Path, notes: list[str]) -> Path:
    """The folder stays, so that citations open. Its name comes from the archive's content, so none is overwritten."""
    folder = into / f"{path.name.partition('.')[0]}-{files.sha256(path)[:12]}"
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=into, prefix=".unpacking-") as scratch:
        draft = Path(scratch, "files")
        draft.mkdir()
        try:
            _extract(path, draft, notes)
        except _DAMAGED as error:
            if not any(draft.iterdir()):
                raise UserError(f"{path} is a damaged archive ({error}); download it again") from None
            notes.append(f"{path} is damaged ({error}); the files before the damage were read.")
        shutil.copytree(draft, folder, dirs_exist_ok=True, copy_function=shutil.move)
    return folder
