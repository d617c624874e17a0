"""Keeps a status under 64 KiB at any run size. Detail goes first, and run.json always has all of it."""

from collections.abc import Iterator

import orjson

from kueuebench.api.conditions import clip
from kueuebench.api.names import Json

# The apiserver's JSON escapes more characters than ours, and a user's may have spaces.
BUDGET = 52 * 1024
_DETAIL = ("timeSplit", "omitted", "pods", "versusDirect", "preemptionCost", "queueWait", "classes", "controlPlane")


def _cuts(status: Json) -> Iterator[str]:
    """Makes one cut after another, and names each."""
    results, checks, findings = (status.get(key, []) for key in ("results", "checks", "findings"))
    for check in checks:
        if check["outcome"] == "Passed":
            check["message"] = ""
    yield "the messages of passed checks"
    for entry in (*checks, *findings):
        entry["message"] = clip(entry["message"], 300)
        if "evidence" in entry:
            entry["evidence"] = [clip(line, 200) for line in entry["evidence"][:2]]
    yield "long messages and evidence"
    for key in _DETAIL:
        if [result.pop(key) for result in results if key in result]:
            yield f"results[].{key}"
    checks.sort(key=lambda check: ["Failed", "NotCheckable", "Passed"].index(check["outcome"]))
    while results or checks or findings:
        name, longest = max(
            (("results", results), ("checks", checks), ("findings", findings)),
            key=lambda item: len(orjson.dumps(item[1])),
        )
        del longest[len(longest) * 9 // 10 :]
        yield f"some {name}"


def fit(status: Json) -> Json:
    cuts, made = _cuts(status), list[str]()
    while len(orjson.dumps(status)) > BUDGET and (cut := next(cuts, None)):
        made.append(cut)
        status["truncated"] = f"Left out to keep status small: {', '.join(dict.fromkeys(made))}. See run.json."
    return status
