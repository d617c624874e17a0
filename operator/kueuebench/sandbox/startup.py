"""Starts components in order, fills the cluster, and waits until a run can start."""

import time
from collections.abc import Callable
from functools import partial

from kueuebench.api import crd, names
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.sandbox import components, credentials, generated, kueue, objects
from kueuebench.sandbox.cache import Say, silent
from kueuebench.sandbox.client import Client, RequestError, collection
from kueuebench.sandbox.folder import TENANTS, Folder, State
from kueuebench.sandbox.processes import Processes

PATIENCE_SECONDS = 120.0


def _holds(item: Json, condition: str) -> bool:
    conditions = item.get("status", {}).get("conditions") or []
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


class Startup:
    """Notes what it has started, so that a failure can end just that."""

    def __init__(self, folder: Folder, state: State, say: Say = silent) -> None:
        self._say = say
        self._folder = folder
        self._state = state
        self._processes = Processes(folder)
        self._client = Client(folder, state)
        self.started: list[str] = []

    def everything(self) -> None:
        self._say("Starting etcd and the apiserver")
        self.component("etcd")
        self.component("apiserver")
        self._say("Installing the CRDs and roles")
        self._install()
        self._say(f"Starting the controllers, the scheduler, Kueue and {self._state.options.nodes} simulated nodes")
        together = ("kueue", "controller-manager", "scheduler", "nodes")
        for name in together:
            self._launch(name)
        self._wait("apiserver", "take the nodes", self._add_nodes)
        for name in together:
            self._wait_healthy(name)
        self._wait("kueue", "take the queues", self._add_queues)
        self._wait("kueue", "activate the queues", self._queues_active)
        self._wait("nodes", "make every node Ready", self._nodes_ready)
        self._wait("controller-manager", "set up accounts and aggregated roles", self._tenants_may_run)
        if self._state.options.operator:
            self._say("Starting the operator")
            self.component("operator")

    def component(self, name: str) -> None:
        self._launch(name)
        self._wait_healthy(name)

    def _launch(self, name: str) -> None:
        components.write_config(name, self._folder, self._state, self._say)
        line = components.command_line(name, self._folder, self._state)
        self.started.append(name)
        self._processes.start(name, line, components.environment(name, self._folder))

    def _wait_healthy(self, name: str) -> None:
        def healthy() -> bool:
            self._client.probe(components.health_url(name, self._state))
            return True

        self._wait(name, "become ready", healthy)
        if name == "kueue":
            self._wait(name, "answer its webhook", self._webhook_answers)

    def _wait(self, name: str, task: str, done: Callable[[], bool]) -> None:
        """Tries until `done`, but gives up at once when anything that was started here has died."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                if done():
                    return
                last = ""
            except RequestError as error:
                last = f" ({error})"
            for other in self.started:
                if not self._processes.pid(other):
                    raise self._failure(other, "ended while starting")
            if time.monotonic() > deadline:
                raise self._failure(name, f"did not {task} in {PATIENCE_SECONDS:.0f} s{last}")
            time.sleep(0.1)

    def _failure(self, name: str, what: str) -> UserError:
        tail = self._processes.log_tail(name)
        return UserError(f"the sandbox's {name} {what}. The end of {self._folder.log(name)}:\n{tail}")

    def _apply(self, items: list[Json]) -> bool:
        for item in items:
            self._client.apply(item)
        return True

    def _install(self) -> None:
        # The garbage collector looks for new kinds only every 30 s, so all of them come before it starts.
        definitions = [*kueue.definitions(self._folder, self._state), *crd.definitions()]
        others = [
            *objects.namespaces(self._state.url("operator")),
            *kueue.installation(self._folder, self._state),
            *objects.access(self._state.url("operator")),
        ]
        self._wait("apiserver", "take the CRDs and roles", partial(self._apply, definitions + others))
        self._wait("apiserver", "serve the CRDs", partial(self._served, definitions))
        self._wait("apiserver", "issue the operator's token", self._issue_operator_token)

    def _served(self, definitions: list[Json]) -> bool:
        return all(
            any(
                resource["name"] == spec["names"]["plural"]
                for resource in self._client.call("GET", f"/apis/{spec['group']}/{version['name']}")["resources"]
            )
            for spec in (definition["spec"] for definition in definitions)
            for version in spec["versions"]
            if version["served"]
        )

    def _issue_operator_token(self) -> bool:
        path = f"/api/v1/namespaces/{names.SYSTEM_NAMESPACE}/serviceaccounts/{names.OPERATOR}/token"
        request = {"spec": {"expirationSeconds": int(credentials.LIFETIME.total_seconds())}}
        token = self._client.call("POST", path, request)["status"]["token"]
        file = self._folder.kubeconfig_of("operator")
        config = credentials.kubeconfig(self._folder, self._state, names.OPERATOR, token, names.SYSTEM_NAMESPACE)
        generated.update(self._folder, file, [config], self._say)
        return True

    def _nodes(self) -> list[Json]:
        return self._client.items(f"/api/v1/nodes?labelSelector={objects.NODE_LABEL}")

    def _add_nodes(self) -> bool:
        wanted = {node["metadata"]["name"]: node for node in map(objects.node, range(self._state.options.nodes))}
        for name in (node["metadata"]["name"] for node in self._nodes()):
            if wanted.pop(name, None) is None:
                self._client.call("DELETE", f"/api/v1/nodes/{name}")
        for node in wanted.values():
            self._client.create(node)
        return True

    def _nodes_ready(self) -> bool:
        # A node that the user has marked NotReady stays so.
        return all(node["status"].get("conditions") for node in self._nodes())

    def _webhook_answers(self) -> bool:
        job = objects.trial_job()
        return bool(self._client.call("POST", f"{collection(job)}?dryRun=All", job)["spec"].get("suspend"))

    def _add_queues(self) -> bool:
        """A queue from before the last `down` keeps the policy that the user gave it."""
        for item in objects.queues():
            self._client.create(item)
        return True

    def _queues_active(self) -> bool:
        queues = [
            self._client.call("GET", f"{collection(item)}/{item['metadata']['name']}")
            for item in objects.queues()
            if item["kind"].endswith("Queue")
        ]
        # A user's change may rightly have made one inactive, and the sandbox must start for them to undo it.
        edited = any(queue["metadata"]["generation"] > 1 for queue in queues)
        return edited or all(_holds(queue, "Active") for queue in queues)

    def _tenants_may_run(self) -> bool:
        for namespace in objects.QUOTAS:
            self._client.call("GET", f"/api/v1/namespaces/{namespace}/serviceaccounts/default")
        # `admin` gets the first directly, the second through `edit`, and the third through `view` and `edit`.
        rights = [("create", names.GROUP, names.RUNS), ("create", "batch", "jobs"), ("list", "", "events")]
        return all(self._allowed(tenant, *right) for tenant in TENANTS for right in rights)

    def _allowed(self, tenant: str, verb: str, group: str, resource: str) -> bool:
        attributes = {"namespace": tenant, "verb": verb, "group": group, "resource": resource}
        review = {"spec": {"user": tenant, "resourceAttributes": attributes}}
        answer = self._client.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return bool(answer["status"]["allowed"])
