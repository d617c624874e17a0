"""The namespace that a run gets in a one-off sandbox."""

import pytest

from kueuebench.api import documents
from kueuebench.api.errors import UserError
from kueuebench.cli import one_off
from kueuebench.setups.setup import Entry, Setup
from tests.unit.setups.files import kueue

TEMPORARY = {"scenarios": [{"name": "s", "type": "control", "queues": [{"name": "q", "quota": {"cpu": 1}}]}]}


def placed(spec, flag, *queues):
    entries = []
    for namespace, name in (queue.split("/") for queue in queues):
        entries.append(
            Entry(obj=kueue("LocalQueue", name) | {"metadata": {"namespace": namespace, "name": name}}, file="")
        )
    run = {"apiVersion": "kueuebench.io/v1alpha1", "kind": "BenchmarkRun", "metadata": {"name": "r"}, "spec": spec}
    return one_off.namespace_for(documents.parse(run), flag, Setup(entries=entries))


def test_a_run_goes_where_its_local_queue_is():
    assert placed({"queueName": "gpus"}, None, "a/main", "b/main", "b/gpus") == "b"
    assert placed({"queueName": "main"}, "b", "a/main", "b/main") == "b"
    assert placed({"queueName": "bench"}, None) == "team-a"
    assert placed(TEMPORARY, None) == placed(TEMPORARY, None, "a/main") == "platform"


@pytest.mark.parametrize(
    ("flag", "queues", "said"),
    [
        (None, ["a/main", "b/main"], "pass -n with one of a, b"),
        (None, ["a/other"], "no LocalQueue main in one namespace.*a/other"),
        ("c", ["a/main"], "no LocalQueue main in namespace c.*a/main"),
        ("c", [], "the sandbox has no namespace c"),
    ],
)
def test_where_that_is_not_clear_it_says_what_there_is(flag, queues, said):
    with pytest.raises(UserError, match=said):
        placed({"queueName": "main"}, flag, *queues)
