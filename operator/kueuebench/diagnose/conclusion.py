"""A run's final word. The operator stores it, and `report --recompute` derives it again."""

import logging

from kueuebench.analysis.conclude import Analysis
from kueuebench.api.record import RunRecord
from kueuebench.diagnose import runs

logger = logging.getLogger(__name__)


def concluded(record: RunRecord, analysis: Analysis, evidence: bytes | None) -> RunRecord:
    """A copy of the record with its results, checks, findings and verdict. `evidence` is the run's evidence.json."""
    found = record.model_copy(update=dict(analysis.conclusion(record)))
    try:
        findings = runs.findings(found, evidence)
    except Exception:
        # A diagnosis is not worth losing the measurements for.
        logger.exception("The run %s/%s could not be diagnosed", record.namespace, record.name)
        findings = runs.findings(found, None)
    return found.model_copy(update={"findings": findings})
