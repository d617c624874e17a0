import asyncio
import random

import pytest

from tests.simulation import clock
from tests.simulation.cluster import Cluster


@pytest.fixture
async def virtual_time():
    """The test, and the fixtures that ask for this one, run in virtual time. An error in a timer fails the test."""
    errors = []

    def note(loop, context):
        if "handle" in context:
            errors.append(context["exception"])
        loop.default_exception_handler(context)

    asyncio.get_running_loop().set_exception_handler(note)
    random.seed(0)
    with clock.virtual_time():
        yield
    if errors:
        raise errors[0]


@pytest.fixture
async def cluster(virtual_time):
    """A simulated cluster whose namespace `team` has the LocalQueue `bench`, with 4 CPUs of its own."""
    cluster = Cluster()
    cluster.add_tenant("team")
    return cluster
