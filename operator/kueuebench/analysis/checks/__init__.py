"""The checks. Every file here is found by itself, and registers its functions with `step_check` or `scenario_check`."""

import importlib
import pkgutil

from kueuebench.analysis.checks.registry import REDUCERS, Asked, of_scenario, of_step

__all__ = ["REDUCERS", "Asked", "of_scenario", "of_step"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
