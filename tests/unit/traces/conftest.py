import pytest

from kueuebench.traces import reading


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a trace, from a file whose name says nothing of its format."""

    def read_content(content, queues=("team/main",), **flags):
        path = tmp_path / "trace"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return reading.read(path, reading.Flags(**flags), list(queues))

    return read_content
