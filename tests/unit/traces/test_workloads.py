import json

import pytest
import yaml

from kueuebench.api.errors import UserError
from tests.unit.traces.views import GIB, counted, shape, timing, utc

NOON = utc(2024, 1, 15, 12)


def workload(name, namespace="team", status=None, spec=None, **minutes):
    """Created at noon, with a true condition at each of `minutes`."""
    container = {"image": "secret", "resources": {"requests": {"cpu": "500m"}}}
    pod_set = {
        "name": "main",
        "count": 4,
        "template": {"spec": {"containers": [container], "nodeSelector": {"a": "b"}}},
    }
    conditions = [
        {"type": kind, "status": "True", "lastTransitionTime": f"2024-01-15T12:{minute:02}:00Z"}
        for kind, minute in minutes.items()
    ]
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "creationTimestamp": "2024-01-15T12:00:00Z",
            "labels": {"example.com/owner": f"of-{name}"},
        },
        "spec": {"queueName": "main", "podSets": [pod_set]} | (spec or {}),
        "status": {"conditions": conditions} | (status or {}),
    }


def done(name, **more):
    return workload(name, Admitted=1, Finished=11, **more)


def listed(*items):
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}


def dump(*items):
    return json.dumps(listed(*items), indent=4)


NEW = done("new", spec={"priority": 100, "priorityClassRef": {"kind": "WorkloadPriorityClass", "name": "high"}})
OLD = done("old", spec={"priority": -5, "priorityClassName": "low"}) | {"apiVersion": "kueue.x-k8s.io/v1beta1"}


@pytest.mark.parametrize(
    "text",
    [
        dump(NEW, OLD),
        json.dumps([NEW, OLD]),
        f"{json.dumps(NEW)}\n{json.dumps(OLD)}\n",
        yaml.safe_dump(listed(NEW, OLD)),
        "# Last week\n" + yaml.safe_dump_all([NEW, OLD]).replace("'2024", "2024").replace("Z'", "Z"),
    ],
)
def test_a_dump_in_either_version_and_any_form(read, text):
    trace = read(text)
    assert (trace.format, trace.is_from_kueue, trace.rows, trace.remarks) == ("workloads", True, 2, [])
    assert timing(trace) == [("new", NOON, 600, 60), ("old", NOON, 600, 60)]
    assert [(job.priority, job.priority_class) for job in trace.jobs] == [(100, "high"), (-5, "low")]
    assert trace.jobs[0].pod_sets == ((4, (("cpu", 500),), '{"nodeSelector":{"a":"b"}}'),)
    assert "secret" not in repr(trace)


def test_what_has_not_finished_or_was_evicted(read):
    evicted = done("evicted", status={"schedulingStats": {"evictions": [{"reason": "Preempted", "count": 1}]}})
    trace = read(dump(workload("running", Admitted=5), workload("pending"), evicted, {"kind": "LocalQueue"}))
    assert timing(trace) == [("running", NOON, 360, 300), ("evicted", NOON, 600, None)]
    assert [job.is_run_time_guessed for job in trace.jobs] == [True, False]
    assert (trace.rows, counted(trace, "dropped"), counted(trace, "guessed")) == (4, 2, 2)


def test_a_watch_has_each_workload_many_times(read):
    trace = read("".join(map(json.dumps, [workload("a"), workload("a", Admitted=1), done("a")])))
    assert timing(trace) == [("a", NOON, 600, 60)] and counted(trace, "dropped", "same Workload") == 2


def test_the_admission_has_the_defaults_and_the_pods_that_ran(read):
    assignment = {"name": "main", "count": 2, "resourceUsage": {"cpu": "1", "memory": "4Gi", "example.com/credits": 8}}
    trace = read(dump(done("a", status={"admission": {"clusterQueue": "c", "podSetAssignments": [assignment]}})))
    assert (
        shape(trace.jobs[0]) == [(2, {"cpu": 500, "memory": 2 * GIB})] and counted(trace, "guessed", "fewer pods") == 1
    )


def test_a_workload_keeps_its_queue_unless_it_is_mapped(read):
    text = dump(done("a"), done("a", namespace="gone"), done("b", namespace="other"))
    queues = ["team/main", "other/main", "spare/q"]
    trace = read(text, queues, queue="spare/q", queue_map={"other/main": "team/main"})
    assert {job.id: job.queue for job in trace.jobs} == {
        "team/a": "team/main",
        "gone/a": "spare/q",
        "other/b": "team/main",
    }
    with pytest.raises(UserError, match=r"gone/main \(1\)"):
        read(text, queues)
    assert counted(read(text), "guessed", "goes to team/main") == 2


def test_mappings_by_label_and_by_class(read):
    flags = {"queue_by": "example.com/owner", "queue_map": {"of-old": "b/q"}, "priority_map": {"low": "7"}}
    jobs = read(dump(NEW, OLD), ["team/main", "b/q"], **flags).jobs
    assert [(job.queue, job.priority, job.priority_class) for job in jobs] == [
        ("team/main", 100, "high"),
        ("b/q", 7, None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dump(), "it has no Workloads"),
        (dump({"kind": "Job"}), "holds no Workloads"),
        (dump(workload("a")), "no job is left to replay; 1 dropped: it is not admitted"),
        (dump(NEW)[:300], r"line \d+: this is not JSON"),
        (dump(NEW).replace("12:11:00Z", "noon"), r"item 1: status.conditions\[1\].lastTransitionTime"),
        (dump(NEW).replace('"count": 4', '"count": -4'), r"item 1: spec.podSets\[0\].count"),
        (dump(NEW).replace("500m", "much"), "item 1: spec.podSets: 'much' is not a quantity"),
        (dump(NEW).replace("500m", "1e30"), "larger than any real one"),
        (dump(done("a", spec={"podSets": [{"template": 3}]})), "not that of a pod"),
        ("[" * 100_000, "no table"),
        ('{"a":' * 100_000, "nested too deeply"),
        ("NAMESPACE   NAME   QUEUE   RESERVED IN   ADMITTED   FINISHED   AGE\n", "-o json"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)
