"""The sandbox's operator.yaml. The sandbox owns the addresses in it; the rest is the user's to edit."""

import copy
from collections.abc import Sequence

import yaml

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.kube.kueue_configuration import client_qps
from kueuebench.sandbox import generated, kueue
from kueuebench.sandbox.cache import Say, silent
from kueuebench.sandbox.folder import LOOPBACK, PLATFORM, Folder, State, write
from kueuebench.sandbox.stages import MISSING_IMAGE

_PLATFORM_LIMITS: Json = {
    "jobsPerRun": 100_000,
    "podsPerRun": 100_000,
    "runDuration": "2h",
    "jobsPerSecond": 0,
    "brake": {"enabled": False},
    "concurrentRuns": 50,
    "unfinishedRuns": 10_000,
    "schedules": 1000,
    "jobResources": {"cpu": "1000", "memory": "4Ti", "ephemeral-storage": "16Ti"},
    "artifactBytes": "20Gi",
    "profiles": True,
    "allowedImages": [f"*{MISSING_IMAGE}*"],
}
_ALONE: Json = _PLATFORM_LIMITS | {"sharedQuotaShare": "100%", "preemptOthers": True, "allowedImages": ["*"]}
"""In a set-up's queues there is nobody else to protect."""
_FIRST: Json = {"simulatedNodes": True, "quietPeriod": "1s", "namespaces": {PLATFORM: _PLATFORM_LIMITS}}


def point_at(folder: Folder, state: State, say: Say, own_namespaces: Sequence[str] = ()) -> None:
    """`own_namespaces` are the set-up's. A limit that the user has given one of them stays."""
    changes: Json = {
        "artifactsDir": str(folder.artifacts),
        "listen": {"host": LOOPBACK, "port": state.ports["operator"]},
        "kueue": {
            "metricsUrl": f"{state.url('kueue-metrics')}/metrics",
            "clientQps": client_qps(kueue.configuration(folder, state)),
            "pprofUrl": state.url("kueue-pprof"),
            "logFile": str(folder.log("kueue")),
        },
        "scheduler": {"metricsUrl": f"{state.url('scheduler')}/metrics"},
        "host": {"pidsDir": str(folder.pids)},
    }
    if own_namespaces:
        present = (_read(folder).get("namespaces") if folder.settings_file.exists() else None) or {}
        changes["namespaces"] = {
            name: copy.deepcopy(_ALONE) | (present.get(name) or {}) for name in (PLATFORM, *own_namespaces)
        }
    update(folder, changes, say)


def update(folder: Folder, changes: Json, say: Say = silent) -> None:
    if not folder.settings_file.exists():
        write(folder.settings_file, yaml.safe_dump(_FIRST, sort_keys=False))
    settings = _read(folder)
    for key, value in changes.items():
        present = settings.get(key)
        settings[key] = present | value if isinstance(present, dict) and isinstance(value, dict) else value
    generated.rewrite(folder.settings_file, [settings], say)


def _read(folder: Folder) -> Json:
    fix = "Correct it, or delete it and run `kueuebench sandbox down` and `up` for a new one."
    try:
        documents = loading.read_documents(folder.settings_file)
    except UserError as error:
        raise UserError(f"{folder.settings_file} is not readable: {error}\n{fix}") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise UserError(f"{folder.settings_file} is not one mapping. {fix}")
    return documents[0]
