"""One `kueuebench replay`: every arm in turn, with progress, and files that hold whatever has been done."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from kueuebench.api.errors import UserError
from kueuebench.api.log import SECOND
from kueuebench.replay import conclusion, files, jobs, text
from kueuebench.replay.arm import Arm
from kueuebench.replay.conclusion import Replayed
from kueuebench.replay.results import Report
from kueuebench.replay.stepping import Stepper
from kueuebench.report.text import counted
from kueuebench.sandbox.cache import Say
from kueuebench.traces.trace import Trace

PROGRESS_SECONDS = 5


class Progress:
    def __init__(self, title: str, stepper: Stepper, say: Say) -> None:
        self._title = title
        self._stepper = stepper
        self._say = say
        self._began: float | None = None
        self._said = 0.0

    def __call__(self) -> None:
        now = time.monotonic()
        if self._began is None:
            self._began = self._said = now
            self._say(f"{self._title}: replaying {counted(len(self._stepper.jobs), 'job')}")
        if now - self._said < PROGRESS_SECONDS:
            return
        self._said = now
        stepper = self._stepper
        finished, total = stepper.tally.finished, len(stepper.jobs)
        line = (
            f"{self._title}: {finished:,} of {total:,} jobs finished and {stepper.backlog.size:,} waiting, "
            f"{text.duration((stepper.now - stepper.begins_at) / SECOND)} into the trace"
        )
        if finished:
            line += f"; about {text.duration(round((now - self._began) * (total - finished) / finished))} to go"
        self._say(line)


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

    def _pass(self, arm: Arm, stepper: Stepper, title: str, say: Say) -> None:
        say(f"{title}: starting its sandbox")
        try:
            arm.replay(stepper, Progress(title, stepper, say))
        except UserError as error:
            raise self._of_arm(arm, error) from None

    def run(self, passes: int | None, say: Say) -> None:
        """Without a number of passes, an arm gets a second one if its starts could differ."""
        for arm in self.arms:
            stepper, notes = self._stepper(arm)
            self.begun.append(Replayed(arm.name, arm.policy, stepper, notes, arm.blueprint.kueue.version))
            self._pass(arm, stepper, arm.name, say)
        for arm, replayed in zip(self.arms, self.begun, strict=True):
            if passes is None and replayed.stepper.tally.may_vary:
                say(f"{arm.name}: Kueue may decide otherwise another time, so it gets a second pass; Ctrl-C skips that")
            for number in range(2, 1 + (passes or 1 + replayed.stepper.tally.may_vary)):
                stepper, _ = self._stepper(arm)
                self._pass(arm, stepper, f"{arm.name}, pass {number}", say)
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
