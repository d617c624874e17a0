"""A trace in the plain terms that tests compare."""

from collections import Counter
from datetime import UTC, datetime

from kueuebench.api.log import SECOND

GPU = "nvidia.com/gpu"
MIB, GIB = 2**20, 2**30


def utc(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp())


def timing(trace):
    """Id, arrival, run time and real wait, in seconds."""
    return [
        (job.id, job.submitted_at / SECOND, job.run_time / SECOND, job.real_wait and job.real_wait / SECOND)
        for job in trace.jobs
    ]


def shape(job):
    return [(pod_set.pods, dict(pod_set.requests)) for pod_set in job.pod_sets]


def totals(pod_sets):
    summed = Counter()
    for pod_set in pod_sets:
        summed.update({resource: amount * pod_set.pods for resource, amount in pod_set.requests})
    return dict(summed)


def counted(trace, action, words=""):
    return sum(remark.rows for remark in trace.remarks if remark.action == action and words in remark.reason)


def is_noted(trace, words):
    return any(words in note for note in trace.notes)
