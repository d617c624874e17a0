"""Writes every generated file: `make generate`. A test fails when one is out of date."""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kueuebench.api import crd
from tools import chart, example_trace, reference
from tools.chart import HEADER, ROOT, dump


def crds() -> dict[str, str]:
    """By file name."""
    return {f"kueuebench.io_{d['spec']['names']['plural']}.yaml": dump(d) for d in crd.definitions()}


def operator_requirements() -> str:
    """The pins of requirements/dev.txt that the package needs with no extra: the image has what the tests ran with."""
    lines = (ROOT / "requirements" / "dev.txt").read_text().splitlines()
    pins = {canonicalize_name(line.partition("==")[0]): line for line in lines if not line.startswith("#")}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    # The image's Python, not the one that runs this.
    image = {"python_version": "3.11", "python_full_version": "3.11.0", "sys_platform": "linux", "extra": ""}
    needed, waiting = set(), list(project["dependencies"])
    while waiting:
        requirement = Requirement(waiting.pop())
        name = canonicalize_name(requirement.name)
        if name not in needed and (not requirement.marker or requirement.marker.evaluate(image)):
            needed.add(name)
            waiting += metadata.requires(name) or []
    return HEADER + "".join(f"{pins[name]}\n" for name in sorted(needed))


def generated() -> dict[Path, str]:
    chart_files = chart.chart_files()
    return {
        **{ROOT / "crds" / name: text for name, text in crds().items()},
        **chart_files,
        **chart.kustomize_files(chart_files),
        **reference.generated(),
        ROOT / "manifests/examples/replay/week.csv": example_trace.text(),
        ROOT / "requirements" / "operator.txt": operator_requirements(),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
