"""The sandbox's operator.yaml. The sandbox owns the addresses in it; the rest is the user's to edit."""

import yaml

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.sandbox import generated
from kueuebench.sandbox.cache import Say, silent
from kueuebench.sandbox.folder import LOOPBACK, PLATFORM, Folder, State, write
from kueuebench.sandbox.stages import MISSING_IMAGE

_FIRST: Json = {
    "simulatedNodes": True,
    "quietPeriod": "1s",
    "namespaces": {
        PLATFORM: {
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
    },
}


def point_at(folder: Folder, state: State, say: Say) -> None:
    kueue = {
        "metricsUrl": f"{state.url('kueue-metrics')}/metrics",
        "clientQps": state.options.kueue_qps,
        "pprofUrl": state.url("kueue-pprof"),
        "logFile": str(folder.log("kueue")),
    }
    update(
        folder,
        {
            "artifactsDir": str(folder.artifacts),
            "listen": {"host": LOOPBACK, "port": state.ports["operator"]},
            "kueue": kueue,
            "scheduler": {"metricsUrl": f"{state.url('scheduler')}/metrics"},
        },
        say,
    )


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
