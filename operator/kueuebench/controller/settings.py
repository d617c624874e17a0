"""The configuration file, read again when it changes: a mounted ConfigMap can pause all runs without a restart."""

import logging
import time
from pathlib import Path

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.settings import Settings

LOOK_EVERY_SECONDS = 0.5
logger = logging.getLogger(__name__)


class LiveSettings:
    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._stamp = self._look()
        self._looked_at = time.monotonic()
        self._settings = self._read()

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
        if time.monotonic() - self._looked_at > LOOK_EVERY_SECONDS:
            self._looked_at = time.monotonic()
            if (stamp := self._look()) != self._stamp:
                self._stamp = stamp
                try:
                    self._settings = self._read()
                    logger.info("Read the changed settings")
                except UserError as error:
                    logger.error("Keeping the old settings: %s", error)
        return self._settings
