"""The operator on the simulated cluster: real kopf, engine and recorder, with a link in memory between the last two."""

import asyncio
import json
import shutil
from contextlib import asynccontextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import kopf
import pyarrow.parquet as pq
from kopf._cogs.aiokits import aiotasks

from kueuebench.api import names
from kueuebench.api.run import TERMINAL_PHASES
from kueuebench.api.settings import Settings
from kueuebench.artifacts.volume import Volume
from kueuebench.controller.events import Events
from kueuebench.controller.kopf_watches import KopfWatches
from kueuebench.controller.runs.run_controller import RunController
from kueuebench.engine.assembly import Engine
from kueuebench.engine.recorder.remote import Recorder
from kueuebench.engine.recorder.server import RecorderServer
from kueuebench.engine.workers import Workers
from kueuebench.kube.client import Client
from kueuebench.kube.clock import Clock
from tests.simulation import clock
from tests.simulation.with_kopf import running_kopf

_UNMONITORED = SimpleNamespace(on_scrape=lambda scrape: None, on_rows=lambda rows: None)


def virtual_clock():
    return Clock(monotonic_ns=lambda: round(clock.seconds() * 1e9), wall_ns=lambda: clock.now() * 1000)


def connect(one, other):
    loop = asyncio.get_running_loop()
    for sender, receiver in ((one, other), (other, one)):
        write = lambda data, receiver=receiver: loop.call_soon(receiver.data_received, data)  # noqa: E731
        sender.connection_made(SimpleNamespace(write=write, is_closing=lambda: False))


class _Cable:
    """A process's way to the apiserver. Once cut, nothing that the process does has any effect."""

    def __init__(self, apiserver):
        self.is_cut = False
        self._apiserver = apiserver

    async def send(self, *request, **options):
        if self.is_cut:
            raise ConnectionError("the process has been killed")
        return await self._apiserver.send(*request, **options)


class Operator:
    """`settings` may be replaced at any time. The volume outlasts a restart."""

    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.volume = Volume(folder / "volume")
        self.settings = Settings()
        self._process = None

    def configure(self, **settings):
        self.settings = Settings.model_validate(settings)

    async def start(self):
        self._exiting = asyncio.Event()
        self._cable = _Cable(self.cluster.apiserver)
        client = Client(self.cluster.client().credentials, self._cable, 60)
        recorder = Recorder()
        server = RecorderServer(client, virtual_clock())
        connect(recorder.link, server.link)
        self.workers = Workers()
        self.engine = Engine(
            client=client,
            dial=lambda url, tls, name: nullcontext(self.cluster.kueue_metrics),
            clock=virtual_clock(),
            settings=lambda: self.settings,
            volume=self.volume,
            recorder=recorder,
            workers=self.workers,
            monitor=_UNMONITORED,
        )
        runs = RunController(client, self.engine, Events(client), self._exiting)
        watches = KopfWatches()
        watches.runs.subscribe(runs)
        await runs.line_up(watches.runs)
        self._process = asyncio.create_task(self._serve(runs, watches, server))

    async def _serve(self, runs, watches, server):
        registry = kopf.OperatorRegistry()
        watches.register(registry)
        runs.register(registry)
        async with running_kopf(self.cluster, registry, watches):
            await self._exiting.wait()
        server.link.lost.set()
        await server.serve()

    async def stop(self):
        """As by SIGTERM."""
        caller, all_tasks = asyncio.current_task(), aiotasks.all_tasks

        async def all_but_the_caller(*, ignored=()):
            """kopf cancels every task that is younger than itself, and would take the test's for one of its own."""
            return await all_tasks(ignored={*ignored, caller})

        self._exiting.set()
        with mock.patch.object(aiotasks, "all_tasks", all_but_the_caller):
            await self._process

    async def kill(self):
        """As by SIGKILL: the cluster and the volume stay as they are at this instant."""
        self._cable.is_cut = True
        root = self.volume.root
        root.mkdir(exist_ok=True)
        frozen = shutil.copytree(root, root.with_name("frozen"))
        await self.stop()
        shutil.rmtree(root)
        frozen.rename(root)

    def apply(self, *scenarios, name="run", namespace="team", annotations=None, **spec):
        """A run on the queue `bench`, with Jobs of 1 s unless told otherwise."""
        spec = {"queueName": "bench", "job": {"duration": "1s"}} | spec
        if scenarios:
            spec["scenarios"] = [{"name": scenario["type"]} | scenario for scenario in scenarios]
        metadata = {"namespace": namespace, "name": name} | ({"annotations": annotations} if annotations else {})
        manifest = {"apiVersion": names.API_VERSION, "kind": "BenchmarkRun", "metadata": metadata, "spec": spec}
        return SimulatedRun(self, self.cluster.store.create(names.RUNS, manifest)["metadata"])

    async def run(self, *scenarios, **options):
        return await self.apply(*scenarios, **options).ended()


async def until(condition, every=0.25, at_most=3600):
    """Virtual time makes looking again free."""
    async with asyncio.timeout(at_most):
        while not condition():
            await asyncio.sleep(every)


class SimulatedRun:
    """A BenchmarkRun, as its user sees it."""

    def __init__(self, operator, metadata):
        self._store = operator.cluster.store
        self.namespace, self.name, self.uid = metadata["namespace"], metadata["name"], metadata["uid"]
        self.folder = operator.volume.folder(self.namespace, self.uid)

    @property
    def object(self):
        return self._store.get(names.RUNS, self.namespace, self.name)

    @property
    def status(self):
        return self.object.get("status", {})

    def condition(self, kind):
        return next((each for each in self.status.get("conditions", []) if each["type"] == kind), {})

    @property
    def reason(self):
        return self.condition("Ready").get("reason")

    @property
    def message(self):
        return self.condition("Ready").get("message")

    @property
    def result(self):
        (result,) = self.status["results"]
        return result

    def check(self, name):
        (found,) = (check for check in self.status["checks"] if check["name"] == name)
        return found

    def patch(self, change):
        self._store.patch(names.RUNS, self.object, change)

    def cancel(self):
        self.patch({"spec": {"cancel": True}})

    def delete(self):
        self._store.delete(names.RUNS, self.object)

    async def ended(self, **options):
        await until(lambda: self.status.get("phase") in TERMINAL_PHASES, **options)
        return self

    async def reaches(self, reason):
        await until(lambda: self.reason == reason)

    @property
    def record(self):
        return json.loads((self.folder / "run.json").read_text())

    def rows(self, table, **wanted):
        rows = pq.read_table(self.folder / f"{table}.parquet").to_pylist()
        return [row for row in rows if wanted.items() <= row.items()]

    def times(self, event, **wanted):
        """In seconds since the epoch."""
        return [row["observed_at"].timestamp() for row in self.rows("events", event=event, **wanted)]

    def leftovers(self):
        plurals = ("jobs", "workloads", "pods")
        return [obj["metadata"]["name"] for plural in plurals for obj in self._store.list(plural, self.namespace)]


@asynccontextmanager
async def running(cluster, folder):
    operator = Operator(cluster, folder)
    await operator.start()
    try:
        yield operator
    finally:
        await operator.stop()
