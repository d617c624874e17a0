"""How simulated nodes and pods behave, as KWOK Stages.

KWOK picks at random among the Stages that match, so the selectors exclude each other.
"""

from kueuebench.api.names import DURATION_ANNOTATION, GROUP, Json
from kueuebench.sandbox.folder import LOOPBACK

SIMULATE_ANNOTATION = f"{GROUP}/simulate"
MISSING_IMAGE = "does-not-exist"
LEAST_MEMORY_BYTES = 8 * 2**20
FAULT_DELAY_MS = 200

# Selectors are jq.
_ASKED = f'.metadata.annotations["{SIMULATE_ANNOTATION}"]'
_DURATION = f'.metadata.annotations["{DURATION_ANNOTATION}"]'
_LIVE = ".metadata.deletionTimestamp == null"
_PENDING = f'{_LIVE} and .status.phase == "Pending"'
_RUNNING = f'{_LIVE} and .status.phase == "Running"'
_ENDED = '(.status.phase == "Succeeded" or .status.phase == "Failed")'
_WAITING = ".status.containerStatuses[0].state.waiting.reason"
_NO_IMAGE = f'({_ASKED} == "ImagePullBackOff" or any(.spec.containers[]; .image | contains("{MISSING_IMAGE}")))'
# Suffixes that are not listed are those of a petabyte and more.
_BYTES = """(capture("^(?<n>[0-9.]+(e-?[0-9]+)?)(?<unit>.*)$") | (.n | tonumber) * ({"n": 1e-9, "u": 1e-6, "m": 1e-3,
    "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 1024, "Mi": 1048576, "Gi": 1073741824,
    "Ti": 1099511627776}[.unit] // 1e15))"""
# A limit of 0 is no limit.
_STARVED = f"any(.spec.containers[].resources.limits.memory // empty | {_BYTES}; . > 0 and . < {LEAST_MEMORY_BYTES})"
_ERROR = f'({_ASKED} == "Error")'
_OOM = f'({_ASKED} == "OOMKilled" or {_STARVED})'

# Patches are Go templates of the status.
_NODE_READY = f"""
phase: Running
addresses: [{{type: InternalIP, address: {LOOPBACK}}}]
nodeInfo: {{kubeletVersion: kwok, operatingSystem: linux}}
conditions:
- type: Ready
  status: "True"
  reason: KubeletReady
  lastHeartbeatTime: {{{{ Now | Quote }}}}
  lastTransitionTime: {{{{ Now | Quote }}}}
"""
_POD = """
{{ $now := Now | Quote }}
{{ $began := or .status.startTime Now | Quote }}
phase: <phase>
startTime: {{ $began }}
conditions:
- {type: Initialized, status: "True", lastTransitionTime: {{ $began }} }
- {type: ContainersReady, status: "<Ready>", lastTransitionTime: {{ $now }} }
- {type: Ready, status: "<Ready>", lastTransitionTime: {{ $now }} }
containerStatuses:
{{ range .spec.containers }}
- name: {{ .name | Quote }}
  image: {{ .image | Quote }}
  ready: <ready>
  started: <ready>
  restartCount: 0
  state: <state>
{{ end }}
"""
_ADDRESSES = f"""
hostIP: {LOOPBACK}
podIP: {{{{ PodIPWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace | Quote }}}}
"""


def _status(phase: str, state: str) -> str:
    ready = str(phase == "Running")
    text = _POD.replace("<phase>", phase).replace("<state>", state)
    return text.replace("<Ready>", ready).replace("<ready>", ready.lower())


def _waiting(reason: str) -> str:
    return _status("Pending", f'{{waiting: {{reason: {reason}, message: "simulated: the image cannot be pulled"}} }}')


def _ended(reason: str, code: int) -> str:
    times = "startedAt: {{ $began }}, finishedAt: {{ $now }}"
    state = f"{{terminated: {{reason: {reason}, exitCode: {code}, {times} }} }}"
    return _status("Failed" if code else "Succeeded", state)


def _patch(template: str) -> Json:
    return {"patch": {"subresource": "status", "root": "status", "type": "strategic", "template": template}}


def _stage(name: str, when: str, *steps: Json, delay: Json | None = None, kind: str = "Pod") -> Json:
    spec = {
        "resourceRef": {"apiGroup": "v1", "kind": kind},
        "selector": {"matchExpressions": [{"jq": {"key": when, "operator": "In", "values": ["true"]}}]},
        "steps": list(steps),
    }
    return {
        "apiVersion": "kwok.x-k8s.io/v1alpha1",
        "kind": "Stage",
        "metadata": {"name": name},
        "spec": spec | ({"delay": delay} if delay else {}),
    }


def documents() -> list[Json]:
    """KWOK's whole configuration file."""
    shortly = {"durationMilliseconds": FAULT_DELAY_MS}
    failed_pull = {"event": {"type": "Warning", "reason": "Failed", "message": "Failed to pull image (simulated)"}}
    # KWOK applies no defaults to a file like this.
    options = {
        "enableDebuggingHandlers": False,
        "enableProfilingHandler": False,
        "podPlayStageParallelism": 16,
        "nodePlayStageParallelism": 4,
        "nodeLeaseParallelism": 4,
        "podsOnNodeSyncParallelism": 1,
    }
    return [
        {"apiVersion": "config.kwok.x-k8s.io/v1alpha1", "kind": "KwokConfiguration", "options": options},
        _stage("node-join", 'any(.status.conditions[]?; .type == "Ready") | not', _patch(_NODE_READY), kind="Node"),
        _stage(
            "pod-start",
            f"{_PENDING} and ({_NO_IMAGE} | not)",
            _patch(_status("Running", "{running: {startedAt: {{ $now }} } }") + _ADDRESSES),
        ),
        _stage(
            "pod-pull-fails",
            f"{_PENDING} and {_WAITING} == null and {_NO_IMAGE}",
            _patch(_waiting("ErrImagePull")),
            failed_pull,
        ),
        _stage(
            "pod-pull-backs-off",
            f'({_PENDING} and {_WAITING} == "ErrImagePull" and {_NO_IMAGE}) or ({_RUNNING} and {_NO_IMAGE})',
            _patch(_waiting("ImagePullBackOff")),
            delay=shortly,
        ),
        _stage("pod-fails", f"{_RUNNING} and {_ERROR} and ({_NO_IMAGE} | not)", _patch(_ended("Error", 1))),
        _stage(
            "pod-out-of-memory",
            f"{_RUNNING} and {_OOM} and ({_ERROR} or {_NO_IMAGE} | not)",
            _patch(_ended("OOMKilled", 137)),
            delay=shortly,
        ),
        _stage(
            "pod-succeeds",
            f"{_RUNNING} and {_DURATION} != null and ({_ERROR} or {_NO_IMAGE} or {_OOM} | not)",
            _patch(_ended("Completed", 0)),
            delay={"durationFrom": {"jq": {"expression": _DURATION}}},
        ),
        # As under a kubelet, a deleted pod reaches a final phase before it goes. Some Jobs wait for that.
        _stage("pod-is-stopped", f"({_LIVE} or {_ENDED}) | not", _patch(_ended("Error", 143))),
        _stage(
            "pod-goes",
            f"({_LIVE} | not) and {_ENDED} and .metadata.deletionGracePeriodSeconds != 0",
            {"delete": True},
        ),
    ]
