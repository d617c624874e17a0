"""The causes. Every file here is found by itself; it makes a `Cause`, and gives it rules by its decorators."""

import importlib
import pkgutil

from kueuebench.diagnose.rules.registry import CAUSES, of_case, of_job, of_run

__all__ = ["CAUSES", "of_case", "of_job", "of_run"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
