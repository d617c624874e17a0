"""A sandbox that lives for one command, and where in it a run belongs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kueuebench.api.documents import Document
from kueuebench.api.errors import UserError
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario_fields import Classes
from kueuebench.cli import terminal
from kueuebench.cli.cluster import check_namespaces_agree
from kueuebench.cli.sandbox import clean_up_when_ended
from kueuebench.sandbox import TENANTS, Sandbox
from kueuebench.sandbox.blueprint import Blueprint
from kueuebench.sandbox.cache import Say
from kueuebench.sandbox.folder import PLATFORM
from kueuebench.setups.setup import Setup

TRACEBACK = b"Traceback (most recent call last)"
KEPT_LOG_PREFIX = "kueuebench-operator-"


def keep_if_it_has_errors(log: Path) -> None:
    """The sandbox's folder is about to go, and with it the only trace of a bug in the operator."""
    written = log.read_bytes()
    if TRACEBACK in written:
        with tempfile.NamedTemporaryFile(prefix=KEPT_LOG_PREFIX, suffix=".log", delete=False) as kept:
            kept.write(written)
        terminal.say(f"warning: the operator logged an unexpected error; its log is kept in {kept.name}")


@contextmanager
def sandbox(blueprint: Blueprint, runs: list[Document], say: Say) -> Iterator[Path]:
    """Gives the kubeconfig of the runs' tenant, or the admin's."""
    clean_up_when_ended()
    namespace, *others = {document.metadata["namespace"] for document in runs}
    with tempfile.TemporaryDirectory(prefix="kueuebench-") as folder:
        started = Sandbox(Path(folder))
        started.start(blueprint, say)
        try:
            yield started.tenant_kubeconfig(namespace) if namespace in TENANTS and not others else started.kubeconfig
        finally:
            started.down(grace=0)
            keep_if_it_has_errors(started.log("operator"))
            say("The sandbox is stopped.")


def _local_queues(spec: RunSpec) -> set[str]:
    """Those that must exist before the run, in its own namespace."""
    default = spec.queue_name or ""
    names = set() if spec.scenarios else {default}
    for scenario in spec.scenarios or []:
        temporary = {queue.name for queue in scenario.queues or []}
        unnamed = "" if temporary else default
        classes = Classes.of(scenario).classes
        if not classes:
            names.add(unnamed)
        for entry in (entry for entry in classes or [] if not entry.namespace):
            names |= set(entry.queues or [entry.queue or unnamed]) - temporary
    return names - {""}


def namespace_for(document: Document, flag: str | None, setup: Setup) -> str:
    """The one that was asked for, or else the one that has the run's LocalQueues."""
    assert isinstance(document.spec, RunSpec)
    check_namespaces_agree(flag, document)
    asked: str | None = flag or document.metadata.get("namespace")
    needs_platform = any(s.queues or not s.has_pods for s in document.spec.scenarios or [])
    if not setup.queue_namespaces:
        if asked not in (None, PLATFORM, *TENANTS):
            raise UserError(f"the sandbox has no namespace {asked}; use {', '.join(TENANTS)} or {PLATFORM}")
        return asked or (PLATFORM if needs_platform else TENANTS[0])
    wanted = _local_queues(document.spec)
    queues = [(entry.namespace, entry.name) for entry in setup.of("LocalQueue")]
    candidates = [PLATFORM, *(name for name in setup.queue_namespaces if name != PLATFORM)]
    having = [name for name in candidates if all((name, queue) in queues for queue in wanted)]
    if asked in having:
        return str(asked)
    if not asked and (len(having) == 1 or PLATFORM in having):
        return having[0]
    if not asked and having:
        raise UserError(
            f"several namespaces have LocalQueue {', '.join(sorted(wanted))}; pass -n with one of {', '.join(having)}"
        )
    listed = ", ".join(f"{namespace}/{name}" for namespace, name in queues[:20]) + (", ..." if len(queues) > 20 else "")
    where = f"in namespace {asked}" if asked else "in one namespace"
    raise UserError(
        f"the set-up has no LocalQueue {', '.join(sorted(wanted))} {where}; "
        f"change the run's queueName or namespace to one of {listed}"
    )
