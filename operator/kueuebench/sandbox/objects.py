"""What every sandbox holds, namespaces and accounts, and the stock queues."""

from kueuebench.api import names, rbac
from kueuebench.api.names import KUEUE_GROUP, KUEUE_NAMESPACE, Json
from kueuebench.kube.kueue_versions import NEWEST
from kueuebench.sandbox.folder import PLATFORM, TENANTS
from kueuebench.setups.setup import Entry

_KUEUE = f"{KUEUE_GROUP}/{NEWEST}"
RBAC = "rbac.authorization.k8s.io"
QUEUE = "bench"
FLAVOR = "default"
PRIORITIES = {"low": 100, "medium": 1000, "high": 10000}
QUOTAS = {tenant: {"cpu": "4", "memory": "64Gi", "ephemeral-storage": "64Gi"} for tenant in TENANTS} | {
    PLATFORM: {"cpu": "1000", "memory": "16000Gi", "ephemeral-storage": "16000Gi"}
}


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


def namespace(name: str) -> Json:
    return _object("v1", "Namespace", name)


def namespaces(operator_url: str) -> list[Json]:
    # The service proxy cannot reach loopback, so this is how a namespace that is added later finds the operator.
    system = _object("v1", "Namespace", names.SYSTEM_NAMESPACE, annotations={names.URL_ANNOTATION: operator_url})
    return [system, *map(namespace, (KUEUE_NAMESPACE, PLATFORM, *TENANTS))]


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


def runner(namespace: str, artifacts_url: str) -> list[Json]:
    """For a namespace of a set-up. It may do all that the platform's may, and runs in `platform` may send as it."""
    annotations = {names.URL_ANNOTATION: artifacts_url, names.ALLOW_FROM_ANNOTATION: PLATFORM}
    account = _account(names.RUNNER, namespace)
    manages_queues = _binding(rbac.QUEUE_MANAGER_ROLE, account, None)
    manages_queues["metadata"]["name"] += f"-{namespace}"
    return [
        _object("v1", "ServiceAccount", names.RUNNER, namespace, annotations=annotations),
        _binding(rbac.PLATFORM_RUNNER_ROLE, account, namespace),
        manages_queues,
    ]


def stock_queues() -> list[Entry]:
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    items = [_object("v1", "Namespace", tenant, labels=restricted) for tenant in TENANTS]
    items.append(_object(_KUEUE, "ResourceFlavor", FLAVOR))
    for name, value in PRIORITIES.items():
        items.append(_object(_KUEUE, "WorkloadPriorityClass", name) | {"value": value})
    for namespace, quota in QUOTAS.items():
        resources = [{"name": resource, "nominalQuota": amount} for resource, amount in quota.items()]
        policy = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [
                {"coveredResources": list(quota), "flavors": [{"name": FLAVOR, "resources": resources}]}
            ],
        }
        items.append(_object(_KUEUE, "ClusterQueue", namespace) | {"spec": policy})
        items.append(_object(_KUEUE, "LocalQueue", QUEUE, namespace) | {"spec": {"clusterQueue": namespace}})
    return [Entry(obj=item, file="the stock queues") for item in items]


def trial_flavor(api_version: str) -> Json:
    """For a dry run: it comes back with a finalizer once Kueue's webhook answers."""
    return _object(f"{KUEUE_GROUP}/{api_version}", "ResourceFlavor", "sandbox-webhook-trial")
