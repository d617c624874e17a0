"""Two runs, compared: the differences, what could not be compared, and the answer."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Literal

from kueuebench.analysis import compare
from kueuebench.analysis.compare import Difference
from kueuebench.analysis.differences import FieldChange, between
from kueuebench.api.figures import FIGURES
from kueuebench.api.names import Json
from kueuebench.api.record import Repeat, RunRecord
from kueuebench.report.text import counted


@dataclass(frozen=True)
class Comparison:
    outcome: Literal["Regression", "CannotTell", "NoRegression"]
    message: str
    differences: list[Difference]
    changes: list[FieldChange]
    notes: list[str]

    def wire(self) -> Json:
        return {
            "outcome": self.outcome,
            "message": self.message,
            "differences": [_wire(difference) for difference in self.differences],
            "changes": [asdict(change) for change in self.changes],
            "notes": self.notes,
        }


def _wire(found: Difference) -> Json:
    return {
        "scenario": found.scenario,
        "variant": found.variant,
        "count": found.count,
        "metric": found.metric,
        "unit": FIGURES[found.metric].unit or None,
        "base": round(found.base, 3),
        "new": round(found.new, 3),
        "baseRepeats": found.base_repeats,
        "newRepeats": found.new_repeats,
        "change": round(found.change, 4),
        "interval": found.interval and [round(end, 4) for end in found.interval],
        "judgement": found.judgement,
        "gates": found.gates,
    }


def _scenarios(record: RunRecord) -> list[str]:
    """Those that can be compared. A capacity search overloads on purpose, at rates that it picks as it goes."""
    return [scenario.name for scenario in record.spec.scenarios or [] if scenario.scenario_type.comparable]


def _repeats(record: RunRecord) -> list[Repeat]:
    names = _scenarios(record)
    return [repeat for repeat in record.repeats if repeat.scenario in names]


def _left_out(record: RunRecord, side: str, shared: list[str]) -> Iterator[str]:
    """What both runs were asked to measure, and this one has no sound figures for."""
    have = {(repeat.scenario, repeat.variant, repeat.count) for repeat in record.repeats}
    for name in shared:
        failed = [c.name for c in record.checks if (c.scenario, c.kind, c.outcome) == (name, "Validity", "Failed")]
        planned = {step.group for step in record.steps if step.scenario == name}
        if failed:
            yield f"{name} is left out, because it was not valid in the {side} run ({', '.join(failed)} failed)"
        elif not planned or planned - have:
            part = "part of " if planned & have else ""
            yield f"{part}{name} is left out, because the {side} run did not finish it"


def _bracket(record: RunRecord, scenario: str) -> str:
    found = next((entry for entry in record.capacity if entry.scenario == scenario), None)
    rates = (found.passed_per_minute, found.failed_per_minute) if found else (None, None)
    return " to ".join("unknown" if rate is None else f"{rate / 60:.4g}" for rate in rates) + " Jobs/s"


def _notes(base: RunRecord, new: RunRecord) -> Iterator[str]:
    if base.uid == new.uid:
        yield "Both folders hold the same run."
    for record, other, side in ((base, new, "base"), (new, base, "new")):
        if record.verdict != "Passed":
            yield f"The {side} run's own verdict is {record.verdict or 'missing'}; its report says why."
        if overlapped := dict.fromkeys(step.scenario for step, attempt in record.counted() if attempt.overlapped):
            yield (
                f"Control-plane figures of the {side} run's overlapped steps were left out ({', '.join(overlapped)}): "
                "another run was measuring at the same time."
            )
        theirs = {result.key for result in other.results}
        if alone := [r.key for r in record.results if r.key not in theirs and r.scenario in _scenarios(record)]:
            listed = "; ".join(f"{scenario}, {variant}, count {count}" for scenario, variant, count in alone)
            yield f"Only in the {side} run, so not compared: {listed}."
    for scenario in dict.fromkeys(entry.scenario for entry in base.capacity + new.capacity):
        yield f"Capacity of {scenario}, not judged: {_bracket(base, scenario)}, now {_bracket(new, scenario)}."
    if base.environment.simulated_nodes or new.environment.simulated_nodes:
        both = base.environment.simulated_nodes and new.environment.simulated_nodes
        yield f"The nodes of {'both runs' if both else 'one run'} are simulated."


def _doubts(base: RunRecord, new: RunRecord, found: list[Difference]) -> list[str]:
    shared = [name for name in _scenarios(new) if name in _scenarios(base)]
    doubts = [*_left_out(base, "base", shared), *_left_out(new, "new", shared)]
    if few := dict.fromkeys(one.scenario for one in found if one.gates and one.judgement == "TooFewRepeats"):
        doubts.append(
            f"there are too few repeats to tell a change from noise in {', '.join(few)}; "
            "set repeats to 3 or more in both runs"
        )
    if not doubts and not compare.can_tell(found):
        doubts.append("the runs have nothing in common; they need a scenario of the same name, variant and count")
    return doubts


def _could_hide_a_doubling(found: Difference) -> bool:
    return (
        found.judgement == "WithinNoise"
        and found.interval is not None
        and (found.interval[1] + 1) / (found.change + 1) > 2
    )


def of(base: RunRecord, new: RunRecord) -> Comparison:
    found = compare.compare(_repeats(base), _repeats(new))
    changes, notes, doubts = between(base, new), list(_notes(base, new)), _doubts(base, new, found)
    if blunt := [one for one in found if one.gates and _could_hide_a_doubling(one)]:
        notes.append(
            f"The noise could hide a change by a factor of two in {counted(len(blunt), 'gated figure')}; "
            "more repeats or larger counts narrow it."
        )
    if worse := compare.regressions(found):
        more = f", and {counted(len(worse) - 1, 'more figure')} regressed" if len(worse) > 1 else ""
        notes += [f"Also, {doubt}." for doubt in doubts]
        return Comparison("Regression", f"Regression in {worse[0].scenario}: {worse[0]}{more}.", found, changes, notes)
    if doubts:
        return Comparison("CannotTell", f"Cannot tell: {'. Also, '.join(doubts)}.", found, changes, notes)
    message = f"No regression beyond the noise in {counted(sum(one.gates for one in found), 'gated figure')}."
    return Comparison("NoRegression", message, found, changes, notes)
