"""What became of each Workload and queue of a test, by the controllers' own log lines."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.model import Claim
from kueuebench.diagnose.suite import values
from kueuebench.diagnose.suite.failure import Failure

MAX_STORIES = 20
MAX_TURNS = 10
SETTLING_SECONDS = 1
"""A controller may hear of a deletion this long after the test that made it has ended."""
CREATED, DELETED = "created", "deleted"
TOLD = signature(
    r"(Workload|ClusterQueue|LocalQueue|ResourceFlavor|AdmissionCheck|Topology) (create|delete) event"
    r'|Workload update event.*"prevStatus"|Workload evaluated for admission|\tPreempted\t|"msg": ?"Preempted"'
    r"|Workload is (evicted|inadmissible|deactivated)|Updating status in cache|is still in use",
    "kueue",
)
_EVENT = re.compile(r"(\w+) (create|delete|update) event")
_VERDICT = re.compile(r"Workload is ((?:evicted|inadmissible|deactivated)[^\t\"]*)")
_REASON = re.compile(r'"reason": ?"((?:[^"\\]|\\.)+)"')
_IN_USE = re.compile(r'(\w)(\w+) is still in use.*"name": ?"([^"]+)".*"ClusterQueues": ?\[([^\]]*)')
_PREEMPTOR = re.compile(r'"preemptingWorkload": ?\{"name": ?"([^"]+)')


class Thing(NamedTuple):
    kind: str
    name: str
    namespace: str | None = None

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


class Turn(NamedTuple):
    thing: Thing
    what: str
    entry: Entry


def _thing(kind: str, text: str) -> Thing | None:
    if kind == "Workload" and (subject := lines.subject(text)):
        namespace, _, name = subject.partition("/")
        return Thing(kind, name, namespace)
    key = kind[0].lower() + kind[1:]
    found = re.search(rf'"{key}": ?\{{"name": ?"([^"]+)"(?:, ?"namespace": ?"([^"]+)")?', text)
    return Thing(kind, found[1], found[2]) if found else None


def _what(text: str) -> tuple[str, str | None]:
    """The kind of object, and what happened to it."""
    if event := _EVENT.search(text):
        if event[2] == "update":
            return event[1], f"became {lines.field(text, 'status')}"
        return event[1], CREATED if event[2] == "create" else DELETED
    if verdict := _VERDICT.search(text):
        return "Workload", verdict[1].rstrip(". ")
    if "Updating status in cache" in text:
        return "ClusterQueue", f"became {lines.field(text, 'newStatus')}"
    if "evaluated for admission" in text:
        reason = _REASON.search(text)
        why = re.sub(r"^couldn.{1,6}t assign flavors to pod set \S+ ", "", reason[1]) if reason else ""
        return "Workload", f"refused ({values.shortened(why, 140)})" if why else None
    preemptor = _PREEMPTOR.search(text)
    return "Workload", f"preempted by {preemptor[1]}" if preemptor else "preempted"


def turns(entries: Iterable[Entry]) -> Iterator[Turn]:
    for entry in (entry for entry in entries if entry in TOLD):
        if used := _IN_USE.search(entry.text):
            users = used[4].replace('"', "").replace(",", ", ")
            yield Turn(Thing(used[1].upper() + used[2], used[3]), f"still in use by {users}", entry)
            continue
        kind, what = _what(entry.text)
        if what and (thing := _thing(kind, entry.text)):
            yield Turn(thing, what, entry)


def by_thing(entries: Iterable[Entry]) -> dict[Thing, list[Turn]]:
    """Without the repeats of a scheduler that tries again, or of a second replica."""
    found: dict[Thing, list[Turn]] = {}
    for turn in turns(sorted(entries, key=lambda entry: entry.time)):
        story = found.setdefault(turn.thing, [])
        if not story or story[-1].what != turn.what:
            story.append(turn)
    return found


def _claim(thing: Thing, story: list[Turn]) -> Claim:
    shown = story if len(story) <= MAX_TURNS else [story[0], *story[1 - MAX_TURNS :]]
    words = [f"{turn.what} {turn.entry.when}" for turn in shown]
    if len(shown) < len(story):
        words.insert(1, f"{len(story) - len(shown)} more changes")
    if thing.kind == "Workload" and [turn.what for turn in story] == [CREATED]:
        words.append("no decision on it is logged before the failure")
    return Claim(says=f"{thing}: {'; '.join(words)}", evidence=[turn.entry.cite(TOLD.pattern) for turn in shown])


def of_test(failure: Failure, logged: list[Entry]) -> list[Claim]:
    """Its namespace's Workloads, and then the queues that they name and whatever its message does."""
    until = failure.failed_at or float("inf")
    entries = [entry for entry in (*failure.output, *logged) if (failure.started_at or 0) - 1 <= entry.time <= until]
    stories = by_thing(entries)
    own = [thing for thing in stories if thing.namespace in failure.namespaces or not failure.namespaces]
    workloads = [thing for thing in own if thing.kind == "Workload"]
    texts = [turn.entry.text for thing in workloads for turn in stories[thing]]
    named = {lines.field(text, key) for text in texts for key in ("queue", "clusterQueue")}
    named |= {dump.state.name for dump in failure.dumps} | set(re.findall(r'"([^"]+)"', failure.assertion.observed))
    others = [
        thing
        for thing in stories
        if thing.kind != "Workload" and thing.name in named and (thing in own or thing.namespace is None)
    ]
    return [_claim(thing, stories[thing]) for thing in (*workloads[-MAX_STORIES:], *others[:MAX_STORIES])]


def outliving(failure: Failure) -> dict[Thing, list[Entry]]:
    """Objects that the test before made and did not delete, and other namespaces' Workloads that were still active."""
    settled = (failure.started_at or 0) + SETTLING_SECONDS
    until = failure.failed_at or float("inf")
    now = by_thing(entry for entry in failure.output if entry.time <= until)
    before = by_thing(failure.previous.output) if failure.previous else {}
    found = {}
    for thing, story in before.items():
        is_gone = any(turn.what == DELETED and turn.entry.time <= settled for turn in now.get(thing, []))
        is_left = story[-1].what != DELETED and any(turn.what == CREATED for turn in story)
        # envtest deletes no namespace, so every test leaves its LocalQueues behind.
        if is_left and not is_gone and thing.kind != "LocalQueue":
            found[thing] = [story[0].entry, story[-1].entry]
    for thing, story in now.items() if failure.namespaces else ():
        is_foreign = thing.kind == "Workload" and thing.namespace not in failure.namespaces
        if is_foreign and story[0].what != CREATED and story[-1].entry.time > settled:
            found.setdefault(thing, []).append(story[-1].entry)
    return found


def earlier(failure: Failure) -> list[Claim]:
    claims = []
    if (previous := failure.previous) and previous.header:
        ending = "passed" if previous.state == "PASSED" else "failed too"
        claims.append(Claim(says=f"The test before it {ending}: {previous.name}", evidence=[previous.header.cite()]))
    for thing, entries in list(outliving(failure).items())[:MAX_STORIES]:
        cited = [entry.cite(TOLD.pattern) for entry in dict.fromkeys(entries)]
        claims.append(Claim(says=f"{thing} outlived an earlier test", evidence=cited))
    return claims
