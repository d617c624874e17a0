"""An object that the test deleted stayed, because of a finalizer."""

from collections.abc import Iterator

from kueuebench.diagnose import stories
from kueuebench.diagnose.case import Case
from kueuebench.diagnose.rules.registry import Cause, Hit, cite

CAUSE = Cause(
    "DeletionHeldByFinalizer",
    "Delete what uses it first: Workloads before their queue, and queues before their flavor. "
    "If nothing does, find why the finalizer's controller did not remove it.",
)


@CAUSE.in_logs
def held(case: Case) -> Iterator[Hit]:
    failure = case.failure
    if not failure.awaits_deletion:
        return
    logged = [entry for entry in (*failure.output, *case.entries) if case.during_wait(entry)]
    in_use = {turn.thing.name: turn for turn in stories.turns(logged) if turn.what.startswith("still in use")}
    for dump in failure.dumps:
        state = dump.state
        if not (state.deleted_at and state.finalizers):
            continue
        counts = {name: count for name, count in state.counts.items() if count and name.endswith("Workloads")}
        held_with = " and ".join(f"{count} {name.removesuffix('Workloads').lower()}" for name, count in counts.items())
        message = f"{state.title} is held by its finalizer {', '.join(state.finalizers)}"
        message += f", with {held_with} Workloads." if counts else "."
        lines = [dump.lines[name] for name in ("finalizer", "deletionTimestamp", "name", *counts)]
        if user := in_use.get(state.name or ""):
            message += f" It is {user.what}."
            lines.append(user.entry)
        yield Hit(79, message, [entry.cite() for entry in lines])
    if not failure.dumps:
        for turn in in_use.values():
            yield Hit(
                62, f"{turn.thing} could not be deleted, as it was {turn.what}.", cite([turn.entry], stories.TOLD)
            )
