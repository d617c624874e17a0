"""Test objects, and real traces that a test can put a fault into."""

from functools import cache
from pathlib import Path

from kueuebench.analysis.conclude import conclude
from kueuebench.api import loading
from kueuebench.api.queues import ClusterQueue, Queues, Quota, ResourceGroup
from kueuebench.api.run import RunSpec
from kueuebench.artifacts.reader import StoredRun, read_record
from kueuebench.scenarios import planner
from kueuebench.scenarios.site import Node, Site

FIXTURES = Path(__file__).parent.parent / "fixtures"
UID = "0a1b2c3d-0000-4000-8000-000000000000"
GI = 2**30


def cluster_queue(quota=None, flavor="default", **policy):
    quota = quota or {"cpu": 4000, "memory": 64 * GI, "ephemeral-storage": 64 * GI}
    quotas = [
        Quota(flavor=flavor, resource=name, **(v if isinstance(v, dict) else {"nominal": v}))
        for name, v in quota.items()
    ]
    policy = {"within_cluster_queue": "LowerPriority"} | policy
    return ClusterQueue(quotas=quotas, groups=[ResourceGroup(resources=list(quota), flavors=[flavor])], **policy)


def site(queue=None, peers=None, **more):
    labels = [{"kubernetes.io/hostname": f"n{i}", "topology.kubernetes.io/zone": f"z{i % 3}"} for i in range(9)]
    room = {"cpu": 64_000, "memory": 256 * GI, "ephemeral-storage": 1024 * GI, "pods": 110}
    defaults = {
        "queues": Queues(
            local_queues={"bench": "own"}, cluster_queues={"own": queue or cluster_queue()} | (peers or {})
        ),
        "priority_classes": {"low": 10, "medium": 100, "high": 1000},
        "nodes": [Node(f"n{i}", found, room) for i, found in enumerate(labels)],
    }
    return Site(namespace="team", **(defaults | more))


def plan(*scenarios, at=None, **spec):
    listed = {"scenarios": [{"name": s["type"]} | s for s in scenarios]} if scenarios else {}
    return planner.plan(loading.validate(RunSpec, {"queueName": "bench"} | listed | spec), at or site(), UID)


@cache
def _rows(name, read):
    """By step. A row cannot be changed, so all traces of one run share them."""
    stored = StoredRun(FIXTURES / name)
    return {step.index: tuple(read(stored, step, attempt)) for step, attempt in stored.record.counted()}


class Trace:
    """A stored run in memory. `log` and `metrics` give the rows of a scenario's last step, to edit."""

    def __init__(self, name="format-1"):
        self.record = read_record(FIXTURES / name)
        self._events = {index: list(rows) for index, rows in _rows(name, StoredRun.events).items()}
        self._samples = {index: list(rows) for index, rows in _rows(name, StoredRun.samples).items()}

    def events(self, step, attempt):
        return self._events[step.index]

    def samples(self, step, attempt):
        return self._samples[step.index]

    def step(self, scenario, variant="kueue"):
        return [step for step in self.record.steps if (step.scenario, step.variant) == (scenario, variant)][-1]

    def attempt(self, scenario):
        return next(attempt for attempt in self.record.attempts if attempt.step == self.step(scenario).index)

    def log(self, scenario, variant="kueue"):
        return self._events[self.step(scenario, variant).index]

    def metrics(self, scenario, variant="kueue"):
        return self._samples[self.step(scenario, variant).index]

    def conclusion(self):
        return conclude(self.record, self)

    def check(self, name, scenario):
        (found,) = (c for c in self.conclusion().checks if (c.name, c.scenario) == (name, scenario))
        return found


def edit(rows, where, **changes):
    """Changes the rows that `where` picks. A change may be a function of the row."""
    picked = [index for index, row in enumerate(rows) if where(row)]
    assert picked
    for index in picked:
        rows[index] = rows[index]._replace(**{k: v(rows[index]) if callable(v) else v for k, v in changes.items()})
