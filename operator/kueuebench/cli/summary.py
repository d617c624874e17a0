"""A run's status, for the terminal: its thresholds and findings, then the main figures, and the verdict last."""

from rich import box
from rich.table import Table as RichTable

from kueuebench.api.names import Json
from kueuebench.api.results import ClassResult, Result
from kueuebench.api.run import Environment, RunStatus
from kueuebench.cli import options, terminal
from kueuebench.report import content, overview, result_tables
from kueuebench.report.table import ABSENT, Table, with_figures

_COLOURS = {"Passed": "green", "Failed": "red", "Inconclusive": "yellow", "NotCheckable": "yellow", "Searched": "blue"}
MOST_QUEUES = 12
_JOBS = {
    "preemptions": "Preempted",
    "admissionLatency.p50": "Admit p50",
    "admissionLatency.p95": "Admit p95",
    "startLatency.p95": "Start p95",
    "completedPerHour": "Jobs per hour",
}
_CONTROL_PLANE = {
    "peakPending": "Peak pending",
    "controlPlane.kueueCpu": "Kueue CPU",
    "controlPlane.kueuePeakMemory": "Kueue memory",
    "controlPlane.apiserverP95": "apiserver p95",
    "controlPlane.kueueWritesPerAdmission": "Writes per admission",
}


def exit_code(status: RunStatus) -> int:
    if status.phase == "Failed":
        return options.BAD_INPUT
    if status.verdict == "Failed":
        return options.FAILED
    return options.PASSED if status.verdict == "Passed" else options.INCONCLUSIVE


def table(headings: list[str], rows: list[list[str]], text_columns: int) -> RichTable:
    result = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for position, heading in enumerate(headings):
        result.add_column(heading, justify="left" if position < text_columns else "right", overflow="fold")
    for row in rows:
        result.add_row(*map(terminal.plain, row))
    return result


def _side_by_side(headings: list[str], source: Table, width: int) -> list[list[int]]:
    """The columns of figures, in groups that each fit beside the columns of names."""
    columns = zip(headings, *source.rows, strict=True)
    widths = [2 + max(map(len, [*heading.splitlines(), *cells])) for heading, *cells in columns]
    room = width + 2 - sum(widths[: source.text_columns])
    groups: list[list[int]] = [[]]
    for place in range(source.text_columns, len(headings)):
        if groups[-1] and sum(widths[other] for other in groups[-1]) + widths[place] > room:
            groups.append([])
        groups[-1].append(place)
    return groups


def show_table(source: Table) -> None:
    """One that is too wide for the terminal is shown in parts, so that no cell has to break."""
    headings = ["\n".join(heading.rsplit(" ", 1)) for heading in source.headings]
    terminal.show(terminal.plain(source.title, "bold"))
    for figures in _side_by_side(headings, source, terminal.console().width):
        places = [*range(source.text_columns), *figures]
        shown, *rows = ([row[place] for place in places] for row in [headings, *source.rows])
        terminal.show(table(shown, rows, source.text_columns))
    if source.common:
        terminal.show(source.in_every_row)
    for named, meaning in source.legend:
        terminal.show(terminal.plain(f"{named}: {meaning}", "dim"))
    terminal.show("")


def _jobs(results: list[Result]) -> Table:
    rows: list[tuple[list[str], Result | ClassResult]] = []
    for result in results:
        rows.append(([result.scenario, result_tables.load(result), f"{result.completed}/{result.submitted}"], result))
        for entry in result.classes or []:
            done = f"{entry.completed}/{entry.submitted}"
            rows.append(([result.scenario, f"  {result_tables.class_title(entry)}", done], entry))
    return result_tables.of_figures("Jobs", ["Scenario", "Load", "Done"], _JOBS, rows)


def _lending(results: list[Result]) -> Table:
    """Of the scarcest resource, and only where queues lent to each other."""
    rows = []
    for result in results:
        uses = [(queue, use) for queue in result.queues or [] for use in queue.resources]
        if len(result.queues or []) > MOST_QUEUES or all(use.peak_borrowed in (None, "0") for _, use in uses):
            continue
        for queue, use in uses:
            if use.resource == result.scarcest_resource:
                amounts = [amount or ABSENT for amount in (use.nominal, use.used, use.borrowed, use.lent)]
                rows.append([result.scenario, queue.name, f"{use.flavor} {use.resource}", *amounts])
    headings = ["Scenario", "Queue", "Quota", "Nominal", "Mean used", "Mean borrowed", "Mean lent"]
    return Table("By queue", headings, rows, 3, result_tables.OF_QUEUES)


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
    found = content.caveats_of_results(status.results or [], status.checks or [], status.environment or Environment())
    for condition in status.conditions:
        if condition.type in ("CleanedUp", "ArtifactsStored") and condition.status == "False":
            found.append(f"{condition.reason}: {condition.message}")
    return [*found, status.truncated] if status.truncated else found


def show(run: Json) -> None:
    status = RunStatus.model_validate(run["status"])
    found = overview.of_status(status, run["spec"])
    _show_answer(found)
    results = status.results or []
    control_plane = result_tables.control_plane(results, _CONTROL_PLANE)
    for source in with_figures([_jobs(results), control_plane, _lending(results)]):
        show_table(source)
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
