"""One set-up of a replay: its sandbox, and one pass of the trace through it."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import uvloop

from kueuebench.api.errors import UserError
from kueuebench.api.names import Json
from kueuebench.kube.client import Client, connect
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.kueue import Kueue
from kueuebench.kube.watch import Reader, Watch
from kueuebench.replay import etcd, manifests, policy, webhook
from kueuebench.replay.jobs import Job
from kueuebench.replay.lockstep import LockStep
from kueuebench.replay.manifests import Manifests
from kueuebench.replay.policy import Policy
from kueuebench.replay.stepping import Stepper
from kueuebench.sandbox import Options, Sandbox, control, kueue_log
from kueuebench.sandbox.blueprint import Blueprint
from kueuebench.sandbox.cache import Say
from kueuebench.sandbox.folder import Flags, Folder
from kueuebench.setups.setup import Entry, Setup

QPS = 10_000
"""Kueue's own limit would slow the replay, and change none of its decisions."""
WATCH_IDLE_SECONDS = 90
_FLAGS: dict[str, Flags] = {
    "etcd": {"unsafe-no-fsync": "true"},
    "kueue": {"zap-log-level": "error", "zap-stacktrace-level": "panic"},
}
_IDLE_COMPONENTS = ("controller-manager", "scheduler", "nodes")
_CONSIDERED = re.compile(r"^$|assign flavors")


def _without_events(role: Json) -> Json:
    """Kueue writes two Events for each admission, which nobody would read."""
    if "rules" not in role:
        return role
    return role | {"rules": [rule for rule in role["rules"] or [] if rule.get("resources") != ["events"]]}


def _for_replay(blueprint: Blueprint) -> Blueprint:
    release = blueprint.release
    gate = [Entry(obj=release.served(obj), file="the replay") for obj in manifests.gate_queues()]
    quiet = replace(release, access=[_without_events(role) for role in release.access])
    return replace(blueprint, entries=[*blueprint.entries, *gate], release=quiet, flags=_FLAGS)


@dataclass(frozen=True)
class Arm:
    name: str
    blueprint: Blueprint
    policy: Policy

    @classmethod
    def plan(
        cls, name: str, paths: list[Path], setup: Setup, without: list[str], say: Say, kueue: Options | None = None
    ) -> "Arm":
        """Checks the set-up, and starts nothing. `kueue` holds the flags that choose a build."""
        options = replace(kueue or Options(), setup=tuple(paths), nodes=None, operator=False, kueue_qps=QPS)
        blueprint = control.plan(options, policy.reduced(setup, without), say)
        policy.refuse_wall_clock(blueprint.setup)
        return cls(name, _for_replay(blueprint), Policy.of(blueprint.setup))

    def replay(self, stepper: Stepper, on_progress: Callable[[], None]) -> None:
        with self._sandbox() as sandbox:
            try:
                uvloop.run(self._step(Folder(sandbox.dir), stepper, on_progress))
            except (UserError, ApiError) as error:
                raise UserError(_last_words(sandbox) or str(error)) from None

    @contextmanager
    def _sandbox(self) -> Iterator[Sandbox]:
        with tempfile.TemporaryDirectory(prefix="kueuebench-") as folder:
            sandbox = Sandbox(Path(folder))
            sandbox.start(self.blueprint)
            try:
                for component in _IDLE_COMPONENTS:
                    sandbox.stop(component)
                yield sandbox
            finally:
                sandbox.down(grace=0)

    async def _step(self, folder: Folder, stepper: Stepper, on_progress: Callable[[], None]) -> None:
        kueue = Kueue(self.blueprint.release.api_version)
        made = Manifests(kueue.version, stepper.jobs, stepper.begins_at)
        async with connect(folder.kubeconfig) as client, etcd.connect(folder.load().url("etcd"), folder.pki) as store:
            lockstep = LockStep(store, made, stepper.begins_at)
            url = kueue.path("workloads")
            watch = Watch(Reader(client), Clock(), url, {}, lockstep, idle_timeout=WATCH_IDLE_SECONDS)
            await watch.start()
            try:
                async with webhook.serving(lockstep.review, client, folder.pki, kueue.version):
                    await lockstep.connect()
                    for job in self._one_of_each_sort(stepper.jobs):
                        await _screen(job, made.of_job(job), client, kueue, lockstep)
                    await lockstep.start()
                    await stepper.run(lockstep, on_progress)
            finally:
                await watch.stop()

    def _one_of_each_sort(self, jobs: list[Job]) -> list[Job]:
        """Amounts can make a Workload invalid only where a LimitRange bounds them."""
        sorts: dict[object, Job] = {}
        for job in {job.request: job for job in reversed(jobs)}.values():
            request = job.request
            is_bounded = request.queue.partition("/")[0] in self.policy.with_limit_range
            outline = tuple((each.placement, *dict(each.requests)) for each in request.pod_sets)
            sorts[request.queue, request.pod_sets if is_bounded else outline] = job
        return sorted(sorts.values(), key=lambda job: job.index)


async def _screen(job: Job, workload: Json, client: Client, kueue: Kueue, lockstep: LockStep) -> None:
    """What goes straight into etcd is not validated, and a job that Kueue will not even weigh is a mistake."""
    what = f"job {job.source.id} in {job.request.queue}"
    url = kueue.path("workloads", workload["metadata"]["namespace"])
    try:
        await client.request("POST", url, workload, params={"dryRun": "All"})
    except ApiError as error:
        raise UserError(
            f"{what} is not a valid Workload: {error}. Correct it, or drop its queue with --map-queue VALUE=-"
        ) from None
    message = await lockstep.try_out(workload)
    if not _CONSIDERED.search(message):
        fix = "Change the set-up, or move or drop the jobs of that queue with --map-queue"
        if "LimitRange" in message:
            fix = f"Pass --without {policy.LIMIT_RANGES}, or change the LimitRange"
        raise UserError(f"Kueue will not consider {what}: {message}. {fix}")


def _last_words(sandbox: Sandbox) -> str | None:
    """Of a Kueue that has crashed."""
    status = next(status for status in sandbox.status() if status.name == "kueue")
    if status.pid:
        return None
    return f"the sandbox's Kueue has ended: {kueue_log.last_words(status.log.read_text(errors='replace'))}"
