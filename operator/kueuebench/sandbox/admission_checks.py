"""The stand-in for admission check controllers. After a delay, it answers Ready to each check that is annotated for it.

It runs as `python -m kueuebench.sandbox.admission_checks KUBECONFIG PORT`.
"""

import asyncio
import logging
import sys
from pathlib import Path

from aiohttp import web

from kueuebench.api import units
from kueuebench.api.names import STAND_IN_ANNOTATION, Json
from kueuebench.kube.client import Client, connect
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue import Kueue
from kueuebench.kube.watch import Reader, Watch
from kueuebench.record.objects import conditions
from kueuebench.sandbox.folder import LOOPBACK

MESSAGE = "Answered by kueuebench's stand-in"
WATCH_IDLE_SECONDS = 90

log = logging.getLogger(__name__)


def _pending(workload: Json) -> dict[str, int]:
    """The place of each check that is due an answer."""
    found = conditions(workload)
    if found.get("QuotaReserved", {}).get("status") != "True" or found.get("Evicted", {}).get("status") == "True":
        return {}
    checks = workload["status"].get("admissionChecks") or []
    return {check["name"]: place for place, check in enumerate(checks) if check["state"] == "Pending"}


class StandIn:
    """Listens to Workloads. One that loses its quota before the answer waits the whole delay again."""

    def __init__(self, client: Client, kueue: Kueue, clock: Clock, delays: dict[str, float]) -> None:
        self._client = client
        self._kueue = kueue
        self._clock = clock
        self._delays = delays
        self._answers: dict[str, dict[tuple[str, int], asyncio.Task[None]]] = {}
        """By Workload, then by check and its place."""

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        uid = obj["metadata"]["uid"]
        before = self._answers.pop(uid, {})
        due = [] if gone else [check for check in _pending(obj).items() if check[0] in self._delays]
        now = {check: before.get(check) or asyncio.create_task(self._answer(obj, *check)) for check in due}
        for check in before.keys() - now.keys():
            before[check].cancel()
        if now:
            self._answers[uid] = now

    def relisted(self, uids: set[str], began: int, at: int) -> None:
        for uid in self._answers.keys() - uids:
            self.changed({"metadata": {"uid": uid}}, True, at)

    async def _answer(self, workload: Json, name: str, place: int) -> None:
        """The patch tests what it relies on. With a resourceVersion it would conflict with Kueue's writes."""
        await asyncio.sleep(self._delays[name])
        metadata, check = workload["metadata"], f"/status/admissionChecks/{place}"
        answer = {"state": "Ready", "message": MESSAGE, "lastTransitionTime": self._clock.timestamp()}
        patch = [
            {"op": "test", "path": f"{check}/name", "value": name},
            {
                "op": "test",
                "path": "/status/admission/clusterQueue",
                "value": workload["status"]["admission"]["clusterQueue"],
            },
            *({"op": "add", "path": f"{check}/{field}", "value": value} for field, value in answer.items()),
        ]
        url = self._kueue.path("workloads", metadata["namespace"], metadata["name"])
        try:
            await self._client.request("PATCH", f"{url}/status", patch, content_type="application/json-patch+json")
        except ApiError as error:
            log.warning("%s of %s/%s was not answered: %s", name, metadata["namespace"], metadata["name"], error)


async def activate(client: Client, kueue: Kueue, clock: Clock) -> dict[str, float]:
    """Marks its checks Active, which their queues wait for. Gives each one's delay in seconds."""
    delays = {}
    active = {"type": "Active", "status": "True", "reason": "StandIn", "message": MESSAGE}
    status = {"status": {"conditions": [active | {"lastTransitionTime": clock.timestamp()}]}}
    for metadata in (check["metadata"] for check in await client.items(kueue.path("admissionchecks"))):
        if STAND_IN_ANNOTATION in metadata.get("annotations", {}):
            delays[metadata["name"]] = units.seconds(metadata["annotations"][STAND_IN_ANNOTATION])
            url = f"{kueue.path('admissionchecks', name=metadata['name'])}/status"
            await client.request("PATCH", url, status, content_type="application/merge-patch+json")
    return delays


async def _ready(_: web.Request) -> web.Response:
    return web.Response(text="ok")


async def _serve(kubeconfig: Path, port: int) -> None:
    async with connect(kubeconfig, retry_for=60) as client:
        kueue, clock = await Kueue.discover(client), Clock()
        assert kueue, "the sandbox starts this after Kueue"
        stand_in = StandIn(client, kueue, clock, await activate(client, kueue, clock))
        watch = Watch(Reader(client), clock, kueue.path("workloads"), {}, stand_in, idle_timeout=WATCH_IDLE_SECONDS)
        await watch.start()
        health = web.Application()
        health.router.add_get("/readyz", _ready)
        runner = web.AppRunner(health)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, port).start()
        await watch.alarm()


if __name__ == "__main__":
    asyncio.run(_serve(Path(sys.argv[1]), int(sys.argv[2])))
