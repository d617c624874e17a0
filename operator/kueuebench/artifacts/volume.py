"""The volume: <namespace>/<uid of a run or schedule>/. No path is ever made from an object's name or status."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Usage(NamedTuple):
    namespaces: dict[str, int]
    """The bytes of each namespace that has files."""
    free: int
    size: int


class Volume:
    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, namespace: str, uid: str) -> Path:
        return self.root / namespace / uid

    def run_folders(self) -> Iterator[Path]:
        return (folder for folder in self.root.glob("*/*") if _UID.fullmatch(folder.name) and folder.is_dir())

    def remove(self, namespace: str, uid: str) -> None:
        shutil.rmtree(self.folder(namespace, uid), ignore_errors=True)

    def used(self, namespace: str, *, apart_from: str | None = None) -> int:
        """Files and folders may go while they are counted. os.walk passes over such a folder; rglob raises."""
        total = 0
        for folder, subfolders, names in os.walk(self.root / namespace):
            if apart_from in subfolders:
                subfolders.remove(apart_from)
            for name in names:
                with suppress(OSError):
                    total += Path(folder, name).stat().st_size
        return total

    def trouble(self, namespace: str = "") -> str | None:
        """Why no file can be stored, found by trying: a mode or an owner does not tell of a full or read-only disk."""
        try:
            (self.root / namespace).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.root / namespace, buffering=0) as probe:
                probe.write(b"probe")
        except OSError as error:
            return error.strerror
        return None

    def usage(self) -> Usage | None:
        """None while the volume cannot be read."""
        try:
            disk = shutil.disk_usage(self.root)
            namespaces = {folder.parent.name for folder in self.run_folders()}
            return Usage({namespace: self.used(namespace) for namespace in sorted(namespaces)}, disk.free, disk.total)
        except OSError:
            return None
