"""What the page and the Markdown both say about a run, in plain text."""

from collections import Counter
from dataclasses import dataclass

from kueuebench.api import units
from kueuebench.api.captions import DIRECT, OBSERVED
from kueuebench.api.figures import RESULT_FIGURES
from kueuebench.api.record import WARM_UP, RunRecord
from kueuebench.api.results import WORST_FIRST, Check, Result
from kueuebench.api.run import Environment
from kueuebench.report import meanings
from kueuebench.report.text import counted

SIMULATED = (
    "The nodes are simulated. The control plane's figures are real, but no container ran, "
    "so pod start times say nothing about real nodes."
)
_HEADLINES = {
    "admissionLatency.p95": "admission p95",
    "controlPlane.kueuePeakMemory": "Kueue memory",
    "controlPlane.apiserverP95": "apiserver p95",
}


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    meaning: str
    detail: str


def verdict(record: RunRecord) -> str:
    return record.verdict or "No verdict"


def label(outcome: str) -> str:
    return "Not checkable" if outcome == "NotCheckable" else outcome


def title(result: Result) -> str:
    return f"{result.caption} in {result.scenario}"


def tally(checks: list[Check]) -> str:
    counts = Counter(check.outcome for check in checks)
    parts = [f"{counts['Passed']} passed", f"{counts['Failed']} failed"]
    if counts["NotCheckable"]:
        parts.append(f"{counts['NotCheckable']} not checkable")
    return ", ".join(parts)


def worst_first(checks: list[Check]) -> list[Check]:
    return sorted(checks, key=lambda check: WORST_FIRST.index(check.outcome))


def completions(results: list[Result]) -> str:
    completed, sent = (sum(getattr(result, name) for result in results) for name in ("completed", "submitted"))
    scenarios = counted(len({result.scenario for result in results}), "scenario")
    what = "observed Workload" if any(result.variant == OBSERVED for result in results) else "Job"
    said = f"{completed:,} of {counted(sent, what)} completed in {scenarios}."
    background = [entry for result in results for entry in result.classes or [] if entry.background]
    if unfinished := sum(entry.submitted - entry.completed for entry in background):
        said += f" {unfinished:,} in the background did not have to."
    return said


def gist(record: RunRecord) -> str:
    if not record.results:
        return "Nothing was measured."
    broken = sum(check.is_threshold and check.outcome == "Failed" for check in record.checks)
    return (f"{counted(broken, 'threshold')} broke. " if broken else "") + completions(record.results)


def headlines(record: RunRecord) -> list[Headline]:
    """The highest value of a few figures through Kueue, with the result that holds it."""
    found = []
    for name, heading in _HEADLINES.items():
        figure = RESULT_FIGURES[name]
        values = [(figure.read(result), result) for result in record.results if result.variant != DIRECT]
        known = [(value, result) for value, result in values if value is not None]
        if known:
            value, result = max(known, key=lambda pair: pair[0])
            marks = flags(result, control_plane=name.startswith("controlPlane"))
            where = ", ".join([f"all {title(result)}" if result.classes else title(result), *marks])
            found.append(
                Headline(
                    f"Highest {heading}",
                    figure.show(value),
                    meanings.of(name, observed=result.variant == OBSERVED),
                    where,
                )
            )
    return found


def flags(result: Result, *, control_plane: bool) -> list[str]:
    overlapped = control_plane and result.control_plane and result.control_plane.overlapped
    has_gaps = result.observed is not None and result.observed.gaps > 0
    return ["partial"] * bool(result.partial) + ["overlapped"] * bool(overlapped) + ["with gaps"] * has_gaps


def _listed(results: list[Result], most: int = 4) -> str:
    more = f"; and {len(results) - most} more" if len(results) > most else ""
    return "; ".join(map(title, results[:most])) + more


def stand_in(environment: Environment) -> list[str]:
    """A sentence, if a stand-in answered admission checks."""
    delay = environment.admission_check_stand_in_milliseconds
    if delay is None:
        return []
    return [
        f"A stand-in answered the admission checks after {units.format_duration(delay)}, "
        "so admission times say nothing about their real controllers."
    ]


def caveats_of_results(results: list[Result], checks: list[Check], environment: Environment) -> list[str]:
    """Those that a run's status can tell too."""
    found = [SIMULATED] if environment.simulated_nodes else []
    found += stand_in(environment)
    invalid = dict.fromkeys(c.scenario for c in checks if c.kind == "Validity" and c.outcome == "Failed")
    if invalid:
        found.append(f"Not valid: {', '.join(invalid)}. A validity check failed, so those figures prove nothing.")
    if partial := [result for result in results if result.partial]:
        found.append(
            f"Partial: {_listed(partial)}. A step was cut short, so percentiles cover only the Jobs that got that far."
        )
    if overlapped := [result for result in results if result.control_plane and result.control_plane.overlapped]:
        found.append(
            f"Overlapped: {_listed(overlapped)}. Another run was measuring at the same time, "
            "so the control plane's figures include its load."
        )
    omitted: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        for omission in result.omitted or []:
            omitted.setdefault((omission.figures, omission.reason), []).append(result)
    found += [f"Omitted: {figures}, because {why} ({_listed(where)})." for (figures, why), where in omitted.items()]
    return found


def caveats(record: RunRecord) -> list[str]:
    """What a reader must know before trusting a figure."""
    found = caveats_of_results(record.results, record.checks, record.environment)
    measured = {result.scenario for result in record.results}
    if unrun := [scenario.name for scenario in record.spec.scenarios or [] if scenario.name not in measured]:
        found.append(f"Not run: {', '.join(unrun)}.")
    if dropped := sum(not attempt.counts and attempt.attempt != WARM_UP for attempt in record.attempts):
        found.append(f"Left out of every figure and chart: {counted(dropped, 'interrupted attempt')} at a step.")
    if record.left_behind:
        found.append(f"Clean-up left something behind: {record.left_behind}")
    return found


def facts(record: RunRecord) -> list[tuple[str, str]]:
    environment = record.environment
    nodes = environment.nodes and f"{environment.nodes:,}{' (simulated)' if environment.simulated_nodes else ''}"
    listed = {
        "Kueue": environment.kueue_version,
        "Kueue client QPS": environment.kueue_client_qps,
        "Kubernetes": environment.kubernetes_version,
        "Nodes": nodes,
        "Started": record.started_at,
        "Finished": record.finished_at,
        "Schedule": record.schedule,
        "Baseline": record.baseline and record.baseline.description,
        "kueuebench": environment.kueuebench_version,
        "UID": record.uid,
    }
    return [(name, str(value)) for name, value in listed.items() if value]
