"""Two runs, or two arms over several rounds, compared: the differences, what was left out, and the answer."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Literal

from kueuebench.analysis import compare
from kueuebench.analysis.differences import FieldChange, between
from kueuebench.analysis.estimates import Difference
from kueuebench.api.captions import caption
from kueuebench.api.figures import FIGURES
from kueuebench.api.names import Json, without_run
from kueuebench.api.record import Repeat, RunRecord
from kueuebench.report import content
from kueuebench.report.text import counted

_OF_SETUP = ("queues.", "specs.", "configuration.")
ROUNDS_FOR_POLICY = 3
# A move that is not yet clear is told if it passes both a factor and an amount, which for a time is in milliseconds.
LARGE_MOVE = (1.5, 100)
HUGE_MOVE = (2, 1000)

Outcome = Literal["Regression", "CannotTell", "NoRegression"]
Group = tuple[str, str, int]
Pair = tuple[RunRecord, RunRecord]


def _suspects(every: list[Difference]) -> list[Difference]:
    """The big moves of those who have no clear one that way. It takes more while the sides may yet be the same."""
    judged = [found for found in every if found.gates and found.interval]
    clear = {(found.group, found.part, found.is_worse) for found in judged if found.has_changed}
    factor, amount = LARGE_MOVE if clear else HUGE_MOVE
    return [
        found
        for found in judged
        if (found.group, found.part, found.is_worse) not in clear
        and max(found.new / found.base, found.base / found.new) > factor
        and abs(found.new - found.base) > amount
    ]


@dataclass(frozen=True)
class Comparison:
    outcome: Outcome
    message: str
    differences: list[Difference]
    """Of whole steps."""
    changes: list[FieldChange]
    notes: list[str]
    parts: list[Difference] = field(default_factory=list)
    """Of classes and queues."""
    broken: list[str] = field(default_factory=list)
    """The checks that fail on the new side alone."""
    queues: dict[tuple[Group, str | None], list[str]] = field(default_factory=dict)
    """The ClusterQueues of each group, and of each class in it."""
    base_name: str = "base"
    new_name: str = "new"
    captions: dict[Group, str] = field(default_factory=dict)

    def title(self, group: Group) -> str:
        scenario, variant, count = group
        return f"{self.captions.get(group) or caption(variant, count)} in {scenario}"

    @property
    def every(self) -> list[Difference]:
        return self.differences + self.parts

    @cached_property
    def groups(self) -> dict[Group, list[Difference]]:
        found: dict[Group, list[Difference]] = {}
        for difference in self.every:
            found.setdefault(difference.group, []).append(difference)
        return found

    @cached_property
    def suspects(self) -> list[Difference]:
        return _suspects(self.every)

    def wire(self) -> Json:
        return {
            "outcome": self.outcome,
            "message": self.message,
            "base": self.base_name,
            "new": self.new_name,
            "differences": [_wire(found) for found in self.differences],
            "byClass": [{"className": found.job_class} | _wire(found) for found in self.parts if found.job_class],
            "byQueue": [{"queue": found.queue} | _wire(found) for found in self.parts if found.queue],
            "brokenChecks": self.broken,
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


def _unknown(record: RunRecord, side: str) -> Iterator[str]:
    if record.specs is None:
        yield (
            f"The {side} run is of a release that kept neither whole queue specs, Kueue's Configuration nor figures "
            "by class and queue, so those are not compared."
        )
    elif record.specs.configuration is None:
        yield f"Kueue's Configuration is not compared. The {side} run has none: {record.specs.configuration_omitted}."


def _verdicts(records: list[RunRecord], side: str) -> Iterator[str]:
    for verdict in ("Failed", "Inconclusive", None):
        rounds = [number for number, record in enumerate(records, start=1) if record.verdict == verdict]
        if rounds:
            when = f" in round {', '.join(map(str, rounds))}" if len(records) > 1 else ""
            why = "".join(f": {reason}" for reason in records[rounds[0] - 1].reasons[:1])
            yield f"The {side} run's own verdict is {verdict or 'missing'}{when}{why}."


def _notes(base: RunRecord, new: RunRecord, sides: tuple[str, str]) -> Iterator[str]:
    if base.uid == new.uid:
        yield "Both folders hold the same run."
    for record, other, side in zip((base, new), (new, base), sides, strict=True):
        yield from _unknown(record, side)
        yield from content.stand_in(record.environment)
        if overlapped := dict.fromkeys(step.scenario for step, attempt in record.counted() if attempt.overlapped):
            yield (
                f"Control-plane figures of the {side} run's overlapped steps were left out ({', '.join(overlapped)}): "
                "another run was measuring at the same time."
            )
        theirs = {result.key for result in other.results}
        if alone := [r for r in record.results if r.key not in theirs and r.scenario in _scenarios(record)]:
            listed = "; ".join(map(content.title, alone))
            yield f"Only in the {side} run, so not compared: {listed}."
    for scenario in dict.fromkeys(entry.scenario for entry in base.capacity + new.capacity):
        yield f"Capacity of {scenario}, not judged: {_bracket(base, scenario)}, now {_bracket(new, scenario)}."
    if base.environment.simulated_nodes or new.environment.simulated_nodes:
        both = base.environment.simulated_nodes and new.environment.simulated_nodes
        yield f"The nodes of {'both runs' if both else 'one run'} are simulated."


def _doubts(pairs: list[Pair], sides: tuple[str, str], found: list[Difference], more_repeats: str) -> list[str]:
    doubts = []
    for base, new in pairs:
        shared = [name for name in _scenarios(new) if name in _scenarios(base)]
        doubts += [*_left_out(base, sides[0], shared), *_left_out(new, sides[1], shared)]
    if few := dict.fromkeys(one.scenario for one in found if one.gates and one.judgement == "TooFewRepeats"):
        doubts.append(f"there are too few repeats to tell a change from noise in {', '.join(few)}; {more_repeats}")
    if not pairs:
        doubts.append("no round was finished")
    elif not doubts and not compare.can_tell(found):
        doubts.append("the runs have nothing in common; they need a scenario of the same name, variant and count")
    return list(dict.fromkeys(doubts))


def _broken(pairs: list[Pair]) -> list[str]:
    """One failure of correctness is enough. A policy's bound may be passed by chance, so it must fail every time."""

    def failed(record: RunRecord, kind: str) -> set[str]:
        return {f"{c.name} in {c.scenario}" for c in record.checks if (c.kind, c.outcome) == (kind, "Failed")}

    def in_any(side: int, kind: str) -> set[str]:
        return {name for pair in pairs for name in failed(pair[side], kind)}

    broken = in_any(1, "Correctness") - in_any(0, "Correctness")
    if len(pairs) >= ROUNDS_FOR_POLICY:
        broken |= set.intersection(*(failed(new, "Policy") for _, new in pairs)) - in_any(0, "Policy")
    return sorted(broken)


def _queues(record: RunRecord) -> dict[tuple[Group, str | None], list[str]]:
    found: dict[tuple[Group, str | None], set[str]] = {}
    for step in record.steps:
        for batch in step.batches:
            for job_class in (None, batch.job_class) if batch.queue else ():
                queue = without_run(record.queues.local_queues[batch.queue or ""])
                found.setdefault((step.group, job_class), set()).add(queue)
    return {key: sorted(queues) for key, queues in found.items()}


def _answer(found: list[Difference], broken: list[str], doubts: list[str]) -> tuple[Outcome, str]:
    if worse := compare.regressions(found):
        more = f", and {counted(len(worse) - 1, 'more figure')} regressed" if len(worse) > 1 else ""
        return "Regression", f"Regression in {worse[0].scenario}: {worse[0]}{more}."
    if broken:
        return "Regression", f"Regression: {', '.join(broken)} failed, and did not before."
    if doubts:
        return "CannotTell", f"Cannot tell: {'. Also, '.join(doubts)}."
    return (
        "NoRegression",
        f"No regression beyond the noise in {counted(sum(one.gates for one in found), 'gated figure')}.",
    )


def _concluded(
    pairs: list[Pair], names: tuple[str, str], found: list[Difference], changes: list[FieldChange], doubts: list[str]
) -> Comparison:
    broken = _broken(pairs)
    outcome, message = _answer(found, broken, doubts)
    notes = [note for side, name in enumerate(names) for note in _verdicts([pair[side] for pair in pairs], name)]
    notes += dict.fromkeys(note for pair in pairs for note in _notes(*pair, names))
    if blunt := [one for one in found if one.gates and one.judgement == "WithinNoise" and one.spread > 2]:
        notes.append(
            f"The noise could hide a change by a factor of two in {counted(len(blunt), 'gated figure')}; "
            "more repeats or larger counts narrow it."
        )
    if outcome == "Regression":
        notes += [f"Also, {doubt}." for doubt in doubts]
    whole = [one for one in found if not one.part]
    parts = [one for one in found if one.part]
    queues = _queues(pairs[0][1]) if pairs else {}
    captions = {result.key: result.caption for _, new in pairs for result in new.results if not result.partial}
    return Comparison(outcome, message, whole, changes, notes, parts, broken, queues, *names, captions)


def of(base: RunRecord, new: RunRecord) -> Comparison:
    repeats = _repeats(base), _repeats(new)
    found = compare.compare(*repeats) + compare.compare_parts(*repeats)
    doubts = _doubts([(base, new)], ("base", "new"), found, "set repeats to 3 or more in both runs")
    return _concluded([(base, new)], ("base", "new"), found, between(base, new), doubts)


def of_rounds(rounds: list[Pair], arms: tuple[str, str], alpha: float, setup_changes: list[FieldChange]) -> Comparison:
    """`setup_changes` are of the arms' objects, and stand in for the part of them that the records hold."""
    found = compare.compare_rounds([(_repeats(base), _repeats(new)) for base, new in rounds], alpha)
    of_records = [change for change in between(*rounds[0]) if not change.path.startswith(_OF_SETUP)] if rounds else []
    doubts = _doubts(rounds, arms, found, "run 3 rounds or more")
    if unclear := [one for one in _suspects(found) if one.is_worse]:
        doubts.append(f"{unclear[0]}, which the noise leaves open; run more rounds")
    return _concluded(rounds, arms, found, of_records + setup_changes, doubts)
