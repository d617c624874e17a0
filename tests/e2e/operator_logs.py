"""Finds the tracebacks that operators have logged since the last look, so that they fail the test that caused them."""

from pathlib import Path

from kueuebench.cli.one_off import KEPT_LOG_PREFIX, TRACEBACK


class OperatorLogs:
    def __init__(self):
        self._read_to = {}

    def watch(self, log):
        """What the log already holds is none of the tests' doing, as in a sandbox that was started by hand."""
        self._read_to.setdefault(log.resolve(), log.stat().st_size if log.exists() else 0)

    def watch_all_in(self, folder):
        """Those of a test's own sandboxes and pods, and those that one-off sandboxes left behind."""
        for pattern in ("operator.log", f"{KEPT_LOG_PREFIX}*.log"):
            for log in Path(folder).rglob(pattern):
                self._read_to.setdefault(log.resolve(), 0)

    def new_tracebacks(self):
        found = []
        for log, start in self._read_to.items():
            if not log.exists():
                continue
            with log.open("rb") as file:
                file.seek(start if start <= log.stat().st_size else 0)
                written = file.read()
                # A line that is still being written is left for the next look.
                whole = written[: written.rfind(b"\n") + 1]
                self._read_to[log] = file.tell() - len(written) + len(whole)
            if TRACEBACK in whole:
                first = max(0, whole.index(TRACEBACK) - 500)
                found.append(f"{log}:\n{whole[first : first + 8000].decode(errors='replace')}")
        return found


LOGS = OperatorLogs()
