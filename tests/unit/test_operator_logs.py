"""The guard by which a traceback in an operator's log fails an end-to-end test."""

import subprocess
import sys
import tempfile
from pathlib import Path

from kueuebench.cli import one_off
from tests.e2e.operator_logs import TRACEBACK, OperatorLogs

ROOT = Path(__file__).parents[2]
TESTS = """
def test_before(tmp_path):
    (tmp_path / "operator.log").write_text("all is well\\n")

def test_guilty(tmp_path):
    (tmp_path / "operator.log").write_text("Traceback (most recent call last):\\nKeyError: 'x'\\n")

def test_after():
    assert True
"""


def test_only_the_test_that_caused_a_traceback_fails(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    (tmp_path / "test_three.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "tests.e2e.conftest", "-rf", f"--basetemp={tmp_path / 'base'}"]
    done = subprocess.run([*command, tmp_path / "test_three.py"], cwd=ROOT, capture_output=True, text=True)
    assert "1 failed, 2 passed" in done.stdout and "::test_guilty" in done.stdout and "KeyError: 'x'" in done.stdout


def test_a_traceback_is_found_once_even_if_a_look_cuts_its_line(tmp_path):
    log, logs = tmp_path / "operator.log", OperatorLogs()
    log.write_bytes(TRACEBACK + b" of an earlier day\n")
    logs.watch(log)
    with log.open("ab", buffering=0) as file:
        file.write(TRACEBACK[:10])
        assert logs.new_tracebacks() == []
        file.write(TRACEBACK[10:] + b"\nKeyError\n")
    (found,) = logs.new_tracebacks()
    assert "KeyError" in found and logs.new_tracebacks() == []


def test_a_one_off_sandbox_keeps_its_operators_log_only_for_a_traceback(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    log, logs = tmp_path / "log", OperatorLogs()
    log.write_text("all is well\n")
    one_off.keep_if_it_has_errors(log)
    assert list(tmp_path.iterdir()) == [log]
    log.write_bytes(TRACEBACK + b"\n")
    one_off.keep_if_it_has_errors(log)
    logs.watch_all_in(tmp_path)
    (found,) = logs.new_tracebacks()
    assert found.partition(":")[0] in capsys.readouterr().err
