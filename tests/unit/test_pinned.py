"""Every stored run gives the conclusion and the Jobs' rows that are pinned for it.

After a deliberate change to a result, `python -m tests.unit.test_pinned` writes the pins again.
"""

import hashlib
import json
from pathlib import Path

import pytest

from kueuebench.analysis.conclude import Analysis
from kueuebench.artifacts import tables
from kueuebench.artifacts.reader import StoredRun
from tests.unit.builders import FIXTURES
from tests.unit.report import runs

PINS = Path(__file__).parent / "pinned"
FOLDERS = [*sorted(path.parent for path in FIXTURES.glob("*/run.json")), runs.KINDS, runs.CANCELLED]


def pin(conclusion, job_tables):
    """One line for each entry of the conclusion, and a digest of each column of jobs.parquet."""
    lines = []
    for part, value in conclusion.wire().items():
        lines += [[part, entry] for entry in (value if isinstance(value, list) else [value])]
    rows = [row for table in job_tables for row in table.to_pylist()]
    for column in rows[0]:
        values = json.dumps([row[column] for row in rows], default=str)
        lines.append(["jobs", column, len(rows), hashlib.sha256(values.encode()).hexdigest()[:16]])
    return [json.dumps(line, separators=(",", ":")) for line in lines]


def analysed(folder):
    run = StoredRun(folder)
    analysis = Analysis(run)
    return pin(analysis.conclusion(run.record), tables.job_tables(analysis, run.record))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_run_gives_its_pinned_results(folder):
    assert analysed(folder) == (PINS / f"{folder.name}.jsonl").read_text().splitlines()


if __name__ == "__main__":
    for each in FOLDERS:
        (PINS / f"{each.name}.jsonl").write_text("\n".join(analysed(each)) + "\n")
