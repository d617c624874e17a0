"""What a user chose or edited outlasts `down` and `up`, or is said to be replaced and is kept in a copy."""

import json
from dataclasses import fields, replace
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from kueuebench.api.errors import UserError
from kueuebench.cli.main import app
from kueuebench.sandbox import Options, Sandbox, components, operator_settings
from kueuebench.sandbox.folder import PORTS, Folder, State
from kueuebench.sandbox.install import Programs


def state(first_port=1000, **options):
    programs = Programs(**{field.name: Path("unused") for field in fields(Programs)})
    ports = {name: first_port + offset for offset, name in enumerate(PORTS)}
    return State(options=Options(**options), programs=programs, ports=ports)


def write_config(folder, name, state):
    said = []
    components.write_config(name, Folder(folder), state, said.append)
    return "\n".join(said)


@pytest.fixture
def kueue(tmp_path):
    assert write_config(tmp_path, "kueue", state()) == ""
    return tmp_path / "config/kueue.yaml"


def edit(file, change):
    documents = list(yaml.safe_load_all(file.read_text()))
    change(*documents)
    file.write_text(yaml.safe_dump_all(documents))


def test_files_that_nobody_edited_follow_ports_and_options_in_silence(tmp_path):
    later = state(2000, kueue_qps=7, slow_nodes=True)
    for name in ("kueue", "scheduler", "nodes"):
        file = tmp_path / f"config/{name}.yaml"
        assert write_config(tmp_path, name, state()) + write_config(tmp_path, name, later) == ""
        rewritten = file.read_text()
        file.unlink()
        write_config(tmp_path, name, later)
        assert file.read_text() == rewritten


def test_what_was_added_changed_or_removed_stays_while_the_ports_move(tmp_path, kueue):
    def change(config):
        config["waitForPodsReady"] = {"timeout": "1m"}
        config["metrics"]["enableClusterQueueResources"] = False
        del config["controller"]

    edit(kueue, change)
    for port in (2000, 3000):
        assert write_config(tmp_path, "kueue", state(port)) == f"Keeping your edits in {kueue}"
        config = yaml.safe_load(kueue.read_text())
        assert config["waitForPodsReady"] == {"timeout": "1m"} and "controller" not in config
        assert config["metrics"] == {
            "bindAddress": state(port).address("kueue-metrics"),
            "enableClusterQueueResources": False,
        }
    assert not list(kueue.parent.glob("*.old-*"))


@pytest.mark.parametrize(
    ("change", "options", "named"),
    [
        (lambda config: config["clientConnection"].update(qps=5), {}, "clientConnection.qps"),
        (lambda config: config.pop("clientConnection"), {}, "clientConnection"),
        (lambda config: config["clientConnection"].update(burst=5), {"kueue_qps": 30}, "clientConnection.burst"),
    ],
)
def test_an_edit_that_cannot_stay_is_named_and_saved(tmp_path, kueue, change, options, named):
    for number in (1, 2):
        write_config(tmp_path, "kueue", state())
        edit(kueue, change)
        edited = kueue.read_text()
        later = state(**options)
        assert f"edits to {named}; the old file is kueue.yaml.old-{number}" in write_config(tmp_path, "kueue", later)
        assert kueue.with_name(f"kueue.yaml.old-{number}").read_text() == edited
        qps = later.options.kueue_qps
        assert yaml.safe_load(kueue.read_text())["clientConnection"] == {"qps": qps, "burst": 2 * qps}


def test_comments_stay_until_a_rewrite_and_are_then_saved(tmp_path, kueue):
    commented = "# mine\n" + kueue.read_text()
    kueue.write_text(commented)
    assert write_config(tmp_path, "kueue", state()) == "" and kueue.read_text() == commented
    assert "without your comments" in write_config(tmp_path, "kueue", state(2000))
    assert kueue.with_name("kueue.yaml.old-1").read_text() == commented


def test_the_settings_comments_are_saved_too(tmp_path):
    folder, said = Folder(tmp_path), []
    folder.settings_file.write_text("paused: true  # for now\n")
    operator_settings.update(folder, {"kueue": {"clientQps": 5}}, said.append)
    assert yaml.safe_load(folder.settings_file.read_text()) == {"paused": True, "kueue": {"clientQps": 5}}
    assert "operator.yaml.old-1" in said[0] and "for now" in (tmp_path / "operator.yaml.old-1").read_text()


def test_a_stage_of_the_users_outlasts_a_change_to_the_others(tmp_path):
    nodes = tmp_path / "config/nodes.yaml"
    write_config(tmp_path, "nodes", state())
    nodes.write_text("kind: Stage\nmetadata: {name: mine}\n---\n" + nodes.read_text())
    write_config(tmp_path, "nodes", state(slow_nodes=True))
    write_config(tmp_path / "new", "nodes", state(slow_nodes=True))
    slow = list(yaml.safe_load_all((tmp_path / "new/config/nodes.yaml").read_text()))
    assert list(yaml.safe_load_all(nodes.read_text())) == [*slow, {"kind": "Stage", "metadata": {"name": "mine"}}]


def test_a_file_of_an_earlier_release_is_saved(tmp_path):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/kueue.yaml").write_text("fairSharing: {}\n")
    assert "the old file is kueue.yaml.old-1" in write_config(tmp_path, "kueue", state())
    assert (tmp_path / "config/kueue.yaml.old-1").read_text() == "fairSharing: {}\n"


@pytest.mark.parametrize("text", ["health: [", "- a list", "kind: !!bool maybe"])
def test_a_broken_file_is_reported_and_left(tmp_path, kueue, text):
    kueue.write_text(text)
    with pytest.raises(UserError, match=r"kueue\.yaml.*Correct it, or delete it"):
        write_config(tmp_path, "kueue", state())
    assert kueue.read_text() == text


LAST = Options(nodes=4, kueue_qps=50, kueue_binary=Path("mine"), slow_nodes=True)


@pytest.mark.parametrize(
    ("flags", "changes"),
    [
        ("", {}),
        ("--nodes 20 --no-operator", {"nodes": 20, "operator": False}),
        ("--stock-kueue --no-slow-nodes", {"kueue_binary": None, "slow_nodes": False}),
        ("--kueue-version v0.19.2", {"kueue_binary": None, "kueue_version": "v0.19.2"}),
        ("--setup /mine", {"setup": (Path("/mine"),), "nodes": None, "kueue_qps": None}),
        ("--setup /mine --kueue-qps 9", {"setup": (Path("/mine"),), "nodes": None, "kueue_qps": 9}),
    ],
)
def test_up_changes_only_the_options_that_it_is_given(tmp_path, monkeypatch, flags, changes):
    stored = json.loads(state().model_copy(update={"options": replace(LAST, operator=False)}).model_dump_json())
    # As the first release wrote it.
    del stored["options_before"], stored["kueue"]
    for name in ("setup", "kueue_version", "kueue_manifests", "admission_check_delay"):
        del stored["options"][name]
    (tmp_path / "sandbox.json").write_text(json.dumps(stored))
    given = []
    monkeypatch.setattr(Sandbox, "up", lambda self, options, say: given.append(options))
    monkeypatch.setattr("kueuebench.cli.sandbox.clean_up_when_ended", lambda: None)
    CliRunner().invoke(app, ["sandbox", "up", "--dir", str(tmp_path), *flags.split()], catch_exceptions=False)
    assert given == [replace(LAST, **changes)]
