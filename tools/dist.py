"""Builds a release's files: `make dist`. They are the wheel, the chart and one install manifest."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from kueuebench import __version__
from kueuebench.api import names
from kueuebench.api.errors import UserError
from tools import chart_values
from tools.chart import CHART, HEADER, MANIFESTS, ROOT, helm

DEFAULT_IMAGE = chart_values.Image().repository
_REPOSITORY = re.compile(r"([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*")


def _run(*command: str | Path) -> None:
    """Silent unless it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise UserError(f"{' '.join(map(str, command))} failed:\n{done.stdout}")


def _replaced(text: str, old: str, new: str) -> str:
    """A silent miss would release files that name the wrong image."""
    if text.count(old) != 1:
        raise UserError(f"the generated files do not hold {old.strip()!r} exactly once; run `make generate`")
    return text.replace(old, new)


def build_wheel(folder: Path) -> None:
    # With the pinned hatchling of this environment, so it needs no network.
    _run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)


def package_chart(folder: Path, image: str) -> None:
    """Packages a copy whose default is the image, so that installing it needs no --set."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(CHART, Path(scratch, CHART.name))
        if image != DEFAULT_IMAGE:
            advice = str(chart_values.Image.model_fields["repository"].description)
            defaults = {"values.yaml": "repository: {}\n", "values.schema.json": '"default": "{}",\n'}
            for name, line in defaults.items():
                text = _replaced((copy / name).read_text(), line.format(DEFAULT_IMAGE), line.format(image))
                (copy / name).write_text(_replaced(text, advice, "The image's name, without its tag."))
        _run(helm(), "package", copy, "--destination", folder)


def install_manifest(image: str) -> str:
    """The kustomize base in one file. Its order puts the namespace before all that is in it."""
    parts = yaml.safe_load((MANIFESTS / "kustomization.yaml").read_text())["resources"]
    text = "---\n".join((MANIFESTS / part / "resources.yaml").read_text().removeprefix(HEADER) for part in parts)
    text = _replaced(text, f" image: {DEFAULT_IMAGE}:{__version__}\n", f" image: {image}:{__version__}\n")
    return f"# Installs kueuebench {__version__} in {names.SYSTEM_NAMESPACE}: kubectl apply -f install.yaml\n{text}"


def build(folder: Path, image: str = DEFAULT_IMAGE) -> list[Path]:
    if not _REPOSITORY.fullmatch(image):
        raise UserError(
            f"{image!r} is not an image's name in lower case without a tag, such as registry.example.org/kueuebench"
        )
    # First, because it fails if the generated files are of another version.
    manifest = install_manifest(image)
    folder.mkdir(parents=True, exist_ok=True)
    build_wheel(folder)
    package_chart(folder, image)
    (folder / "install.yaml").write_text(manifest)
    release = f"kueuebench-{__version__}"
    return [folder / name for name in (f"{release}-py3-none-any.whl", f"{release}.tgz", "install.yaml")]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.dist", description=__doc__)
    parser.add_argument("--image", default=DEFAULT_IMAGE, help="the image that the chart and the manifest name")
    try:
        built = build(ROOT / "dist", parser.parse_args().image)
    except UserError as error:
        parser.exit(2, f"error: {error}\n")
    for path in built:
        print(path.relative_to(ROOT))


if __name__ == "__main__":
    main()
