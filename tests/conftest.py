import pytest
from hypothesis import HealthCheck, settings

from tests.loopback import tls_server

pytest.register_assert_rewrite("tests.e2e.harness")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def server():
    """A scripted TLS server on loopback."""
    with tls_server() as started:
        yield started
