"""Processes that outlive the command that starts them, known afterwards by pid and start time."""

import os
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from kueuebench.api.errors import UserError
from kueuebench.sandbox.folder import Folder, write

GRACE_SECONDS = 10.0
# Those started by this very process, which must also reap them.
_children: dict[int, subprocess.Popen[bytes]] = {}


def _birth(pid: int) -> str | None:
    """What tells a living process from any other that had or will have its pid."""
    if pid in _children and _children[pid].poll() is not None:
        del _children[pid]
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return None
    state, threads, started = fields[0], int(fields[17]), fields[19]
    # A zombie's other threads may still hold its ports.
    if state in "ZX" and threads <= 1:
        return None
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {started}"


class Processes:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def _files(self, name: str) -> tuple[Path, Path]:
        return self._folder.pids / f"{name}.pid", self._folder.pids / f"{name}.birth"

    def names(self) -> list[str]:
        return sorted(file.stem for file in self._folder.pids.glob("*.pid"))

    def pid(self, name: str) -> int | None:
        """None unless the very process that was started is still alive."""
        pid_file, birth_file = self._files(name)
        try:
            pid = int(pid_file.read_text())
            return pid if birth_file.read_text() == f"{pid} {_birth(pid)}" else None
        except (FileNotFoundError, ValueError):
            return None

    def start(self, name: str, line: Sequence[str], environment: Mapping[str, str]) -> None:
        self._folder.logs.mkdir(exist_ok=True)
        with self._folder.log(name).open("ab") as log:
            try:
                child = subprocess.Popen(
                    line,
                    cwd=self._folder.path,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                raise UserError(f"cannot run {line[0]} as the sandbox's {name}: {error.strerror}") from error
        try:
            _children[child.pid] = child
            if birth := _birth(child.pid):
                pid_file, birth_file = self._files(name)
                write(birth_file, f"{child.pid} {birth}")
                write(pid_file, f"{child.pid}\n")
        except BaseException:
            child.kill()
            child.wait()
            raise

    def stop(self, names: Iterable[str], grace: float = GRACE_SECONDS) -> None:
        """Ends the processes together, by force once the grace is over, and returns when they are gone."""
        names = list(names)
        for signals, patience in (((signal.SIGTERM, signal.SIGCONT), grace), ((signal.SIGKILL,), 30.0)):
            for pid in filter(None, map(self.pid, names)):
                for number in signals:
                    with suppress(ProcessLookupError):
                        os.killpg(pid, number)
            deadline = time.monotonic() + patience
            while any(map(self.pid, names)) and time.monotonic() < deadline:
                time.sleep(0.02)
        for name in names:
            if survivor := self.pid(name):
                raise UserError(f"{name} (pid {survivor}) did not end on SIGKILL. Check the disk, then try again.")
            for file in self._files(name):
                file.unlink(missing_ok=True)

    def log_size(self, name: str) -> int:
        log = self._folder.log(name)
        return log.stat().st_size if log.exists() else 0

    def log_tail(self, name: str, lines: int = 15, start: int = 0) -> str:
        return "\n".join(line[:400] for line in self.log_since(name, start).splitlines()[-lines:])

    def log_since(self, name: str, start: int) -> str:
        """The last 256 KiB of what it has logged since its log had that size."""
        with self._folder.log(name).open("rb") as log:
            log.seek(max(start, log.seek(0, os.SEEK_END) - 2**18))
            return log.read().decode(errors="replace")
