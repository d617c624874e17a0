"""Why Kueue does not start, in a line from its log."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import yaml

from kueuebench.api.names import Json

TRIAL_SECONDS = 30
# A role that was made a moment ago may be refused once. Kueue retries for ever, and never says that it gave up.
_TIMES_FORBIDDEN = 3
_OF_CONFIGURATION = re.compile(r"configuration|gate|TLS options", re.IGNORECASE)


def _errors(log: str) -> list[str]:
    found = []
    for line in log.splitlines():
        if line.startswith(("panic:", "flag provided but not defined")):
            found.append(line)
        elif line.startswith('{"level":"error"') and line.endswith("}"):
            entry = json.loads(line)
            found.append(": ".join(str(entry[key]) for key in ("msg", "error") if key in entry))
    return [" ".join(error.split())[:600] for error in found]


def last_words(log: str) -> str:
    """Of a Kueue that has ended."""
    lines = [line[:600] for line in log.splitlines() if line.strip()]
    return (_errors(log) or lines or ["it logged nothing"])[-1]


def missing_right(log: str) -> str | None:
    """Of a Kueue that runs, and waits for what its roles do not let it read."""
    refusals = [error for error in _errors(log) if "is forbidden" in error or "no matches for kind" in error]
    refusals = [error for error in refusals if not error.startswith("Skipping")]
    return next((error for error in refusals if refusals.count(error) >= _TIMES_FORBIDDEN), None)


def objection(binary: Path, configuration: Json) -> str | None:
    """What Kueue itself has against a Configuration. It checks that before it finds that its kubeconfig is missing."""
    with tempfile.TemporaryDirectory(prefix="kueuebench-") as folder:
        Path(folder, "kueue.yaml").write_text(yaml.safe_dump(configuration))
        line: list[str | Path] = [binary, "--config=kueue.yaml", "--kubeconfig=absent"]
        try:
            trial = subprocess.run(line, cwd=folder, capture_output=True, timeout=TRIAL_SECONDS, check=False)
        except (OSError, subprocess.TimeoutExpired):
            # Starting it in earnest will say why.
            return None
    errors = _errors(trial.stderr.decode(errors="replace"))
    return next((e for e in errors if _OF_CONFIGURATION.search(e.partition(":")[0]) and "kubeconfig" not in e), None)
