"""How simulated nodes and pods behave, as KWOK Stages.

KWOK picks at random among the Stages that match, so the selectors exclude each other.
"""

from kueuebench.api.names import DURATION_ANNOTATION, GROUP, STOP_DELAY_ANNOTATION, Json
from kueuebench.sandbox.folder import LOOPBACK

SIMULATE_ANNOTATION = f"{GROUP}/simulate"
MISSING_IMAGE = "does-not-exist"
LEAST_MEMORY_BYTES = 8 * 2**20
FAULT_DELAY_MS = 200
# Slow nodes take as long as a kubelet did on two busy cores.
START_MS = (1000, 2000)
EXIT_REPORT_MS = 2500
STOP_MS = 3000

# Selectors are jq.
_ASKED = f'.metadata.annotations["{SIMULATE_ANNOTATION}"]'
_DURATION = f'.metadata.annotations["{DURATION_ANNOTATION}"]'
_STOP_DELAY = f'.metadata.annotations["{STOP_DELAY_ANNOTATION}"]'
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
_SUCCEEDS = f"{_DURATION} != null and ({_ERROR} or {_NO_IMAGE} or {_OOM} | not)"
_DELETED = f"(({_LIVE} or {_ENDED}) | not)"
_IS_SLOW_TO_STOP = f'({_STOP_DELAY} != null and .status.phase == "Running")'
_STOPPING = f"{_DELETED} and ({_IS_SLOW_TO_STOP} | not)"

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
# Null for a container that never ran.
_STARTED = """{{ $ran := "null" }}{{ range $.status.containerStatuses }}{{ with .state.running }}\
{{ $ran = Quote .startedAt }}{{ end }}{{ end }}{{ $ran }}"""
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


def _running() -> str:
    return _status("Running", "{running: {startedAt: {{ $now }} } }") + _ADDRESSES


def _ago(duration: str) -> str:
    """`duration` is a template expression that gives a Go duration."""
    return f'{{{{ dateInZone "2006-01-02T15:04:05Z" (now | dateModify (print "-" {duration})) "UTC" | Quote }}}}'


def _ended(reason: str, code: int, started: str = _STARTED, finished: str = "{{ $now }}") -> str:
    state = f"{{terminated: {{reason: {reason}, exitCode: {code}, startedAt: {started}, finishedAt: {finished} }} }}"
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


def _after(expression: str) -> Json:
    return {"jq": {"expression": expression}}


def _prompt_life() -> list[Json]:
    """A healthy pod on a node that does and reports everything at once."""
    return [
        _stage("pod-start", f"{_PENDING} and ({_NO_IMAGE} | not)", _patch(_running())),
        _stage(
            "pod-succeeds",
            f"{_RUNNING} and {_SUCCEEDS}",
            _patch(_ended("Completed", 0)),
            delay={"durationFrom": _after(_DURATION)},
        ),
        # As under a kubelet, a deleted pod reaches a final phase before it goes. Some Jobs wait for that.
        _stage("pod-is-stopped", _STOPPING, _patch(_ended("Error", 143))),
    ]


def _slow_life() -> list[Json]:
    """A healthy pod under a kubelet. Go durations add up when they are joined, as in 100ms2500ms."""
    starting = f"{_PENDING} and ({_NO_IMAGE} | not)"
    is_brief = f'({_SUCCEEDS} and ({_DURATION} | test("^[0-9]{{1,3}}ms$")))'
    exits_cleanly = '(.status.phase == "Running" and .spec.containers[0].command[0] == "stress-ng")'
    exited = _ago(f'"{EXIT_REPORT_MS}ms"')
    began_briefly = _ago(f'(index $.metadata.annotations "{DURATION_ANNOTATION}") "{EXIT_REPORT_MS}ms"')
    soonest, latest = (_after(f'{_DURATION} + "{start + EXIT_REPORT_MS}ms"') for start in START_MS)
    stopping = {"durationMilliseconds": STOP_MS}
    return [
        _stage(
            "pod-start",
            f"{starting} and ({is_brief} | not)",
            _patch(_running()),
            delay={"durationMilliseconds": START_MS[0], "jitterDurationMilliseconds": START_MS[1]},
        ),
        _stage(
            "pod-succeeds-unseen",
            f"{starting} and {is_brief}",
            _patch(_ended("Completed", 0, began_briefly, exited) + _ADDRESSES),
            delay={"durationFrom": soonest, "jitterDurationFrom": latest},
        ),
        _stage(
            "pod-succeeds",
            f"{_RUNNING} and {_SUCCEEDS}",
            _patch(_ended("Completed", 0, finished=exited)),
            delay={"durationFrom": _after(f'{_DURATION} + "{EXIT_REPORT_MS}ms"')},
        ),
        _stage(
            "pod-is-stopped",
            f"({_STOPPING}) and ({exits_cleanly} | not)",
            _patch(_ended("Error", 137, finished=exited)),
            delay=stopping,
        ),
        _stage(
            "pod-stops-cleanly",
            f"({_STOPPING}) and {exits_cleanly}",
            _patch(_ended("Completed", 0, finished=exited)),
            delay=stopping,
        ),
    ]


def documents(*, slow: bool = False) -> list[Json]:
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
        *(_slow_life() if slow else _prompt_life()),
        _stage(
            "pod-stops-late",
            f"{_DELETED} and {_IS_SLOW_TO_STOP}",
            _patch(_ended("Error", 137)),
            delay={"durationFrom": _after(_STOP_DELAY)},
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
            "pod-goes",
            f"({_LIVE} | not) and {_ENDED} and .metadata.deletionGracePeriodSeconds != 0",
            {"delete": True},
        ),
    ]
