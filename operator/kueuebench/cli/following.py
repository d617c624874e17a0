"""Applies a run and follows it to its end."""

import asyncio
from datetime import UTC, datetime

from kueuebench.api import conditions
from kueuebench.api.documents import Document
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, RUNS, Json
from kueuebench.api.run import TERMINAL_PHASES, RunStatus
from kueuebench.api.scenario_type import scenario_types
from kueuebench.cli import terminal
from kueuebench.cli.progress import Display
from kueuebench.kube.client import Client, named, path
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.watch import Reader, Watch

NO_OPERATOR_SECONDS = 120
HINT_SECONDS = 15
_IS_IT_RUNNING = "Check it with `kubectl get pods -n kueuebench-system`, or `kueuebench sandbox status`."
WATCH_IDLE_SECONDS = 90


async def apply(client: Client, namespace: str, document: Document) -> Json:
    """A run with the same name and spec that is still going is followed. An old result never stands for a new one."""
    manifest = named(document.manifest())
    name = manifest["metadata"]["name"]
    url = path(API_VERSION, RUNS, namespace)
    retries = client.counters.retries
    try:
        return await client.request("POST", url, manifest, params={"fieldValidation": "Strict"})
    except ApiError as error:
        if error.status == 404 and error.kind != "namespaces":
            raise UserError(
                "the cluster does not know BenchmarkRuns; install kueuebench first (docs/install.md)"
            ) from None
        if error.status == 404:
            raise UserError(f"{error}; pass -n with a namespace that exists, or change metadata.namespace") from None
        if error.status in (502, 504):
            raise UserError(
                f"{error}; BenchmarkRun {name} may have been made all the same, "
                f"so look with `kubectl get brun {name} -n {namespace}` before you try again"
            ) from None
        existing = await client.get(f"{url}/{name}") if error.status == 409 else None
        if existing is None:
            raise
    if not document.metadata.get("name"):
        # A name made just now is taken by our own earlier try, whose reply was lost. With no such try, it is chance.
        return existing if client.counters.retries > retries else await apply(client, namespace, document)
    if existing["spec"] | {"cancel": None} != manifest["spec"] | {"cancel": None}:
        raise UserError(
            f"BenchmarkRun {document.name} exists with another spec, which cannot change; "
            "pass --name with a new one, or delete it"
        )
    if existing.get("status", {}).get("phase") in TERMINAL_PHASES:
        raise UserError(
            f"BenchmarkRun {document.name} has already run; pass --name with a new one to run it again, "
            f"or get its results with `kueuebench fetch {document.name} -o DIR`"
        )
    terminal.say(f"BenchmarkRun {document.name} is already under way; following it.")
    return existing


class _Latest:
    """The run as the watch last showed it, or None once it is gone. Another run of its name does not count."""

    def __init__(self, run: Json) -> None:
        self.run: Json | None = run
        self._uid = run["metadata"]["uid"]

    def changed(self, obj: Json, gone: bool, at: int) -> None:
        if obj["metadata"]["uid"] == self._uid:
            self.run = None if gone else obj

    def relisted(self, uids: set[str], began: int, at: int) -> None:
        if self._uid not in uids:
            self.run = None


def _notes(status: RunStatus) -> list[str]:
    """Preflight's, such as that no files can be kept. Its condition has the plan, then a line for each."""
    passed = conditions.find(status.conditions, "PreflightPassed")
    return passed.message.splitlines()[1:] if passed else []


def _doing(status: RunStatus) -> str:
    now = conditions.find(status.conditions, "Reconciling")
    if now is None:
        return "Waiting for the operator"
    if now.reason == "Measuring" and status.progress and status.progress.step:
        return status.progress.step
    return now.message


def _may_grow(run: Json) -> bool:
    types = [scenario_types().get(scenario["type"]) for scenario in run["spec"].get("scenarios", [])]
    return any(each and each.has_next_steps for each in types)


def _show(display: Display, run: Json, status: RunStatus) -> None:
    progress = status.progress
    if progress is None:
        display.update(_doing(status))
        return
    seconds = None
    is_paused = any(condition.reason == "Paused" for condition in status.conditions)
    if progress.estimated_finish_at and not is_paused:
        seconds = (datetime.fromisoformat(progress.estimated_finish_at) - datetime.now(UTC)).total_seconds()
    display.update(_doing(status), (progress.finished, progress.total), seconds, may_grow=_may_grow(run))


async def follow(client: Client, run: Json, display: Display, *, outlives: bool = True) -> Json:
    """A run in a one-off sandbox does not outlive us."""
    name = run["metadata"]["name"]
    namespace = run["metadata"]["namespace"]
    latest = _Latest(run)
    watch = Watch(
        Reader(client),
        Clock(),
        path(API_VERSION, RUNS, namespace),
        {"fieldSelector": f"metadata.name={name}"},
        latest,
        idle_timeout=WATCH_IDLE_SECONDS,
    )
    has_told_notes = has_hinted = False
    hint_at = asyncio.get_running_loop().time() + HINT_SECONDS
    give_up = asyncio.get_running_loop().time() + NO_OPERATOR_SECONDS
    await watch.start()
    # A login that expires during the run may prompt again.
    lend_terminal, client.credentials.lend_terminal = client.credentials.lend_terminal, display.paused
    try:
        while latest.run:
            watch.check()
            status = RunStatus.model_validate(latest.run.get("status", {}))
            if status.phase in TERMINAL_PHASES:
                return latest.run
            if status.started_at and not has_told_notes:
                has_told_notes = True
                for note in _notes(status):
                    display.say(f"note: {note}")
            if status.phase is None and asyncio.get_running_loop().time() > give_up:
                raise UserError(
                    f"no operator took up BenchmarkRun {name} in {NO_OPERATOR_SECONDS} s; "
                    "it stays applied. Check that kueuebench is running"
                )
            if status.phase is None and not has_hinted and asyncio.get_running_loop().time() > hint_at:
                has_hinted = True
                display.say(f"No operator has taken up the run yet. {_IS_IT_RUNNING}")
            _show(display, run, status)
            await asyncio.sleep(0.2)
    except asyncio.CancelledError:
        cancel = '{"spec":{"cancel":true}}'
        if outlives:
            stop = f"kubectl -n {namespace} patch brun {name} --type merge -p '{cancel}'"
            display.say(f"{name} goes on. To stop it: {stop}")
        raise
    finally:
        client.credentials.lend_terminal = lend_terminal
        await watch.stop()
    raise UserError(f"BenchmarkRun {name} was deleted before it ended")
