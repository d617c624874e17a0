"""A run's status, for the terminal."""

from collections import Counter

from rich import box
from rich.table import Table

from kueuebench.api import conditions, units
from kueuebench.api.results import Percentiles, Result
from kueuebench.api.run import RunStatus
from kueuebench.cli import options, terminal
from kueuebench.report import content

_COLOURS = {"Passed": "green", "Failed": "red", "Inconclusive": "yellow"}
ABSENT = "-"
MOST_QUEUES = 12


def exit_code(status: RunStatus) -> int:
    if status.phase == "Failed":
        return options.BAD_INPUT
    if status.verdict == "Failed":
        return options.FAILED
    return options.PASSED if status.verdict == "Passed" else options.INCONCLUSIVE


def table(headings: list[str], rows: list[list[str]], text_columns: int) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for position, heading in enumerate(headings):
        result.add_column(heading, justify="left" if position < text_columns else "right", overflow="fold")
    for row in rows:
        result.add_row(*map(terminal.plain, row))
    return result


def _number(value: int | None) -> str:
    return ABSENT if value is None else f"{value:,}"


def _time(value: int | None) -> str:
    return ABSENT if value is None else units.show_ms(value)


def _p(figures: Percentiles | None, percent: int) -> str:
    return _time(getattr(figures, f"p{percent}_milliseconds", None))


def _job_rows(result: Result) -> list[list[str]]:
    rows = [
        [
            result.scenario,
            result.variant,
            _number(result.count or None),
            f"{result.completed}/{result.submitted}",
            _number(result.preemptions),
            _p(result.admission_latency, 50),
            _p(result.admission_latency, 95),
            _p(result.start_latency, 95),
            _p(result.turnaround, 95),
            _number(result.completed_per_hour),
        ]
    ]
    for entry in result.classes or []:
        rows.append(
            [
                "",
                f"  {entry.name}" + ("*" if entry.background else ""),
                "",
                f"{entry.completed}/{entry.submitted}",
                _number(entry.preemptions),
                _p(entry.admission_latency, 50),
                _p(entry.admission_latency, 95),
                _p(entry.start_latency, 95),
                _p(entry.turnaround, 95),
                "",
            ]
        )
    return rows


def _plane_row(result: Result) -> list[str]:
    plane = result.control_plane
    cpu, memory = (plane.kueue_cpu_millicores, plane.kueue_peak_memory_bytes) if plane else (None, None)
    writes = plane.kueue_writes_per_admission_thousandths if plane else None
    return [
        result.scenario,
        result.variant,
        _number(result.count or None),
        _number(result.peak_pending),
        ABSENT if cpu is None else f"{cpu}m",
        ABSENT if memory is None else units.show_bytes(memory),
        _time(plane.apiserver_p95_milliseconds if plane else None),
        ABSENT if writes is None else f"{writes / 1000:.1f}",
    ]


def _queue_rows(result: Result) -> list[list[str]]:
    """Of the scarcest resource, and only where queues lent to each other."""
    uses = [(queue, use) for queue in result.queues or [] for use in queue.resources]
    if len(result.queues or []) > MOST_QUEUES or all(use.peak_borrowed in (None, "0") for _, use in uses):
        return []
    return [
        [
            result.scenario,
            queue.name,
            f"{use.flavor} {use.resource}",
            *(amount or ABSENT for amount in (use.nominal, use.used, use.borrowed, use.lent)),
            _time(queue.time_to_reclaim.max_milliseconds if queue.time_to_reclaim else None),
        ]
        for queue, use in uses
        if use.resource == result.scarcest_resource
    ]


def show(name: str, status: RunStatus) -> None:
    key = ["Scenario", "Variant", "Count"]
    if results := status.results:
        headings = [
            *key,
            "Done",
            "Pre-\nempted",
            "Admit\np50",
            "Admit\np95",
            "Start\np95",
            "Turn-\naround\np95",
            "Jobs\n/hour",
        ]
        terminal.show(table(headings, [row for result in results for row in _job_rows(result)], 2))
        if any(entry.background for result in results for entry in result.classes or []):
            terminal.show("* Background, which need not finish.")
        for result in (result for result in results if result.observed):
            for omission in result.omitted or []:
                terminal.show(f"{result.scenario}: left out: {omission.figures}, because {omission.reason}.")
        terminal.show("")
        headings = [*key, "Peak\npending", "Kueue\nCPU", "Kueue\nmemory", "apiserver\np95", "Writes per\nadmission"]
        terminal.show(table(headings, [_plane_row(result) for result in results], 2))
        terminal.show("")
        if rows := [row for result in results for row in _queue_rows(result)]:
            headings = [
                "Scenario",
                "Queue",
                "Quota",
                "Nominal",
                "Mean\nused",
                "Mean\nborrowed",
                "Mean\nlent",
                "Reclaim\nmax",
            ]
            terminal.show(table(headings, rows, 3))
            terminal.show("")
    stalled = conditions.find(status.conditions, "Stalled")
    for finding in status.findings or []:
        if not stalled or finding.message != stalled.message:
            terminal.show(f"{finding.scenario + ': ' if finding.scenario else ''}{finding.cause}. {finding.message}")
    answered = {found.scenario for found in status.capacity or []}
    for result in results or []:
        if result.time_to_reclaim or any(entry.share_basis_points for entry in result.classes or []):
            answered.add(result.scenario)
    for check in status.checks or []:
        if check.name == "ScenarioHappened" and check.scenario in answered:
            terminal.show(f"{check.scenario}: {check.message}")
    if counts := Counter(check.outcome for check in status.checks or []):
        terminal.show(
            f"Checks: {counts['Passed']} passed, {counts['Failed']} failed, {counts['NotCheckable']} not checkable"
        )
    if status.environment and status.environment.simulated_nodes:
        terminal.show("The nodes are simulated: the control plane's figures are real, and no container ran.")
    for caveat in content.stand_in(status.environment) if status.environment else []:
        terminal.show(caveat)
    for condition in status.conditions:
        if condition.type in ("CleanedUp", "ArtifactsStored") and condition.status == "False":
            terminal.show(f"{condition.reason}: {condition.message}")
    if status.truncated:
        terminal.show(status.truncated)
    ending = status.verdict if status.phase == "Completed" else f"{status.phase} ({stalled.reason if stalled else ''})"
    terminal.show(terminal.plain(f"{name}: {ending}", f"bold {_COLOURS[status.verdict or 'Inconclusive']}"))
    if stalled:
        terminal.show("\n".join(f"  {line}" for line in stalled.message.splitlines()))
