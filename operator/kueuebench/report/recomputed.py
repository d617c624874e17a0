"""A conclusion that was derived from a run's files again, beside the stored one."""

import json
from typing import Any

from kueuebench.analysis import differences
from kueuebench.analysis.conclude import Analysis
from kueuebench.api.names import Json
from kueuebench.api.record import RunRecord
from kueuebench.report.content import verdict
from kueuebench.report.text import counted

MAX_SHOWN = 20


def _show(value: Any) -> str:
    return "absent" if value is None else json.dumps(value, ensure_ascii=False)


class Recomputed:
    """Says whether and how the two differ, for a person and as JSON."""

    def __init__(self, stored: RunRecord, record: RunRecord, analysis: Analysis) -> None:
        """`record` has the conclusion that `analysis` gave."""
        self.stored = stored
        self.record = record
        self.analysis = analysis
        self.changes = differences.of_conclusions(stored, record)

    @property
    def verdict_changed(self) -> bool:
        return self.record.verdict != self.stored.verdict

    def summary(self) -> str:
        said = f"Recomputed from the tables: {verdict(self.record)}."
        if not self.changes:
            return f"{said} The verdict, results, checks and findings are those in run.json."
        stored = f"says {verdict(self.stored)}" if self.verdict_changed else "has the same verdict"
        return f"{said} run.json {stored}, and differs in {counted(len(self.changes), 'field')}."

    def lines(self) -> list[str]:
        lines = [self.summary()]
        for change in self.changes[:MAX_SHOWN]:
            lines.append(f"  {change.path}: stored {_show(change.base)}, recomputed {_show(change.new)}")
        if len(self.changes) > MAX_SHOWN:
            lines.append(f"  and {len(self.changes) - MAX_SHOWN} more; --json lists them all")
        return lines

    def wire(self) -> Json:
        return {
            "storedVerdict": self.stored.verdict,
            "recomputedVerdict": self.record.verdict,
            "changes": [{"path": each.path, "stored": each.base, "recomputed": each.new} for each in self.changes],
        }
