"""The `Transport` that stands for an apiserver."""

import asyncio

from tests.simulation import clock
from tests.simulation.discovery import NOT_SERVED, Discovery
from tests.simulation.faults import Faults
from tests.simulation.messages import Reply, Request, StatusError
from tests.simulation.metrics import ApiserverMetrics
from tests.simulation.resources import Resources
from tests.simulation.watches import Watches


def _deliver(answer, outcome):
    if not isinstance(outcome, Exception):
        if answer.cancelled():
            outcome.close()
        else:
            answer.set_result(outcome)
    elif not answer.cancelled():
        answer.set_exception(outcome)


class Apiserver:
    """Takes a request through latency, faults, authorization and webhooks to the store."""

    def __init__(self, store):
        self.latency = 0.002
        """Seconds. A request takes effect half-way, even if its sender has stopped waiting."""
        self.log = []
        self.webhooks = []
        """Each is called with every create, and may raise a StatusError."""
        self.discovery = Discovery()
        self.metrics = ApiserverMetrics()
        self.watches = Watches(store)
        self.faults = Faults(self.watches)
        self._resources = Resources(store)
        self._denied = []

    def requests(self, **wanted):
        """Those sent so far that have these attributes."""
        return [request for request in self.log if request.matches(**wanted)]

    def deny(self, **wanted):
        """Takes away the rights that have this `user`, `verb`, `resource` or `namespace`. All others are granted."""
        assert wanted.keys() <= {"user", "verb", "resource", "namespace"}
        self._denied.append(wanted)

    async def send(self, method, path, params, headers, body, *, idle_timeout):
        request = Request.parse(clock.seconds(), method, path, params, headers, body)
        self.log.append(request)
        answer = asyncio.get_running_loop().create_future()
        clock.later(self.latency / 2, self._arrive, request, self.latency, idle_timeout, answer)
        async with asyncio.timeout(idle_timeout):
            return await answer

    def _arrive(self, request, latency, idle_timeout, answer):
        try:
            outcome = self.faults.apply(request, lambda: self._serve(request, latency, idle_timeout))
        except Exception as error:
            outcome = error
        if outcome is not None:
            clock.later(latency / 2, _deliver, answer, outcome)

    def _serve(self, request, latency, idle_timeout):
        if request.path == "/metrics":
            return Reply(200, self.metrics.page())
        if not request.plural:
            return self.discovery.answer(request.path)
        if not self.discovery.serves(request):
            return NOT_SERVED
        self.metrics.observe(request, latency)
        try:
            return self._serve_resource(request, idle_timeout)
        except StatusError as refusal:
            return refusal.reply()

    def _serve_resource(self, request, idle_timeout):
        if request.plural.endswith("subjectaccessreviews"):
            return self._review(request)
        if not self._allows(request.user, request.verb, request.resource, request.namespace):
            message = f'{request.plural} is forbidden: User "{request.user}" cannot {request.verb} {request.resource}'
            raise StatusError(403, "Forbidden", message)
        if request.resource == "serviceaccounts/token":
            return Reply(201, {"status": {"token": f"token-of-{request.namespace}-{request.name}"}})
        if request.resource == "pods/log":
            return Reply(200, "")
        if request.subresource not in (None, "status"):
            return NOT_SERVED
        if request.verb == "watch":
            return self.watches.start(request, idle_timeout)
        if request.verb == "create":
            for webhook in self.webhooks:
                webhook(request)
        return getattr(self._resources, request.verb)(request)

    def _allows(self, user, verb, resource, namespace):
        right = {"user": user, "verb": verb, "resource": resource, "namespace": namespace}
        return not any(denied.items() <= right.items() for denied in self._denied)

    def _review(self, request):
        spec = request.json()["spec"]
        asked = spec["resourceAttributes"]
        resource = "/".join(filter(None, (asked["resource"], asked.get("subresource"))))
        allowed = self._allows(spec.get("user", request.user), asked["verb"], resource, asked.get("namespace"))
        return Reply(201, {"spec": spec, "status": {"allowed": allowed}})
