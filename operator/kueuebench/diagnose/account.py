"""What a failure was, whatever its cause: what the test observed, what it expected, and the lines that say so."""

from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.model import Citation, Claim, Subject
from kueuebench.diagnose.suite import assertion, gotest, races, values
from kueuebench.diagnose.suite.failure import CREATED, LOCATION, Failure
from kueuebench.diagnose.suite.races import Frame, Race

MAX_OBJECTS = 6
MAX_FRAMES = 10
IN_A_SENTENCE = 160


def _cited(entries: list[Entry]) -> list[Citation]:
    return [citation for entry in dict.fromkeys(entries) if (citation := entry.cite()).text]


def key_lines(failure: Failure) -> list[Citation]:
    """The message's first line, and those of the two values."""
    said = [entry for entry in failure.message if entry.text.strip()]
    return _cited([*said[:1], *failure.assertion.shown[:1], *failure.assertion.hoped[:2]])


def panic_value(failure: Failure) -> Entry | None:
    said = [entry for entry in failure.message if entry.text.strip()]
    of_go = (entry for entry in said if entry.text.lstrip().startswith(("panic: ", "fatal error: ")))
    of_ginkgo = (entry for entry in said[1:] if not LOCATION.search(entry.text))
    return next(of_go, None) or next(of_ginkgo, said[0] if said else None)


def sides(failure: Failure, found_races: list[Race]) -> tuple[str, str]:
    """What was observed, and what was expected."""
    said = failure.assertion
    if failure.state == "PANICKED" and (value := panic_value(failure)):
        return values.shortened(value.text), "no panic"
    if hung := next((entry for entry in failure.message if gotest.TIMED_OUT in entry.text), None):
        return values.shortened(hung.text.removeprefix("panic: ")), "the test to end"
    if found_races and said.form == "words":
        return str(found_races[0]), "no data race"
    if not said.observed:
        return "a failure, whose message is not in these files", said.expected
    if failure.awaits_deletion:
        return (
            f"an object that still exists{f' ({failure.dumps[-1].state})' if failure.dumps else ''}",
            "it to be deleted",
        )
    printed = [dump.state for dump in failure.dumps if dump.entries[0] in said.shown]
    # Conditions are summed up only where that leaves out nothing that differs.
    is_search = "to have condition" in said.expected or "to contain element" in said.expected
    is_search = is_search and all(each.field.endswith(("Status", "Reason")) for each in said.differences)
    observed = " | ".join(str(state) for state in printed if state.name or is_search) or said.observed
    if "to have length" in said.expected and (length := values.length(said.shown)):
        observed = f"length {length}: {observed}"
    return values.shortened(observed), said.expected


def sentence(subject: Subject, failure: Failure) -> str:
    if failure.assertion.form != "comparison":
        lead = "a call failed with" if failure.assertion.form == "error" else "all that the test says is"
        return f"{lead}: {values.shortened(subject.observed, 2 * IN_A_SENTENCE).rstrip('.')}"
    if subject.differences:
        fields = [f"{each.field}: got {each.observed}, wanted {each.expected}" for each in subject.differences]
        more = f"; and {len(fields) - 2} more" if len(fields) > 2 else ""
        return f"{values.shortened('; '.join(fields[:2]), 2 * IN_A_SENTENCE)}{more}"
    observed, expected = (values.shortened(side, IN_A_SENTENCE) for side in (subject.observed, subject.expected))
    return f"got {observed}, wanted {expected}"


def facts(failure: Failure) -> list[Claim]:
    said = [entry for entry in failure.message if entry.text.strip()]
    found = [(f"The test ended as {failure.state}", [failure.header.cite()] if failure.header else [])]
    found += [(f"Its namespace is {name}", [entry.cite(CREATED)]) for name, entry in failure.namespaces.items()]
    if failure.located_by:
        found.append((f"It failed at {failure.location}", [failure.located_by.cite(LOCATION)]))
    polled = [entry.cite(LOCATION) for entry in said if assertion.HELPER.search(entry.text)]
    found.append((f"The function that it polled failed at {failure.helper}", polled[:1]))
    if step := failure.last_step:
        found.append((f"Its last step began {step.when}", [step.cite()]))
    quoted = {*said[:3], *failure.assertion.shown[:4], *failure.assertion.hoped[:4]}
    found.append(("Its message", _cited([entry for entry in said if entry in quoted])))
    return [Claim(says=says, evidence=kept) for says, cited in found if (kept := [c for c in cited if c.text])]


def _stack(title: str, frames: list[Frame]) -> Claim:
    """The innermost frames, and the project's own if that is further out."""
    own = races.own_frame(frames)
    shown = frames[:MAX_FRAMES] + [own] * (own is not None and own not in frames[:MAX_FRAMES])
    path = " from ".join(f"{frame.short_function} ({frame.short_place})" for frame in shown if frame)
    return Claim(says=f"{title}: {path}", evidence=_cited([frame.entry for frame in shown if frame]))


def stacks(failure: Failure, found_races: list[Race]) -> list[Claim]:
    accesses = [access for race in found_races[:3] for access in race.accesses if access.frames]
    found = [_stack(f"The {access.verb}", access.frames) for access in accesses]
    if failure.state == "PANICKED" and (frames := races.stack(failure.message)):
        found.append(_stack("The panic", frames))
    return found


def fill(subject: Subject, failure: Failure, found_races: list[Race]) -> None:
    subject.observed, subject.expected = sides(failure, found_races)
    subject.helper_line = failure.helper
    subject.description = failure.assertion.description or None
    subject.differences = failure.assertion.differences
    subject.objects = [dump.state for dump in failure.dumps[-MAX_OBJECTS:]]
    subject.facts = facts(failure)
    subject.stacks = stacks(failure, found_races)
