"""The namespaces that hold the test cluster: their names and addresses, and how a command is run in them."""

import os
import subprocess
from pathlib import Path

from tests.e2e.harness import eventually

NODE_NAME = "real-0"
NODE_IP = "10.99.0.1"
POD_RANGE = "10.99.0.0/24"
SERVICE_RANGE = "10.96.0.0/16"
APISERVER_SERVICE_IP = "10.96.0.1"
FOLDER_VARIABLE = "KUEUEBENCH_TEST_CLUSTER"
_NAMESPACES = ["--user", "--mount", "--net", "--uts", "--ipc", "--cgroup", "--pid"]


def run(folder, command, environment):
    """The command's exit code. Nothing that it started outlives it."""
    own = {FOLDER_VARIABLE: folder, "HOME": folder / "home", "TMPDIR": folder / "tmp"}
    own |= {"NODE_NAME": NODE_NAME, "NODE_IP": NODE_IP, "PYTHONDONTWRITEBYTECODE": "1"}
    unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--keep-caps", "--propagation=private"]
    script = Path(__file__).with_name("world.sh")
    with subprocess.Popen([*unshare, script, folder, *command], env=environment | own) as process:
        try:
            about = Path(f"/proc/{process.pid}")
            eventually(lambda: (about / "ns/user").readlink() != Path("/proc/self/ns/user").readlink(), every=0.02)
            for name in ("uid_map", "gid_map"):
                (about / name).write_text("0 0 65536")
            return process.wait()
        finally:
            process.kill()


def folder():
    """The one writable folder. It refuses outside the namespaces, where a kubelet would change the host."""
    assert FOLDER_VARIABLE in os.environ and os.uname().nodename == NODE_NAME, "run these tests by `make test-cluster`"
    return Path(os.environ[FOLDER_VARIABLE])
