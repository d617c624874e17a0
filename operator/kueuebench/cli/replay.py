"""`kueuebench replay`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kueuebench.api.errors import UserError
from kueuebench.cli import options, trace_options

if TYPE_CHECKING:
    from kueuebench.replay.results import Report
    from kueuebench.replay.session import Session
    from kueuebench.sandbox import Options
    from kueuebench.traces.flags import Flags

BASE = "base"
ALONE = "replay"
"""The name of the one arm of a replay without --arm."""
MOST_PASSES = 10
LONGEST_REQUEUE_DELAY = "1h"


def _microseconds(requeue_delay: str) -> int:
    from kueuebench.api import units

    try:
        milliseconds = units.milliseconds(requeue_delay)
    except ValueError as error:
        raise UserError(f"--requeue-delay: {error}") from None
    if milliseconds > units.milliseconds(LONGEST_REQUEUE_DELAY):
        raise UserError(f"--requeue-delay is {requeue_delay}; give at most {LONGEST_REQUEUE_DELAY}")
    return 1000 * milliseconds


def _arm_paths(flags: list[str]) -> dict[str, list[Path]]:
    """A single --arm is held against the set-up as it stands."""
    from kueuebench.cli import arms

    if not flags:
        return {ALONE: []}
    paths = arms.parse(flags, least=1)
    if list(paths) == [BASE]:
        raise UserError(f"--arm: a single arm is compared with --setup, which is called {BASE}; give it another name")
    return {BASE: []} | paths if len(paths) == 1 else paths


def _prepare(
    trace: Path, flags: "Flags", shared: list[Path], arm_flags: list[str], without: list[str], kueue: "Options"
) -> "Session":
    """Everything is read and checked before any sandbox starts."""
    from kueuebench.cli import terminal
    from kueuebench.replay import conclusion
    from kueuebench.replay.arm import Arm
    from kueuebench.replay.session import Session
    from kueuebench.report.text import counted
    from kueuebench.setups import reading as setups
    from kueuebench.traces import reading as traces

    said: set[str] = set()

    def say_once(message: str) -> None:
        if message not in said:
            said.add(message)
            terminal.say(message)

    arms = []
    for name, own in _arm_paths(arm_flags).items():
        try:
            arms.append(Arm.plan(name, [*shared, *own], setups.read(shared, own), without, say_once, kueue))
        except UserError as error:
            raise UserError(f"arm {name}: {error}" if arm_flags else str(error)) from None
    read = traces.read(trace, flags, sorted({name for arm in arms for name in arm.policy.queues.local_queues}))
    terminal.say(f"Read {counted(len(read.jobs), 'job')} from {counted(read.rows, 'row')} of {trace} ({read.format}).")
    for line in conclusion.reading(read):
        terminal.say(f"  {line}")
    session = Session(trace.resolve().name, read, without, arms, has_arms=bool(arm_flags))
    session.check()
    return session


def _show(report: "Report") -> None:
    from kueuebench.cli import summary, terminal
    from kueuebench.replay import text

    for table in text.tables(report):
        summary.show_table(table)
    for caveat in text.caveats(report):
        terminal.show(f"Note: {caveat}")
    for headline in text.headlines(report):
        terminal.show(terminal.plain(headline, "bold"))


def _write(session: "Session", output: Path) -> tuple["Report", list[Path]] | None:
    """A Ctrl-C that comes now would lose all that was replayed."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return session.write(output)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _run(session: "Session", passes: int | None, output: Path, *, as_json: bool) -> int:
    from kueuebench.cli import terminal
    from kueuebench.cli.progress import Display
    from kueuebench.cli.sandbox import clean_up_when_ended

    clean_up_when_ended()
    with suppress(KeyboardInterrupt):
        try:
            with Display() as display:
                session.run(passes, display)
        except Exception:
            if _write(session, output):
                terminal.say(f"What was replayed so far is in {output}")
            raise
    written = _write(session, output)
    if written is None:
        terminal.say("Interrupted before any job was replayed.")
        return options.INCONCLUSIVE
    report, paths = written
    if as_json:
        terminal.print_json(report.wire())
    else:
        _show(report)
    terminal.say(f"Files: {', '.join(map(str, paths))}")
    return options.INCONCLUSIVE if report.arms_not_run or any(arm.doubts for arm in report.arms) else options.PASSED


def replay(
    trace: Annotated[
        Path,
        typer.Argument(help="An observed run's folder, a dump of Workloads, sacct's output, an SWF log or a CSV."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder to write to.")],
    setup: options.Setup = None,
    arm: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=PATH",
            help="An arm, with comma-separated paths to go on top of --setup. Of several arms, the first is the base.",
        ),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FEATURE",
            help="Leave admissionChecks, admissionFairSharing, waitForPodsReady or limitRanges out of the set-up.",
        ),
    ] = None,
    passes: Annotated[
        int | None,
        typer.Option(
            help="Replay each arm this many times, and give the spread. By default once, or twice if it may vary."
        ),
    ] = None,
    requeue_delay: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="How long BestEffortFIFO queues take to notice freed quota. A cluster's take 1s."
        ),
    ] = "0s",
    kueue_version: options.KueueVersion = None,
    kueue_binary: options.KueueBinary = None,
    kueue_manifests: options.KueueManifests = None,
    as_json: options.AsJson = False,
    trace_format: trace_options.Format = None,
    column: trace_options.Column = None,
    header: trace_options.Header = None,
    queue: trace_options.Queue = None,
    queue_by: trace_options.QueueBy = None,
    map_queue: trace_options.MapQueue = None,
    priority_by: trace_options.PriorityBy = None,
    map_priority: trace_options.MapPriority = None,
    gpu_resource: trace_options.GpuResource = None,
    date_order: trace_options.DateOrder = None,
    decimal_mark: trace_options.DecimalMark = None,
    time_zone: trace_options.TimeZone = None,
    first: trace_options.First = None,
) -> None:
    """Replay a trace on the real Kueue in virtual time, under one set-up or several. Ctrl-C keeps what it has."""
    from kueuebench.replay import policy
    from kueuebench.report.output import make_empty
    from kueuebench.sandbox import Options

    if passes is not None and not 1 <= passes <= MOST_PASSES:
        raise UserError(f"--passes is {passes}; give a number from 1 to {MOST_PASSES}")
    flags = trace_options.flags(
        trace_format=trace_format,
        column=column,
        header=header,
        queue=queue,
        queue_by=queue_by,
        map_queue=map_queue,
        priority_by=priority_by,
        map_priority=map_priority,
        gpu_resource=gpu_resource,
        date_order=date_order,
        decimal_mark=decimal_mark,
        time_zone=time_zone,
        first=first,
    )
    kueue = Options(kueue_version=kueue_version, kueue_binary=kueue_binary, kueue_manifests=kueue_manifests)
    delay = _microseconds(requeue_delay)
    session = _prepare(trace, flags, setup or [], arm or [], policy.features(without or []), kueue)
    session.requeue_delay = delay
    make_empty(output)
    raise typer.Exit(_run(session, passes, output, as_json=as_json))
