"""Runs to report on: the real one of the fixtures, and copies of it with something changed."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kueuebench.analysis.conclude import conclude
from kueuebench.api.record import Conclusion
from kueuebench.artifacts import files
from kueuebench.artifacts.reader import StoredRun

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format-1"
# Real runs too. One has a mix of bare Workloads in a cohort, affinity, gang and a capacity search.
KINDS, CANCELLED = (Path(__file__).parent / "fixtures" / name for name in ("kinds", "cancelled"))
MARKUP = "<script>x</script><img src=x onerror=x>\"'&|[a](b)*$\\frac{$"
HOSTILE = f"=1+{MARKUP}\x00\x1b[31m\u202e\uffff\u6f22\n# {'w' * 120}"


def edit_record(folder, change):
    """`change` alters the document in place."""
    document = json.loads((folder / "run.json").read_text())
    change(document)
    (folder / "run.json").write_text(json.dumps(document))
    return folder


def copy(folder, run=FIXTURE):
    shutil.copytree(run, folder, dirs_exist_ok=True)
    return folder


def store_table(folder, name, table):
    pq.write_table(table, folder / name)

    def checksum(document):
        next(entry for entry in document["artifacts"] if entry["name"] == name)["sha256"] = files.sha256(folder / name)

    edit_record(folder, checksum)


def edit_table(folder, name, change):
    """`change` takes the rows and gives the new rows."""
    table = pq.read_table(folder / name)
    store_table(folder, name, pa.Table.from_pylist(list(change(table.to_pylist())), table.schema))


def conclude_again(folder):
    """Puts into run.json what the operator would have concluded from these tables."""
    run = StoredRun(folder)
    conclusion = conclude(run.record, run)
    record = run.record.model_copy(update={name: getattr(conclusion, name) for name in Conclusion.model_fields})
    return edit_record(folder, lambda document: document.update(record.wire()))


def hostile(folder):
    """A failed run with HOSTILE wherever text from a cluster or a user can be."""
    renamed = {"variant": "kueue", "class": "low"}

    def rename(rows):
        return [row | {key: HOSTILE for key, old in renamed.items() if row.get(key) == old} for row in rows]

    def change(document):
        for entry in document["steps"] + document["results"] + document["repeats"]:
            entry["variant"] = HOSTILE if entry["variant"] == "kueue" else entry["variant"]
        document["results"][-1]["classes"][0]["name"] = HOSTILE
        document["results"][0]["omitted"] = [{"figures": "controlPlane.kueue*", "reason": HOSTILE}]
        document["checks"][0] |= {"outcome": "Failed", "message": HOSTILE, "evidence": [HOSTILE]}
        document["findings"][0] |= {"message": HOSTILE, "evidence": [HOSTILE]}
        document["environment"]["kueueVersion"] = HOSTILE
        document |= {"name": HOSTILE, "verdict": "Failed", "reasons": [HOSTILE], "leftBehind": HOSTILE}

    copy(folder)
    for name in ("events.parquet", "jobs.parquet", "metrics.parquet"):
        edit_table(folder, name, rename)
    return edit_record(folder, change)
