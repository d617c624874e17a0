"""The Job controller, and the nodes that run its pods."""

import itertools

from kueuebench.api import units
from kueuebench.api.names import DURATION_ANNOTATION
from tests.simulation import clock
from tests.simulation.controller import Controller, condition, holds, job_of, owned_by, with_conditions
from tests.simulation.store import key_of


def _phase(pod):
    return pod.get("status", {}).get("phase", "Pending")


class JobController(Controller):
    """Runs all of a Job's pods at once. As with a backoffLimit of 0, one that fails or is taken away fails the Job."""

    def notice(self, change):
        if change.plural == "jobs":
            self.enqueue(key_of(change.new))
        elif change.plural == "pods" and job_of(change.new):
            self.enqueue((change.new["metadata"]["namespace"], job_of(change.new)["name"]))

    def reconcile(self, key):
        job = self.store.get("jobs", *key)
        if job is None or holds(job, "Complete") or holds(job, "Failed"):
            return
        pods = self.store.dependents("pods", job)
        active = [pod for pod in pods if _phase(pod) in ("Pending", "Running")]
        succeeded = sum(_phase(pod) == "Succeeded" for pod in pods)
        missing = job["spec"].get("completions", 1) - succeeded - len(active)
        if not missing and not active:
            self._halt(job, active, succeeded, condition("Complete", True, "CompletionsReached"))
        elif job["spec"].get("suspend"):
            self._halt(job, active, succeeded, condition("Suspended", True, "JobSuspended", "Job suspended"))
        elif missing and job.get("status", {}).get("active"):
            message = "Job has reached the specified backoff limit"
            self._halt(job, active, succeeded, condition("Failed", True, "BackoffLimitExceeded", message))
        else:
            for _ in range(missing):
                self._create_pod(job)
            status = {"active": len(active) + missing, "succeeded": succeeded}
            if holds(job, "Suspended"):
                status["conditions"] = with_conditions(job, condition("Suspended", False, "JobResumed", "Job resumed"))
            self.store.patch("jobs", job, {"status": status})

    def _halt(self, job, active, succeeded, why):
        for pod in active:
            self.store.delete("pods", pod)
        status = {"active": 0, "succeeded": succeeded, "conditions": with_conditions(job, why)}
        self.store.patch("jobs", job, {"status": status})

    def _create_pod(self, job):
        template = job["spec"]["template"]
        metadata = template.get("metadata", {}) | owned_by(job) | {"generateName": f"{job['metadata']['name']}-"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
        self.store.create("pods", pod | {"status": {"phase": "Pending"}})


class Nodes(Controller):
    """The scheduler and the kubelets. Pods go to the nodes in turn, always fit, and run for as long as they say."""

    def __init__(self, store):
        super().__init__(store)
        self._turns = itertools.count()

    def notice(self, change):
        if change.plural == "pods" and _phase(change.new) == "Pending":
            self.enqueue(key_of(change.new))

    def reconcile(self, key):
        pod = self.store.get("pods", *key)
        if pod is None or _phase(pod) != "Pending":
            return
        if "nodeName" in pod["spec"]:
            self._run(pod)
        else:
            self._schedule(pod)

    def _schedule(self, pod):
        nodes = self.store.list("nodes")
        if nodes:
            spec = {"nodeName": nodes[next(self._turns) % len(nodes)]["metadata"]["name"]}
            scheduled = condition("PodScheduled", True, None)
        else:
            spec = {}
            scheduled = condition("PodScheduled", False, "Unschedulable", "no nodes available to schedule pods")
        self.store.patch("pods", pod, {"spec": spec, "status": {"conditions": with_conditions(pod, scheduled)}})

    def _run(self, pod):
        self._set_state(pod, "Running", {"running": {"startedAt": clock.timestamp()}})
        duration = pod["metadata"].get("annotations", {}).get(DURATION_ANNOTATION)
        if duration:
            clock.later(units.seconds(duration), self.finish, pod)

    def finish(self, pod, reason="Completed"):
        """Ends a pod, if it is running. Any other reason, such as OOMKilled, makes it fail."""
        pod = self.store.get("pods", *key_of(pod))
        if pod is None or _phase(pod) != "Running":
            return
        has_succeeded = reason == "Completed"
        running = pod["status"]["containerStatuses"][0]["state"]["running"]
        ending = {"reason": reason, "exitCode": 0 if has_succeeded else 137, "finishedAt": clock.timestamp()}
        self._set_state(pod, "Succeeded" if has_succeeded else "Failed", {"terminated": running | ending})

    def _set_state(self, pod, phase, state):
        statuses = [{"name": container["name"], "state": state} for container in pod["spec"]["containers"]]
        self.store.patch("pods", pod, {"status": {"phase": phase, "containerStatuses": statuses}})
