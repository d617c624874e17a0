"""Whether a state that a test's objects were in explains its failure, or is what the test brought about.

Kueue's tests preempt, starve and misplace things on purpose, and print whole objects when any one field is wrong.
"""

import re
from typing import Literal

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.model import Citation
from kueuebench.diagnose.suite import buildlog, values
from kueuebench.diagnose.suite.assertion import Assertion
from kueuebench.diagnose.suite.dumps import Dump
from kueuebench.diagnose.suite.failure import Failure

Stage = Literal["admission", "start"]
"""What a state keeps from happening."""
Bearing = Literal["explains", "may explain", "beside the point"]
_Wish = Literal["admission", "start", "setback"]

_SETBACK = re.compile(
    r"Failed|[Ee]vict|[Pp]reempt|[Pp]ending|Inadmissible|Unschedulable|NotFound|[Dd]elet|(?<![Uu]n)[Ss]uspended"
    r"|(?<![Uu]n)[Gg]ated|(?:not|n't) (?:to )?(?:be|have|get) (?!nil)|no longer|still exists|[Ff]inalize"
    r"|[Ss]tatus\W+False|Suspend\W+true"
)
_ADMISSION = re.compile(r"[Aa]dmi(?:t|ssion)|[Qq]uota ?[Rr]eserv|[Rr]eserv\w* quota|[Uu]nsuspend|Suspend\W+false")
_START = re.compile(
    r"[Rr]unning|[Rr]eady|[Ss]ucceed|[Cc]omplet|[Ff]inish|\b[Aa]ctive|[Ss]cheduled|\bstart|[Uu]ngated|Available"
)
_PROGRESS_FIELD = re.compile(
    r"status|type|reason|phase|state|admi|reserv|suspend|ready|active|succeed|running|replicas|count|usage|total|^\[\d",
    re.IGNORECASE,
)
_PAST_THAT = re.compile(r"Succeeded|Complete|Finished")
_LENGTH = re.compile(r"to have length (\d+)")
_ELEMENT_NAME = re.compile(r"\[\D[^\]]*\]")
_NAME = re.compile(r'"([^"]+)"')


def _wish_in(words: str) -> _Wish | None:
    if _SETBACK.search(words):
        return "setback"
    if _ADMISSION.search(words):
        return "admission"
    return "start" if _START.search(words) else None


def wish(failure: Failure) -> _Wish | None:
    """What the test was waiting for. The expected value says it best, then the test's words, and then its last step."""
    assertion = failure.assertion
    fields = " ".join(f"{each.field} {each.expected}" for each in assertion.differences)
    expected = f"{assertion.expected} {fields}" if assertion.form == "comparison" else ""
    if assertion.expected == "not to be nil":
        expected = assertion.observed_type
    step = failure.last_step.text if failure.last_step else ""
    # The test's words may go on with an object, whose state is not what it wished for.
    words = re.split(r"\{|\b[Mm]essage:", assertion.description)[0]
    return next(filter(None, map(_wish_in, (expected, words, step))), None)


def _has_another_in_its_place(assertion: Assertion) -> bool:
    """Of two lists of names. Where the wrong Workload was admitted, the right one waits as a result."""
    if not (assertion.observed.startswith("[") and assertion.expected.startswith(("[", "to consist of"))):
        return False
    observed, expected = (set(_NAME.findall(side)) for side in (assertion.observed, assertion.expected))
    return "Type: " not in assertion.observed and bool(observed - expected)


def _is_no_lack_of_progress(failure: Failure) -> bool:
    """Whether what was observed is further along than what was expected, or differs from it in something else."""
    assertion = failure.assertion
    if assertion.observed.isdecimal() and assertion.expected.isdecimal():
        return int(assertion.observed) > int(assertion.expected)
    if (length := _LENGTH.fullmatch(assertion.expected)) and (values.length(assertion.shown) or 0) > int(length[1]):
        return True
    if _has_another_in_its_place(assertion):
        return True
    if assertion.differences:
        return not any(_PROGRESS_FIELD.search(_ELEMENT_NAME.sub("", each.field)) for each in assertion.differences)
    return _PAST_THAT.fullmatch(assertion.observed) is not None


def _is_cited(entry: Entry, citation: Citation) -> bool:
    return (entry.file, entry.line) == (citation.file, citation.line) and citation.text in entry.raw[0]


def _is_bystander(dump: Dump, failure: Failure, stage: Stage) -> bool:
    """An object that got past the stage, or one that the comparison leaves out while it names another."""
    if stage == "admission" and dump.holds("Admitted") and not dump.holds("Evicted"):
        return True
    # MultiKueue's tests print a Workload from each cluster, and see to it that some workers cannot take it.
    copies = [each for each in failure.dumps if each is not dump and each.state.title == dump.state.title]
    if stage == "admission" and any(each.holds("QuotaReserved") for each in copies):
        return True
    compared = f"{failure.assertion.observed} {failure.assertion.expected}"
    named = [each for each in failure.dumps if f'"{each.state.name}"' in compared]
    return bool(named) and all(each is not dump for each in named)


def _of_own_output(entry: Entry, failure: Failure, stage: Stage) -> Bearing:
    """The controllers of an integration test log every Workload that it keeps waiting."""
    names = {dump.state.name for dump in failure.dumps}
    is_other = bool(names and entry.subject) and (entry.subject or "").partition("/")[2] not in names
    return "explains" if wish(failure) == stage and not is_other else "beside the point"


def bearing(case: Case, stage: Stage, on_purpose: re.Pattern[str] | None, evidence: Citation) -> Bearing:
    """`on_purpose` finds the words by which a test's name or steps show that it means the state to come about."""
    failure = case.failure
    said = next((entry for entry in failure.actual if _is_cited(entry, evidence)), None)
    if case.is_whole_cluster and said:
        return "may explain" if case.job.having(buildlog.FAILED) else "beside the point"
    if case.is_whole_cluster:
        return "explains"
    # A unit test makes up every state that it prints.
    if failure.kind == "unit":
        return "beside the point"
    if said and failure.assertion.form == "error":
        return "explains"
    wished = wish(failure)
    # Consistently fails because something happened, and not because something was held up.
    if stage == "admission" and failure.wait is not None and not failure.timed_out:
        return "beside the point"
    announced = " ".join([failure.name, failure.assertion.expected, *(step.text for step in failure.steps)])
    if wished == "setback" or _is_no_lack_of_progress(failure) or (on_purpose and on_purpose.search(announced)):
        return "beside the point"
    # envtest has no scheduler and no kubelet, so there it is the test that writes a pod's troubles.
    comes_too_late = wished == "admission" and said not in failure.assertion.shown
    is_the_tests_doing = failure.kind == "integration" and "start" in (stage, wished)
    if is_the_tests_doing or (stage == "start" and comes_too_late):
        return "beside the point"
    if said is None:
        logged = next((entry for entry in failure.output if _is_cited(entry, evidence)), None)
        return _of_own_output(logged, failure, stage) if logged else "explains"
    if any(said in dump.entries and _is_bystander(dump, failure, stage) for dump in failure.dumps):
        return "beside the point"
    if wished:
        return "explains"
    return "beside the point" if failure.assertion.form == "comparison" else "may explain"
