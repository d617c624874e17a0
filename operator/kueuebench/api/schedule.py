"""The BenchmarkSchedule kind."""

import difflib
import hashlib
import re
import zoneinfo
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Literal, NamedTuple

import orjson
from cronsim import CronSim, CronSimError
from pydantic import Field

from kueuebench.api.base import Input, Model, Rule
from kueuebench.api.conditions import Condition
from kueuebench.api.errors import UserError
from kueuebench.api.names import GROUP, Json
from kueuebench.api.results import Outcome, Verdict
from kueuebench.api.run import Artifact, Phase, RunSpec

KIND = "BenchmarkSchedule"
MAX_NAME = 52
"""With a run's suffix of up to 11 characters, it fits a label value."""

_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_JUDGING_FIELDS = ("thresholds", "policy", "baseline", "pprof", "timeout", "cancel")

HistoryLimit = Annotated[int, Field(ge=0, le=1000)]


class RunTemplate(Input):
    """What each run is made from."""

    rules = (
        Rule(
            "!has(self.spec.cancel) || !self.spec.cancel",
            lambda template: not template.spec.cancel,
            "cancel would end every run at once; remove it, and set suspend to stop the schedule",
        ),
    )

    spec: RunSpec
    """A BenchmarkRun's spec. A change applies from the next run."""


class ScheduleSpec(Input):
    """When to run, and what. The fields are CronJob's."""

    schedule: Annotated[str, Field(min_length=1, max_length=256)]
    """Five cron fields, like "0 3 * * *", or @hourly, @daily, @midnight, @weekly, @monthly, @yearly or @annually."""
    time_zone: Annotated[str, Field(min_length=1, max_length=64)] = "UTC"
    """The zone that schedule is read in, like Europe/Berlin; UTC by default."""
    suspend: bool = False
    """Set true to stop starting scheduled runs. Active runs continue."""
    concurrency_policy: Literal["Forbid", "Allow", "Replace"] = "Forbid"
    """While a run is active, the next waits (Forbid, the default), is created (Allow) or cancels it (Replace)."""
    starting_deadline_seconds: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """How late a run may start. By default the most recent missed run starts, however late it is."""
    successful_runs_history_limit: HistoryLimit = 3
    """How many runs that passed are kept; 3 by default. Their results stay in the history."""
    failed_runs_history_limit: HistoryLimit = 1
    """How many other ended runs are kept; 1 by default."""
    run_template: RunTemplate
    """What each run is made from."""


class ActiveRun(Model):
    """A run that has not ended."""

    name: str
    """Its name."""
    uid: str
    """Its UID."""


class LastRun(Model):
    """How a run ended."""

    name: str
    """Its name. It may have been pruned."""
    phase: Phase
    """Completed, Failed or Cancelled."""
    verdict: Verdict | None = None
    """Passed, Failed or Inconclusive."""
    reason: str | None = None
    """The reason, in CamelCase."""
    message: str | None = None
    """The reason, as a human-readable message."""
    finished_at: str
    """When it ended."""
    admission_p95_milliseconds: int | None = None
    """The highest admission latency p95 of any result, or of its observed.atLeast."""
    no_regression: Outcome | None = None
    """The worst outcome of its NoRegression checks, if it had a baseline."""


class RunNow(Model):
    """The requests made by the annotation kueuebench.io/run-now."""

    value: str | None = None
    """The annotation's last value that started a run, or its hash if it is long."""
    served: int = 0
    """How many runs were started this way."""


class ScheduleStatus(Model):
    """Where the schedule stands, and its last result."""

    observed_generation: int = -1
    """The generation that this status describes."""
    conditions: list[Condition] = Field(default_factory=list)
    """Ready (of the schedule, whatever its last result), Stalled and HistoryStored."""
    active: list[ActiveRun] | None = None
    """Its oldest 50 runs that have not ended."""
    last_schedule_time: str | None = None
    """The last scheduled time for which a run was created."""
    last_missed_time: str | None = None
    """The last scheduled time that was skipped because of startingDeadlineSeconds."""
    next_schedule_time: str | None = None
    """The next scheduled time; absent while suspended."""
    last_successful_time: str | None = None
    """When a run last passed."""
    last_run: LastRun | None = None
    """The run that ended last."""
    run_now: RunNow | None = None
    """The runs requested with the annotation kueuebench.io/run-now."""
    history_runs: int | None = None
    """Runs in the history."""
    artifacts: list[Artifact] | None = None
    """The history file."""


class ScheduleRef(NamedTuple):
    """Names a schedule, as an owner reference does."""

    name: str
    uid: str


Maker = ScheduleRef
"""Its name in the first release."""


def maker(metadata: Json) -> ScheduleRef | None:
    """The schedule that a run's owner reference names. It counts only if the run's namespace has one with that UID."""
    for owner in metadata.get("ownerReferences", []):
        if owner["kind"] == KIND and owner["apiVersion"].startswith(f"{GROUP}/") and owner.get("controller"):
            return ScheduleRef(owner["name"], owner["uid"])
    return None


def spec_digest(spec: Json) -> str:
    """Equal for run specs that send the same load, however they judge it."""
    load = {field: value for field, value in spec.items() if field not in _JUDGING_FIELDS}
    return hashlib.sha256(orjson.dumps(load, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]


def cron_line(schedule: str) -> str:
    """The five fields for which cronsim picks the days and times that a CronJob would."""

    def refuse(why: str) -> UserError:
        return UserError(f"spec.schedule: {schedule!r} {why}")

    example = 'write minute, hour, day of month, month and day of week, like "0 3 * * *"'
    fields = _DESCRIPTORS.get(schedule.strip(), schedule).replace("?", "*").split()
    if "TZ=" in schedule:
        raise refuse("names a time zone; move it to spec.timeZone")
    if schedule.strip().startswith("@") and schedule.strip() not in _DESCRIPTORS:
        raise refuse(f"is unknown; use one of {', '.join(_DESCRIPTORS)}, or {example}")
    if len(fields) != 5:
        raise refuse(f"does not have five fields; {example}")
    # For a CronJob, a day field with a step counts as restricted, and the week ends on day 6.
    for index, every in ((2, "1-31"), (4, "0-6")):
        fields[index] = re.sub(r"\*/(?!1\b)", f"{every}/", fields[index])
    fields[4] = re.sub(r"(^|,)(\w+)/", r"\1\2-6/", fields[4])
    line = " ".join(fields)
    try:
        next(CronSim(line, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise refuse(f"has a {str(error).lower()}; {example}") from None
    except StopIteration:
        raise refuse("names a day that never comes; check the day and the month") from None
    return line


@cache
def zone_names() -> frozenset[str]:
    return frozenset(zoneinfo.available_timezones() - {"localtime"})


def zone(name: str) -> zoneinfo.ZoneInfo:
    if name not in zone_names():
        known = {known.lower(): known for known in zone_names()}
        close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.8)
        hint = f"did you mean {known[close[0]]}?" if close else "use a name of the tz database, like Europe/Berlin"
        raise UserError(f"spec.timeZone: {name!r} is not a time zone; {hint}")
    return zoneinfo.ZoneInfo(name)


def timing_problems(spec: ScheduleSpec) -> dict[str, str]:
    """By reason, what the apiserver cannot check."""
    problems = {}
    for reason, check, value in (
        ("InvalidSchedule", cron_line, spec.schedule),
        ("InvalidTimeZone", zone, spec.time_zone),
    ):
        try:
            check(value)
        except UserError as error:
            problems[reason] = str(error)
    return problems
