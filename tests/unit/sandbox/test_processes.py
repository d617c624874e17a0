import os
import socket
import subprocess
import time

import psutil
import pytest

from kueuebench.sandbox import ports
from kueuebench.sandbox.folder import Folder
from kueuebench.sandbox.processes import Processes


@pytest.fixture
def processes(tmp_path):
    processes = Processes(Folder(tmp_path))
    yield processes
    processes.stop(processes.names(), grace=0)


def test_a_process_that_ignores_sigterm_is_killed_and_reaped(processes):
    processes.start("stubborn", ["sh", "-c", "trap '' TERM; echo deaf; exec sleep 60"], os.environ)
    while not processes.log_tail("stubborn"):
        time.sleep(0.01)
    pid = processes.pid("stubborn")
    assert psutil.pid_exists(pid)
    processes.stop(["stubborn"], grace=0.1)
    assert not psutil.pid_exists(pid)
    assert processes.names() == []


def test_a_pid_that_another_process_now_has_is_not_signalled(processes, tmp_path):
    processes.start("etcd", ["sleep", "60"], os.environ)
    earlier_birth = (tmp_path / "pids/etcd.birth").read_text().split(" ", 1)[1]
    processes.stop(["etcd"])
    time.sleep(0.03)  # Start times are in hundredths of a second.
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as bystander:
        (tmp_path / "pids/etcd.pid").write_text(f"{bystander.pid}\n")
        (tmp_path / "pids/etcd.birth").write_text(f"{bystander.pid} {earlier_birth}")
        processes.stop(["etcd"])
        survived = bystander.poll() is None
        bystander.kill()
    assert survived


def test_a_reserved_port_takes_a_server_but_not_another_reservation():
    with ports.reserved(["a", "b"]) as picked:
        assert picked["a"] != picked["b"]
        with socket.socket() as rival, pytest.raises(OSError, match="in use"):
            rival.bind(("127.0.0.1", picked["a"]))
        with socket.create_server(("127.0.0.1", picked["a"])) as server:
            assert server.getsockname()[1] == picked["a"]
