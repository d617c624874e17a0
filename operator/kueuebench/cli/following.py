"""Applies a run and follows it to its end."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from kueuebench.api import conditions
from kueuebench.api.documents import Document
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, RUNS, Json
from kueuebench.api.run import TERMINAL_PHASES, RunStatus
from kueuebench.cli import terminal
from kueuebench.kube.client import Client, Identity, named, path
from kueuebench.kube.clock import Clock
from kueuebench.kube.errors import ApiError
from kueuebench.kube.watch import Reader, Watch

NO_OPERATOR_SECONDS = 120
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


@contextmanager
def _making_way(bar: Progress, credentials: Identity) -> Iterator[None]:
    """A login that expires during the run may prompt again, and the bar would be drawn over its prompt."""

    @contextmanager
    def paused() -> Iterator[None]:
        bar.stop()
        try:
            yield
        finally:
            # Not if the run's end has removed the bar meanwhile.
            if credentials.lend_terminal is paused:
                bar.start()

    before = credentials.lend_terminal
    if not bar.disable:
        credentials.lend_terminal = paused
    try:
        yield
    finally:
        credentials.lend_terminal = before


async def follow(
    client: Client, run: Json, say: Callable[[str], None] = terminal.say, *, outlives: bool = True
) -> Json:
    """`say` is told the progress where there is no terminal. A run in a one-off sandbox does not outlive us."""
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
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    live = sys.stderr.isatty()
    told = ""
    has_told_notes = False
    give_up = asyncio.get_running_loop().time() + NO_OPERATOR_SECONDS
    await watch.start()
    try:
        bar = Progress(*columns, console=terminal.console(stderr=True), transient=True, disable=not live)
        with bar, _making_way(bar, client.credentials):
            task = bar.add_task("", total=None)
            while latest.run:
                watch.check()
                status = RunStatus.model_validate(latest.run.get("status", {}))
                if status.phase in TERMINAL_PHASES:
                    return latest.run
                if status.started_at and not has_told_notes:
                    has_told_notes = True
                    for note in _notes(status):
                        bar.console.print(terminal.plain(f"note: {note}"), soft_wrap=True)
                if status.phase is None and asyncio.get_running_loop().time() > give_up:
                    raise UserError(
                        f"no operator took up BenchmarkRun {name} in {NO_OPERATOR_SECONDS} s; "
                        "it stays applied. Check that kueuebench is running"
                    )
                doing = _doing(status)
                progress = status.progress
                bar.update(
                    task,
                    description=doing,
                    total=progress.total if progress else None,
                    completed=progress.finished if progress else 0,
                )
                line = doing + (f": {progress.summary} Jobs finished" if progress else "")
                if not live and line != told:
                    say(line)
                    told = line
                await asyncio.sleep(0.2)
    except asyncio.CancelledError:
        cancel = '{"spec":{"cancel":true}}'
        if outlives:
            say(f"{name} goes on. To stop it: kubectl -n {namespace} patch brun {name} --type merge -p '{cancel}'")
        raise
    finally:
        await watch.stop()
    raise UserError(f"BenchmarkRun {name} was deleted before it ended")
