"""A finished run's answer as an annotation, which `kubectl describe` prints before the spec and the long status."""

import logging
import textwrap

from kueuebench.api.names import API_VERSION, RUNS, SUMMARY_ANNOTATION, Json
from kueuebench.api.run import RunStatus
from kueuebench.kube.client import MERGE_PATCH, Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.report import content, overview
from kueuebench.report.text import one_line

WIDTH = 100
"""kubectl cuts off a line of an annotation at 138 characters."""
MOST_LINES = 30
logger = logging.getLogger(__name__)


def _wrapped(sentences: list[str]) -> list[str]:
    return [line for each in sentences for line in textwrap.wrap(one_line(each), WIDTH, subsequent_indent="  ")]


def text(status: RunStatus, spec: Json) -> str:
    """Where it would be too long, the thresholds that passed give way first."""
    found = overview.of_status(status, spec)
    opening = [f"{overview.ending(status)}."]
    if status.results and not status.truncated:
        opening[0] += f" {content.completions(status.results)} Checks: {content.tally(status.checks or [])}."
    if status.environment and status.environment.simulated_nodes:
        opening.append("The nodes are simulated.")
    unmet = [line.sentence for line in found.thresholds if line.outcome != "Passed"]
    passed = [line.sentence for line in found.thresholds if line.outcome == "Passed"]
    before = [*opening, *found.reasons, *found.answers, *unmet]
    after = [f"{overview.finding_title(finding)}: {finding.message}" for finding in found.findings]
    lines = _wrapped([*before, *passed, *after])
    if len(lines) > MOST_LINES and len(passed) > 1:
        lines = _wrapped([*before, f"{len(passed)} thresholds passed.", *after])
    if len(lines) > MOST_LINES:
        lines[MOST_LINES - 1 :] = ["The rest is under Checks and Findings, below."]
    return "\n".join(lines) + "\n"


async def _patch(client: Client, metadata: Json, summary: str | None) -> None:
    """Status has all that it says, so a refusal, as by an admission policy, is only logged."""
    patch = {"metadata": {"uid": metadata["uid"], "annotations": {SUMMARY_ANNOTATION: summary}}}
    url = path(API_VERSION, RUNS, metadata["namespace"], metadata["name"])
    try:
        await client.retrying_for(5).raw("PATCH", url, patch, content_type=MERGE_PATCH)
    except ApiError as error:
        logger.warning("Cannot write the summary of %s: %s", metadata["name"], error)


async def remove(client: Client, metadata: Json) -> None:
    await _patch(client, metadata, None)


async def write(client: Client, metadata: Json, status: RunStatus, spec: Json) -> None:
    """A run without results, such as one that was refused, is described in a screen or two and needs none."""
    if not status.results:
        return
    try:
        summary = text(status, spec)
    except Exception:  # it must not keep the last status from being written
        logger.exception("The run %s/%s could not be summarised", metadata["namespace"], metadata["name"])
        return
    await _patch(client, metadata, summary)
