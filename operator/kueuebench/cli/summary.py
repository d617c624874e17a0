"""A run's status, for the terminal: its thresholds and findings, then the main figures, and the verdict last."""

from rich import box
from rich.table import Table

from kueuebench.api.names import Json
from kueuebench.api.policy import Threshold
from kueuebench.api.results import ClassResult, Result
from kueuebench.api.run import RunStatus
from kueuebench.cli import options, terminal
from kueuebench.report import content, overview, tables

_COLOURS = {"Passed": "green", "Failed": "red", "Inconclusive": "yellow", "NotCheckable": "yellow", "Searched": "blue"}
MOST_QUEUES = 12
_JOBS = {
    "preemptions": "Pre-\nempted",
    "admissionLatency.p50": "Admit\np50",
    "admissionLatency.p95": "Admit\np95",
    "startLatency.p95": "Start\np95",
    "completedPerHour": "Jobs\n/hour",
}
_CONTROL_PLANE = {
    "peakPending": "Peak\npending",
    "controlPlane.kueueCpu": "Kueue\nCPU",
    "controlPlane.kueuePeakMemory": "Kueue\nmemory",
    "controlPlane.apiserverP95": "apiserver\np95",
    "controlPlane.kueueWritesPerAdmission": "Writes per\nadmission",
}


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


def _flat(text: str) -> str:
    return text.replace("-\n", "").replace("\n/", "/").replace("\n", " ")


def show_table(source: tables.Table) -> None:
    terminal.show(terminal.plain(source.title, "bold"))
    terminal.show(table(source.headings, source.rows, source.text_columns))
    if source.common:
        terminal.show(_flat(source.in_every_row))
    for headings, meaning in source.legend:
        terminal.show(terminal.plain(f"{_flat(headings)}: {meaning}", "dim"))
    terminal.show("")


def _jobs(results: list[Result]) -> tables.Table:
    rows: list[tuple[list[str], Result | ClassResult]] = []
    for result in results:
        rows.append(([result.scenario, tables.load(result), f"{result.completed}/{result.submitted}"], result))
        for entry in result.classes or []:
            done = f"{entry.completed}/{entry.submitted}"
            rows.append(([result.scenario, f"  {tables.class_title(entry)}", done], entry))
    return tables.of_figures("Jobs", ["Scenario", "Load", "Done"], _JOBS, rows)


def _control_plane(results: list[Result]) -> tables.Table:
    rows: list[tuple[list[str], Result | ClassResult]] = [
        ([result.scenario, tables.load(result, control_plane=True)], result) for result in results
    ]
    return tables.of_figures("Control plane", ["Scenario", "Load"], _CONTROL_PLANE, rows)


def _lending(results: list[Result]) -> tables.Table:
    """Of the scarcest resource, and only where queues lent to each other."""
    rows = []
    for result in results:
        uses = [(queue, use) for queue in result.queues or [] for use in queue.resources]
        if len(result.queues or []) > MOST_QUEUES or all(use.peak_borrowed in (None, "0") for _, use in uses):
            continue
        for queue, use in uses:
            if use.resource == result.scarcest_resource:
                amounts = [amount or tables.ABSENT for amount in (use.nominal, use.used, use.borrowed, use.lent)]
                rows.append([result.scenario, queue.name, f"{use.flavor} {use.resource}", *amounts])
    headings = ["Scenario", "Queue", "Quota", "Nominal", "Mean used", "Mean borrowed", "Mean lent"]
    return tables.Table("By queue", headings, rows, 3, tables.OF_QUEUES)


def _show_answer(found: overview.Overview) -> None:
    if found.thresholds:
        terminal.show(terminal.plain("Thresholds", "bold"))
    for line in found.thresholds:
        terminal.show_indented(terminal.plain(f"{line.label}  ", _COLOURS[line.outcome]) + terminal.plain(line.text))
    if found.answers or found.findings:
        terminal.show(terminal.plain("Findings", "bold"))
    for answer in found.answers:
        terminal.show_indented(answer)
    for finding in found.findings:
        terminal.show_indented(f"{overview.finding_title(finding)}: {finding.message}")
    if found.thresholds or found.answers or found.findings:
        terminal.show("")


def _caveats(status: RunStatus) -> list[str]:
    found = [
        f"{result.scenario}: left out: {omission.figures}, because {omission.reason}."
        for result in status.results or []
        for omission in (result.omitted or [] if result.observed else [])
    ]
    if status.environment and status.environment.simulated_nodes:
        found.append("The nodes are simulated: the control plane's figures are real, and no container ran.")
    if status.environment:
        found += content.stand_in(status.environment)
    for condition in status.conditions:
        if condition.type in ("CleanedUp", "ArtifactsStored") and condition.status == "False":
            found.append(f"{condition.reason}: {condition.message}")
    return [*found, status.truncated] if status.truncated else found


def show(run: Json) -> None:
    status = RunStatus.model_validate(run["status"])
    thresholds = [Threshold.model_validate(each) for each in run["spec"].get("thresholds", [])]
    found = overview.of_status(status, thresholds)
    _show_answer(found)
    results = status.results or []
    for source in (_jobs(results), _control_plane(results), _lending(results)):
        condensed = source.condensed()
        if len(condensed.headings) > condensed.text_columns:
            show_table(condensed)
    if status.checks:
        terminal.show(f"Checks: {content.tally(status.checks)}")
    for caveat in _caveats(status):
        terminal.show(caveat)
    colour = _COLOURS[status.verdict or "Inconclusive"]
    terminal.show(terminal.plain(f"{run['metadata']['name']}: {overview.ending(status)}", f"bold {colour}"))
    # A long table may have pushed the thresholds off the screen, so those that decided the verdict are told again.
    deciding = [line.sentence for line in found.thresholds if line.outcome in ("Failed", "NotCheckable")]
    for reason in found.reasons + (deciding if status.phase == "Completed" else []):
        for line in reason.splitlines():
            terminal.show_indented(line)
