"""The sandbox's operator.yaml. The sandbox owns the addresses in it; the rest is the user's to edit."""

import yaml

from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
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


def point_at(folder: Folder, state: State) -> None:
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
    )


def update(folder: Folder, changes: Json) -> None:
    settings = _read(folder)
    for key, value in changes.items():
        present = settings.get(key)
        settings[key] = present | value if isinstance(present, dict) and isinstance(value, dict) else value
    write(folder.settings_file, yaml.safe_dump(settings, sort_keys=False))


def _read(folder: Folder) -> Json:
    mend = "Mend it, or delete it and run `kueuebench sandbox down` and `up` for a new one."
    try:
        settings = yaml.safe_load(folder.settings_file.read_bytes())
    except FileNotFoundError:
        return dict(_FIRST)
    except yaml.YAMLError as error:
        raise UserError(f"{folder.settings_file} is not YAML: {error}\n{mend}") from error
    if not isinstance(settings, dict):
        raise UserError(f"{folder.settings_file} is not a mapping. {mend}")
    return settings
