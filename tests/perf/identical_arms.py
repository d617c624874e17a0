"""How often `kueuebench experiment` calls anything better or worse when its arms are the same."""

import tempfile
from pathlib import Path

from tests.perf.common import tell
from tests.perf.experiments import TEAM, experiment, rows

EXPERIMENTS = 20
SPEC = {
    "queueName": "main",
    "job": {"memory": "1Gi", "duration": "200ms"},
    "scenarios": [
        {
            "name": "mixed",
            "type": "mix",
            "classes": [
                {"name": "narrow", "count": 12, "job": {"cpu": "500m"}},
                {"name": "wide", "count": 2, "job": {"cpu": 2}},
            ],
        }
    ],
}


def main():
    alarms = 0
    for number in range(1, EXPERIMENTS + 1):
        with tempfile.TemporaryDirectory() as folder:
            # A fixed number of rounds spends the whole 5% on one look, so it is the most prone to an alarm.
            found = experiment(Path(folder), SPEC, "--setup", TEAM, "--arm", "a=", "--arm", "b=", "--rounds", 3)
        assert rows(found), found["summary"]
        is_alarm = found["outcome"] == "Regression" or any(row["judgement"] != "WithinNoise" for row in rows(found))
        alarms += is_alarm
        print(f"{number}: {len(rows(found))} figures. {found['summary']}", flush=True)
    return tell("false alarms", f"{alarms} in {EXPERIMENTS} experiments", alarms <= 1)
