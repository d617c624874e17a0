"""Keeps a status under 64 KiB at any run size. Detail goes first, and run.json always has all of it."""

from collections.abc import Iterator

import orjson

from kueuebench.api.conditions import clip
from kueuebench.api.names import Json
from kueuebench.api.results import WORST_FIRST

# The apiserver's JSON escapes more characters than ours, and a user's may have spaces.
BUDGET = 52 * 1024
_DETAIL = (
    "queues",
    "timeSplit",
    "omitted",
    "pods",
    "versusDirect",
    "preemptionCost",
    "queueWait",
    "classes",
    "controlPlane",
)
_ANSWERS = ("Threshold", "ScenarioHappened")
"""The checks whose messages hold what the run was asked, even when they pass."""


def _cuts(status: Json) -> Iterator[str]:
    """Makes one cut after another, and names each."""
    lists: dict[str, list[Json]] = {key: status.get(key, []) for key in ("results", "checks", "findings")}
    for check in lists["checks"]:
        if check["outcome"] == "Passed" and check["name"] not in _ANSWERS:
            check["message"] = ""
    yield "the messages of most passed checks"
    for entry in (*lists["checks"], *lists["findings"]):
        entry["message"] = clip(entry["message"], 300)
        if "evidence" in entry:
            entry["evidence"] = [clip(line, 200) for line in entry["evidence"][:2]]
    yield "long messages and evidence"
    for key in _DETAIL:
        detailed = [result for result in lists["results"] if key in result]
        for result in detailed:
            del result[key]
        if detailed:
            yield f"results[].{key}"
    lists["checks"].sort(key=lambda check: WORST_FIRST.index(check["outcome"]))
    while any(lists.values()):
        name = max(lists, key=lambda name: len(orjson.dumps(lists[name])))
        longest = lists[name]
        del longest[len(longest) * 9 // 10 :]
        yield f"some {name}"


def truncate_status(status: Json) -> Json:
    if len(orjson.dumps(status)) <= BUDGET:
        return status
    made: dict[str, None] = {}
    for cut in _cuts(status):
        made[cut] = None
        status["truncated"] = f"Left out to keep status small: {', '.join(made)}. See run.json."
        if len(orjson.dumps(status)) <= BUDGET:
            break
    return status
