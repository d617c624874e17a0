"""The lines of Kueue's log that are about one run, where the platform lets its namespace have them."""

import os
from datetime import datetime
from pathlib import Path

from kueuebench.api.evidence import Observation
from kueuebench.api.log import SECOND
from kueuebench.api.names import run_prefix
from kueuebench.api.plan import Step
from kueuebench.api.record import RunRecord
from kueuebench.diagnose.logs import lines, tenancy
from kueuebench.kube.client import Client, path
from kueuebench.record.state import MAX_MESSAGE

LOG_BYTES = 2 << 20
LOG_LINES = 60


def tail_of_file(file: Path) -> bytes:
    with file.open("rb") as log:
        start = log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_BYTES))
        tail = log.read(LOG_BYTES)
    # A part of a line may have lost the name that would exclude it.
    return tail.partition(b"\n")[2] if start else tail


async def tail_of_pod(operator: Client, namespace: str, pod: str) -> bytes:
    params = {"container": "manager", "tailLines": "4000", "limitBytes": str(2 * LOG_BYTES)}
    return await operator.raw("GET", f"{path('v1', 'pods', namespace, pod)}/log", params=params)


def observations(tail: bytes, record: RunRecord, step: Step, now: float) -> list[Observation]:
    """`now` is in seconds, for lines that give no year."""
    whole = tail.decode(errors="replace").split("\n")[:-1]
    own = tenancy.own_lines(whole, record.namespace, run_prefix(record.uid), step.local_queues)
    # The queues are older than the run, and so are some of the lines that name them.
    run_began = datetime.fromisoformat(record.started_at or "").timestamp()
    own = [line for line in own if (lines.parse(line, now).at or now) >= run_began]
    seen = []
    step_began = record.attempts[-1].started_at
    oldest = next(filter(None, (lines.parse(line, now).at for line in whole)), None)
    if len(own) < LOG_LINES and oldest and step_began and oldest > step_began / SECOND:
        message = f"only its tail is read, which begins at {lines.stamp(oldest)}, after the step began"
        seen.append(Observation(step=step.index, kind="Gap", state="kueue_log", message=message))
    for line in own[-LOG_LINES:]:
        at = lines.parse(line, now).at
        stamp = lines.stamp(at) if at else None
        seen.append(Observation(step=step.index, kind="KueueLog", message=line[: 2 * MAX_MESSAGE], at=stamp))
    return seen
