"""Each test process gets a sandbox of its own. If it cannot start, the tests fail."""

import os
from pathlib import Path

import pytest

from kueuebench.sandbox import Options, Sandbox
from tests.e2e.harness import Cluster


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
