"""What every form of a comparison says: its opening sentences and its tables, in plain text."""

from collections.abc import Iterator

from kueuebench.analysis.differences import shown
from kueuebench.analysis.estimates import Difference, Judgement
from kueuebench.api.figures import FIGURES
from kueuebench.api.plan import DIRECT
from kueuebench.report import meanings
from kueuebench.report.comparison import Comparison
from kueuebench.report.table import ABSENT, Table
from kueuebench.report.text import counted

MOST_NAMED = 3
LABELS = {
    "meanAdmission": "mean wait for admission",
    "admissionLatency.p50": "median wait for admission",
    "admissionLatency.p95": "p95 wait for admission",
    "turnaround.p95": "p95 turnaround",
    "completedPerHour": "Jobs per hour",
    "overhead.p50": "median overhead",
    "controlPlane.kueueCpu": "Kueue's CPU",
    "controlPlane.kueuePeakMemory": "Kueue's peak memory",
    "controlPlane.apiserverP95": "apiserver p95",
}
"""The opening names each one's change by the first of these that moved."""
WORDS: dict[Judgement, str] = {
    "Regression": "worse",
    "Improvement": "better",
    "WithinNoise": "no clear change",
    "TooFewRepeats": "too few repeats",
}


_OF_COLUMNS = {"Interval": "the range in which the true change lies, given the noise between repeats"}


def percent(change: float) -> str:
    """Past a tenfold rise, as a factor."""
    if change < 9:
        return f"{change:+z.0%}"
    return f"x{change + 1:,.0f}" if change < 999 else "over x1,000"


def interval(found: Difference) -> str:
    return " to ".join(map(percent, found.interval)) if found.interval else ABSENT


def whom(found: Difference) -> str:
    return found.part or ("the control plane" if found.metric.startswith("controlPlane") else "Jobs overall")


def _movers(comparison: Comparison, moved: list[Difference]) -> Iterator[str]:
    """Classes come first, as they say the most. A queue whose Jobs are one class's would only repeat that class."""
    order = list(LABELS)
    ordered = sorted(
        moved, key=lambda found: (not found.job_class, not found.queue, not found.gates, order.index(found.metric))
    )
    has_several = len(comparison.groups) > 1
    named, told = set(), set()
    for found in ordered:
        figure = (found.group, found.metric, found.base, found.new)
        if whom(found) not in named and not (found.queue and figure in told):
            show = FIGURES[found.metric].show
            where = f", for {comparison.title(found.group)}" if has_several else ""
            yield f"{whom(found)} ({LABELS[found.metric]} from {show(found.base)} to {show(found.new)}{where})"
        named.add(whom(found))
        told.add(figure)


def _listed(items: list[str]) -> str:
    if len(items) > MOST_NAMED:
        items = [*items[:MOST_NAMED], f"{len(items) - MOST_NAMED} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _clause(comparison: Comparison, direction: str, more: list[str]) -> str | None:
    """None if nothing went that way. A large move that is not yet clear is told too, lest the gain seem free."""

    def named(moved: list[Difference]) -> list[str]:
        return list(_movers(comparison, [found for found in moved if found.is_worse == (direction == "worse")]))

    clear = more + named([found for found in comparison.every if found.has_changed and found.variant != DIRECT])
    unclear = named(comparison.suspects)
    if clear and unclear:
        return f"things got {direction} for {_listed(clear)}, and perhaps for {_listed(unclear)}"
    if unclear:
        return f"things may have got {direction} for {_listed(unclear)}, but the noise leaves that open"
    return f"things got {direction} for {_listed(clear)}" if clear else None


def summary(comparison: Comparison) -> str:
    """A sentence or two: what got better, what got worse, and for whom."""
    opening = f"With {comparison.new_name} in place of {comparison.base_name}"
    gains = _clause(comparison, "better", [])
    losses = _clause(comparison, "worse", [f"the check {check}, which now fails" for check in comparison.broken])
    if gains or losses:
        losses = losses or "nothing got clearly worse"
        return f"{opening}, {gains or 'nothing got clearly better'}. {losses[0].upper()}{losses[1:]}."
    if comparison.outcome == "CannotTell":
        return f"{opening}, there is no answer yet. {comparison.message}"
    widest = max(found.reach for found in comparison.every if found.gates)
    hidden = f"a change of up to {widest - 1:.0%}" if widest < 2 else "a change by a factor of two or more"
    return f"{opening}, nothing got clearly better or worse. The noise could hide {hidden}."


def _queues(comparison: Comparison, found: Difference) -> str:
    names = [found.queue] if found.queue else comparison.queues.get((found.group, found.job_class), [])
    return ", ".join(names) if 0 < len(names) <= MOST_NAMED else counted(len(names), "queue") if names else ABSENT


def figures(comparison: Comparison) -> list[Table]:
    """One for each scenario, variant and count, with the rows of all Jobs, then of each class and each queue."""
    headings = ["For", "Queue", "Figure", "Result", comparison.base_name, comparison.new_name, "Change", "Interval"]
    tables = []
    for group, own in comparison.groups.items():
        rows = []
        for found in own:
            show = FIGURES[found.metric].show
            who = [whom(found), _queues(comparison, found), LABELS[found.metric], WORDS[found.judgement]]
            rows.append([*who, show(found.base), show(found.new), percent(found.change), interval(found)])
        known = {LABELS[found.metric]: meanings.of(found.metric) for found in own}
        tables.append(Table(comparison.title(group), headings, rows, 4, _OF_COLUMNS, terms=known).condensed())
    return tables


def changes(comparison: Comparison) -> Table:
    rows = [[change.path, shown(change.base, ABSENT), shown(change.new, ABSENT)] for change in comparison.changes]
    return Table("What differed", ["Field", comparison.base_name, comparison.new_name], rows, 3)
