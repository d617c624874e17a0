import json

from kueuebench.api.log import PodSet
from kueuebench.record.pod_sets import placement_of, pod_sets_of

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def asking(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}, **more}


def test_requests_are_counted_as_kueue_counts_them():
    main = {"resources": {"requests": {"cpu": "1", "memory": "0"}, "limits": {"cpu": "9", "nvidia.com/gpu": 2}}}
    worker = {
        "initContainers": [asking("500m", restartPolicy="Always"), asking("4")],
        "containers": [main, asking("1")],
        "overhead": {"cpu": "100m"},
    }
    pod_sets = [{"name": "worker", "count": 3, "template": {"spec": worker}}, {"template": {}}]
    assert pod_sets_of({"spec": {"podSets": pod_sets}}) == (
        PodSet("worker", 3, (("cpu", 4600), ("nvidia.com/gpu", 2))),
        PodSet("main", 1, ()),
    )


def test_a_placement_has_only_what_decides_the_nodes():
    required = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]}
    kept = {"nodeSelector": {"pool": "a"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]}
    spec = kept | {
        "containers": [{"image": "secret", "command": ["secret"], "env": [{"name": "A", "value": "secret"}]}],
        "affinity": {"nodeAffinity": {REQUIRED: required, "preferred": ["secret"]}, "podAffinity": {"secret": 1}},
    }
    text = placement_of({"template": {"spec": spec}, "topologyRequest": {"required": "rack"}})
    assert json.loads(text) == kept | {
        "affinity": {"nodeAffinity": {REQUIRED: required}},
        "topologyRequest": {"required": "rack"},
    }
    assert list(json.loads(text)) == sorted(json.loads(text))


def test_pods_that_may_run_anywhere_have_no_placement():
    assert placement_of({"template": {"spec": {"containers": [], "tolerations": [], "affinity": {}}}}) == ""
