"""BenchmarkSchedules as a tenant uses them, with ways to make a slot due that do not wait for the clock."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq

from tests.e2e.harness import TERMINAL, condition, eventually


def sweep(count=2, repeats=1, duration="100ms", **more):
    scenario = {"name": "sweep", "type": "control", "counts": [count], "repeats": repeats}
    return {"queueName": "bench", "job": {"duration": duration}, "scenarios": [scenario]} | more


REFUSED = {"queueName": "no-such-queue"}
ENDLESS = sweep(duration="10m")


def hours_ago(hours):
    return (datetime.now(UTC) - timedelta(hours=hours)).replace(second=0, microsecond=0)


def daily(moment):
    return f"{moment.minute} {moment.hour} * * *"


def stamp(moment):
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Schedule:
    """Unless told otherwise it is daily, and its last slot was 12 hours before its creation."""

    def __init__(self, tenant, template, name=None, metadata=None, **spec):
        self.tenant, self.name, self.slot = tenant, name or f"s-{uuid.uuid4().hex[:8]}", hours_ago(12)
        collection = tenant.runs.replace("benchmarkruns", "benchmarkschedules")
        spec = {"schedule": daily(self.slot), "runTemplate": {"spec": template}} | spec
        self.created = tenant.api.create(collection, "BenchmarkSchedule", self.name, spec=spec, metadata=metadata or {})
        self.path, self.uid = f"{collection}/{self.name}", self.created["metadata"]["uid"]
        self.folder = tenant.folder(self.created)

    def get(self):
        schedule = self.tenant.api.get(self.path)
        states = {c["type"]: c["status"] for c in schedule["status"].get("conditions", [])}
        assert (states.get("Ready") == "False") == ("Stalled" in states)
        assert "finalizers" not in schedule["metadata"] and len(json.dumps(schedule["status"])) < 64 * 1024
        return schedule

    def wait(self, test=lambda status: True):
        """The first status of the present generation that the test likes."""

        def probe():
            schedule = self.get()
            status = schedule["status"]
            return status["observedGeneration"] == schedule["metadata"]["generation"] and test(status) and status

        return eventually(probe, timeout=180)

    def wait_for_state(self, reason):
        status = self.wait(lambda status: condition({"status": status}, "Ready")["reason"] == reason)
        return condition({"status": status}, "Ready")

    def wait_for_history(self, runs):
        return self.wait(lambda status: status.get("historyRuns") == runs)

    def edit(self, **spec):
        self.tenant.api.patch(self.path, {"spec": spec})

    def annotate(self, annotations):
        self.tenant.api.patch(self.path, {"metadata": {"annotations": annotations}})

    def run_now(self, value=None):
        self.annotate({"kueuebench.io/run-now": value or uuid.uuid4().hex})

    def rewind(self, **status):
        """Leaves status as an outage of ten days would."""
        self.wait()
        status = {"lastScheduleTime": stamp(hours_ago(240))} | status
        self.tenant.cluster.admin.patch(f"{self.path}/status", {"status": status})

    def next_slot(self):
        """Moves the line on by an hour, which makes one more slot due."""
        self.slot += timedelta(hours=1)
        self.edit(schedule=daily(self.slot))

    @property
    def slot_name(self):
        return f"{self.name}-{int(self.slot.timestamp()) // 60}"

    def runs(self):
        return {
            run["metadata"]["name"]: run
            for run in self.tenant.api.items(self.tenant.runs)
            if self.uid in [owner["uid"] for owner in run["metadata"].get("ownerReferences", [])]
        }

    def history(self):
        return pq.read_table(self.folder / "history.parquet").to_pylist()

    def remove(self):
        """Leaves nothing running for the tests that follow."""
        names = self.runs()
        self.tenant.api.delete(self.path)
        for name, run in names.items():
            if run["status"].get("phase") not in TERMINAL:
                self.tenant.api.send("DELETE", f"{self.tenant.runs}/{name}")
                eventually(lambda name=name: self.tenant.get(name) is None)
