"""`kueuebench experiment` on changes that it must tell apart: the queueing strategy, and Kueue's QPS."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.perf.common import tell

MANIFESTS = Path(__file__).parents[2] / "manifests"
TEAM = MANIFESTS / "setups/team"


def experiment(folder, spec, *flags):
    run = {"apiVersion": "kueuebench.io/v1alpha1", "kind": "BenchmarkRun", "metadata": {"name": "bench"}, "spec": spec}
    command = [sys.executable, "-m", "kueuebench", "experiment", "-f", "-", "-o", folder / "out", "--json", *flags]
    done = subprocess.run(list(map(str, command)), input=json.dumps(run), capture_output=True, text=True)
    assert done.returncode in (0, 1, 3), done.stderr
    return json.loads(done.stdout)


def rows(found):
    (comparison,) = found["comparisons"]
    return comparison["differences"] + comparison["byClass"] + comparison["byQueue"]


def judgements(found, job_class=None):
    return {row["judgement"] for row in rows(found) if row["gates"] and row.get("className") == job_class}


def against_team(example, base, arm):
    spec = yaml.safe_load((MANIFESTS / "examples" / example).read_text())["spec"]
    with tempfile.TemporaryDirectory() as folder:
        found = experiment(Path(folder), spec, "--setup", TEAM, "--arm", base, "--arm", arm)
    print(f"{found['rounds']} rounds. {found['summary']}")
    return found


def main():
    order = against_team("narrow-and-wide.yaml", "strict=", f"best-effort={MANIFESTS}/setups/best-effort.yaml")
    narrow, wide = judgements(order, "narrow"), judgements(order, "wide")
    qps = judgements(against_team("many-queues.yaml", f"qps-50={MANIFESTS}/setups/qps-50.yaml", "qps-300="))
    return all(
        [
            tell("narrow Jobs under BestEffortFIFO", sorted(narrow), narrow - {"WithinNoise"} == {"Improvement"}),
            tell("wide Jobs under BestEffortFIFO", sorted(wide), wide - {"WithinNoise"} == {"Regression"}),
            tell("QPS 300 in place of 50", sorted(qps), qps - {"WithinNoise"} == {"Improvement"}),
        ]
    )
