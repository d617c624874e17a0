"""A stored run, for people and for other tools. Importing this loads neither matplotlib nor Jinja."""

import importlib.util
from pathlib import Path

NO_CHARTS = "The charts need matplotlib: pip install 'kueuebench[report]', then run kueuebench report on this folder."


def can_draw() -> bool:
    return importlib.util.find_spec("matplotlib") is not None


def write(folder: Path) -> list[Path]:
    """Writes every form of the report into the run's folder. The page comes first in the list."""
    from kueuebench.report import output

    return output.write(folder)
