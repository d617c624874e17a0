"""What HTTP libraries cost in CPU for each bare Workload, against our own transport.

Each sits behind the product's client and takes Workloads through their lives on a real apiserver: a POST, Kueue's
admission, a status PATCH, a DELETE, and all that a watch delivers of them. Ours earns its place only while the best
library costs over 15% more CPU per Workload.
"""

import asyncio
import base64
import itertools
import statistics
import time
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import timedelta
from functools import cache

import aiohttp
import orjson
import uvloop
from pyreqwest.client import ClientBuilder
from yarl import URL

from kueuebench.kube.client import IDLE_SECONDS, MERGE_PATCH, Client
from kueuebench.kube.credentials import Credentials
from kueuebench.kube.http import transport_to
from tests.perf.common import fresh_cluster, tell

ROUNDS = 7
# The Workloads in flight, the Workloads of one round, and the seconds between two requests of one Workload.
LOADS = {"16 in flight": (16, 160, 0), "one by one": (1, 40, 0.01)}
WORTH_OUR_OWN = 0.15
OURS = "kueuebench"


class AiohttpResponse:
    def __init__(self, response):
        self.status = response.status
        self.header = response.headers.get
        self.read = response.read
        self.chunks = response.content.iter_any
        self.close = response.close


class Aiohttp:
    """With no cookies, redirects or URL quoting, and with its time-outs made once."""

    def __init__(self, session, server):
        self._session = session
        self._server = server
        self._timeout = cache(lambda seconds: aiohttp.ClientTimeout(sock_connect=10, sock_read=seconds))

    async def send(self, method, path, params, headers, body, *, idle_timeout):
        url = URL(self._server + path, encoded=True)
        timeout = self._timeout(idle_timeout)
        response = await self._session.request(
            method, url, params=params, headers=headers, data=body, timeout=timeout, allow_redirects=False
        )
        return AiohttpResponse(response)


@asynccontextmanager
async def with_aiohttp(credentials):
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=60, ssl=credentials.tls)
    async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield Aiohttp(session, credentials.server)


class PyreqwestResponse:
    def __init__(self, response):
        self._response = response
        self.status = response.status
        self.header = response.get_header

    async def read(self):
        return bytes(await self._response.bytes())

    async def chunks(self):
        reader = self._response.body_reader
        while (chunk := await reader.read_chunk()) is not None:
            yield bytes(chunk)

    def close(self):
        """A stream is closed with its client."""


class Pyreqwest:
    """Only a watch is streamed. Any other reply comes whole, in one step from its Rust thread."""

    def __init__(self, client, server, streams):
        self._client = client
        self._server = server
        self._streams = streams

    async def send(self, method, path, params, headers, body, *, idle_timeout):
        request = self._client.request(method, self._server + path).headers(headers)
        if params:
            request = request.query(params)
        if body:
            request = request.body_bytes(body)
        if params and "watch" in params:
            stream = request.streamed_read_buffer_limit(0).build_streamed()
            return PyreqwestResponse(await self._streams.enter_async_context(stream))
        return PyreqwestResponse(await request.build().send())


@asynccontextmanager
async def with_pyreqwest(credentials, authority, *, http2):
    builder = ClientBuilder().add_root_certificate_pem(authority).no_proxy().follow_redirects(False).http2(http2)
    builder = builder.read_timeout(timedelta(seconds=IDLE_SECONDS))
    async with builder.build() as client, AsyncExitStack() as streams:
        yield Pyreqwest(client, credentials.server, streams)


def workload(name, label):
    container = {"name": "load", "image": "load", "resources": {"requests": {"cpu": "10m"}}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {"name": name, "labels": {"client": label}},
        "spec": {"queueName": "bench", "podSets": [{"name": "main", "count": 1, "template": template}]},
    }


FINISHED = {
    "type": "Finished",
    "status": "True",
    "reason": "Succeeded",
    "message": "",
    "lastTransitionTime": "2026-01-01T00:00:00Z",
}


class Driver:
    """Takes Workloads through their lives with one client, whose watch sees only those."""

    def __init__(self, client, url, label):
        self._client = client
        self._url = url
        self._label = label
        self._numbers = itertools.count()
        self._awaited = {}

    async def watch(self):
        params = {"watch": "true", "labelSelector": f"client={self._label}"}
        response = await self._client.open(self._url, params=params, headers={"Accept-Encoding": "identity"})
        with closing(response):
            rest = b""
            async for chunk in response.chunks():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    self._delivered(orjson.loads(line))
        raise ConnectionError("the apiserver ended the watch")

    def _delivered(self, event):
        obj = event["object"]
        admitted, deleted = self._awaited[obj["metadata"]["name"]]
        if event["type"] == "DELETED":
            deleted.set_result(None)
        elif "admission" in obj.get("status", {}) and not admitted.done():
            admitted.set_result(obj["status"]["conditions"])

    async def _live(self, pause):
        name = f"{self._label}-{next(self._numbers)}"
        admitted, deleted = self._awaited[name] = (asyncio.Future(), asyncio.Future())
        created = await self._client.request("POST", self._url, workload(name, self._label))
        patch = {"status": {"conditions": [*await admitted, FINISHED]}}
        await asyncio.sleep(pause)
        await self._client.raw("PATCH", f"{self._url}/{name}/status", patch, content_type=MERGE_PATCH)
        await asyncio.sleep(pause)
        assert await self._client.delete(f"{self._url}/{name}", created["metadata"]["uid"])
        await deleted
        del self._awaited[name]

    async def milliseconds(self, in_flight, count, pause):
        """The CPU time for one Workload, of all the process's threads."""

        async def work():
            for _ in range(count // in_flight):
                await self._live(pause)

        before = time.process_time()
        async with asyncio.timeout(120):
            await asyncio.gather(*(work() for _ in range(in_flight)))
        return (time.process_time() - before) / count * 1000


async def measure(tenant):
    """For each load and client, the milliseconds per Workload of each round."""
    credentials = await Credentials.load(tenant.cluster.sandbox.kubeconfig)
    authority = base64.b64decode(tenant.api.config["clusters"][0]["cluster"]["certificate-authority-data"])
    transports = {
        OURS: transport_to(credentials.server, credentials.tls),
        "aiohttp": with_aiohttp(credentials),
        "pyreqwest": with_pyreqwest(credentials, authority, http2=False),
        "pyreqwest-http2": with_pyreqwest(credentials, authority, http2=True),
    }
    async with AsyncExitStack() as stack:
        drivers = {}
        for name, transport in transports.items():
            client = Client(credentials, await stack.enter_async_context(transport), retry_for=10)
            drivers[name] = Driver(client, tenant.workloads, name)
        async with asyncio.TaskGroup() as tasks:
            watches = [tasks.create_task(driver.watch()) for driver in drivers.values()]
            for driver in drivers.values():
                await driver.milliseconds(16, 48, 0)  # opens the connections
            times = {load: {name: [] for name in drivers} for load in LOADS}
            order = list(drivers)
            for _ in range(ROUNDS):
                for load, name in itertools.product(LOADS, order):
                    times[load][name].append(await drivers[name].milliseconds(*LOADS[load]))
                order.append(order.pop(0))
            for watch in watches:
                watch.cancel()
    return times


def compare(cluster):
    """An operator meets both loads, so each client's figure is the mean of its two."""
    medians = defaultdict(list)
    for load, times in uvloop.run(measure(cluster.tenant())).items():
        for name, rounds in times.items():
            median = statistics.median(rounds)
            medians[name].append(median)
            print(f"{load}, {name}: {median:.2f} ms per Workload ({min(rounds):.2f} to {max(rounds):.2f})")
    costs = {name: statistics.mean(both) for name, both in medians.items()}
    own = costs.pop(OURS)
    best = min(costs, key=costs.get)
    extra = costs[best] / own - 1
    figure = f"{best}, {costs[best]:.2f} ms against {own:.2f} ms: {extra:.0%} more"
    return tell("the best library", figure, extra > WORTH_OUR_OWN)


def main():
    with fresh_cluster() as cluster:
        return compare(cluster)
