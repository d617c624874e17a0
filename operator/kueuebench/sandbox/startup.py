"""Starts components in order, fills the cluster, and waits until a run can start."""

import json
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus

from kueuebench.api import crd, names
from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.sandbox import components, credentials, generated, jobset, kueue, kueue_log, objects
from kueuebench.sandbox.blueprint import Blueprint
from kueuebench.sandbox.cache import Say, silent
from kueuebench.sandbox.client import Client, RequestError, collection
from kueuebench.sandbox.contents import Contents
from kueuebench.sandbox.folder import JOBSET, STAND_IN, TENANTS, Folder, State
from kueuebench.sandbox.processes import Processes

PATIENCE_SECONDS = 120.0


def _addresses(webhook_configuration: Json) -> list[str | None]:
    return [hook["clientConfig"].get("url") for hook in webhook_configuration.get("webhooks", [])]


class Startup:
    """Notes what it has started, so that a failure can end just that."""

    def __init__(self, folder: Folder, state: State, say: Say = silent) -> None:
        self._say = say
        self._folder = folder
        self._state = state
        self._processes = Processes(folder)
        self._client = Client(folder, state)
        self.started: dict[str, int] = {}
        """Each with the size that its log had."""

    def everything(self, blueprint: Blueprint) -> None:
        contents = Contents(self._client, self._folder, blueprint)
        self._say("Starting etcd and the apiserver")
        self.component("etcd")
        self.component("apiserver")
        self._say("Installing the CRDs and roles")
        self._install(blueprint, contents)
        self._say(f"Starting the controllers, the scheduler, Kueue and {len(blueprint.nodes)} simulated nodes")
        together = ["kueue", "controller-manager", "scheduler", "nodes"]
        if blueprint.jobset_manifests:
            together.append(JOBSET)
        for name in together:
            self._launch(name)
        self._wait("apiserver", "take the nodes", contents.add_nodes)
        for name in together:
            self._wait_healthy(name)
        self._wait("kueue", "let go of the last set-up's queues", contents.remove_last_queues)
        self._wait("kueue", "take the queues", contents.add_queues)
        if blueprint.has_admission_checks:
            self.component(STAND_IN)
        self._wait("kueue", "activate the queues", contents.queues_settled)
        for reason in contents.inactive:
            self._say(reason)
        self._wait("nodes", "make every node Ready", contents.nodes_ready)
        may_run = partial(self._tenants_may_run, blueprint.setup.queue_namespaces)
        self._wait("controller-manager", "set up accounts and aggregated roles", may_run)
        if self._state.options.operator:
            self._say("Starting the operator")
            self.component("operator")

    def component(self, name: str) -> None:
        self._launch(name)
        self._wait_healthy(name)

    def _launch(self, name: str) -> None:
        components.write_config(name, self._folder, self._state, self._say)
        line = components.command_line(name, self._folder, self._state)
        if name == "kueue":
            self._wait("apiserver", "take Kueue's webhooks and ConfigMap", self._follow_configuration)
        self.started[name] = self._processes.log_size(name)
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
                    raise self._ended(other)
            if name == "kueue" and name in self.started:
                missing = kueue_log.missing_right(self._log(name))
                if missing:
                    raise UserError(
                        f"the sandbox's kueue cannot start with these CRDs and roles: {missing}\n"
                        "Give the --kueue-manifests that belong to its build."
                    )
            if time.monotonic() > deadline:
                raise self._failure(name, f"did not {task} in {PATIENCE_SECONDS:.0f} s{last}")
            time.sleep(0.1)

    def _log(self, name: str) -> str:
        return self._processes.log_since(name, self.started.get(name, 0))

    def _ended(self, name: str) -> UserError:
        if name != "kueue":
            return self._failure(name, "ended while starting")
        why = kueue_log.last_words(self._log(name))
        return UserError(f"the sandbox's kueue ended while starting: {why}\nIts log is {self._folder.log(name)}")

    def _failure(self, name: str, what: str) -> UserError:
        tail = self._processes.log_tail(name, start=self.started.get(name, 0))
        return UserError(f"the sandbox's {name} {what}. The end of {self._folder.log(name)}:\n{tail}")

    def _apply(self, items: list[Json]) -> bool:
        for item in items:
            try:
                self._client.apply(item)
            except RequestError as error:
                if error.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
                    raise
                is_older = "storedVersions" in error.detail
                fix = "This folder holds objects of a later Kueue; give another --dir." if is_older else ""
                raise UserError(
                    f"the apiserver refuses {item['kind']} {item['metadata']['name']}: {error.detail}. {fix}"
                ) from None
        return True

    def _install(self, blueprint: Blueprint, contents: Contents) -> None:
        folder, url = self._folder, self._state.url("operator")
        # The garbage collector looks for new kinds only every 30 s, so all of them come before it starts.
        definitions = [
            *blueprint.release.definitions_calling(kueue.client_config(folder, self._state, "/convert")),
            *crd.definitions(),
        ]
        others = [*objects.namespaces(url), *blueprint.release.access, kueue.certificate(folder), *objects.access(url)]
        runners = [item for namespace in blueprint.given.queue_namespaces for item in objects.runner(namespace, url)]
        of_jobset = blueprint.jobset_manifests
        if of_jobset:
            definitions += of_jobset.definitions
            others += [*of_jobset.access, *of_jobset.webhooks_calling(folder, self._state)]
        else:
            self._wait("apiserver", "drop JobSet's webhooks", self._drop_jobset_webhooks)
        self._wait("apiserver", "take the namespaces", contents.add_namespaces)
        self._wait("apiserver", "take the CRDs and roles", partial(self._apply, definitions + others + runners))
        self._wait("apiserver", "serve the CRDs", partial(self._served, definitions))
        for_operator = partial(self._issue_token, "operator", names.SYSTEM_NAMESPACE, names.OPERATOR)
        self._wait("apiserver", "issue the operator's token", for_operator)
        if of_jobset:
            for_jobset = partial(self._issue_token, JOBSET, jobset.NAMESPACE, jobset.ACCOUNT)
            self._wait("apiserver", "issue JobSet's token", for_jobset)

    def _drop_jobset_webhooks(self) -> bool:
        for path in jobset.webhook_paths():
            self._client.delete(path)
        return True

    def _follow_configuration(self) -> bool:
        """The user may have edited it. Their changes to the webhooks stay as long as the same ones are wanted."""
        self._client.apply(kueue.config_map(self._folder, self._state))
        # A sandbox that the first release started has its webhooks, and no such file.
        if not self._folder.webhooks_file.exists():
            return True
        for wanted in kueue.webhooks(self._folder, self._state, json.loads(self._folder.webhooks_file.read_bytes())):
            if not self._client.create(wanted):
                live = self._client.call("GET", f"{collection(wanted)}/{wanted['metadata']['name']}")
                if _addresses(live) != _addresses(wanted):
                    self._client.apply(wanted)
        return True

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

    def _issue_token(self, component: str, namespace: str, account: str) -> bool:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        request = {"spec": {"expirationSeconds": int(credentials.LIFETIME.total_seconds())}}
        token = self._client.call("POST", path, request)["status"]["token"]
        file = self._folder.kubeconfig_of(component)
        config = credentials.kubeconfig(self._folder, self._state, account, token, namespace)
        generated.update(self._folder, file, [config], self._say)
        return True

    def _webhook_answers(self) -> bool:
        flavor = objects.trial_flavor(self._state.kueue.api_version)
        return bool(self._client.call("POST", f"{collection(flavor)}?dryRun=All", flavor)["metadata"].get("finalizers"))

    def _tenants_may_run(self, namespaces: list[str]) -> bool:
        for namespace in namespaces:
            self._client.call("GET", f"/api/v1/namespaces/{namespace}/serviceaccounts/default")
        # `admin` gets the first directly, the second through `edit`, and the third through `view` and `edit`.
        rights = [("create", names.GROUP, names.RUNS), ("create", "batch", "jobs"), ("list", "", "events")]
        return all(self._allowed(tenant, *right) for tenant in TENANTS for right in rights)

    def _allowed(self, tenant: str, verb: str, group: str, resource: str) -> bool:
        attributes = {"namespace": tenant, "verb": verb, "group": group, "resource": resource}
        review = {"spec": {"user": tenant, "resourceAttributes": attributes}}
        answer = self._client.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return bool(answer["status"]["allowed"])
