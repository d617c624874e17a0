"""Which instants a cron line names, above all when the clocks change."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kueuebench.api import documents
from kueuebench.api.errors import UserError
from kueuebench.controller.schedules.slots import Slots

MINUTE = timedelta(minutes=1)
# By an hour, by half an hour, at midnight, by two hours, and a day that never was.
CHANGES = [
    ("Europe/Berlin", "2026-03-29T01:00Z"),
    ("Europe/Berlin", "2026-10-25T01:00Z"),
    ("America/New_York", "2026-03-08T07:00Z"),
    ("America/New_York", "2026-11-01T06:00Z"),
    ("Australia/Lord_Howe", "2026-04-04T15:00Z"),
    ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
    ("America/Santiago", "2026-04-05T03:00Z"),
    ("America/Santiago", "2026-09-06T04:00Z"),
    ("Antarctica/Troll", "2026-10-25T01:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),
]
MINUTES = {"*": range(60), "*/20": [0, 20, 40], "0": [0], "30": [30], "15,45": [15, 45], "59": [59]}
HOURS = {"*": range(24), "*/2": range(0, 24, 2), "0": [0], "1": [1], "2": [2], "1-3": [1, 2, 3], "23": [23]}
at = datetime.fromisoformat


def series(line, zone, start, number):
    slots, found = Slots(line, zone), [at(start)]
    for _ in range(number):
        found.append(slots.after(found[-1]))
    return [f"{slot:%Y-%m-%d %H:%M}" for slot in found[1:]]


def watched(minute, hour, zone, start, end):
    """The slots that someone finds who looks at the clock every minute."""

    def matches(wall):
        return wall.minute in MINUTES[minute] and wall.hour in HOURS[hour]

    is_fixed, found, now = "*" not in minute + hour, [], start
    reached = start.astimezone(zone).replace(tzinfo=None)
    while (now := now + MINUTE) <= end:
        wall = now.astimezone(zone).replace(tzinfo=None)
        passed = [reached + n * MINUTE for n in range(1, (wall - reached) // MINUTE + 1)]
        reached = max(reached, wall)
        if any(map(matches, passed)) if is_fixed else matches(wall):
            found.append(now)
    return found


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@settings(max_examples=12)
@given(st.sampled_from(list(MINUTES)), st.sampled_from(list(HOURS)), st.lists(st.integers(-9000, 9000), min_size=4))
def test_slots_are_those_of_someone_watching_the_clock(zone, change, minute, hour, offsets):
    change, slots = at(change), Slots(f"{minute} {hour} * * *", zone)
    assert (change - MINUTE).astimezone(ZoneInfo(zone)).utcoffset() != change.astimezone(ZoneInfo(zone)).utcoffset()
    start = change - timedelta(hours=6)
    expected = watched(minute, hour, ZoneInfo(zone), start, change + timedelta(hours=30))
    for now in (change + timedelta(seconds=offset) for offset in [0, -1, *offsets[:4]]):
        assert slots.after(now) == min(slot for slot in expected if slot > now)
        assert slots.latest(start, now) == max((slot for slot in expected if slot <= now), default=None)


def test_a_skipped_time_runs_at_the_jump_and_a_repeated_one_once():
    spring = series("30 2 * * *", "Europe/Berlin", "2026-03-28T00:00Z", 3)
    autumn = series("30 2 * * *", "Europe/Berlin", "2026-10-24T00:00Z", 3)
    assert spring == ["2026-03-28 01:30", "2026-03-29 01:00", "2026-03-30 00:30"]
    assert autumn == ["2026-10-24 00:30", "2026-10-25 00:30", "2026-10-26 01:30"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("@hourly", ["2026-01-01 13:00", "2026-01-01 14:00"]),
        ("@daily", ["2026-01-02 00:00", "2026-01-03 00:00"]),
        (" @midnight ", ["2026-01-02 00:00"]),
        ("@weekly", ["2026-01-04 00:00", "2026-01-11 00:00"]),
        ("@monthly", ["2026-02-01 00:00", "2026-03-01 00:00"]),
        ("@yearly", ["2027-01-01 00:00"]),
        ("@annually", ["2027-01-01 00:00"]),
        ("0 3 ? * mon-fri", ["2026-01-02 03:00", "2026-01-05 03:00"]),
        ("0 0 29 2 *", ["2028-02-29 00:00", "2032-02-29 00:00"]),
        ("0 0 3 * MON", ["2026-01-03 00:00", "2026-01-05 00:00"]),
        ("0 0 */10 * MON", ["2026-01-05 00:00", "2026-01-11 00:00"]),
        ("0 0 */1 * MON", ["2026-01-05 00:00", "2026-01-12 00:00"]),
        ("0 0 * * 1-5/2", ["2026-01-02 00:00", "2026-01-05 00:00"]),
        ("0 0 * * 5/2", ["2026-01-02 00:00", "2026-01-09 00:00"]),
    ],
)
def test_lines_mean_what_they_do_for_a_cronjob(line, expected):
    assert series(line, "UTC", "2026-01-01T12:00Z", len(expected)) == expected


def test_an_outage_of_any_length_leaves_only_the_latest_slot():
    now = datetime(2026, 12, 1, 8, 15, 30, 500, tzinfo=UTC)
    assert Slots("* * * * *", "UTC").latest(at("1990-01-01T00:00Z"), now) == at("2026-12-01T08:15Z")
    assert Slots("* * * 1 *", "UTC").latest(at("1990-01-01T00:00Z"), now) == at("2026-01-31T23:59Z")
    assert Slots("* * * * *", "UTC").latest(at("2026-12-01T08:15Z"), now) is None


@pytest.mark.parametrize(
    ("timing", "said"),
    [
        ({"schedule": "every night"}, "does not have five fields"),
        ({"schedule": "0 0 3 * * *"}, "does not have five fields"),
        ({"schedule": "61 * * * *"}, "bad minute"),
        ({"schedule": "*/0 * * * *"}, "bad minute"),
        ({"schedule": "0 0 30 2 *"}, "bad day-of-month"),
        ({"schedule": "@every 1h"}, "use one of @yearly"),
        ({"schedule": "CRON_TZ=UTC 0 3 * * *"}, "move it to spec.timeZone"),
        ({"timeZone": "europe/berlin"}, "did you mean Europe/Berlin?"),
        ({"timeZone": "Local"}, "spec.timeZone: 'Local' is not a time zone"),
        ({"timeZone": "Europe"}, "is not a time zone"),
    ],
)
def test_validate_warns_of_what_the_apiserver_cannot_check(timing, said):
    spec = {"schedule": "@daily", "runTemplate": {"spec": {"queueName": "bench"}}}
    manifest = {"apiVersion": "kueuebench.io/v1alpha1", "kind": "BenchmarkSchedule", "metadata": {"name": "s"}}
    assert documents.parse(manifest | {"spec": spec}).warnings == []
    (warning,) = documents.parse(manifest | {"spec": spec | timing}).warnings
    assert said in warning


@given(st.lists(st.text("*/,-?#L0123456789MON", min_size=1, max_size=5) | st.just("*"), min_size=5, max_size=5))
def test_any_line_is_refused_clearly_or_has_a_next_slot(fields):
    try:
        slots = Slots(" ".join(fields), "Europe/Berlin")
    except UserError as error:
        assert str(error).startswith("spec.schedule: ")
    else:
        assert slots.after(at("2026-01-01T00:00Z")) > at("2026-01-01T00:00Z")
