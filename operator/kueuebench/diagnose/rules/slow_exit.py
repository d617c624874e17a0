"""A pod was done, or deleted, and its node took long to say that it had ended."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.signatures import ADDED, CONTAINER_DIED, DELETED, PUBLISHED, REMOVED, TERMINAL, signature
from kueuebench.diagnose.model import Citation
from kueuebench.diagnose.rules.registry import Cause, Hit, cite

CAUSE = Cause(
    "SlowExit",
    "The delay is on the node, not in Kueue. Check its load and containerd's log; give the pod a short "
    "terminationGracePeriodSeconds, or the test a longer wait.",
    shown_by="kubelet",
)
DELAYED = signature(r"Delaying pod deletion as the phase is non-terminal", "kubelet")
_FINISHED_AT = re.compile(r"finishedAt\W+([-\dT:]+Z)")
_ALIVE = re.compile(r"(running|waiting)\W*:\{")
_ENDED = re.compile(r"[Pp]hase\W+(Succeeded|Failed)")
_LAST_WORDS = re.compile(r"[Ss]hutdown completed|[Ee]xiting")
_AWAITS_THE_END = re.compile(r"finish|complet|delet|terminat|succe|gone|remov|not ?found", re.IGNORECASE)
MIN_SECONDS = 5
# With no test's wait to compare it with, a gap must outlast the default grace period.
MIN_SECONDS_ALONE = 32


class _Start(NamedTuple):
    at: float
    what: str
    evidence: list[Citation]


def _start(case: Case, pod: str, life: list[Entry]) -> _Start | None:
    """The earliest sign, before the failure, that the pod should end."""
    logs = [case.last_lines[file.name] for file in case.files if file.pod == pod and file.name in case.last_lines]
    last = max(logs, key=lambda entry: entry.time, default=None)
    last_words = [last] if last and _LAST_WORDS.search(last.text) else []
    starts = [_Start(entry.time, "was deleted", cite([entry], DELETED)) for entry in life if entry in DELETED]
    for entry in life:
        # An init container, or one of several, may finish long before the pod should.
        if entry in PUBLISHED and not _ALIVE.search(entry.text):
            times = [at for stamp in _FINISHED_AT.findall(entry.text) if (at := lines.instant(stamp))]
            if times:
                exact = [words.time for words in last_words if 0 <= words.time - max(times) < 1]
                starts.append(_Start(max(times + exact), "finished", [*cite(last_words), entry.cite(_FINISHED_AT)]))
                break
    else:
        starts += [_Start(entry.time, "finished", cite([entry])) for entry in last_words]
    return min((start for start in starts if start.at < case.failed_at), key=lambda start: start.at, default=None)


def _judge(case: Case, pod: str, life: list[Entry]) -> Hit | None:
    if not (start := _start(case, pod, life)):
        return None
    died = [entry for entry in life if entry in CONTAINER_DIED and entry.time >= start.at - 1]
    published = [entry for entry in life if entry in PUBLISHED and _ENDED.search(entry.text)]
    terminal = [entry for entry in life if entry in TERMINAL or entry in REMOVED]
    delayed = [entry for entry in life if entry in DELAYED and entry.time <= case.failed_at]
    # A pod that the kubelet had seen end before it was deleted has nothing left to wait for.
    if any(entry.time <= start.at for entry in terminal):
        return None
    ends = published[:1] or terminal[:1] or ([] if len(delayed) > 1 and not died else died[-1:])
    end = ends[0].time if ends else case.last_lines.get(life[0].file, life[-1]).time
    lost = min(end, case.failed_at) - max(start.at, case.wait_start)
    if lost < (MIN_SECONDS_ALONE if math.isinf(case.wait) else max(MIN_SECONDS, case.wait / 2)):
        return None
    message = f"{pod} {start.what} at {lines.clock(start.at)}"
    if died:
        message += (
            f"; the kubelet on {died[0].node} saw its container die {max(0, died[0].time - start.at):.0f} s later"
        )
    if not ends:
        message += f", and had not ended {end - start.at:.0f} s later, when the kubelet's log ends."
    elif end > case.failed_at:
        message += f", and its end was reported {end - case.failed_at:.0f} s after the test had given up."
    else:
        message += f", and its end was reported only after {end - start.at:.0f} s."
    words = " ".join(e.text for e in (*case.failure.message, *filter(None, [case.failure.last_step])))
    proven = ends and end > case.failed_at
    score = (93 if _AWAITS_THE_END.search(words) else 79) if proven else 72 if ends or delayed else 57
    ending = cite(terminal[:1], TERMINAL) + [entry.cite(_ENDED) for entry in ends]
    return Hit(score, message, start.evidence + cite(died[:1], CONTAINER_DIED) + ending + cite(delayed, DELAYED))


@CAUSE.in_logs
def slow(case: Case) -> Iterator[Hit]:
    if not case.expects_progress or any(own for _, own in case.crowded):
        return
    lives: dict[tuple[str, str | None], list[Entry]] = {}
    for entry in case.entries:
        if entry.role == "kubelet" and entry.subject and case.is_own(entry):
            life = lives.setdefault((entry.subject, entry.node), [])
            # A StatefulSet uses a pod's name again.
            if entry in ADDED and entry.time <= case.failed_at:
                life.clear()
            life.append(entry)
    yield from filter(None, (_judge(case, pod, life) for (pod, _), life in lives.items()))


@CAUSE.in_logs
def said(case: Case) -> Iterator[Hit]:
    if len(delayed := case.said(DELAYED)) > 1:
        yield Hit(75, "The kubelet kept putting off a pod's deletion, as it had not ended.", cite(delayed, DELAYED))
