"""The roles, defined once for the sandbox and the chart."""

from kueuebench.api import names
from kueuebench.api.names import GROUP, KUEUE_GROUP, OPERATOR, RUNNER, RUNS, SCHEDULES, SCRAPER, Json
from kueuebench.api.workload_kind import kinds

OPERATOR_ROLE = "kueuebench-operator"
SCRAPER_ROLE = "kueuebench-scraper"
RUNNER_ROLE = names.RUNNER_ROLE
PLATFORM_RUNNER_ROLE = names.PLATFORM_RUNNER_ROLE
QUEUE_MANAGER_ROLE = "kueuebench-queue-manager"
EDITOR_ROLE = "kueuebench-editor"
VIEWER_ROLE = "kueuebench-viewer"

POD_GROUP_APIS = [
    "scheduling.volcano.sh",
    "scheduling.x-k8s.io",
    "scheduling.incubator.k8s.io",
    "scheduling.sigs.dev",
]
READ = ["get", "list", "watch"]
OWN = [*READ, "create", "delete"]


def _rule(groups: str | list[str], resources: list[str], verbs: list[str], *resource_names: str) -> Json:
    rule = {"apiGroups": [groups] if isinstance(groups, str) else list(groups), "resources": resources}
    return rule | {"verbs": list(verbs)} | ({"resourceNames": list(resource_names)} if resource_names else {})


def _cluster_role(name: str, rules: list[Json], aggregate_to: tuple[str, ...] = ()) -> Json:
    labels = {f"rbac.authorization.k8s.io/aggregate-to-{role}": "true" for role in aggregate_to}
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": name} | ({"labels": labels} if labels else {}),
        "rules": rules,
    }


def _kind_rules(role: str) -> list[Json]:
    """From the same list by which preflight asks for a kind's rights."""
    own = [kind for kind in kinds().values() if kind.role == role]
    return [_rule(kind.resource.group, [resource], verbs) for kind in own for resource, verbs in kind.rights().items()]


def _runner_rules() -> list[Json]:
    return [
        *_kind_rules(RUNNER_ROLE),
        _rule(POD_GROUP_APIS, ["podgroups"], OWN),
        _rule(KUEUE_GROUP, ["workloads", "localqueues"], READ),
        _rule("", ["pods", "events", "resourcequotas", "limitranges"], READ),
        _rule(GROUP, [RUNS, SCHEDULES], READ),
    ]


def _operator_rules() -> list[Json]:
    queue_policy = ["clusterqueues", "localqueues", "cohorts", "resourceflavors", "workloadpriorityclasses"]
    return [
        _rule(GROUP, [RUNS], [*OWN, "patch"]),
        _rule(GROUP, [SCHEDULES], READ),
        _rule(GROUP, [f"{RUNS}/status", f"{SCHEDULES}/status"], ["patch"]),
        _rule("", ["events"], ["create"]),
        _rule("", ["serviceaccounts"], ["get", "impersonate"], RUNNER),
        _rule("authentication.k8s.io", ["tokenreviews"], ["create"]),
        _rule("authorization.k8s.io", ["subjectaccessreviews"], ["create"]),
        _rule(KUEUE_GROUP, queue_policy, ["get", "list"]),
        _rule(KUEUE_GROUP, ["admissionchecks", "topologies"], ["list"]),
        _rule(KUEUE_GROUP, ["workloads"], ["list", "watch"]),
        _rule("scheduling.k8s.io", ["priorityclasses"], ["list"]),
        _rule("", ["nodes"], ["list"]),
        {"nonResourceURLs": ["/metrics"], "verbs": ["get"]},
    ]


def cluster_roles() -> list[Json]:
    platform = [*_kind_rules(PLATFORM_RUNNER_ROLE), _rule(KUEUE_GROUP, ["localqueues"], ["create", "delete"])]
    return [
        _cluster_role(OPERATOR_ROLE, _operator_rules()),
        _cluster_role(SCRAPER_ROLE, [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]),
        _cluster_role(RUNNER_ROLE, _runner_rules()),
        _cluster_role(PLATFORM_RUNNER_ROLE, _runner_rules() + platform),
        _cluster_role(
            QUEUE_MANAGER_ROLE, [_rule(KUEUE_GROUP, ["clusterqueues", "resourceflavors", "cohorts", "topologies"], OWN)]
        ),
        _cluster_role(
            EDITOR_ROLE,
            [_rule(GROUP, [RUNS, SCHEDULES], [*OWN, "update", "patch", "deletecollection"])],
            ("admin", "edit"),
        ),
        _cluster_role(VIEWER_ROLE, [_rule(GROUP, [RUNS, SCHEDULES], READ)], ("view",)),
    ]


def lease_rules() -> list[Json]:
    """For a Role in the operator's namespace: its Lease, whose creation RBAC cannot limit by name, and a token."""
    return [
        _rule("coordination.k8s.io", ["leases"], ["create"]),
        _rule("coordination.k8s.io", ["leases"], [*READ, "update"], OPERATOR),
        _rule("", ["serviceaccounts/token"], ["create"], SCRAPER),
    ]


def kueue_namespace_rules(*, logs: bool) -> list[Json]:
    """For a Role in Kueue's namespace: its leader, its Configuration and, where the platform allows it, its log."""
    rules = [_rule("", ["pods"], ["list"]), _rule("", ["configmaps"], ["get"])]
    return [*rules, _rule("", ["pods/log"], ["get"])] if logs else rules


def download_rules(service: str) -> list[Json]:
    """For a Role in the operator's namespace: the service proxy as transport. The server authorises by itself."""
    return [_rule("", ["services/proxy"], ["get", "create"], service)]
