import importlib.util
import sys

import pytest

from kueuebench.api.errors import UserError
from kueuebench.sandbox import Options, Sandbox, operator_settings
from kueuebench.sandbox.folder import Folder
from tests.unit.setups.files import TEAM


@pytest.mark.parametrize("name", ["kubeconfig", "sandbox.json"])
def test_a_foreign_folder_is_left_as_it_is(tmp_path, name):
    (tmp_path / name).write_text("mine")
    sandbox = Sandbox(tmp_path)
    for command in (sandbox.up, sandbox.down, sandbox.status, lambda: sandbox.restart("kueue")):
        with pytest.raises(UserError, match="--dir"):
            command()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "mine"}


@pytest.mark.parametrize("below", ["", "below"])
def test_a_file_is_no_folder(tmp_path, below):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(UserError, match="--dir"):
        Sandbox(tmp_path / "file" / below).up()


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"nodes": 0}, "--nodes"),
        ({"nodes": 5001}, "--nodes"),
        ({"kueue_qps": 0}, "--kueue-qps"),
        ({"kueue_binary": __file__}, "--kueue-binary"),
        ({"kueue_version": "latest"}, "--kueue-version"),
        ({"kueue_version": "v0.19.2", "kueue_binary": __file__}, "drop one"),
        ({"kueue_manifests": __file__}, "goes with --kueue-binary"),
        ({"kueue_binary": sys.executable, "kueue_manifests": TEAM / "queues.yaml"}, "lacks Kueue's CRDs"),
        ({"admission_check_delay": "5"}, "--admission-check-delay"),
        ({"setup": (TEAM / "absent",)}, "No such file"),
    ],
)
def test_bad_options_are_refused_before_anything_is_made(tmp_path, options, flag):
    with pytest.raises(UserError, match=flag):
        Sandbox(tmp_path / "new").up(Options(**options))
    assert not (tmp_path / "new").exists()


def test_a_missing_extra_gives_the_pip_command(tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "rattler" else find(name))
    with pytest.raises(UserError, match=r"pip install 'kueuebench\[sandbox\]'"):
        Sandbox(tmp_path).up()


@pytest.mark.parametrize("text", ["paused: [", "- a list"])
def test_broken_operator_settings_are_reported_and_kept(tmp_path, text):
    folder = Folder(tmp_path)
    folder.settings_file.write_text(text)
    with pytest.raises(UserError, match=r"operator\.yaml is not"):
        operator_settings.update(folder, {"kueue": {"clientQps": 5}})
    assert folder.settings_file.read_text() == text
