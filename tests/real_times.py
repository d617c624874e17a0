"""Holds a run's analysis against containerd's times: `truth` has, by pod, when its container started and exited."""

from kueuebench.analysis.conclude import Analysis
from kueuebench.api.log import SECOND

# containerd stamps a start once runc has returned, which under load is a while after the process began.
SLACK = SECOND // 2


def _pods(trace):
    for data in Analysis(trace).steps(trace.record):
        yield data, {pod.name: pod for job in data.jobs.values() for pod in job.pods}


def errors(trace, truth):
    """Of the starts and of the exits, in microseconds, for the pods that succeeded."""
    pods = [(pod.lifetime, truth[name]) for _, own in _pods(trace) for name, pod in own.items() if pod.succeeded]
    return [ours.started_at - true["start"] for ours, true in pods], [
        ours.exited_at - true["exit"] for ours, true in pods
    ]


def assert_true_to_containerd(trace, truth):
    for data, pods in _pods(trace):
        assert data.untimed is None
        assert {name for name, pod in pods.items() if pod.lifetime} == pods.keys() & truth.keys() != set()
        for job in data.jobs.values():
            own = [truth[name] for name, pod in pods.items() if pod.job == job.name and pod.succeeded]
            overlap = min(times["exit"] for times in own) - max(times["start"] for times in own)
            if job.shape.pods > 1 and job.ran_together is not None:
                assert job.ran_together == (overlap > 0), job.name
    starts, exits = errors(trace, truth)
    assert max(map(abs, starts + exits)) < SECOND + SLACK
