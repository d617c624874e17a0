"""Where a Job's time went, as bars that a page can draw without matplotlib."""

from dataclasses import dataclass
from typing import NamedTuple

from kueuebench.api import units
from kueuebench.api.figures import RESULT_FIGURES
from kueuebench.api.results import Result, by_scenario

NAME = "time_split"
TITLE = "Where the time went"
CAPTION = (
    "The mean time of a completed Job, from sending it to its end. Grey is time that no queue can save. "
    "Each scenario has its own scale."
)
MAX_BARS = 24


class Part(NamedTuple):
    label: str
    colour: str
    meaning: str


PARTS = {
    "submit": Part("submit", "#1f3a68", "the create request"),
    "workloadCreation": Part("Workload", "#8fb4ee", "until Kueue has made the Workload"),
    "quotaWait": Part("quota wait", "#e08a1e", "the queue had no room"),
    "admission": Part("admission", "#2563c9", "the rest of the wait for Kueue to resume it"),
    "preempted": Part("preempted", "#c5352b", "lost to an eviction"),
    "podCreation": Part("pod creation", "#8b55c9", "until its pods exist"),
    "ungating": Part("ungating", "#d4568c", "until Kueue lets them be scheduled"),
    "victimStop": Part("victims stop", "#e9a3a3", "evicted pods still held the nodes"),
    "scheduling": Part("scheduling", "#1a9673", "until the pods have nodes"),
    "start": Part("start", "#8fd3b6", "until the containers start"),
    "run": Part("run", "#dfe3ea", "the Job's own work"),
    "exitReport": Part("exit report", "#7d8696", "until the nodes report the exit"),
    "finish": Part("finish", "#b4bbc6", "until the Job is marked complete"),
}


@dataclass(frozen=True)
class Bar:
    caption: str
    milliseconds: dict[Part, int]

    @property
    def total(self) -> int:
        return sum(self.milliseconds.values())


@dataclass(frozen=True)
class Bars:
    """Those of one scenario, which share a scale."""

    title: str
    bars: list[Bar]

    def percent(self, milliseconds: int) -> float:
        return round(100 * milliseconds / max(1, *(bar.total for bar in self.bars)), 2)

    show = staticmethod(units.show_ms)


def _bar(result: Result) -> Bar:
    times = {part: RESULT_FIGURES[f"timeSplit.{name}"].read(result) for name, part in PARTS.items()}
    caption = result.caption + (" (partial)" if result.partial else "")
    if times[PARTS["scheduling"]] is not None and times[PARTS["run"]] is None:
        caption += " (without the time on the node)"
    return Bar(caption, {part: time for part, time in times.items() if time})


def of(results: list[Result]) -> list[Bars]:
    found = []
    for scenario, own in by_scenario(result for result in results if result.time_split).items():
        title = scenario + (f", the {MAX_BARS} largest of {len(own)} results" if len(own) > MAX_BARS else "")
        found.append(Bars(title, [_bar(result) for result in own[-MAX_BARS:]]))
    return found


def parts_in(scenarios: list[Bars]) -> list[Part]:
    used = {part for scenario in scenarios for bar in scenario.bars for part in bar.milliseconds}
    return [part for part in PARTS.values() if part in used]
