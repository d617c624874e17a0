"""One `kueuebench replay`: every arm in turn, with progress, and files that hold whatever has been done."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kueuebench.api.errors import UserError
from kueuebench.api.log import SECOND
from kueuebench.replay import conclusion, files, jobs
from kueuebench.replay.arm import Arm
from kueuebench.replay.conclusion import Replayed
from kueuebench.replay.results import Report
from kueuebench.replay.stepping import Stepper
from kueuebench.traces.trace import Trace

PROGRESS_SECONDS = 0.2
SETTLED_SECONDS = 2
"""Before this, the pace says little about the time left."""


class Display(Protocol):
    """Where progress goes. Each pass of an arm is a part."""

    def say(self, text: str) -> None: ...

    def begin_part(self, title: str, parts_after: int, *, may_grow: bool = False) -> None: ...

    def update(self, doing: str, jobs: tuple[int, int] | None = None, seconds: float | None = None) -> None: ...


class Progress:
    """It is called after every cycle."""

    def __init__(self, stepper: Stepper, display: Display) -> None:
        self._stepper = stepper
        self._display = display
        self._began: float | None = None
        self._shown = 0.0

    def __call__(self) -> None:
        now = time.monotonic()
        if self._began is None:
            self._began = now
        elif now - self._shown < PROGRESS_SECONDS:
            return
        self._shown = now
        finished, total, spent = self._stepper.tally.finished, len(self._stepper.jobs), now - self._began
        seconds = spent * (total - finished) / finished if finished and spent >= SETTLED_SECONDS else None
        self._display.update("replaying", (finished, total), seconds)


@dataclass
class Session:
    name: str
    trace: Trace
    without: list[str]
    arms: list[Arm]
    has_arms: bool
    """False for one set-up without --arm."""
    requeue_delay: int = 0
    """In microseconds."""
    begun: list[Replayed] = field(default_factory=list)

    def _stepper(self, arm: Arm) -> tuple[Stepper, list[str]]:
        made, notes = jobs.prepare(self.trace, arm.policy, self.arms[0].policy)
        return Stepper(made, arm.policy, self.trace.begins_at, self.requeue_delay), notes

    def _of_arm(self, arm: Arm, error: UserError) -> UserError:
        return UserError(f"arm {arm.name}: {error}") if self.has_arms else error

    def check(self) -> None:
        """Finds what is wrong with the last arm before the first has taken its time."""
        for arm in self.arms:
            try:
                self._stepper(arm)
            except UserError as error:
                raise self._of_arm(arm, error) from None

    def _pass(self, arm: Arm, stepper: Stepper, display: Display) -> None:
        display.update("starting its sandbox")
        try:
            arm.replay(stepper, Progress(stepper, display))
        except UserError as error:
            raise self._of_arm(arm, error) from None

    def run(self, passes: int | None, display: Display) -> None:
        """Without a number of passes, an arm gets a second one if its starts could differ."""
        for position, arm in enumerate(self.arms, start=1):
            stepper, notes = self._stepper(arm)
            self.begun.append(Replayed(arm.name, arm.policy, stepper, notes, arm.blueprint.kueue.version))
            may_grow = passes is None and any(each.stepper.tally.may_vary for each in self.begun)
            display.begin_part(arm.name, (passes or 1) * len(self.arms) - position, may_grow=may_grow)
            self._pass(arm, stepper, display)
        repeats = [
            (arm, replayed, number)
            for arm, replayed in zip(self.arms, self.begun, strict=True)
            for number in range(2, 1 + (passes or 1 + replayed.stepper.tally.may_vary))
        ]
        for position, (arm, replayed, number) in enumerate(repeats, start=1):
            if passes is None:
                why = "Kueue may decide otherwise another time, so it gets a second pass; Ctrl-C skips that"
                display.say(f"{arm.name}: {why}")
            stepper, _ = self._stepper(arm)
            display.begin_part(f"{arm.name}, pass {number}", len(repeats) - position)
            self._pass(arm, stepper, display)
            replayed.repeats.append(stepper.jobs)

    def write(self, folder: Path) -> tuple[Report, list[Path]] | None:
        """None if Kueue has not been asked anything yet."""
        arms = [arm for arm in self.begun if arm.stepper.tally.cycles]
        if not arms:
            return None
        report = conclusion.conclude(self.name, self.trace, self.without, arms)
        report.arms_not_run = [arm.name for arm in self.arms[len(arms) :]]
        report.requeue_delay_seconds = self.requeue_delay / SECOND
        return report, files.write(folder, report, arms, has_arms=self.has_arms)
