"""`kueuebench validate` and the real apiserver agree on which specs are valid."""

from collections import Counter
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kueuebench.api import documents
from kueuebench.api.errors import UserError
from kueuebench.api.scenario_type import scenario_types

ROOT = Path(__file__).parents[2]
QUANTITIES = ["100m", "0.1", "1e3", "1Gi", 2, 0, 0.1, -1, "1GB", "", " 1", "1.", "+1", True, "9" * 33, [1]]
DURATIONS = ["90s", "1m30s", "500ms", "0s", "0.0h", "1.5h", "5", 5, "1d", "-1s", "s", "1s\n"]
NAMES = ["a", "b", "a-b", "a.b", "A", "-a", "", "a" * 40, "a" * 41, "a" * 64, 7]
NUMBERS = [1, 2, 0, -1, 10**6, 10**9, 1.5, 0.0001, "1", True, None]
BOUNDS = ["2s", "2m", "99%", "2Gi", 100, "-5%", "fast", 0.5]
METRICS = [
    "admissionLatency.p95",
    "turnaround.maxMilliseconds",
    "completionRatio",
    "completionRatioBasisPoints",
    "failed",
    "controlPlane.kueuePeakMemory",
    "meanAdmission",
    "nope",
]
TYPES = ["control", "backlog", "preemption", "mix", "affinity", "gang", "capacity", "other"]
QUEUE = {"name": "q", "quota": {"cpu": 1}}
CLASS = {"name": "c", "count": 1}

# Each place in a valid spec, with values that are valid there and values that are not.
CHOICES = {
    "queueName": [*NAMES, None],
    "profile": ["cluster-scale", "big"],
    "timeout": DURATIONS,
    "cancel": [True, "true", 1],
    "typo": [1],
    "job.cpu": QUANTITIES,
    "job.memory": QUANTITIES,
    "job.ephemeralStorage": QUANTITIES,
    "job.duration": DURATIONS,
    "job.pods": NUMBERS,
    "job.image": ["", "busybox", "x" * 256],
    "job.extendedResources": [{"a.com/gpu": value} for value in (1, "x", -1)],
    "job.nodeSelector": [{"a": "b"}, {"a": 1}, ["a"]],
    "job.tolerations": [[{"operator": "Exists"}], [{"operator": "In"}], [{"key": "k", "typo": 1}]],
    "policy.minCompletion": ["99.5%", "99", 99],
    "policy.stallTimeout": DURATIONS,
    "baseline": [{}, {"run": "x"}, {"lastPassed": 3}, {"run": "x", "lastPassed": 3}],
    "scenarios.0.name": NAMES,
    "scenarios.0.type": TYPES,
    "scenarios.1.type": TYPES,
    "scenarios.0.counts": [[], [2, 2], [2, 4], list(range(1, 18)), *([n] for n in NUMBERS)],
    "scenarios.0.repeats": NUMBERS,
    "scenarios.0.compareDirect": [True, False, "yes"],
    "scenarios.0.workloadKind": ["Workload", "Job", "Pod"],
    "scenarios.0.arrivals": [{}, {"perSecond": 1, "pattern": "poisson"}, *({"perSecond": n} for n in NUMBERS)],
    "scenarios.0.queues": [[QUEUE], [QUEUE, QUEUE], [QUEUE | {"quota": {}}], [QUEUE | {"lendingLimit": {"cpu": 1}}]],
    "scenarios.1.pressure": NUMBERS,
    "scenarios.1.counts": [[5]],
    "scenarios.1.priorityClasses": [["a"], ["a", "b"]],
    "scenarios.2.classes": [
        None,
        [],
        [CLASS, CLASS],
        [CLASS | {"queue": "a", "queues": ["b"]}],
        [CLASS | {"priority": 2**31}],
    ],
    "scenarios.3.search": [
        {},
        {"minPerSecond": 2, "maxPerSecond": 2},
        {"minPerSecond": 1, "maxPerSecond": 1.5},
        {"window": "0s"},
    ],
    "scenarios.4.variants": [["none"], ["none", "none"], ["near"]],
    "thresholds.0.metric": METRICS,
    "thresholds.0.max": [*BOUNDS, None],
    "thresholds.0.className": ["c"],
    "thresholds.0.scenario": ["a", "b", "zz", None],
    "thresholds.1.min": BOUNDS,
    "thresholds.1.metric": METRICS,
}
CHANGES = [(place, value) for place, values in CHOICES.items() for value in values]


def manifest(changes):
    scenarios = [
        {"name": name, "type": kind}
        for name, kind in zip("cbmad", ["control", "backlog", "mix", "capacity", "affinity"], strict=True)
    ]
    scenarios[2]["classes"] = [CLASS]
    thresholds = [{"scenario": "a", "metric": "admissionLatency.p95", "max": "2s"}, {"metric": "failed", "min": 0}]
    spec = {"queueName": "bench", "job": {}, "policy": {}, "scenarios": scenarios, "thresholds": thresholds}
    for place, value in changes:
        *path, last = (int(part) if part.isdigit() else part for part in place.split("."))
        node = spec
        for part in path:
            node = node[part]
        node[last] = value
    return {"apiVersion": "kueuebench.io/v1alpha1", "kind": "BenchmarkRun", "metadata": {"name": "x"}, "spec": spec}


def agreed(cluster, document):
    reply = cluster.admin.send(
        "POST", cluster.platform.runs, document, params={"dryRun": "All", "fieldValidation": "Strict"}
    )
    assert reply.status_code in (201, 400, 422), reply.text
    try:
        ours = documents.parse(document).warnings
    except UserError as error:
        ours = str(error)
    assert reply.ok == (not ours), (ours, reply.text)
    return reply.ok


def test_on_every_single_change(cluster):
    verdicts = Counter(agreed(cluster, manifest([change])) for change in CHANGES)
    assert min(verdicts[True], verdicts[False]) > 60


FIELDS = [
    {"counts": [2]},
    {"counts": [2], "pressure": 2},
    {"compareDirect": True},
    {"compareDirect": False},
    {"compareDirect": True, "workloadKind": "Workload"},
    {"workloadKind": "Workload"},
    {"arrivals": {"perSecond": 1}},
    {"pressure": 2},
    {"priorityClasses": ["a", "b"]},
    {"refill": False},
    {"classes": [CLASS]},
    {"variants": ["none"]},
    {"topologyKey": "a"},
    {"search": {}},
]


def test_on_every_field_for_every_type(cluster):
    changes = [
        [("scenarios.3", {"name": "a", "type": name} | fields)] for name in scenario_types() for fields in FIELDS
    ]
    verdicts = Counter(agreed(cluster, manifest(change)) for change in changes)
    assert min(verdicts[True], verdicts[False]) > 20


def test_on_a_run_without_a_queue_name(cluster):
    def accepted(*classes):
        document = manifest([])
        document["spec"] = {"scenarios": [{"name": "m", "type": "mix", "classes": list(classes)}]}
        return agreed(cluster, document)

    named = [CLASS | {"queue": "a"}, CLASS | {"name": "d", "queues": ["b"]}]
    assert accepted(*named) and not accepted(*named, CLASS | {"name": "e"})


def test_on_names_labels_and_annotations(cluster):
    words = ["a", "A", "a-", "a--", "-", "a.", "a.b-", "a_b", "a b", "ä", "", "a" * 63, "a" * 64, "a" * 253, "a" * 254]
    keys = [*words, *(f"{word}/k" for word in words), "a.b/", "a/b/c"]
    cases = [
        *({field: word} for field in ("name", "generateName") for word in words),
        *({"name": "x", "labels": {"k": word}} for word in words),
        *({"name": "x", field: {key: "v"}} for field in ("labels", "annotations") for key in keys),
    ]
    verdicts = Counter(agreed(cluster, manifest([]) | {"metadata": metadata}) for metadata in cases)
    assert min(verdicts[True], verdicts[False]) > 20


@settings(max_examples=400)
@given(changes=st.lists(st.sampled_from(CHANGES), min_size=2, max_size=3))
def test_on_changes_in_combination(cluster, changes):
    agreed(cluster, manifest(changes))


@pytest.mark.parametrize("example", sorted((ROOT / "manifests/examples").glob("*.yaml")), ids=lambda path: path.name)
def test_the_apiserver_takes_every_example(cluster, example):
    done = cluster.kubectl("apply", "--dry-run=server", "-n", "platform", "-f", example)
    assert done.returncode == 0, done.stderr


def test_the_apiserver_takes_the_stored_object_of_format_1(cluster):
    run = yaml.safe_load((ROOT / "tests/fixtures/format-1-run.yaml").read_text())
    cluster.admin.create(cluster.platform.runs, "BenchmarkRun", "format-1", spec=run["spec"] | {"cancel": True})
    cluster.platform.wait("format-1")
    reply = cluster.admin.call(
        "PATCH",
        f"{cluster.platform.runs}/format-1/status",
        {"status": run["status"]},
        params={"fieldValidation": "Strict"},
    )
    assert reply["status"] == run["status"]
