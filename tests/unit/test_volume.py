"""Runs end and are deleted while another run's preflight counts the namespace's bytes."""

import os
import shutil

import pytest

from kueuebench.artifacts.volume import Volume


@pytest.mark.parametrize("doomed", ["old", "old/parts"])
def test_a_folder_that_goes_while_it_is_counted_is_left_out(tmp_path, monkeypatch, doomed):
    for name, size in {"team/kept/parts/a": 3, "team/kept/b": 4, "team/old/parts/c": 50, "other/run/d": 600}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(bytes(size))
    volume, scandir = Volume(tmp_path), os.scandir
    assert (volume.used("team"), volume.used("new")) == (57, 0)

    def remove_then_scan(folder):
        if str(folder) == str(tmp_path / "team" / doomed):
            shutil.rmtree(folder)
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", remove_then_scan)
    assert volume.used("team") == 7
