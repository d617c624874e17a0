import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kueuebench.api.errors import UserError
from kueuebench.sandbox import cache, install


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("KUEUEBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fill(folder):
    (folder / "program").write_text("whole")


def test_a_second_installer_waits_and_does_not_fill_again(root):
    filling, waiting = threading.Event(), threading.Event()

    def slow(folder):
        fill(folder)
        filling.set()
        assert waiting.wait(10)
        assert not (root / "tool").exists()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(cache.entry, "tool", slow, cache.silent)
        assert filling.wait(10)
        second = cache.entry("tool", lambda _: pytest.fail("filled twice"), lambda _: waiting.set())
        assert first.result() == second == root / "tool"


def test_an_installer_that_is_killed_leaves_no_entry_and_no_lock(root):
    script = (
        "import os; from kueuebench.sandbox import cache;"
        "cache.entry('tool', lambda folder: ((folder / 'half').touch(), os._exit(9)), print)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert not cache.has("tool")
    assert (cache.entry("tool", fill, cache.silent) / "program").read_text() == "whole"
    assert not list(root.rglob("half"))


def test_an_unusable_cache_names_the_override(root):
    root.write_text("a file")
    with pytest.raises(UserError, match="KUEUEBENCH_CACHE"):
        cache.entry("tool", fill, cache.silent)


def fake_go(tmp_path, monkeypatch, version, build="exit 0"):
    go = tmp_path / "go"
    go.write_text(f'#!/bin/sh\nif [ "$1" = version ]; then echo "go version {version} linux/amd64"; else {build}; fi\n')
    go.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    monkeypatch.setattr(install, "conda_tool", lambda package, binary, say: tmp_path / "conda" / binary)
    return go


@pytest.mark.parametrize(("version", "used"), [("go1.26.0", True), ("go1.100", True), ("go1.9.7", False), ("", False)])
def test_the_go_on_path_is_used_only_if_new_enough(tmp_path, monkeypatch, version, used):
    go = fake_go(tmp_path, monkeypatch, version)
    assert install.go() == (go if used else tmp_path / "conda" / "go")


def test_a_build_is_announced_shows_progress_and_reports_its_failure(tmp_path, monkeypatch):
    fake_go(tmp_path, monkeypatch, "go1.26.0", "echo 'go: downloading a v1'; echo a/b; sleep 0.5; echo no room; exit 3")
    monkeypatch.setattr(install, "PROGRESS_SECONDS", 0.1)
    said = []
    with pytest.raises(UserError, match=r"(?s)Building etcd v3\S+ failed with exit code 3.*no room"):
        install.programs(None, said.append)
    assert "7 min" in said[0]
    assert any("clean -cache -modcache" in line for line in said)
    assert any("1 modules downloaded, 1 packages compiled" in line for line in said)
    assert not cache.has(install.ETCD.entry)
