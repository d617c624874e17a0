"""A workload kind is one file, and nothing else knows its name."""

import json

from kueuebench.api.workload_kind import kinds
from tests.unit.test_scenario_types import SOURCE, names_branched_on, with_file

WIDGET = """
from kueuebench.api import names
from kueuebench.api.resources import Resource
from kueuebench.api.workload_kind import WorkloadKind

class Widget(WorkloadKind):
    name = "Widget"
    resource = Resource("example.test", "widgets", "v1")
    role = names.RUNNER_ROLE
    kueue_bytes = 1000

    def build(self, request, manifests):
        return {"kind": self.name, "metadata": manifests.metadata(request.name), "spec": {"size": request.shape.pods}}

    def track(self, change):
        if change.is_true("Done") and not change.job.ended:
            change.emit("completed")

KIND = Widget()
"""

TRY_THE_NEW_KIND = """
import json
from kueuebench.api import crd, rbac
from kueuebench.api.request import JobRequest
from kueuebench.api.scenario import Scenario
from kueuebench.record.tracker import Tracker
from kueuebench.scenarios.manifests import Manifests, Owner
from tests.unit.builders import UID, plan

(step,) = plan({"type": "control", "counts": [1], "workloadKind": "Widget", "job": {"pods": 3}}).steps
step = type(step).model_validate(step.wire())
((job_class, shape),) = step.shapes.items()
request = JobRequest("w-0", "team", job_class, shape, "bench", "own")
widget = Manifests(Owner("run", UID), step, 1, 0).build(request)
widget["metadata"]["uid"] = "widget-uid"

events = []
tracker = Tracker(UID, events.append, step.kind)
tracker.requested(request, 1)
tracker.accepted(widget, 2)
for uid, owner_kind in (("theirs", "Job"), ("ours", "Widget")):
    owner = {"kind": owner_kind, "name": "w-0", "uid": "widget-uid"}
    tracker.observe("workloads", {"metadata": {"uid": uid, "ownerReferences": [owner]}, "spec": {}}, False, 3)
tracker.observe("widgets", widget | {"status": {"conditions": [{"type": "Done", "status": "True"}]}}, False, 4)

(role,) = (role for role in rbac.cluster_roles() if role["metadata"]["name"] == rbac.RUNNER_ROLE)
print(json.dumps({
    "enum": crd.structural(Scenario)["properties"]["workloadKind"]["enum"],
    "rules": role["rules"],
    "spec": widget["spec"],
    "events": [(event.event, event.workload_uid) for event in events],
}))
"""


def test_one_new_file_gives_a_kind_its_schema_rights_objects_and_events(tmp_path):
    done = with_file(tmp_path, WIDGET, TRY_THE_NEW_KIND, "kinds/widget.py")
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert "Widget" in seen["enum"] and seen["spec"] == {"size": 3}
    verbs = ["get", "list", "watch", "create", "delete"]
    assert {"apiGroups": ["example.test"], "resources": ["widgets"], "verbs": verbs} in seen["rules"]
    assert seen["events"] == [
        ["submitted", None],
        ["accepted", None],
        ["workload_created", "ours"],
        ["completed", "ours"],
    ]


def test_no_file_but_a_kinds_own_branches_on_its_name():
    """diagnose is left out: it reads any Kubernetes object out of logs, whoever sent it."""
    found = {
        str(file.relative_to(SOURCE)): names_branched_on(file.read_text(), kinds())
        for file in SOURCE.rglob("*.py")
        if file.relative_to(SOURCE).parts[0] not in ("kinds", "diagnose")
    }
    assert len(found) > 100 and not {file: names for file, names in found.items() if names}
