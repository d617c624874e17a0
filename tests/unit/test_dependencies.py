"""The package imports only what an install of it brings. The tests' own environment has more, and would hide a lack."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "operator/kueuebench"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# The files that are loaded only with an extra, and what that brings beside the packages that it names.
EXTRAS = {
    "sandbox": (["sandbox/", "replay/"], set()),
    "report": (["report/charts/", "report/trends_charts.py", "replay/charts.py"], {"numpy", "pillow"}),
}


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_every_import_is_a_dependency():
    pins = (ROOT / "requirements/operator.txt").read_text().splitlines()
    always = {canonicalize_name(line.partition("==")[0]) for line in pins if "==" in line}
    providers = packages_distributions()
    missing = set()
    for file in PACKAGE.rglob("*.py"):
        name = str(file.relative_to(PACKAGE))
        brought = set(always)
        for extra, (places, beside) in EXTRAS.items():
            if name.startswith(tuple(places)):
                brought |= beside | {Requirement(each).name for each in PROJECT["optional-dependencies"][extra]}
        for module in set(imported_by(file)) - sys.stdlib_module_names - {"kueuebench"}:
            if not brought & set(map(canonicalize_name, providers.get(module, []))):
                missing.add(f"{name} imports {module}")
    assert missing == set()
