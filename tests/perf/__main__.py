"""`make bench`, or `make bench BENCH="timing cpu"` for some. docs/performance.md has the method and figures."""

import subprocess
import sys

NAMES = [
    "timing",
    "sending",
    "cpu",
    "clients",
    "scale",
    "million",
    "topology",
    "tenants",
    "many_runs",
    "kueue_memory",
    "baseline",
    "false_alarms",
    "experiments",
    "identical_arms",
    "replay",
    "replay_fidelity",
    "report",
    "diagnose",
]

asked = sys.argv[1:] or NAMES
if unknown := set(asked) - set(NAMES):
    sys.exit(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(NAMES)}")
missed = []
for name in asked:
    print(f"\n== {name}", flush=True)
    # Each in a process of its own: a child's peak memory starts at its parent's.
    code = f"from tests.perf.{name} import main; raise SystemExit(main() is False)"
    if subprocess.run([sys.executable, "-c", code], check=False).returncode:
        missed.append(name)
sys.exit(f"\nmissed the target: {', '.join(missed)}" if missed else 0)
