"""Where a failed test's timeline parts from that of a run in which it passed."""

import re
from typing import NamedTuple

from kueuebench.diagnose import stories
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.model import Claim
from kueuebench.diagnose.suite.failure import STEP, Failure

# Generated names end in five of these letters, or in a hash.
_GENERATED = re.compile(r"-(?:[bcdfghjklmnpqrstvwxz2456789]{5}|[0-9a-f]{5})\b")
_TIME = re.compile(r" @ \d\d/\d\d/\d\d .*")


class _Mark(NamedTuple):
    likeness: str
    """The same in every run."""
    words: str
    entry: Entry


def _steps(run: Failure) -> list[_Mark]:
    texts = [(_TIME.sub("", STEP.sub("", step.text)).strip(), step) for step in run.steps]
    return [_Mark(_GENERATED.sub("", text), f'the step "{text}"', step) for text, step in texts]


def _turns(run: Failure, since: float, until: float) -> list[_Mark]:
    told = stories.turns(entry for entry in run.output if since <= entry.time <= until)
    return [_of_turn(turn) for turn in told if turn.thing.kind == "Workload" and turn.what != stories.DELETED]


def _of_turn(turn: stories.Turn) -> _Mark:
    name = f"{turn.thing.kind} {turn.thing.name}"
    what = turn.what if turn.what.startswith("became") else f"was {turn.what}"
    return _Mark(_GENERATED.sub("", f"{name} {what.partition(' (')[0]}"), f"{name} {what}", turn.entry)


def _after(entry: Entry, start: float | None) -> str:
    return f" after {entry.time - start:.1f} s" if start and entry.at else ""


def claims(failed: Failure, passed: Failure, job: str | None) -> list[Claim]:
    until = failed.failed_at or float("inf")
    ours, theirs = [mark for mark in _steps(failed) if mark.entry.time <= until], _steps(passed)
    pairs = enumerate(zip(ours, theirs, strict=False))
    shared = next(
        (index for index, (one, other) in pairs if one.likeness != other.likeness), min(len(ours), len(theirs))
    )
    there = f"the run that passed{f' ({job})' if job else ''}"
    our_start = ours[shared - 1].entry.at if shared else failed.started_at
    their_start = theirs[shared - 1].entry.at if shared else passed.started_at
    went_on = f"went on to {theirs[shared].words}{_after(theirs[shared].entry, their_start)}" if theirs[shared:] else ""
    lasted = f" after {failed.failed_at - our_start:.1f} s" if failed.failed_at and our_start else ""
    here = f"went on to {ours[shared].words}" if ours[shared:] else f"failed{lasted}"
    common = f"Both runs reach {ours[shared - 1].words}." if shared else "The runs share no step."
    marks = [*ours[max(0, shared - 1) : shared + 1], *theirs[max(0, shared - 1) : shared + 1]]
    cited = [mark.entry.cite() for mark in marks] or [entry.cite() for entry in [passed.header] if entry]
    found = [Claim(says=f"{common} This one then {here}, and {there} {went_on or 'ended'}.", evidence=cited)]

    their_end = theirs[shared].entry.time if theirs[shared:] else float("inf")
    had = _turns(failed, 0, until)
    seen, seen_there = {mark.likeness for mark in had}, {mark.likeness for mark in _turns(passed, 0, float("inf"))}
    lacking = next((mark for mark in _turns(passed, 0, their_end) if mark.likeness not in seen), None)
    if lacking and had:
        says = f"In {there}, {lacking.words} {lacking.entry.when}. Here that never happened."
        found.append(Claim(says=says, evidence=[lacking.entry.cite(stories.TOLD.pattern)]))
    if seen_there and (extra := next((mark for mark in had if mark.likeness not in seen_there), None)):
        says = f"Only here, {extra.words} {extra.entry.when}."
        found.append(Claim(says=says, evidence=[extra.entry.cite(stories.TOLD.pattern)]))
    return found
