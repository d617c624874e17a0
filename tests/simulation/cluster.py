"""A cluster that is ready for a run. Tests get one from the fixture `cluster`."""

from kueuebench.api import names
from kueuebench.kube.client import Client
from tests.simulation import clock
from tests.simulation.apiserver import Apiserver
from tests.simulation.discovery import KUEUE_API
from tests.simulation.jobs import JobController, Nodes
from tests.simulation.kueue import Kueue
from tests.simulation.metrics import KueueMetrics
from tests.simulation.store import Store

FLAVOR = "default"
PRIORITY_CLASSES = {"low": 10, "medium": 100, "high": 1000}


class _Operator:
    """The client's `Identity`."""

    def __init__(self):
        self.server = "https://simulation.invalid"
        self.proxy = None
        self.headers = {}
        self.impersonation = []
        self.namespace = "default"

    async def authorization(self, *, rejected=False):
        return "Bearer operator"


class Cluster:
    """Starts with Kueue, a flavor, three priority classes and three nodes. `add_tenant` gives it a queue to use."""

    now = staticmethod(clock.now)

    def __init__(self):
        self.store = Store()
        self.apiserver = Apiserver(self.store)
        self.faults = self.apiserver.faults
        self.job_controller = JobController(self.store)
        self.nodes = Nodes(self.store)
        self.kueue = Kueue(self.store)
        self.kueue_metrics = KueueMetrics(self.kueue)
        self.apiserver.webhooks.append(self.kueue.webhook)
        self._add("resourceflavors", KUEUE_API, "ResourceFlavor", {"name": FLAVOR}, spec={})
        for name, value in PRIORITY_CLASSES.items():
            self._add("workloadpriorityclasses", KUEUE_API, "WorkloadPriorityClass", {"name": name}, value=value)
        for index in range(3):
            self.add_node(f"node-{index}", zone=f"zone-{index}")
        self._add_kueue_pod()

    def client(self, retry_for=60):
        """The real client, with the operator's identity."""
        return Client(_Operator(), self.apiserver, retry_for)

    def add_tenant(self, namespace, *, queue="bench", cluster_queue=None, cpu=4, **spec):
        """A namespace with a runner and an active LocalQueue. Tenants that name one `cluster_queue` share it.

        `cpu` and `spec` are for the ClusterQueue, if it is new.
        """
        cluster_queue = cluster_queue or f"{queue}-{namespace}"
        if not self.store.get("namespaces", None, namespace):
            self._add("namespaces", "v1", "Namespace", {"name": namespace})
            self._add("serviceaccounts", "v1", "ServiceAccount", {"namespace": namespace, "name": names.RUNNER})
        if not self.store.get("clusterqueues", None, cluster_queue):
            self._add_cluster_queue(cluster_queue, cpu, spec)
        metadata = {"namespace": namespace, "name": queue}
        self._add("localqueues", KUEUE_API, "LocalQueue", metadata, spec={"clusterQueue": cluster_queue})
        self.kueue.queues.reconcile("all")

    def add_node(self, name, zone):
        metadata = {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone},
            "annotations": {"kwok.x-k8s.io/node": "fake"},
        }
        allocatable = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "110"}
        self._add("nodes", "v1", "Node", metadata, spec={}, status={"allocatable": allocatable})

    def _add(self, plural, api_version, kind, metadata, **fields):
        self.store.create(plural, {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields)

    def _add_cluster_queue(self, name, cpu, spec):
        quotas = {"cpu": str(cpu), "memory": "1Ti", "ephemeral-storage": "1Ti"}
        resources = [{"name": resource, "nominalQuota": quota} for resource, quota in quotas.items()]
        usual = {
            "namespaceSelector": {},
            "queueingStrategy": "BestEffortFIFO",
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": [*quotas], "flavors": [{"name": FLAVOR, "resources": resources}]}],
        }
        self._add("clusterqueues", KUEUE_API, "ClusterQueue", {"name": name}, spec=usual | spec)

    def _add_kueue_pod(self):
        labels = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}
        metadata = {"namespace": "kueue-system", "name": "kueue-controller-manager-0", "labels": labels}
        manager = {
            "name": "manager",
            "ports": [{"name": "metrics", "containerPort": 8443}],
            "resources": {"limits": {"memory": "2Gi"}},
        }
        status = {"phase": "Running", "podIP": "127.0.0.1"}
        self._add("pods", "v1", "Pod", metadata, spec={"containers": [manager]}, status=status)
