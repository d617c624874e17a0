"""A plain Kueue: its process, its queues' conditions, and its part in a Job's life. `admission.py` is its scheduler."""

from kueuebench.api.names import KUEUE_GROUP, PRIORITY_LABEL, QUEUE_LABEL
from tests.simulation import clock
from tests.simulation.admission import Admission
from tests.simulation.controller import Controller, condition, conditions, holds, job_of, owned_by, with_conditions
from tests.simulation.discovery import KUEUE_API
from tests.simulation.messages import StatusError
from tests.simulation.store import key_of

FINALIZER = f"{KUEUE_GROUP}/resource-in-use"


class QueueController(Controller):
    """Keeps the Active condition of every ClusterQueue and LocalQueue."""

    def notice(self, change):
        if change.plural in ("clusterqueues", "localqueues"):
            self.enqueue("all")

    def reconcile(self, key):
        for queue in self.store.list("clusterqueues"):
            is_stopped = queue["spec"].get("stopPolicy", "None") != "None"
            self._set("clusterqueues", queue, "Stopped" if is_stopped else "Ready")
        for queue in self.store.list("localqueues"):
            target = self.store.get("clusterqueues", None, queue["spec"]["clusterQueue"])
            if target is None:
                self._set("localqueues", queue, "ClusterQueueDoesNotExist")
            else:
                self._set("localqueues", queue, "Ready" if holds(target, "Active") else "ClusterQueueIsInactive")

    def _set(self, plural, queue, reason):
        is_ready = reason == "Ready"
        active = condition("Active", is_ready, reason, f"{'Can' if is_ready else 'Cannot'} admit new workloads")
        self.store.patch(plural, queue, {"status": {"conditions": with_conditions(queue, active)}})


class JobIntegration(Controller):
    """Gives each Job that names a queue a Workload, and keeps the two in step."""

    def notice(self, change):
        obj = change.new
        if change.plural == "jobs" and QUEUE_LABEL in obj["metadata"].get("labels", {}):
            self.enqueue(("jobs", *key_of(obj)))
        elif change.plural == "workloads":
            job = job_of(obj)
            if job:
                self.enqueue(("jobs", obj["metadata"]["namespace"], job["name"]))
            if "deletionTimestamp" in obj["metadata"]:
                self.enqueue(("workloads", *key_of(obj)))

    def reconcile(self, key):
        obj = self.store.get(*key)
        if obj is None:
            return
        if key[0] == "workloads":
            self.store.patch("workloads", obj, {"metadata": {"finalizers": self._other_finalizers(obj)}})
            return
        workloads = self.store.dependents("workloads", obj)
        if workloads:
            self._follow(obj, workloads[0])
        elif not obj["spec"].get("suspend") and not self._ending(obj):
            self._suspend(obj, True)
        elif not self._ending(obj):
            self._create_workload(obj)

    def _other_finalizers(self, workload):
        return [name for name in workload["metadata"].get("finalizers", ()) if name != FINALIZER] or None

    def _ending(self, job):
        if holds(job, "Complete"):
            return "Succeeded"
        return "Failed" if holds(job, "Failed") else None

    def _suspend(self, job, suspend):
        self.store.patch("jobs", job, {"spec": {"suspend": suspend}})

    def _create_workload(self, job):
        labels = job["metadata"]["labels"]
        pod_set = {"name": "main", "count": job["spec"].get("parallelism", 1), "template": job["spec"]["template"]}
        spec = {"queueName": labels[QUEUE_LABEL], "active": True, "priority": 0, "podSets": [pod_set]}
        if PRIORITY_LABEL in labels:
            priority_class = self.store.get("workloadpriorityclasses", None, labels[PRIORITY_LABEL])
            if priority_class is None:
                return
            spec["priority"] = priority_class["value"]
        uid = job["metadata"]["uid"]
        metadata = owned_by(job) | {
            "name": f"job-{job['metadata']['name']}-{uid[:5]}",
            "labels": {f"{KUEUE_GROUP}/job-uid": uid},
            "finalizers": [FINALIZER],
        }
        self.store.create(
            "workloads", {"apiVersion": KUEUE_API, "kind": "Workload", "metadata": metadata, "spec": spec}
        )

    def _follow(self, job, workload):
        if self._ending(job):
            finished = condition("Finished", True, self._ending(job))
            patch = {
                "metadata": {"finalizers": self._other_finalizers(workload)},
                "status": {"conditions": with_conditions(workload, finished)},
            }
            self.store.patch("workloads", workload, patch)
        elif not holds(workload, "Evicted"):
            self._suspend(job, not holds(workload, "Admitted"))
        elif not job["spec"].get("suspend"):
            self._suspend(job, True)
        elif holds(workload, "QuotaReserved") and not job.get("status", {}).get("active"):
            self._requeue(workload)

    def _requeue(self, workload):
        evicted = conditions(workload)["Evicted"]
        changed = with_conditions(
            workload,
            condition("QuotaReserved", False, "Pending", evicted["message"]),
            condition("Admitted", False, "NoReservation", "The workload has no reservation"),
            condition("Requeued", True, evicted["reason"], evicted["message"]),
        )
        self.store.patch("workloads", workload, {"status": {"admission": None, "conditions": changed}})


class Kueue:
    """The process, which a test can hang, stop and start. `admission.delay` is how long it takes to admit."""

    def __init__(self, store):
        self.version = "v0.17.0"
        self.memory = 100 * 2**20
        self.is_up = True
        self.started_at = clock.EPOCH - 3600
        self.admission = Admission(store)
        self.queues = QueueController(store)
        self.jobs = JobIntegration(store)
        self._controllers = (self.admission, self.queues, self.jobs)

    def webhook(self, request):
        if not self.is_up and (request.plural == "jobs" or request.api_version.startswith(KUEUE_GROUP)):
            name = f"m{request.plural.removesuffix('s')}.kb.io"
            message = f'Internal error occurred: failed calling webhook "{name}": connection refused'
            raise StatusError(500, "InternalError", message)

    def hang(self):
        """It does no more work, but its webhooks and its metrics still answer."""
        for controller in self._controllers:
            controller.stop()

    def stop(self):
        """Its webhooks fail too, so no Job and none of its objects can be created."""
        self.hang()
        self.is_up = False

    def start(self):
        """After `stop` it is a new process. After `hang` it is the same."""
        if not self.is_up:
            self.is_up = True
            self.started_at = clock.now() / 1e6
            self.admission.admitted = 0
        for controller in self._controllers:
            controller.start()

    def restart(self):
        self.stop()
        self.start()
