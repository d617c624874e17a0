"""The one progress display of every long command: a live line on a terminal, and a few plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Column

from kueuebench.cli import terminal

OVERDUE_SECONDS = 10
QUIET_SECONDS = 5
"""Without a terminal, a count that has changed is told at most this often."""


def time_left(seconds: float, *, at_least: bool) -> str:
    """Rounded as a person would, since it is an estimate."""
    if seconds < -OVERDUE_SECONDS:
        return "taking longer than planned"
    if seconds < 1:
        return "time left unknown" if at_least else "due to end now"
    if seconds < 90:
        amount = f"{max(5, 5 * round(seconds / 5))} s"
    elif seconds < 90 * 60:
        amount = f"{seconds / 60:.0f} min"
    else:
        amount = f"{seconds / 3600:.1f} h"
    return f"{'at least' if at_least else 'about'} {amount} left"


class Display:
    """A command may work in parts of like length, such as an experiment's rounds. The time left is that of them all."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._is_live = sys.stderr.isatty()
        self._bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(overflow="ellipsis")),
            BarColumn(12),
            TextColumn("{task.fields[detail]}", markup=False, table_column=Column(no_wrap=True)),
            console=terminal.console(stderr=True),
            transient=True,
            disable=not self._is_live,
        )
        self._task = self._bar.add_task("", total=None, detail="")
        self._is_open = False
        self._title = ""
        self._parts_after = 0
        self._may_grow = False
        self._starts: list[float] = []
        self._told = ("", "")
        self._told_at = 0.0

    def __enter__(self) -> Self:
        self._is_open = True
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_open = False
        self._bar.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a login's prompt, which the line would be drawn over."""
        self._bar.stop()
        try:
            yield
        finally:
            if self._is_open:
                self._bar.start()

    def say(self, text: str) -> None:
        """A line that stays."""
        self._bar.console.print(terminal.plain(text), soft_wrap=True)

    def begin_part(self, title: str, parts_after: int, *, may_grow: bool = False) -> None:
        self._title = f"{title}: "
        self._parts_after = parts_after
        self._may_grow = may_grow
        self._starts.append(self._now())

    def _of_all_parts(self, of_this: float | None) -> float | None:
        if not self._starts:
            return of_this
        spent = self._now() - self._starts[-1]
        if len(self._starts) == 1:
            return None if of_this is None else of_this + self._parts_after * (spent + of_this)
        each = (self._starts[-1] - self._starts[0]) / (len(self._starts) - 1)
        return (max(0, each - spent) if of_this is None else of_this) + self._parts_after * each

    def update(
        self, doing: str, jobs: tuple[int, int] | None = None, seconds: float | None = None, *, may_grow: bool = False
    ) -> None:
        """`jobs` are those finished and those planned. `seconds` is what is left of this part."""
        details = [f"{jobs[0]:,}/{jobs[1]:,} Jobs"] if jobs else []
        left = self._of_all_parts(seconds)
        if left is not None:
            details.append(time_left(left, at_least=may_grow or self._may_grow))
        doing, detail = terminal.plain(self._title + doing).plain, ", ".join(details)
        if self._is_live:
            finished, total = jobs or (0, 1)
            self._bar.update(self._task, description=doing, completed=finished, total=max(1, total), detail=detail)
            return
        is_due = detail != self._told[1] and self._now() - self._told_at >= max(QUIET_SECONDS, (left or 0) / 20)
        if doing != self._told[0] or is_due:
            self.say(doing + (f" ({detail})" if detail else ""))
            self._told, self._told_at = (doing, detail), self._now()
