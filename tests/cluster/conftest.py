from types import SimpleNamespace

import pytest

from tests.cluster import node
from tests.cluster.containers import Containers
from tests.e2e.harness import Cluster


@pytest.fixture(scope="session")
def plane():
    return node.start_cluster()


@pytest.fixture(scope="session")
def cluster(plane):
    return Cluster(SimpleNamespace(kubeconfig=plane.kubeconfig, kubeconfig_of=plane.kubeconfig_of, kubectl="kubectl"))


@pytest.fixture(scope="session")
def containers(plane):
    with Containers(plane) as witness:
        yield witness
