"""Each test process gets a sandbox of its own. If it cannot start, the tests fail."""

import os
from pathlib import Path

import pytest

from kueuebench.sandbox import Options, Sandbox
from tests.e2e import thrift
from tests.e2e.harness import Cluster
from tests.e2e.operator_logs import LOGS


def _folders(item):
    """Where the test may have started operators."""
    fixtures = item.funcargs or {}
    return [fixtures[name] for name in ("tmp_path", "temporary_folder") if name in fixtures]


def _fail_on_tracebacks(folders):
    for folder in folders:
        LOGS.watch_all_in(folder)
    if found := LOGS.new_tracebacks():
        pytest.fail("An operator logged a traceback.\n" + "\n".join(found), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A traceback in an operator's log fails the test, whatever else the test found."""
    try:
        return (yield)
    finally:
        _fail_on_tracebacks(_folders(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    """So does one that the test's fixtures cause as they end."""
    folders = _folders(item)
    try:
        return (yield)
    finally:
        _fail_on_tracebacks(folders)


@pytest.fixture(scope="session", autouse=True)
def temporary_folder(tmp_path_factory):
    """Where the commands that the tests start put their one-off sandboxes, and so the logs that those leave."""
    folder = tmp_path_factory.mktemp("temporary")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(folder))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def _thrifty_sandboxes():
    with pytest.MonkeyPatch.context() as patch:
        thrift.apply(patch)
        yield


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    """KUEUEBENCH_TEST_SANDBOX names one that is already up, to save its start while working on a test."""
    if folder := os.environ.get("KUEUEBENCH_TEST_SANDBOX"):
        yield Sandbox(Path(folder))
        return
    started = Sandbox(tmp_path_factory.mktemp("sandbox"))
    started.up(Options(), print)
    Cluster(started).ignore_the_host()
    yield started
    started.down()


@pytest.fixture(scope="session")
def cluster(sandbox):
    return Cluster(sandbox)


@pytest.fixture
def tenant(cluster):
    return cluster.tenant()
