"""An experiment's rounds so far: which arm goes next, what they show, and whether that is enough."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kueuebench.analysis.differences import FieldChange
from kueuebench.analysis.estimates import Difference
from kueuebench.api.names import Json
from kueuebench.api.record import RunRecord
from kueuebench.report import comparison, comparison_files, comparison_text
from kueuebench.report.comparison import Comparison, Outcome
from kueuebench.report.text import counted

ALPHA = 0.05
"""The most often that an experiment with identical arms may call anything better or worse."""
MIN_ROUNDS = 3
MAX_ROUNDS = 12
LOOKS = 5
"""Looking after every round gives chance several tries. Ten looks at growing data weigh as five separate ones."""
CLOSE = 1.25
"""A figure whose whole interval is within this factor of no change is known well enough."""
CLOSE_MILLISECONDS = 100

Stop = Literal["Clear", "Rounds", "MaxRounds", "Budget", "Interrupted", "Error", "Unmeasurable"]
_WHY: dict[Stop | None, str] = {
    None: "It is still going.",
    "Clear": "It stopped when the answer was clear.",
    "Rounds": "",
    "MaxRounds": "It stopped at its most rounds, before every figure was clear.",
    "Budget": "It stopped at its budget of time, before every figure was clear.",
    "Interrupted": "It was interrupted.",
    "Error": "It ended early, as an arm could not be measured.",
    "Unmeasurable": "It stopped because its runs give no figures to compare.",
}
_WORST_FIRST: list[Outcome] = ["Regression", "CannotTell", "NoRegression"]


def _findings(comparisons: list[Comparison]) -> set[object]:
    """Who has clearly gained or lost."""
    changed = ((one, found) for one in comparisons for found in one.every if found.gates and found.has_changed)
    return {(one.new_name, found.group, found.part, found.judgement) for one, found in changed}


def _is_settled(one: Comparison) -> bool:
    def is_close(found: Difference) -> bool:
        is_brief = found.metric != "completedPerHour" and found.base * (found.reach - 1) <= CLOSE_MILLISECONDS
        return found.reach <= CLOSE or is_brief

    gated = [found for found in one.every if found.gates]
    return bool(gated) and all(found.has_changed or is_close(found) for found in gated)


@dataclass
class Experiment:
    arms: list[str]
    """The first is the base, which each of the others is held against."""
    fixed_rounds: int | None = None
    budget_seconds: float | None = None
    setup_changes: dict[str, list[FieldChange]] = field(default_factory=dict)
    """By arm."""
    rounds: list[dict[str, RunRecord]] = field(default_factory=list)
    """Only whole ones: a run with no partner says nothing."""
    stop: Stop | None = None

    def next_order(self) -> list[str]:
        """Forwards and backwards by turns, so that a drift of the machine falls on all arms alike."""
        return self.arms[::-1] if len(self.rounds) % 2 else self.arms

    def comparisons(self, rounds: int | None = None) -> list[Comparison]:
        """After that many rounds, or after all."""
        base, *others = self.arms
        alpha = ALPHA / len(others) / (1 if self.fixed_rounds else LOOKS)
        return [
            comparison.of_rounds(
                [(records[base], records[arm]) for records in self.rounds[:rounds]],
                (base, arm),
                alpha,
                self.setup_changes.get(arm, []),
            )
            for arm in others
        ]

    def add(self, records: dict[str, RunRecord], seconds_so_far: float) -> None:
        self.rounds.append(records)
        self.stop = self._reason_to_stop(seconds_so_far)

    def _reason_to_stop(self, seconds_so_far: float) -> Stop | None:
        done = len(self.rounds)
        if done == self.fixed_rounds:
            return "Rounds"
        if self.fixed_rounds is None and done >= MIN_ROUNDS:
            now = self.comparisons()
            if not any(one.every for one in now):
                return "Unmeasurable"
            found = _findings(now)
            is_steady = bool(found) and found == _findings(self.comparisons(done - 1))
            if all(map(_is_settled, now)) or (is_steady and not any(one.suspects for one in now)):
                return "Clear"
            if done == MAX_ROUNDS:
                return "MaxRounds"
        if self.budget_seconds is not None and seconds_so_far * (done + 1) / done > self.budget_seconds:
            return "Budget"
        return None

    @property
    def outcome(self) -> Outcome:
        return min((one.outcome for one in self.comparisons()), key=_WORST_FIRST.index)

    @property
    def method(self) -> str:
        done = counted(len(self.rounds), "round")
        return f"From {done}, in each of which every arm ran alone in a new sandbox. {_WHY[self.stop]}".strip()

    def wire(self) -> Json:
        comparisons = self.comparisons()
        return {
            "summary": " ".join(map(comparison_text.summary, comparisons)),
            "outcome": self.outcome,
            "arms": self.arms,
            "rounds": len(self.rounds),
            "stopped": self.stop,
            "comparisons": [comparison_files.document(one) for one in comparisons],
        }

    def write(self, folder: Path) -> list[Path]:
        return comparison_files.write(folder, self.comparisons(), self.method, self.wire())
