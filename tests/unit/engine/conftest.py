import logging

import pytest

from tests.simulation import with_operator


@pytest.fixture
async def operator(cluster, tmp_path, caplog):
    """Whatever it logs as an error fails the test."""
    async with with_operator.running(cluster, tmp_path) as operator:
        yield operator
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []
