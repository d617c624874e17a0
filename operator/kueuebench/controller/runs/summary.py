"""A finished run's answer as an annotation, which `kubectl describe` prints before the spec and the long status."""

import logging
import textwrap

from kueuebench.api.names import API_VERSION, RUNS, SUMMARY_ANNOTATION, Json
from kueuebench.api.policy import Threshold
from kueuebench.api.run import RunStatus
from kueuebench.kube.client import MERGE_PATCH, Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.report import content, overview
from kueuebench.report.text import one_line

WIDTH = 100
"""kubectl cuts off a line of an annotation at 138 characters."""
MOST_LINES = 30
logger = logging.getLogger(__name__)


def text(status: RunStatus, thresholds: list[Threshold]) -> str:
    found = overview.of_status(status, thresholds)
    opening = f"{overview.ending(status)}."
    if status.results and not status.truncated:
        opening += f" {content.completions(status.results)} Checks: {content.tally(status.checks or [])}."
    said = [
        opening,
        *found.reasons,
        *found.answers,
        *(line.sentence for line in found.thresholds),
        *(f"{overview.finding_title(finding)}: {finding.message}" for finding in found.findings),
    ]
    if status.environment and status.environment.simulated_nodes:
        said.append("The nodes are simulated.")
    lines = [line for each in said for line in textwrap.wrap(one_line(each), WIDTH, subsequent_indent="  ")]
    if len(lines) > MOST_LINES:
        lines[MOST_LINES - 1 :] = ["The rest is under Checks and Findings, below."]
    return "\n".join(lines) + "\n"


async def write(client: Client, metadata: Json, summary: str | None) -> None:
    """None removes it. Status has all that it says, so a refusal, as by an admission policy, is only logged."""
    patch = {"metadata": {"uid": metadata["uid"], "annotations": {SUMMARY_ANNOTATION: summary}}}
    url = path(API_VERSION, RUNS, metadata["namespace"], metadata["name"])
    try:
        await client.retrying_for(5).raw("PATCH", url, patch, content_type=MERGE_PATCH)
    except ApiError as error:
        logger.warning("Cannot write the summary of %s: %s", metadata["name"], error)
