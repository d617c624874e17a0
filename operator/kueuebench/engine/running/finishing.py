"""Turns an ended run's parts into its conclusion and final files. It blocks, so it runs in a thread."""

import logging
from typing import NamedTuple

from kueuebench.analysis.conclude import Analysis
from kueuebench.api.evidence import EVIDENCE
from kueuebench.api.record import RunRecord
from kueuebench.api.run import Artifact
from kueuebench.artifacts import tables
from kueuebench.artifacts.store import RunStore
from kueuebench.diagnose.conclusion import concluded
from kueuebench.report import markdown

SUMMARY = "summary.md"
logger = logging.getLogger(__name__)


class Finished(NamedTuple):
    """A run with its conclusion."""

    record: RunRecord
    artifacts: list[Artifact]
    volume_trouble: str | None


def finish(record: RunRecord, analysis: Analysis, store: RunStore) -> Finished:
    record = concluded(record, analysis, store.attached(EVIDENCE))
    try:
        store.attach(SUMMARY, markdown.summary(record).encode())
    except Exception:  # a summary is not worth losing the measurements for
        logger.exception("The run %s/%s could not be summarised", record.namespace, record.name)
    artifacts = store.finalise(record, tables.job_tables(analysis, record))
    return Finished(record, artifacts, store.trouble)
