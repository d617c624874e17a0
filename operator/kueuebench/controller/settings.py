"""The configuration file, read again when it changes: a mounted ConfigMap can pause all runs without a restart."""

import logging
from collections.abc import Callable
from pathlib import Path

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.settings import Settings

logger = logging.getLogger(__name__)


class LiveSettings:
    """Each call looks at the file, so whatever starts after a change has the new settings."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._stamp = self._look()
        self._settings = self._read()
        self._subscribers: list[Callable[[], None]] = []

    def subscribe(self, on_change: Callable[[], None]) -> None:
        self._subscribers.append(on_change)

    def _look(self) -> tuple[int, int, int] | None:
        try:
            stat = self._file.stat() if self._file else None
        except OSError:
            return None
        return stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size)

    def _read(self) -> Settings:
        if self._file is None:
            return Settings()
        documents = loading.read_documents(self._file)
        if len(documents) != 1:
            raise UserError(
                f"{self._file} must hold one YAML document of settings, not {len(documents)}; "
                f"write {{}} for the defaults"
            )
        try:
            return loading.validate(Settings, documents[0])
        except UserError as error:
            raise UserError(f"{self._file}: {error}") from None

    def __call__(self) -> Settings:
        stamp = self._look()
        if stamp != self._stamp:
            self._stamp = stamp
            self._read_again()
        return self._settings

    def _read_again(self) -> None:
        try:
            self._settings = self._read()
        except UserError as error:
            logger.error("Keeping the old settings: %s", error)
            return
        logger.info("Read the changed settings")
        for on_change in self._subscribers:
            on_change()
