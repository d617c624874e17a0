"""The room that a run's files will take."""

import orjson

from kueuebench.api.plan import Step
from kueuebench.api.queues import Queues
from kueuebench.api.record import RunRecord
from kueuebench.api.run import RunSpec

# Generous allowances. In the tables, a Job takes about 400 bytes.
TABLE_BYTES_PER_POD_OR_JOB = 500
TABLE_BYTES_PER_STEP = 20_000
TABLE_BYTES_PER_RUN = 50_000
TABLE_BYTES_PER_OBSERVATION = 4_000_000
"""For its scrapes. How many Workloads will come is not known, so the room is checked again while it runs."""
# The same for what a run adds to its plan in run.json.
BYTES_PER_REPEAT = 4000
BYTES_PER_RESULT = 6000
BYTES_PER_CLASS_RESULT = 800
BYTES_PER_QUOTA_RESULT = 400
MOST_QUEUE_RESULTS = 64
BYTES_PER_CHECK = 600
CHECKS_PER_SCENARIO = 28


def record_bytes(spec: RunSpec, steps: list[Step], queues: Queues) -> int:
    """Of the finished run.json: the plan as it will be written, and an allowance for the rest."""
    record = RunRecord(name="", namespace="", uid="", spec=spec, steps=steps, queues=queues)
    total = len(orjson.dumps(record.wire(), option=orjson.OPT_INDENT_2))
    baseline_runs = (spec.baseline.last_passed or 1) if spec.baseline else 0
    total += len(steps) * (1 + baseline_runs) * BYTES_PER_REPEAT
    for step in steps:
        if step.repeat == 1:
            total += BYTES_PER_RESULT + len(step.shapes) * BYTES_PER_CLASS_RESULT
            own = queues.behind(step.local_queues)
            if len(own) <= MOST_QUEUE_RESULTS:
                total += BYTES_PER_QUOTA_RESULT * sum(len(queues.cluster_queues[name].quotas) for name in own)
    checks = len(spec.scenarios or []) * (CHECKS_PER_SCENARIO + len(spec.thresholds or []))
    return total + checks * BYTES_PER_CHECK


def needed_bytes(spec: RunSpec, steps: list[Step], queues: Queues) -> int:
    """At the run's end, when its checkpoint still lies beside run.json."""
    sent = [*steps, *(step.warm_up for step in steps if step.warm_up)]
    tables = sum(TABLE_BYTES_PER_STEP + (step.jobs + step.pods) * TABLE_BYTES_PER_POD_OR_JOB for step in sent)
    tables += sum(TABLE_BYTES_PER_OBSERVATION for step in steps if step.watched)
    return TABLE_BYTES_PER_RUN + tables + 2 * record_bytes(spec, steps, queues)
