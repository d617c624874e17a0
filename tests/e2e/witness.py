"""A second, independent watch. It shares no code with the recorder, and reads objects in the plainest way."""

import json
import re
import threading
import time
from contextlib import suppress

import requests

from tests.e2e.harness import Api


def _true(obj, kind):
    return any(c["type"] == kind and c["status"] == "True" for c in obj.get("status", {}).get("conditions", []))


def _job(workload):
    owner = workload["metadata"]["ownerReferences"][0]
    return owner["name"] if owner["kind"] == "Job" else workload["metadata"]["name"]


class Witness:
    def __init__(self, tenant, *, pods=False):
        paths = {"workloads": tenant.workloads, "jobs": tenant.jobs} | ({"pods": tenant.pods} if pods else {})
        self._seen = {kind: [] for kind in paths}
        self._responses = {}
        self._closed = False
        for kind, path in paths.items():
            api = Api(tenant.cluster.sandbox.kubeconfig)
            self._open(api, kind, path, api.call("GET", path)["metadata"]["resourceVersion"])
            threading.Thread(target=self._read, args=(api, kind, path), daemon=True).start()

    def _open(self, api, kind, path, version):
        query = {"watch": "1", "resourceVersion": version, "timeoutSeconds": 10_000}
        self._responses[kind] = api.session.get(api.server + path, params=query, stream=True)

    def _read(self, api, kind, path):
        """A busy apiserver ends a watch that falls behind, so go on from the last version."""
        seen = self._seen[kind]
        with suppress(requests.RequestException, AttributeError, ValueError):
            while not self._closed:
                for line in self._responses[kind].iter_lines(chunk_size=None):
                    if line:
                        seen.append((time.time(), line))
                if not seen or self._closed:
                    return
                self._open(api, kind, path, json.loads(seen[-1][1])["object"]["metadata"]["resourceVersion"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed = True
        for response in self._responses.values():
            response.raw.shutdown()

    def objects(self, kind):
        return ((at, json.loads(line)["object"]) for at, line in self._seen[kind])

    def _rises(self, kind, condition):
        was = {}
        for at, obj in self.objects(kind):
            uid, now = obj["metadata"]["uid"], _true(obj, condition)
            if now and not was.get(uid):
                yield at, obj
            was[uid] = now

    def admissions(self):
        """(job, resource version, seconds since the epoch), in order."""
        return [(_job(w), w["metadata"]["resourceVersion"], at) for at, w in self._rises("workloads", "Admitted")]

    def preemptions(self):
        """(victim, preemptor), in order."""
        names = {w["metadata"]["uid"]: _job(w) for _, w in self.objects("workloads")}
        found = []
        for _, workload in self._rises("workloads", "Preempted"):
            (message,) = (c["message"] for c in workload["status"]["conditions"] if c["type"] == "Preempted")
            found.append((_job(workload), names[re.search(r"UID: ([-0-9a-f]{36})", message)[1]]))
        return found

    def admitted_versions(self):
        return [
            (w["metadata"]["uid"], w["metadata"]["resourceVersion"]) for _, w in self._rises("workloads", "Admitted")
        ]

    def victims(self):
        """The UIDs of their Workloads, in order."""
        return [workload["metadata"]["uid"] for _, workload in self._rises("workloads", "Preempted")]

    def pods_in(self, phase):
        return {pod["metadata"]["name"] for _, pod in self.objects("pods") if pod["status"]["phase"] == phase}

    def ungatings(self):
        """(pod, resource version), in order."""
        gated, found = set(), []
        for _, pod in self.objects("pods"):
            name = pod["metadata"]["name"]
            if pod["spec"].get("schedulingGates"):
                gated.add(name)
            elif name in gated:
                gated.remove(name)
                found.append((name, pod["metadata"]["resourceVersion"]))
        return found

    def peak_cpus(self):
        """The most whole CPUs that Workloads held at once, not counting those that were told to leave."""
        held, peak = {}, 0
        for _, workload in self.objects("workloads"):
            holds = _true(workload, "QuotaReserved") and not (_true(workload, "Evicted") or _true(workload, "Finished"))
            pod_sets = workload["status"]["admission"]["podSetAssignments"] if holds else []
            held[workload["metadata"]["uid"]] = sum(int(pod_set["resourceUsage"]["cpu"]) for pod_set in pod_sets)
            peak = max(peak, sum(held.values()))
        return peak

    def completions(self):
        return [job["metadata"]["name"] for _, job in self._rises("jobs", "Complete")]

    def finished_workloads(self):
        return [_job(workload) for _, workload in self._rises("workloads", "Finished")]
