"""From options and a set-up to all that a sandbox will hold. Every mistake that needs no cluster is found here."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from kueuebench.api import names
from kueuebench.api.errors import UserError
from kueuebench.api.names import KUEUE_GROUP, Json
from kueuebench.kube import kueue_versions
from kueuebench.sandbox import install, jobset, kueue_log, objects
from kueuebench.sandbox.cache import Say
from kueuebench.sandbox.folder import (
    DEFAULT_NODES,
    DEFAULT_QPS,
    JOBSET,
    STAND_IN,
    Flags,
    KueueState,
    Options,
    check_delay,
)
from kueuebench.sandbox.install import Programs
from kueuebench.sandbox.release import Release
from kueuebench.setups import nodes, reading, rules, schema
from kueuebench.setups.kinds import KINDS
from kueuebench.setups.setup import Entry, Setup
from kueuebench.setups.spec import KueueChoice, StandIn

STAND_IN_CONTROLLER = f"{names.GROUP}/stand-in"


@dataclass(frozen=True)
class Blueprint:
    """It holds what was read, so that a change to the files does not reach a sandbox that is started from it later."""

    options: Options
    given: Setup
    """As the user wrote it."""
    setup: Setup
    """With the stock queues, if it has no LocalQueue."""
    programs: Programs
    release: Release
    kueue: KueueState
    entries: list[Entry]
    """All but the nodes, in the order of their creation, and as the apiserver is sent them."""
    nodes: list[Json]
    jobset_manifests: jobset.Manifests | None = None
    flags: dict[str, Flags] = field(default_factory=dict)
    """For the components' command lines."""

    @property
    def further_ports(self) -> list[str]:
        """Of the components that only some set-ups have."""
        ports = [STAND_IN] if self.has_admission_checks else []
        return [*ports, JOBSET, jobset.WEBHOOK_PORT] if self.jobset_manifests else ports

    @property
    def has_admission_checks(self) -> bool:
        return bool(self.setup.of("AdmissionCheck"))


def check_binary(binary: Path, where: str) -> Path:
    binary = binary.expanduser().resolve()
    if not binary.is_file() or not os.access(binary, os.X_OK):
        raise UserError(
            f"{where} {binary} is not an executable file. Build one with `go build ./cmd/kueue`, or pass --stock-kueue."
        )
    return binary


def _choice(options: Options, setup: Setup, say: Say) -> KueueChoice:
    """A flag wins over the set-up."""
    of_setup = setup.sandbox.kueue or KueueChoice()
    if not (options.kueue_version or options.kueue_binary):
        if of_setup.binary:
            check_binary(Path(of_setup.binary), "the Sandbox's spec.kueue.binary")
        return of_setup
    if of_setup.version or of_setup.binary:
        say(f"Using {options.kueue_flags()} in place of the set-up's {of_setup.version or of_setup.binary}")
    return KueueChoice(
        version=options.kueue_version,
        binary=str(options.kueue_binary) if options.kueue_binary else None,
        manifests=str(options.kueue_manifests) if options.kueue_manifests else None,
    )


def _against_schema(entry: Entry, release: Release, kueue: str) -> Iterator[str]:
    if KINDS[entry.kind].group != KUEUE_GROUP:
        yield from schema.mistakes(entry.obj, schema.BUILT_IN[entry.kind])
        return
    served = release.schemas(entry.kind)
    if not served:
        yield f"kind: {kueue} has no {entry.kind}; remove it, or choose a later release"
        return
    try:
        obj = release.served(entry.obj)
    except (AttributeError, TypeError):
        yield "spec: this is not shaped like one; check the indentation"
        return
    # The CRDs let some of these go without any spec, though not with an empty one.
    needs_spec: Json = {"spec": {}} if entry.kind in ("Topology", "AdmissionCheck") else {}
    yield from schema.mistakes(needs_spec | obj, served[kueue_versions.version_of(obj)])


def _answered_by_stand_in(check: Json, delay: str) -> Json:
    """A check may bring a delay of its own. Kueue itself would answer a MultiKueue check, with a refusal."""
    annotations = {names.STAND_IN_ANNOTATION: delay} | check["metadata"].get("annotations", {})
    spec = check["spec"]
    if spec["controllerName"] == names.MULTIKUEUE:
        annotations[names.CONTROLLER_ANNOTATION] = names.MULTIKUEUE
        spec = spec | {"controllerName": STAND_IN_CONTROLLER}
    return check | {"metadata": check["metadata"] | {"annotations": annotations}, "spec": spec}


def _entries(setup: Setup, release: Release, delay: str, say: Say) -> list[Entry]:
    entries = []
    for entry in (entry for kind in KINDS if kind != "Node" for entry in setup.of(kind)):
        obj = release.served(entry.obj) if KINDS[entry.kind].group == KUEUE_GROUP else entry.obj
        if entry.kind == "AdmissionCheck":
            obj = _answered_by_stand_in(obj, delay)
            own = obj["metadata"]["annotations"][names.STAND_IN_ANNOTATION]
            check_delay(own, f"{entry.place}: {names.STAND_IN_ANNOTATION}")
            say(f"A stand-in for {entry.spec['controllerName']} answers {entry.title} with Ready after {own}")
        entries.append(entry.model_copy(update={"obj": obj}))
    return entries


def _nodes(options: Options, given: Setup, setup: Setup, say: Say) -> list[Json]:
    found = nodes.given(setup)
    if found and options.nodes:
        raise UserError("--nodes and the set-up's Nodes or nodePools each choose the nodes; drop one")
    if options.nodes and not found:
        found = nodes.stock(options.nodes)
    elif not found and given.of("LocalQueue"):
        say(
            "The set-up has no Nodes or nodePools, so each node holds a flavor's whole quota, and only quota is a limit"
        )
        found = nodes.fitted(setup)
    elif not found:
        # The stock queues keep their nodes, so that a change to one of them changes nothing else.
        found = nodes.stock(DEFAULT_NODES) + nodes.fitted(setup, served=[objects.FLAVOR])
    for flavor in nodes.flavors_without_nodes(setup, found):
        say(f"No node has the nodeLabels of ResourceFlavor {flavor}, so Jobs that get that flavor will not start")
    return found


def _configuration(options: Options, setup: Setup, release: Release, say: Say) -> Json | None:
    configuration = setup.configuration
    if configuration is None and options.setup:
        qps = options.kueue_qps or DEFAULT_QPS
        say(f"The set-up has no Configuration, so Kueue runs with the sandbox's: batch Jobs only, and a QPS of {qps}")
    if configuration is None or release.api_version == kueue_versions.NEWEST:
        return configuration
    converted = kueue_versions.configuration_as_v1beta1(configuration)
    if converted != configuration:
        say(f"This Kueue has only v1beta1, so the Configuration of {setup.configuration_file} is converted to that")
    return converted


def draw(options: Options, given: Setup, say: Say) -> Blueprint:
    """The objects are checked before Kueue is built, which takes minutes."""
    for note in given.notes:
        say(note)
    choice = _choice(options, given, say)
    version = f"v{choice.version.removeprefix('v')}" if choice.version else install.KUEUE.version
    binary = Path(choice.binary) if choice.binary else None
    manifests = Path(choice.manifests) if choice.manifests else install.kueue_manifests(version, say)
    release = Release.read(manifests)
    kueue = f"the Kueue of {choice.manifests}" if choice.manifests else f"Kueue {version}"

    setup = given if given.of("LocalQueue") else given.on_top_of(objects.stock_queues())
    mistakes = [f"{e.place}: {line}" for e in setup.entries for line in _against_schema(e, release, kueue)]
    if mistakes and (choice.version or choice.manifests):
        say(f"The set-up is checked against the CRDs of {kueue}")
    reading.refuse(mistakes)
    reading.refuse(list(rules.mistakes(setup)))
    delay = options.admission_check_delay or (setup.sandbox.admission_checks or StandIn()).delay
    entries = _entries(setup, release, delay, say)
    made = _nodes(options, given, setup, say)

    programs = install.programs(binary, say, version=version, manifests=manifests)
    configuration = _configuration(options, setup, release, say)
    objection = configuration and kueue_log.objection(programs.kueue, configuration)
    if objection:
        hint = ". If your Kueue runs in another one, add its `namespace`" if names.KUEUE_NAMESPACE in objection else ""
        raise UserError(f"{setup.configuration_file}: {kueue} refuses this Configuration. {objection}{hint}")
    state = KueueState(
        version=None if binary else version, api_version=release.api_version, configuration=configuration
    )
    of_jobset = None
    if jobset.is_enabled(configuration):
        controller, jobset_manifests = install.jobset(say)
        programs = replace(programs, jobset=controller)
        of_jobset = jobset.Manifests.read(jobset_manifests)
    return Blueprint(options, given, setup, programs, release, state, entries, made, of_jobset)
