"""`make soak`: exits with 1 if a correctness check failed, or a case needs looking into."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.soak.cases import CONFIGURATIONS, Case
from tests.soak.running import run_together

PER_SANDBOX = 40


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(200))
    parser.add_argument("--out", type=Path, default=Path("results/soak"))
    parser.add_argument("--at-once", type=int, default=8)
    parser.add_argument("--kueue-version")
    parser.add_argument("--keep-all", action="store_true")
    options = parser.parse_args()
    outcomes, noted = Counter(), 0
    for remainder in range(len(CONFIGURATIONS)):
        alike = [Case(seed) for seed in options.seeds if seed % len(CONFIGURATIONS) == remainder]
        for start in range(0, len(alike), PER_SANDBOX):
            cases = alike[start : start + PER_SANDBOX]
            with tempfile.TemporaryDirectory(prefix="kueuebench-soak-") as folder:
                for outcome in run_together(cases, Path(folder), options.at_once, options.kueue_version):
                    outcomes.update((check["name"], check["outcome"]) for check in outcome.status.get("checks", []))
                    notes = outcome.failures + outcome.doubts()
                    noted += bool(notes)
                    print(f"seed {outcome.case.seed}: {'; '.join(notes) or 'ok'}", flush=True)
                    if notes or options.keep_all:
                        outcome.keep(options.out / str(outcome.case.seed), options.kueue_version)
    for (name, outcome), count in sorted(outcomes.items()):
        print(f"{name:22}{outcome:14}{count}")
    print(f"{noted} of {len(options.seeds)} cases need looking into" + (f"; see {options.out}" if noted else ""))
    return 1 if noted else 0


if __name__ == "__main__":
    sys.exit(main())
