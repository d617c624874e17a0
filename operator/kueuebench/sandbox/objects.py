"""What the sandbox's cluster holds at the start: namespaces, accounts, queues and nodes."""

from kueuebench.api import names, rbac
from kueuebench.api.names import Json
from kueuebench.sandbox import kueue
from kueuebench.sandbox.credentials import KUEUE_NAMESPACE
from kueuebench.sandbox.folder import PLATFORM, TENANTS

RBAC = "rbac.authorization.k8s.io"
QUEUE = "bench"
FLAVOR = "default"
NODE_LABEL = f"{names.GROUP}/sandbox-node"
PRIORITIES = {"low": 100, "medium": 1000, "high": 10000}
QUOTAS = {tenant: {"cpu": "4", "memory": "64Gi", "ephemeral-storage": "64Gi"} for tenant in TENANTS} | {
    PLATFORM: {"cpu": "1000", "memory": "16000Gi", "ephemeral-storage": "16000Gi"}
}
NODE_SIZE = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "110"}


def _object(api_version: str, kind: str, name: str, namespace: str | None = None, **metadata: Json) -> Json:
    scope = {"namespace": namespace} if namespace else {}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **scope, **metadata}}


def _account(name: str, namespace: str) -> Json:
    return {"kind": "ServiceAccount", "name": name, "namespace": namespace}


def _binding(role: str, subject: Json, namespace: str | None, role_kind: str = "ClusterRole") -> Json:
    return _object(f"{RBAC}/v1", "RoleBinding" if namespace else "ClusterRoleBinding", role, namespace) | {
        "roleRef": {"apiGroup": RBAC, "kind": role_kind, "name": role},
        "subjects": [subject],
    }


def namespaces(operator_url: str) -> list[Json]:
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    return [
        _object("v1", "Namespace", KUEUE_NAMESPACE),
        # The service proxy cannot reach loopback, so this is how a namespace that is added later finds the operator.
        _object("v1", "Namespace", names.SYSTEM_NAMESPACE, annotations={names.URL_ANNOTATION: operator_url}),
        _object("v1", "Namespace", PLATFORM),
        *(_object("v1", "Namespace", tenant, labels=restricted) for tenant in TENANTS),
    ]


def _address_reader() -> list[Json]:
    """Lets everyone read the operator's namespace object, for its annotation."""
    name = f"{names.OPERATOR}-address"
    rule = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}
    everyone = {"apiGroup": RBAC, "kind": "Group", "name": "system:authenticated"}
    return [
        _object(f"{RBAC}/v1", "Role", name, names.SYSTEM_NAMESPACE) | {"rules": [rule]},
        _binding(name, everyone, names.SYSTEM_NAMESPACE, "Role"),
    ]


def access(artifacts_url: str) -> list[Json]:
    operator = _account(names.OPERATOR, names.SYSTEM_NAMESPACE)
    items = [
        *rbac.cluster_roles(),
        *_address_reader(),
        _object("v1", "ServiceAccount", names.OPERATOR, names.SYSTEM_NAMESPACE),
        _binding(rbac.OPERATOR_ROLE, operator, None),
        _object("v1", "ServiceAccount", names.SCRAPER, names.SYSTEM_NAMESPACE),
        _binding(rbac.SCRAPER_ROLE, _account(names.SCRAPER, names.SYSTEM_NAMESPACE), None),
        _binding(rbac.PLATFORM_RUNNER_ROLE, _account(names.RUNNER, PLATFORM), PLATFORM),
        _binding(rbac.QUEUE_MANAGER_ROLE, _account(names.RUNNER, PLATFORM), None),
    ]
    for namespace, rules in (
        (names.SYSTEM_NAMESPACE, rbac.lease_rules()),
        (KUEUE_NAMESPACE, rbac.kueue_namespace_rules(logs=False)),
    ):
        items.append(_object(f"{RBAC}/v1", "Role", names.OPERATOR, namespace) | {"rules": rules})
        items.append(_binding(names.OPERATOR, operator, namespace, "Role"))
    for namespace in QUOTAS:
        url = {names.URL_ANNOTATION: artifacts_url}
        items.append(_object("v1", "ServiceAccount", names.RUNNER, namespace, annotations=url))
    for tenant in TENANTS:
        items.append(_binding(rbac.RUNNER_ROLE, _account(names.RUNNER, tenant), tenant))
        items.append(_binding("admin", {"apiGroup": RBAC, "kind": "User", "name": tenant}, tenant))
    return items


def queues() -> list[Json]:
    items = [_object(kueue.API_VERSION, "ResourceFlavor", FLAVOR)]
    for name, value in PRIORITIES.items():
        items.append(_object(kueue.API_VERSION, "WorkloadPriorityClass", name) | {"value": value})
    for namespace, quota in QUOTAS.items():
        resources = [{"name": resource, "nominalQuota": amount} for resource, amount in quota.items()]
        policy = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [
                {"coveredResources": list(quota), "flavors": [{"name": FLAVOR, "resources": resources}]}
            ],
        }
        items.append(_object(kueue.API_VERSION, "ClusterQueue", namespace) | {"spec": policy})
        items.append(_object(kueue.API_VERSION, "LocalQueue", QUEUE, namespace) | {"spec": {"clusterQueue": namespace}})
    return items


def node(index: int) -> Json:
    name = f"node-{index}"
    labels = {
        NODE_LABEL: "true",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "topology.kubernetes.io/zone": f"zone-{'abc'[index % 3]}",
    }
    return _object("v1", "Node", name, labels=labels, annotations={"kwok.x-k8s.io/node": "fake"}) | {
        "status": {"capacity": NODE_SIZE, "allocatable": NODE_SIZE}
    }


def trial_job() -> Json:
    """For a dry run: it comes back suspended once Kueue's webhook answers."""
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]}
    job = _object("batch/v1", "Job", "sandbox-webhook-trial", "default", labels={names.QUEUE_LABEL: QUEUE})
    return job | {"spec": {"template": {"spec": pod}}}
