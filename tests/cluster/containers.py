"""A witness of when each container really started and exited: containerd's own events, to the microsecond."""

import json
import re
import subprocess
from datetime import datetime

_SANDBOX = re.compile(r"RunPodSandbox for &PodSandboxMetadata\{Name:([^,]+),.* returns sandbox id \W+(\w+)")
_CONTAINER = re.compile(
    r"within sandbox \W+(\w+)\W+ for &ContainerMetadata\{Name:load,.* returns container id \W+(\w+)"
)
_EVENT = re.compile(r"(\S+ \S+) \+0000 UTC k8s.io /tasks/(start|exit) (\{.*\})")


def _microseconds(text):
    return round(datetime.fromisoformat(text).timestamp() * 1_000_000)


class Containers:
    def __init__(self, plane):
        self._log, self._events = plane.log("containerd"), plane.log("containerd-events")

    def __enter__(self):
        with self._events.open("w") as file:
            self._process = subprocess.Popen(["ctr", "--namespace=k8s.io", "events"], stdout=file)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def times(self):
        """By pod: when its load started and exited."""
        log = self._log.read_text()
        pod_of = {sandbox: pod for pod, sandbox in _SANDBOX.findall(log)}
        pods = {container: pod_of[sandbox] for sandbox, container in _CONTAINER.findall(log)}
        found = {}
        for at, kind, text in _EVENT.findall(self._events.read_text()):
            event = json.loads(text)
            if pod := pods.get(event["container_id"]):
                found.setdefault(pod, {})[kind] = _microseconds(event.get("exited_at") or f"{at}Z")
        return found
