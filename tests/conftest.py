import gc

import pytest
from hypothesis import HealthCheck, settings

from tests.loopback import tls_server

pytest.register_assert_rewrite("tests.e2e.harness")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# The end-to-end files that take over a minute and a half, by `pytest --durations`.
LONG_FILES = [
    *("test_api_faults", "test_teams", "test_advice", "test_disturbances", "test_diagnosis", "test_experiments"),
    *("test_verdict", "test_scenarios", "test_replay", "test_setups", "test_baseline", "test_restarts"),
    *("test_sandbox", "test_chart", "test_protection", "test_kueues_faults"),
]


def pytest_collection_modifyitems(items):
    """Long files go first, so that the workers end together. Unit tests go between, while the others wait for Jobs."""
    files = list(dict.fromkeys(item.path for item in items))
    unit = [file for file in files if file.parent.name != "e2e"]
    long = [file for name in LONG_FILES for file in files if file.stem == name and file not in unit]
    end_to_end = long + [file for file in files if file not in unit + long]
    places = {file: position / len(tier) for tier in (end_to_end, unit) for position, file in enumerate(tier)}
    items.sort(key=lambda item: places[item.path])


def pytest_collection_finish():
    """Otherwise every full garbage collection walks through all the tests and modules."""
    gc.freeze()


@pytest.fixture
def server():
    """A scripted TLS server on loopback."""
    with tls_server() as started:
        yield started
