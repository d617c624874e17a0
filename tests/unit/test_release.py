"""What `make dist` builds works outside the checkout, and the workflows are sound."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
import yaml

from kueuebench import __version__
from kueuebench.api import names
from kueuebench.api.errors import UserError
from kueuebench.sandbox import conda_tool
from tools import dist
from tools.chart import ROOT, helm

IMAGE = "registry.example.org:5000/team/kueuebench"
WORKFLOWS = ROOT / ".github/workflows"
RELEASE = yaml.safe_load((WORKFLOWS / "release.yaml").read_text())


def run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The files by their suffix."""
    return {path.suffix: path for path in dist.build(tmp_path_factory.mktemp("dist"), IMAGE)}


def test_the_release_attaches_the_files_that_are_built(built):
    script = RELEASE["jobs"]["publish"]["steps"][-1]["run"].replace("$VERSION", __version__)
    written = {path.name for path in built[".whl"].parent.iterdir()}
    assert set(re.findall(r"dist/([\w.-]+)", script)) == written == {path.name for path in built.values()}


def test_the_wheel_holds_every_file_of_the_package(built):
    source = ROOT / "operator"
    files = [path for path in (source / "kueuebench").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    with zipfile.ZipFile(built[".whl"]) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {str(path.relative_to(source)) for path in files}
    assert {"kueuebench/py.typed", "kueuebench/sandbox/pins/kueue/go.sum"} <= held


def test_the_wheel_finds_its_templates_and_pins_outside_the_checkout(built, tmp_path):
    shutil.unpack_archive(built[".whl"], tmp_path, "zip")
    code = (
        "import jinja2; from kueuebench.sandbox import install;"
        "print(install.PINS, install.KUEUE.entry, *jinja2.PackageLoader('kueuebench.report').list_templates())"
    )
    done = run(sys.executable, "-c", code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.stdout.startswith(f"{tmp_path}/kueuebench/sandbox/pins kueue-v"), done.stdout
    assert {"report.html", "style.css"} <= set(done.stdout.split())


def test_the_manifest_is_the_namespace_and_then_what_the_packaged_chart_installs(built):
    def specs(objects):
        return {(item["kind"], item["metadata"]["name"]): item | {"metadata": None} for item in objects if item}

    namespace, *objects = yaml.load_all(built[".yaml"].read_text(), yaml.CSafeLoader)
    assert (namespace["kind"], namespace["metadata"]["name"]) == ("Namespace", names.SYSTEM_NAMESPACE)
    rendered = run(helm(), "template", names.OPERATOR, built[".tgz"], "-n", names.SYSTEM_NAMESPACE, check=True)
    installed = specs(objects)
    assert installed == specs(yaml.load_all(rendered.stdout, yaml.CSafeLoader))
    assert [kind for kind, _ in installed].count("CustomResourceDefinition") == 2
    (container,) = installed["Deployment", names.OPERATOR]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"{IMAGE}:{__version__}"
    with tarfile.open(built[".tgz"]) as chart:
        assert b"build the Dockerfile" not in chart.extractfile("kueuebench/values.yaml").read()


@pytest.mark.parametrize("image", ["kueuebench:1.0", "example.org/Team/kueuebench", "/kueuebench", "https://a.test/b"])
def test_a_name_that_no_registry_would_take_is_refused(image, tmp_path):
    with pytest.raises(UserError, match="in lower case without a tag"):
        dist.build(tmp_path, image)


def test_a_new_version_is_not_built_with_the_old_chart(tmp_path, monkeypatch):
    monkeypatch.setattr(dist, "__version__", "99.0.0")
    with pytest.raises(UserError, match="run `make generate`"):
        dist.build(tmp_path)
    assert not list(tmp_path.iterdir())


def actionlint(*files):
    """With its own shellcheck, so that the answer does not depend on what is on PATH."""
    program, shellcheck = conda_tool("actionlint==1.7.12", "actionlint"), conda_tool("shellcheck==0.11.0", "shellcheck")
    return run(program, f"-shellcheck={shellcheck}", "-pyflakes=", "-no-color", *files, cwd=ROOT)


def test_actionlint_accepts_the_workflows():
    done = actionlint(*WORKFLOWS.iterdir())
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("needs.check.outputs.version", "needs.check.outputs.tag", 'property "tag" is not defined'),
        ("platforms: linux", "platform: linux", 'input "platform" is not defined'),
        ('"oci://$REGISTRY/charts"', "oci://$REGISTRY/charts", "SC2086"),
    ],
)
def test_actionlint_refuses_a_mistake(tmp_path, right, wrong, said):
    (tmp_path / "release.yaml").write_text((WORKFLOWS / "release.yaml").read_text().replace(right, wrong))
    done = actionlint(tmp_path / "release.yaml")
    assert done.returncode == 1 and said in done.stdout


def check_step(name, **variables):
    """Runs the workflow's own script. It has the standard library alone there, hence -S."""
    (script,) = (step["run"] for step in RELEASE["jobs"]["check"]["steps"] if step.get("id") == name)
    python = f'python3() {{ "{sys.executable}" -S "$@"; }}\n'
    return run("bash", "-eo", "pipefail", "-c", python + script, cwd=ROOT, env=os.environ | variables)


def test_only_the_tag_of_the_version_is_released(tmp_path):
    output = tmp_path / "output"
    refused = check_step("version", GITHUB_REF_NAME=f"v{__version__}1", GITHUB_OUTPUT=str(output))
    assert refused.returncode == 1 and f"Tag v{__version__}," in refused.stdout and not output.exists()
    assert check_step("version", GITHUB_REF_NAME=f"v{__version__}", GITHUB_OUTPUT=str(output)).returncode == 0
    assert output.read_text() == f"version={__version__}\n"


def test_a_release_needs_a_registry_and_passing_tests():
    whole = {"REGISTRY": "registry.example.org/team", "REGISTRY_USERNAME": "robot", "HAS_PASSWORD": "true"}
    assert check_step("registry", **whole).returncode == 0
    assert [check_step("registry", **whole | {name: ""}).returncode for name in whole] == [1, 1, 1]
    assert set(RELEASE["jobs"]["publish"]["needs"]) == {"check", "test"}
