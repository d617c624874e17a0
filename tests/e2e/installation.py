"""Stands in for the kubelet, which the sandbox lacks: runs the operator as an installed Deployment describes it."""

import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import requests
import yaml

from tests.e2e.harness import eventually
from tests.e2e.operator_logs import LOGS

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "kueuebench"
POD_NAME = "kueuebench-0"


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1500, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def kueue_metrics_url(sandbox):
    return yaml.safe_load(sandbox.settings_file.read_text())["kueue"]["metricsUrl"]


class Pod:
    """The Deployment's container, with a folder for each of its volumes. It listens on a free port of 127.0.0.1."""

    def __init__(self, deployment, folder):
        self.spec = deployment["spec"]["template"]["spec"]
        (self.container,) = self.spec["containers"]
        self.args = [arg.replace("$(POD_NAME)", POD_NAME) for arg in self.container["args"]]
        self.folder, self.log = folder, folder / "operator.log"
        LOGS.watch(self.log)
        self.mounts = {mount["mountPath"]: folder / mount["name"] for mount in self.container["volumeMounts"]}
        for volume in self.mounts.values():
            volume.mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = requests.Session()
        self.http.trust_env = False
        self._versions = 0

    def outside(self, path):
        """Where a path of the container is. It must be on a volume, as the root is read-only."""
        (mount,) = (mount for mount in self.mounts if Path(path).is_relative_to(mount))
        return self.mounts[mount] / Path(path).relative_to(mount)

    def project(self, config_map, *, in_container=False):
        """Writes the settings as the kubelet does: into a new folder, to which it then turns a link."""
        file = self.outside(self.args[self.args.index("--config") + 1])
        settings = yaml.safe_load(config_map["data"][file.name])
        assert settings["listen"] == {"host": "0.0.0.0", "port": self.container["ports"][0]["containerPort"]}
        settings["listen"] = {"host": "127.0.0.1", "port": self.port}
        self.artifacts = self.outside(settings["artifactsDir"])
        if not in_container:
            settings["artifactsDir"] = str(self.artifacts)
        self._versions += 1
        version = file.with_name(f"..{self._versions}")
        version.mkdir()
        (version / file.name).write_text(yaml.safe_dump(settings))
        file.with_name("..new").symlink_to(version.name)
        file.with_name("..new").replace(file.with_name("..data"))
        if not file.is_symlink():
            file.symlink_to(f"..data/{file.name}")

    def passes(self, probe):
        try:
            return self.http.get(self.url + self.container[probe]["httpGet"]["path"], timeout=10).ok
        except requests.ConnectionError:
            return False

    @contextmanager
    def running(self, command, env=None):
        with self.log.open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, stdin=subprocess.DEVNULL, env=os.environ | (env or {})
            )
        try:
            eventually(lambda: process.poll() is not None or self.passes("readinessProbe"), timeout=120)
            assert process.poll() is None, self.log.read_text()
            assert self.passes("startupProbe") and self.passes("livenessProbe")
            yield
        finally:
            if process.poll() is None:
                # buildah does not pass the signal on, so it goes to the operator itself.
                started = psutil.Process(process.pid)
                [started, *started.children(recursive=True)][-1].terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
        assert process.returncode == 0, self.log.read_text()
